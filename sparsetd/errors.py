"""The ways a call can fail, and the notes that accompany a result."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

_MAX_ECHO_LENGTH = 60
"""A message repeats at most this many characters of a name or value that the user sent."""


class InputError(ValueError):
    """Data or options that cannot be used. The message names the field and the remedy."""


class MalformedError(InputError):
    """A file or body that is not in the format it claims to be."""


class TooLargeError(InputError):
    """Input that is past a limit."""


class FitError(RuntimeError):
    """No certified solution was found. The message says why and what to try."""


@dataclass(frozen=True)
class Diagnostic:
    """Something about a dataset or a fit that its user should know."""

    code: str
    """A short name for programs, such as `drift`."""
    message: str
    """What was found, in words."""


def quoted(value: object) -> str:
    """A user's name or value in quotes, cut short enough for a message."""
    return repr(_echo(value))


def listing(items: Iterable[object], most: int = 12) -> str:
    """The first `most` of a user's names or values, joined by commas for a message."""
    texts = [_echo(item) for item in islice(items, most + 1)]
    joined = ", ".join(texts[:most])
    return f"{joined} and more" if len(texts) > most else joined


def _echo(value: object) -> str:
    """`value` as text. A long one loses its middle, since names often differ only at the end."""
    text = str(value)
    if len(text) <= _MAX_ECHO_LENGTH:
        return text
    n_kept = (_MAX_ECHO_LENGTH - len("...")) // 2
    return f"{text[:n_kept]}...{text[-n_kept:]}"
