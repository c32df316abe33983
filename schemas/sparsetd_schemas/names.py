"""The names that a model may have. A name stands in for an id in the path of a URL."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

_MAX_LENGTH = 200
_LIKE_AN_ID = re.compile(r"(m|ds)_[0-9a-f]+", re.IGNORECASE)
_BREAKS_A_PATH = re.compile(r"[/\\?#%\x00-\x1f\x7f-\x9f]")


def is_model_name(text: str) -> bool:
    return _objection(text) is None


def _objection(name: str) -> str | None:
    if not 0 < len(name) <= _MAX_LENGTH:
        return f"use 1 to {_MAX_LENGTH} characters"
    if _LIKE_AN_ID.fullmatch(name):
        return "this could pass for the id of a model or a dataset; choose another"
    if _BREAKS_A_PATH.search(name):
        return "it goes into the path of a URL, so leave out / \\ ? # % and control characters"
    if name in (".", ".."):
        return "it goes into the path of a URL, where dots alone mean a folder; choose another"
    if name != name.strip():
        return "leave out the spaces at its ends"
    return None


def _checked(name: str) -> str:
    objection = _objection(name)
    if objection:
        raise ValueError(objection)
    return name


ModelName = Annotated[str, Field(min_length=1, max_length=_MAX_LENGTH), AfterValidator(_checked)]
