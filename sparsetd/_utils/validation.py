"""Options as Pydantic models, with errors that read as sentences."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ValidationError

from sparsetd.errors import InputError

_MAX_SENTENCES = 4
_PLAINER_MESSAGES = {
    "extra_forbidden": "unknown field; remove it or check its spelling",
    "list_type": "a list is needed here; a matrix is a list of rows, as in [[1, 2]]",
    "missing": "this field is required",
}
"""What to say in place of Pydantic's message, by the type of the error."""


class Options(BaseModel):
    """A set of options that a Python caller gives as keyword arguments."""

    @classmethod
    def parse(cls, **options: Any) -> Self:
        """Check keyword arguments, which may be NumPy values, raising `InputError`."""
        python_values = {
            name: value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            for name, value in options.items()
        }
        try:
            return cls.model_validate(python_values)
        except ValidationError as error:
            raise input_error(error.errors()) from None


def input_error(errors: Sequence[Mapping[str, Any]]) -> InputError:
    """Pydantic's errors as one. It keeps the cause and questions of the first, if that has any."""
    first = errors[0].get("ctx", {}).get("error") if errors else None
    if isinstance(first, InputError):
        return InputError(describe_errors(errors), cause=first.cause, questions=first.questions)
    return InputError(describe_errors(errors))


def describe_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's first few errors as sentences that name the place but never echo the input."""
    sentences: list[str] = []
    for error in errors:
        place = _describe_location(error["loc"])
        pydantic_message = str(error["msg"]).removeprefix("Value error, ")
        message = _PLAINER_MESSAGES.get(error["type"], pydantic_message)
        sentence = f"{place}: {message}." if place else f"{message}."
        if sentence not in sentences:
            sentences.append(sentence)
        if len(sentences) == _MAX_SENTENCES:
            break
    return " ".join(sentences)


def _describe_location(location: Sequence[str | int]) -> str:
    """Words such as "phi row 3, column 0" for the location ("body", "phi", 3, 0)."""
    path = [key for key in location if key not in ("body", "query", "path")]
    names = [key[:80] for key in path if isinstance(key, str)]
    # Below other fields than `basis`, names are those of Pydantic's union members.
    depth = 2 if names[:1] == ["basis"] else 1
    indices = [key for key in path if isinstance(key, int)]
    position = ", ".join(
        f"{axis} {index}" for axis, index in zip(("row", "column"), indices, strict=False)
    )
    return " ".join([*names[:depth], position]).strip()
