"""Questions to a fitted model, and their answers."""

from __future__ import annotations

from pydantic import Field

from schemas.common import Request, Response, Rows
from sparsetd.options import Delta


class ValuesRequest(Request):
    phi: Rows


class Value(Response):
    value: float


class Values(Response):
    values: list[float]


class Weights(Response):
    weights: list[float]


class Feature(Response):
    index: int
    name: str
    weight: float
    importance: float = Field(description="|weight| times the feature's standard deviation.")


class Features(Response):
    features: list[Feature]


class BoundQuery(Request):
    delta: Delta | None = Field(None, description="By default the fit's.")


class Assumption(Response):
    name: str
    holds: bool | None = Field(description="Null where the data cannot tell.")
    statement: str


class Comparator(Response):
    source: str
    l1_norm: float
    l2_norm: float
    distance: float


class TheoremBound(Response):
    name: str
    estimation_error: float | None
    reason: str | None = Field(description="Why there is no figure.")
    vacuous: bool | None = Field(description="Whether the figure is at least v_max.")
    assumptions: list[Assumption]
    n: int
    k: int
    gamma: float
    r_max: float
    v_max: float | None
    feature_max: float
    nu: float | None
    prescribed_lambda: float | None
    comparator: Comparator | None


class Bound(Response):
    delta: float
    theorem: TheoremBound
