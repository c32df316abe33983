"""The state in the URL of a value query."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, unquote_plus

import numpy as np
from pydantic_core import from_json

from sparsetd._utils.arrays import Floats
from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError
from sparsetd.predict.value_function import ValueFunction

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_SPACE_IN_EXPONENT = re.compile(r"(?<=\d[eE]) (?=\d)")
"""Where decoding a URL has turned the + of 1e+5 into a space."""
_NAME_AND_VALUE = re.compile(r"([^:=]+)[:=](.*)", re.DOTALL)

_JSON_BOOLEANS = {"true": "1", "false": "0"}


@dataclass
class ValueQuery:
    """The parameters of a value query."""

    phi: Floats | None = None
    """The features of one state, as a matrix of one row."""
    observation: str | None = None
    """One raw state, which only its model's columns can make sense of."""
    states: str | None = None
    """Whether the rows of an npy body are "phi" or "observations"."""
    with_errors: bool = False
    with_q: bool = False
    explains: bool = False
    allowed_actions: list[Any] | None = None


def parse_query(query_string: bytes) -> ValueQuery:
    """The parameters of a value query. One that holds a list may be repeated to continue it."""
    query = ValueQuery()
    phi_entries: list[str] = []
    observation_pieces: list[str] = []
    for parameter in filter(None, query_string.decode(errors="replace").split("&")):
        name, _, text = parameter.partition("=")
        if name == "phi":
            # A + is a space after a comma, but a sign in 1e+5.
            phi_entries += unquote(text).replace(",+", ",").strip("[]").split(",")
        elif name == "observation":
            observation_pieces.append(_SPACE_IN_EXPONENT.sub("+", unquote_plus(text)))
        elif name == "states":
            if text not in ("phi", "observations"):
                raise InputError("states must be phi or observations.")
            query.states = text
        elif name == "allowed_actions":
            query.allowed_actions = [*(query.allowed_actions or ()), *_parse_mask(text)]
        elif name == "sampling_error":
            query.with_errors = _parse_boolean(name, text)
        elif name == "explain":
            query.explains = _parse_boolean(name, text)
        elif name == "q":
            query.with_q = _parse_boolean(name, text)
        else:
            raise InputError(
                f"{name[:80]}: unknown parameter; give the state as phi=1,0,2.5 or as "
                "observation=NAME:VALUE,NAME:VALUE."
            )
    if phi_entries:
        query.phi = _parse_phi(phi_entries)
    if observation_pieces:
        query.observation = ",".join(observation_pieces)
    return query


def read_observation(text: str, function: ValueFunction) -> Any:
    """An observation as a list of values, or as a dict by column name.

    `text` is JSON, name:value pairs or bare values. Since a label may hold a colon, cells count
    as pairs only if all have that form and some name is one of the model's columns.
    """
    if text.lstrip()[:1] in ("{", "["):
        try:
            return from_json(text)
        except ValueError as error:
            raise InputError(f"observation starts like JSON but is not: {error}.") from None
    cells = text.split(",")
    # A basis parses its own columns, which may hold labels. Without one, all are numbers.
    parse_cell = str if function.basis else _parse_number
    pairs = [match.groups() for match in map(_NAME_AND_VALUE.fullmatch, cells) if match]
    if len(pairs) == len(cells):
        column_names = function.basis.inputs.names if function.basis else function.names
        if function.query_steps:
            column_names = [*column_names, *(step.name for step in function.query_steps.columns)]
        given_names = {casefolded(name) for name, _ in pairs}
        if not given_names.isdisjoint(map(casefolded, column_names)):
            return {name.strip(): parse_cell(value) for name, value in pairs}
    return list(map(parse_cell, cells))


def _parse_phi(entries: list[str]) -> Floats:
    try:
        return np.array([[_JSON_BOOLEANS.get(entry, entry) for entry in entries]], dtype=float)
    except ValueError as error:
        raise InputError(f"phi must be numbers separated by commas: {str(error)[:120]}.") from None


def _parse_mask(text: str) -> list[bool | str]:
    """A cell that is no boolean stays as text, for the model to refuse with its actions' names."""
    cells = unquote_plus(text).lower().strip("[]").split(",")
    return [_BOOLEANS.get(cell.strip(), cell) for cell in cells]


def _parse_boolean(name: str, text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise InputError(f"{name} must be true or false.")
    return _BOOLEANS[text.lower()]


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"observation holds {text[:60]!r}, where this model needs a number."
        ) from None
