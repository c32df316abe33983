"""Value queries.

These routes read their own parameters: FastAPI's handling of one costs more than the answer.
"""

from __future__ import annotations

from typing import Any
from urllib.parse import unquote

import numpy as np
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from schemas.queries import Value, Values, ValuesRequest
from service.bodies import documented_body, json_response, media_type, read_body
from service.context import context_of
from service.readers.errors import MalformedError
from service.readers.json import read_json
from service.readers.media import JSON, NPY
from sparsetd import InputError, PolicyValue
from sparsetd.arrays import Array, Matrix
from sparsetd.value import ValueFunction
from storage.npy import npy_bytes, view_npy

router = APIRouter(tags=["queries"])

_MODEL_ID = {"name": "model_id", "in": "path", "required": True, "schema": {"type": "string"}}
_PHI = {
    "name": "phi",
    "in": "query",
    "description": "The state's features, separated by commas.",
    "schema": {"type": "string", "examples": ["1,0,2.5"]},
}
_SAMPLING_ERROR = {
    "name": "sampling_error",
    "in": "query",
    "description": "Also say how much the value would vary between datasets like this one.",
    "schema": {"type": "boolean", "default": False},
}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}


@router.get(
    "/models/{model_id}/value",
    response_model=Value | PolicyValue,
    openapi_extra={"parameters": [_MODEL_ID, _PHI, _SAMPLING_ERROR]},
)
async def read_value(request: Request) -> Response:
    """The value of one state or, without one, the policy's value and its interval."""
    service, model_id = await context_of(request), request.path_params["model_id"]
    function = await service.functions.get(model_id)
    entries, with_error = _parse_query(request)
    if not entries:
        policy = await run_in_threadpool(service.store.models.policy_value, model_id)
        return json_response({"value": policy["estimate"], **policy})
    try:
        phi = np.array([entries], dtype=float)
    except ValueError as error:
        raise InputError(f"phi must be numbers separated by commas: {str(error)[:120]}.") from None
    states = function.states(phi)
    answer = {"value": function.values(states)[0], **_flags(function, states)}
    if with_error:
        errors = function.sampling_errors(states)
        answer["sampling_error"] = None if errors is None else errors[0]
    return json_response(answer)


@router.post(
    "/models/{model_id}/value",
    response_model=Values,
    responses={200: {"content": {NPY: {"schema": {"type": "string", "format": "binary"}}}}},
    openapi_extra={
        "parameters": [_MODEL_ID, _SAMPLING_ERROR],
        **documented_body(ValuesRequest, NPY),
    },
)
async def read_values(request: Request) -> Response:
    """The values of many states.

    An npy matrix is answered with an npy vector, or with two columns if sampling errors are asked
    for. The codes of any diagnostics are then in the header `Sparsetd-Diagnostics`.
    """
    service = await context_of(request)
    function = await service.functions.get(request.path_params["model_id"])
    media, (entries, with_errors) = media_type(request, (JSON, NPY)), _parse_query(request)
    if entries:
        raise InputError("phi is in the URL; send the states in the body, or use GET.")
    remedy = "send fewer rows at a time, or raise SPARSETD_MAX_QUERY_SIZE"
    body = await read_body(request, service.settings.max_query_size, remedy)
    states = function.states(
        read_json(body, ValuesRequest, NPY).phi if media == JSON else _read_npy(body)
    )
    values, errors = (
        function.values(states),
        function.sampling_errors(states) if with_errors else None,
    )
    if media == JSON:
        asked = {"sampling_errors": errors} if with_errors else {}
        return json_response({"values": values, **asked, **_flags(function, states)})
    if with_errors:
        values = np.column_stack(
            [values, np.full(len(values), np.nan) if errors is None else errors]
        )
    codes = ", ".join(diagnostic.code for diagnostic in function.diagnostics(states))
    return Response(npy_bytes(values), 200, {"Sparsetd-Diagnostics": codes} if codes else None, NPY)


def _flags(function: ValueFunction, states: Matrix) -> dict[str, Any]:
    return {"diagnostics": found} if (found := function.diagnostics(states)) else {}


def _read_npy(body: bytes) -> Array:
    try:
        return view_npy(memoryview(body))[0]
    except ValueError as error:
        raise MalformedError(
            f"The body cannot be read as npy: {error}. Write it with np.save."
        ) from None


def _parse_query(request: Request) -> tuple[list[str], bool]:
    """The entries of `phi`, and `sampling_error`."""
    entries, with_error = list[str](), False
    for pair in filter(None, request.scope["query_string"].decode("latin-1").split("&")):
        name, _, text = pair.partition("=")
        if name == "phi":
            # A + is a space after a comma, but a sign in 1e+5.
            entries += unquote(text).replace(",+", ",").strip("[]").split(",")
        elif name != "sampling_error":
            raise InputError(f"{name[:80]}: unknown parameter; give the state as phi=1,0,2.5.")
        elif text.lower() in _TRUTH:
            with_error = _TRUTH[text.lower()]
        else:
            raise InputError("sampling_error must be true or false.")
    return entries, with_error
