"""The answers to value queries: for one state, and for many as JSON or npy."""

import itertools
from typing import Any

import numpy as np
from fastapi import Response

from sparsetd import InputError
from sparsetd._utils.arrays import Array
from sparsetd.data.labels import label
from sparsetd.errors import MalformedError, TooLargeError
from sparsetd.predict.explanation import Explanation, explain, explanation_work
from sparsetd.predict.value_function import Answer, ValueFunction
from sparsetd.predict.work import work_per_state
from sparsetd.readers.formats import NPY
from sparsetd_schemas.queries import ValuesRequest
from sparsetd_service.http.bodies import diagnostic_headers, json_response
from sparsetd_service.readers.json import read_json
from sparsetd_service.readers.url import ValueQuery, read_observation
from sparsetd_service.settings import Settings
from sparsetd_storage.files.npy import npy_bytes, view_npy

_BYTES_PER_NUMBER = 8
_MAX_EXPLAINED_ROWS = 1000
_MAX_EXPLANATION_WORK = 100_000_000
"""These keep an explanation to a few seconds of one thread."""
_EXPLANATION_OVERHEAD = 100_000
_WORK_PER_JSON_BYTE = 2


def query_work(
    function: ValueFunction, query: ValueQuery, n_bytes: int = 0, is_json: bool = False
) -> int:
    """About how many numbers a query computes, at most, if its body has `n_bytes`."""
    width = len(function.basis.inputs.used) if function.basis else len(function.weights)
    # A number takes at least a digit and a comma in JSON, and seldom under four bytes in npy.
    n_numbers = n_bytes // (2 if is_json else 4)
    n_rows = max(n_numbers // max(min(width, len(function.weights)), 1), 1)
    work = n_rows * work_per_state(function, query.with_errors)
    if is_json:
        work += _WORK_PER_JSON_BYTE * n_bytes
    if query.explains:
        per_row = explanation_work(function, function.require_background())
        work += _EXPLANATION_OVERHEAD + min(n_rows * per_row, _MAX_EXPLANATION_WORK)
    return work


def answer_one(function: ValueFunction, query: ValueQuery) -> Response:
    """The value of the one state in a URL, in the shape of the schema `Value`."""
    observations = None
    if query.observation is not None:
        observations = [read_observation(query.observation, function)]
    answer = function.answer(query.phi, observations, query.with_errors, query.allowed_actions)
    content = {"value": answer.values[0], **_diagnostics_field(answer)}
    recommendation = answer.recommendation
    if recommendation:
        actions = recommendation.labels
        is_supported = recommendation.supported[0].tolist()
        content["action"] = recommendation.first_action
        content["q"] = {label(action): q for action, q in recommendation.first().items()}
        content["supported"] = list(itertools.compress(actions, is_supported))
    if query.with_errors:
        errors = answer.sampling_errors
        content["sampling_error"] = None if errors is None else errors[0]
    if query.explains:
        found = _explanation(function, query.phi, observations, query.allowed_actions)
        content["base"] = found.base[0]
        content["contributions"] = {name: row[0] for name, row in _contributions(found).items()}
    return json_response(content)


def answer_json(
    function: ValueFunction, body: bytes, query: ValueQuery, settings: Settings
) -> Response:
    """The values of the states in a JSON body, in the shape of the schema `Values`."""
    _screen_long_json(body, function, settings)
    request = read_json(body, ValuesRequest, settings.max_json_depth, other_media_types=(NPY,))
    n_rows = len(request.phi or request.observations or ())
    _require_query_limits(function, settings, n_rows=n_rows)
    allowed_actions = request.allowed_actions
    if allowed_actions is None:
        allowed_actions = query.allowed_actions
    answer = function.answer(request.phi, request.observations, query.with_errors, allowed_actions)
    content = {"values": answer.values, **_diagnostics_field(answer)}
    if query.with_errors:
        content["sampling_errors"] = answer.sampling_errors
    recommendation = answer.recommendation
    if recommendation:
        content["actions"] = recommendation.actions.tolist()
        content["q"] = _columns_by_action(recommendation.q, recommendation.labels)
        content["supported"] = _columns_by_action(recommendation.supported, recommendation.labels)
    if query.explains:
        found = _explanation(function, request.phi, request.observations, allowed_actions)
        content["base"] = found.base
        content["contributions"] = _contributions(found)
    return json_response(content)


def answer_npy(
    function: ValueFunction, body: bytes, query: ValueQuery, settings: Settings
) -> Response:
    """The values of the rows of an npy body, as an npy vector.

    If more is asked for it is a matrix, whose further columns are the sampling error, and then
    the index of the best action (−1 if none is recommended) and the value of each action.
    """
    if query.explains:
        raise InputError("explain answers by column name; send the states as JSON.")
    states = _read_npy(body)
    _require_query_limits(function, settings, n_rows=len(states), n_numbers=states.size)
    if _holds_observations(states, function, query.states):
        answer = function.answer(None, states, query.with_errors, query.allowed_actions)
    else:
        answer = function.answer(states, None, query.with_errors, query.allowed_actions)
    result = answer.values
    if query.with_errors:
        errors = answer.sampling_errors
        if errors is None:
            errors = np.full(len(result), np.nan)
        result = np.column_stack([result, errors])
    if query.with_q:
        if answer.recommendation is None:
            raise InputError("q needs a model that was fitted with a policy.")
        result = np.column_stack([result, answer.recommendation.indices, answer.recommendation.q])
    headers = diagnostic_headers(answer.diagnostics)
    return Response(npy_bytes(result), headers=headers, media_type=NPY)


def _explanation(function: ValueFunction, phi: Any, observations: Any, allowed: Any) -> Explanation:
    background = function.require_background()
    work = explanation_work(function, background, of_phi=phi is not None)
    max_rows = max(min(_MAX_EXPLANATION_WORK // max(work, 1), _MAX_EXPLAINED_ROWS), 1)
    if len(observations if phi is None else phi) > max_rows:
        raise TooLargeError(
            f"This model explains up to {max_rows:,} states at a time; send fewer, or download it."
        )
    return explain(function, background, phi, observations, allowed)


def _contributions(found: Explanation) -> dict[str, Array]:
    """By column, without those that contribute nothing, of which a sparse model has many."""
    used = np.flatnonzero(found.contributions.any(axis=0))
    names = [found.columns[j] for j in used.tolist()]
    return dict(zip(names, found.contributions[:, used].T.copy(), strict=True))


def _screen_long_json(body: bytes, function: ValueFunction, settings: Settings) -> None:
    """Refuse a body whose punctuation shows it to be past a limit, without parsing it.

    Parsed, "[0]," takes forty times its length. A short body is not worth counting.
    """
    short_length = min(6 * settings.max_query_rows, settings.max_query_size // 4) + (1 << 20)
    if len(body) > short_length:
        n_containers = body.count(b"[") + body.count(b"{")
        # Half of the rows may be those of a mask, and a few containers hold the rows.
        n_rows = n_containers // 2 - 2
        _require_query_limits(function, settings, n_rows=n_rows, n_numbers=body.count(b","))


def _require_query_limits(
    function: ValueFunction, settings: Settings, *, n_rows: int, n_numbers: int = 0
) -> None:
    """Refuse a query with too many rows, or with too many numbers in it or in its answer."""
    if n_rows > settings.max_query_rows:
        raise TooLargeError(
            f"The query has more than {settings.max_query_rows:,} rows; send fewer at a time, or "
            "raise SPARSETD_MAX_QUERY_ROWS."
        )
    max_numbers = settings.max_query_size // _BYTES_PER_NUMBER
    n_action_values = n_rows * len(function.labels)
    if max(n_numbers, n_action_values) > max_numbers:
        raise TooLargeError(
            f"The query or its answer has more than {max_numbers:,} numbers; send fewer rows at a "
            "time, or raise SPARSETD_MAX_QUERY_SIZE."
        )


def _holds_observations(states: Array, function: ValueFunction, declared: str | None) -> bool:
    """Whether the rows are raw observations and not features: as declared, or by their width."""
    if declared:
        return declared == "observations"
    if not function.basis or not function.basis.expansion or states.ndim != 2:
        return False
    inputs = function.basis.inputs
    width: int = states.shape[1]
    fits_features = width == len(function.weights)
    fits_observations = width in (len(inputs.names), len(inputs.used))
    if fits_features and fits_observations:
        raise InputError(
            f"Rows of {width} values may be features or raw observations for this model; say "
            "which with states=phi or states=observations."
        )
    return not fits_features


def _columns_by_action(matrix: Array, actions: list[Any]) -> dict[str, Array]:
    columns = matrix.T.copy()  # orjson writes only contiguous arrays.
    return dict(zip(map(label, actions), columns, strict=True))


def _diagnostics_field(answer: Answer) -> dict[str, Any]:
    return {"diagnostics": answer.diagnostics} if answer.diagnostics else {}


def _read_npy(body: bytes) -> Array:
    try:
        return np.atleast_1d(view_npy(memoryview(body)))
    except ValueError as error:
        raise MalformedError(
            f"The body cannot be read as npy: {error}. Write it with np.save."
        ) from None
