"""Why a body could not be read."""


class MalformedError(ValueError):
    """It is not what its Content-Type says."""


class TooLargeError(ValueError):
    """It is past a limit."""


class UnsupportedTypeError(ValueError):
    """The route has no reader for its Content-Type."""
