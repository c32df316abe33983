"""JSON into a Pydantic model."""

from __future__ import annotations

import codecs
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from service.readers.errors import MalformedError
from sparsetd import InputError
from sparsetd.options import describe_errors

Schema = TypeVar("Schema", bound=BaseModel)


def read_json(body: bytes, schema: type[Schema], binary_type: str | None = None) -> Schema:
    """NaN and Infinity are let through here, so that the checks on arrays can name their row."""
    try:
        fields = from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=True)
    except ValueError as error:
        hint = f" For a binary file, use curl --data-binary and add 'Content-Type: {binary_type}'."
        raise MalformedError(
            f"The body is not JSON in UTF-8: {error}.{hint if binary_type else ''}"
        ) from None
    if not isinstance(fields, dict):
        required = ", ".join(
            name for name, field in schema.model_fields.items() if field.is_required()
        )
        raise InputError(f"The body must be a JSON object with the fields {required}.")
    return validated(fields, schema)


def validated(fields: dict[str, Any], schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        raise InputError(describe_errors(error.errors(include_input=False))) from None
