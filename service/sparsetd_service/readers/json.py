"""JSON into a Pydantic model."""

import codecs
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from sparsetd import InputError
from sparsetd._utils.validation import input_error
from sparsetd.errors import MalformedError, listing

_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'[]{}"'))
_DEPTH_CHANGE = np.zeros(256, np.int8)
"""How each byte changes the depth of nesting, outside a string."""
_DEPTH_CHANGE[list(b"[{")] = 1
_DEPTH_CHANGE[list(b"]}")] = -1


def read_json[Schema: BaseModel](
    body: bytes, schema: type[Schema], max_depth: int, other_media_types: Sequence[str] = ()
) -> Schema:
    """A JSON object as an instance of `schema`.

    NaN and Infinity are let through, so that the checks on arrays can name their row.
    `other_media_types` are suggested to the sender of a body that is not JSON.
    """
    try:
        instance = _parse(body, schema, other_media_types)
    except InputError:
        _require_shallow(body, max_depth)  # If it is too deep, that is the better explanation.
        raise
    # Other fields have types that allow no depth, so large bodies of numbers are spared the scan.
    if any(getattr(instance, name) for name in _untyped_fields(schema)):
        _require_shallow(body, max_depth)
    return instance


def validate_fields[Schema: BaseModel](fields: dict[str, Any], schema: type[Schema]) -> Schema:
    """`fields` as an instance of `schema`. Raises `InputError`, which names the wrong field."""
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise input_error(error.errors(include_input=False)) from None


@functools.cache
def _untyped_fields(schema: type[BaseModel]) -> list[str]:
    return [name for name, field in schema.model_fields.items() if "Any" in str(field.annotation)]


def _parse[Schema: BaseModel](
    body: bytes, schema: type[Schema], other_media_types: Sequence[str]
) -> Schema:
    try:
        fields = from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=True)
    except ValueError as error:
        message = f"The body is not JSON in UTF-8: {error}."
        if other_media_types:
            headers = " or ".join(f"'Content-Type: {other}'" for other in other_media_types)
            message += f" For a file of another kind, use curl --data-binary and add {headers}."
        raise MalformedError(message) from None
    if not isinstance(fields, dict):
        names = listing(field.alias or name for name, field in schema.model_fields.items())
        raise InputError(f"The body must be a JSON object; its fields are {names}.")
    return validate_fields(fields, schema)


def _require_shallow(body: bytes, max_depth: int) -> None:
    """Refuse JSON that is nested deeper than `max_depth`, by counting brackets outside strings."""
    if body.lstrip()[:1] not in (b"[", b"{"):  # The parser has more to say about such a body.
        return
    if b"\\" in body:  # Without its escapes, every quote opens or closes a string.
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    punctuation = body.translate(None, _NOT_PUNCTUATION)
    is_short = len(punctuation) <= 2 * max_depth
    if is_short and punctuation.count(b"[") + punctuation.count(b"{") <= max_depth:
        return
    codes = np.frombuffer(punctuation, np.uint8)
    in_string = np.logical_xor.accumulate(codes == ord('"'))
    # The depth changes by 1 at a time, so a byte is enough to see it pass any limit.
    depths = np.cumsum(_DEPTH_CHANGE[codes] * ~in_string, dtype=np.int8)
    if (depths > max_depth).any():
        raise InputError(
            f"The JSON is nested more than {max_depth} deep, which no field needs; the limit is "
            "SPARSETD_MAX_JSON_DEPTH."
        )
