"""The parts of the OpenAPI schema that FastAPI cannot infer: hand-read bodies, and the key."""

import functools
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from sparsetd.readers.formats import JSON

_REFERENCE_TEMPLATE = "#/components/schemas/{model}"


def documented_body(json_model: type[BaseModel], *binary_media_types: str) -> dict[str, Any]:
    """`openapi_extra` for a route that reads its own body."""
    content = {JSON: {"schema": json_model.model_json_schema(ref_template=_REFERENCE_TEMPLATE)}}
    for media_type in binary_media_types:
        content[media_type] = {"schema": {"type": "string", "format": "binary"}}
    return {"requestBody": {"required": True, "content": content}}


def complete_schema(app: FastAPI, requires_key: bool) -> None:
    """Make `app.openapi()` include the definitions that bodies refer to, and the key."""
    generate_schema = app.openapi

    @functools.cache
    def completed_schema() -> dict[str, Any]:
        schema = generate_schema()
        _hoist_body_definitions(schema)
        if requires_key:
            schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            schema["security"] = [{"key": []}]
            schema["paths"]["/health"]["get"]["security"] = []
        return schema

    app.openapi = completed_schema  # type: ignore[method-assign]


def _hoist_body_definitions(schema: dict[str, Any]) -> None:
    """Move each JSON body's `$defs` to the components, where its references point."""
    for operations in schema["paths"].values():
        for operation in operations.values():
            json_body = operation.get("requestBody", {}).get("content", {}).get(JSON, {})
            schema["components"]["schemas"] |= json_body.get("schema", {}).pop("$defs", {})
