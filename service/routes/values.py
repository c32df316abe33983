"""Value queries.

These routes read their own parameters: FastAPI's handling of one costs more than the answer.
"""

from __future__ import annotations

from urllib.parse import unquote

import numpy as np
from fastapi import APIRouter, Request, Response

from schemas.queries import Value, Values, ValuesRequest
from service.bodies import documented_body, json_response, media_type, read_body
from service.context import context_of
from service.readers.errors import MalformedError
from service.readers.json import read_json
from service.readers.media import JSON, NPY
from sparsetd import InputError
from sparsetd.arrays import Floats
from storage.npy import npy_bytes, view_npy

router = APIRouter(tags=["queries"])

_MODEL_ID = {"name": "model_id", "in": "path", "required": True, "schema": {"type": "string"}}
_PHI = {
    "name": "phi",
    "in": "query",
    "description": "The state's features, separated by commas.",
    "schema": {"type": "string", "examples": ["1,0,2.5"]},
}


@router.get(
    "/models/{model_id}/value",
    response_model=Value,
    openapi_extra={"parameters": [_MODEL_ID, _PHI]},
)
async def read_value(request: Request) -> Response:
    """The value of one state."""
    function = await (await context_of(request)).functions.get(request.path_params["model_id"])
    phi = _parse_phi(request.scope["query_string"].decode("latin-1"))
    return json_response({"value": function.values(phi[None])[0]})


@router.post(
    "/models/{model_id}/value",
    response_model=Values,
    openapi_extra={"parameters": [_MODEL_ID], **documented_body(ValuesRequest, NPY)},
)
async def read_values(request: Request) -> Response:
    """The values of many states. An npy matrix is answered with an npy vector."""
    service = await context_of(request)
    function = await service.functions.get(request.path_params["model_id"])
    media = media_type(request, (JSON, NPY))
    remedy = "send fewer rows at a time, or raise SPARSETD_MAX_QUERY_SIZE"
    body = await read_body(request, service.settings.max_query_size, remedy)
    if media == JSON:
        return json_response({"values": function.values(read_json(body, ValuesRequest, NPY).phi)})
    try:
        phi = view_npy(memoryview(body))[0]
    except ValueError as error:
        raise MalformedError(
            f"The body cannot be read as npy: {error}. Write it with np.save."
        ) from None
    return Response(npy_bytes(function.values(phi)), media_type=NPY)


def _parse_phi(query: str) -> Floats:
    entries: list[str] = []
    for pair in filter(None, query.split("&")):
        name, _, text = pair.partition("=")
        if name != "phi":
            raise InputError(f"{name[:80]}: unknown parameter; give the state as phi=1,0,2.5.")
        # A + is a space after a comma, but a sign in 1e+5.
        entries += unquote(text).replace(",+", ",").strip("[]").split(",")
    if not entries:
        raise InputError("phi is required; give the state's features as phi=1,0,2.5.")
    try:
        return np.array(entries, dtype=float)
    except ValueError as error:
        raise InputError(f"phi must be numbers separated by commas: {str(error)[:120]}.") from None
