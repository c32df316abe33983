"""Why the store could not do what was asked. Each message names the remedy."""

import errno


class NotFoundError(LookupError):
    """No dataset or model has this id."""

    def __init__(self, kind: str, identifier: str) -> None:
        by_name = ", and none of that name has succeeded" if kind == "model" else ""
        super().__init__(
            f"No {kind} has the id {identifier[:80]!r}{by_name}; GET /{kind}s lists them."
        )


class ConflictError(RuntimeError):
    """The dataset or model is not in a state that allows this."""


class StoreError(RuntimeError):
    """The data folder, the database or the array store cannot be used."""


class DamagedError(RuntimeError):
    """A stored file is missing, or is not what was written."""


class DiskFullError(RuntimeError):
    """A write found no space, and changed nothing."""

    def __init__(self) -> None:
        super().__init__(
            "The server's disk is full, so nothing was stored. Delete datasets, or free some space."
        )


class QueueFullError(RuntimeError):
    """No more fits, or no more analyses, are accepted for now."""


def is_disk_full(error: BaseException) -> bool:
    """Whether an error means that a disk or a quota is full."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return isinstance(error, DiskFullError)
