"""Why the store could not do what was asked. Each message names the remedy."""


class NotFoundError(LookupError):
    """No dataset or model has this id."""

    def __init__(self, kind: str, identifier: str) -> None:
        super().__init__(f"No {kind} has the id {identifier[:80]!r}; GET /{kind}s lists them.")


class ConflictError(RuntimeError):
    """The dataset or model is not in a state that allows this."""


class StoreError(RuntimeError):
    """The data folder cannot be opened."""
