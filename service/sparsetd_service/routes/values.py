"""Value queries.

These routes read their own parameters: FastAPI's handling of one costs more than the answer.
"""

import functools
from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from sparsetd import InputError, PolicyValue
from sparsetd.readers.formats import JSON, NPY
from sparsetd_schemas.queries import Value, Values, ValuesRequest
from sparsetd_service.context import get_context
from sparsetd_service.http.answers import answer_json, answer_npy, answer_one, query_work
from sparsetd_service.http.bodies import json_response, require_media_type, stream_body
from sparsetd_service.http.openapi import documented_body
from sparsetd_service.readers.url import parse_query

router = APIRouter(tags=["queries"])

_MAX_JSON_BYTES_IN_SERVER = 8 << 20
"""Parsing JSON holds Python's global lock, and so every other request, for 20 ms a megabyte."""

_MODEL_ID = {"name": "model_id", "in": "path", "required": True, "schema": {"type": "string"}}
_PHI = {
    "name": "phi",
    "in": "query",
    "description": "The state's features, separated by commas.",
    "schema": {"type": "string", "examples": ["1,0,2.5"]},
}
_OBSERVATION = {
    "name": "observation",
    "in": "query",
    "description": "In place of phi, a raw state: its values in the order of the dataset's "
    "columns, or name:value pairs, separated by commas; or a JSON object. By name it may "
    "also give the step, 0 for an episode's first row, to a model whose only history that is.",
    "schema": {"type": "string", "examples": ["age:50,ward:icu"]},
}
_STATES = {
    "name": "states",
    "in": "query",
    "description": "What the rows of an npy body are. By default, whichever their width fits.",
    "schema": {"type": "string", "enum": ["phi", "observations"]},
}
_ALLOWED = {
    "name": "allowed_actions",
    "in": "query",
    "description": "For action values: 1 or 0 for each action, in the sorted order of the labels.",
    "schema": {"type": "string", "examples": ["1,0,1"]},
}
_Q = {
    "name": "q",
    "in": "query",
    "description": "Add to an npy answer the index of the best action, and each action's value. "
    "Where no action is recommended these are -1 and NaN.",
    "schema": {"type": "boolean", "default": False},
}
_SAMPLING_ERROR = {
    "name": "sampling_error",
    "in": "query",
    "description": "Also say how much the value would vary between datasets like this one.",
    "schema": {"type": "boolean", "default": False},
}
_EXPLAIN = {
    "name": "explain",
    "in": "query",
    "description": "Also split the value into `base` and `contributions` by column.",
    "schema": {"type": "boolean", "default": False},
}


@router.get(
    "/models/{model_id}/value",
    # A client takes the first that fits, and a policy's answer has a `value` too.
    response_model=PolicyValue | Value,
    openapi_extra={
        "parameters": [_MODEL_ID, _PHI, _OBSERVATION, _ALLOWED, _SAMPLING_ERROR, _EXPLAIN]
    },
)
async def read_value(request: Request) -> Response:
    """The value of one state or, without one, the policy's value and its interval."""
    service = await get_context(request)
    model_id = request.path_params["model_id"]
    function = await service.functions.get(model_id)
    query = parse_query(request.scope["query_string"])
    if query.phi is None and query.observation is None:
        if query.explains:
            raise InputError("explain needs a state, as in observation=NAME:VALUE,NAME:VALUE.")
        policy_value = await run_in_threadpool(service.store.models.policy_value, model_id)
        return json_response({"value": policy_value["estimate"], **policy_value})
    if query.explains:
        function = await service.profiled_function(model_id)
    work = query_work(function, query)
    return await service.query_lanes.run(work, lambda: answer_one(function, query))


@router.post(
    "/models/{model_id}/value",
    response_model=Values,
    responses={200: {"content": {NPY: {"schema": {"type": "string", "format": "binary"}}}}},
    openapi_extra={
        "parameters": [_MODEL_ID, _STATES, _ALLOWED, _Q, _SAMPLING_ERROR, _EXPLAIN],
        **documented_body(ValuesRequest, NPY),
    },
)
async def read_values(request: Request) -> Response:
    """The values of many states.

    An npy matrix is answered with an npy vector, or with two columns if sampling errors are asked
    for. The codes of any diagnostics are then in the header `Sparsetd-Diagnostics`.
    """
    service = await get_context(request)
    settings = service.settings
    function = await service.functions.get(request.path_params["model_id"])
    media_type = require_media_type(request, (JSON, NPY))
    query = parse_query(request.scope["query_string"])
    if query.phi is not None or query.observation is not None:
        raise InputError("A state is in the URL; send the states in the body, or use GET.")
    if query.explains:
        function = await service.profiled_function(request.path_params["model_id"])
    remedy = "send fewer rows at a time, or raise SPARSETD_MAX_QUERY_SIZE"
    lanes = service.query_lanes
    async with lanes.received(stream_body(request, settings.max_query_size, remedy)) as body:
        is_json = media_type == JSON
        answer: Callable[..., Response] = answer_json if is_json else answer_npy
        if is_json and body.n_bytes > _MAX_JSON_BYTES_IN_SERVER:
            answer = functools.partial(lanes.in_worker, answer_json)
        work = query_work(function, query, body.n_bytes, is_json)
        return await lanes.run(work, lambda: answer(function, body.take(), query, settings))
