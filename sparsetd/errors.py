"""The ways a call can fail, and the notes that accompany a result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

_MAX_ECHO_LENGTH = 60
"""A message repeats at most this many characters of a name or value that the user sent."""


@dataclass(frozen=True)
class Choice:
    """One answer to a question."""

    value: str
    """What to give the option, as it stands. For a fit option, a number or `null` is JSON."""
    label: str
    """What to show a person."""


@dataclass(frozen=True)
class Question:
    """What a form can ask in order to get past an error."""

    field: str
    """The table option or fit option that takes the answer."""
    prompt: str
    """The question, in plain words."""
    choices: list[Choice]
    """The likeliest first."""
    is_open: bool = False
    """Whether other values may be typed."""

    @classmethod
    def of(cls, field: str, prompt: str, labels: Mapping[str, str], is_open: bool = False) -> Self:
        """The question whose choices have these `labels`, by their values."""
        return cls(field, prompt, [Choice(*each) for each in labels.items()], is_open)


class InputError(ValueError):
    """Data or options that cannot be used. The message names the field and the remedy.

    For a form, `cause` may say what is wrong without the syntax of options, and `questions` may
    ask for the options that would put it right.
    """

    def __init__(
        self, message: str, *, cause: str | None = None, questions: Sequence[Question] = ()
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.questions = list(questions)

    @classmethod
    def of(cls, cause: str, remedy: str, *questions: Question) -> Self:
        """The error whose message is a cause and then its remedy, both without a final stop.

        A remedy that starts in lower case continues the sentence of the cause.
        """
        joint = ";" if remedy[0].islower() else "."
        return cls(f"{cause}{joint} {remedy}.", cause=f"{cause}.", questions=questions)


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
