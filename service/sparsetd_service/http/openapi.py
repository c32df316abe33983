"""The parts of the OpenAPI schema that FastAPI cannot infer: hand-read bodies, errors, the key."""

import functools
from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI, Response
from fastapi.routing import iter_route_contexts
from pydantic import BaseModel

from sparsetd.readers.formats import CSV, JSON
from sparsetd.readers.tables.options import TableOptions
from sparsetd_schemas.common import Problem
from sparsetd_service.http.field_docs import dataclasses_within, field_descriptions
from sparsetd_service.http.receiving import MULTIPART

type Schema = dict[str, Any]

_REFERENCE_TEMPLATE = "#/components/schemas/{model}"
_BINARY = {"type": "string", "format": "binary"}
_FORM = {
    "title": "UploadForm",
    "description": "A file as a form sends it. The query's parameters may be its fields too.",
    "type": "object",
    "properties": {"file": _BINARY | {"description": "Its first bytes tell its format."}},
    "required": ["file"],
}
_PATH_PARAMETERS = {
    "dataset_id": "The dataset's id.",
    "model_id": "The model's id. Except to cancel or delete, a name will do: it stands for the "
    "newest model of that name that succeeded.",
}

ANY_FILE = (MULTIPART, "application/octet-stream")
"""The media types under which a file's first bytes tell its format.

List them last: of several types of raw body, a generated client may know only the last.
"""

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Sent again with the same key, such as a random UUID, the request answers with "
    "what the first one made and changes nothing.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}

PROBLEM_RESPONSES: dict[int | str, Schema] = {
    status_range: {
        "description": description,
        "content": {
            "application/problem+json": {
                "schema": {"$ref": _REFERENCE_TEMPLATE.format(model=Problem.__name__)}
            }
        },
    }
    for status_range, description in (
        ("4XX", "The request cannot be met; `detail` says why."),
        ("5XX", "The disk is full, or the server has failed."),
    )
}
"""The errors of every route."""


def documented_body(json_model: type[BaseModel] | None, *file_types: str) -> Schema:
    """`openapi_extra` for a route that reads its own body: JSON, or a file of these media types."""
    schemas: dict[str, Schema] = {}
    if json_model:
        schemas[JSON] = json_model.model_json_schema(ref_template=_REFERENCE_TEMPLATE)
    for media_type in file_types:
        schemas[media_type] = _FORM if media_type == MULTIPART else _BINARY
    content = {media_type: {"schema": schema} for media_type, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


def documented_file(media_type: str) -> dict[str, Any]:
    """The arguments of the decorator of a route that answers with a file."""
    schema = {"type": "string"} if media_type == CSV else _BINARY
    return {
        "response_class": Response,
        "responses": {200: {"content": {media_type: {"schema": schema}}}},
    }


def complete_schema(app: FastAPI, requires_key: bool) -> None:
    """Make `app.openapi()` include all that a generated client needs."""
    generate_schema = app.openapi

    @functools.cache
    def completed_schema() -> Schema:
        schema = generate_schema()
        components = schema["components"]["schemas"]
        problem = Problem.model_json_schema(ref_template=_REFERENCE_TEMPLATE)
        components.update(problem.pop("$defs"))
        components[Problem.__name__] = problem
        _describe_dataclasses(app, components)
        for operation in _operations(schema):
            _hoist_bodies(operation, components)
            _complete_parameters(operation.get("parameters", []))
        if requires_key:
            schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            schema["security"] = [{"key": []}]
            schema["paths"]["/health"]["get"]["security"] = []
        return schema

    app.openapi = completed_schema  # type: ignore[method-assign]


def _operations(schema: Schema) -> Iterator[Schema]:
    for operations in schema["paths"].values():
        yield from operations.values()


def _describe_dataclasses(app: FastAPI, components: dict[str, Schema]) -> None:
    answers = [getattr(route, "response_model", None) for route in iter_route_contexts(app.routes)]
    for dataclass in dataclasses_within([*answers, Problem]):
        for name, description in field_descriptions(dataclass).items():
            components[dataclass.__name__]["properties"][name]["description"] = description


def _hoist_bodies(operation: Schema, components: dict[str, Schema]) -> None:
    """Move each named body and its `$defs` to the components, so that a client has one class."""
    for body in operation.get("requestBody", {}).get("content", {}).values():
        if name := body["schema"].get("title"):
            components.update(body["schema"].pop("$defs", {}))
            components[name] = body["schema"]
            body["schema"] = {"$ref": _REFERENCE_TEMPLATE.format(model=name)}


def _complete_parameters(parameters: list[Schema]) -> None:
    """Describe the ids in a path, and drop the defaults of a table's options.

    A generated client sends every declared default. That would override the options that a table
    takes over from its dataset or model, and arrays that come with such an option are refused.
    """
    for parameter in parameters:
        if parameter["in"] == "path":
            parameter["description"] = _PATH_PARAMETERS[parameter["name"]]
        elif parameter["name"] in TableOptions.model_fields:
            parameter["schema"].pop("default", None)
