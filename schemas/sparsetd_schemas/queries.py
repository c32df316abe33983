"""Questions to a fitted model, and their answers."""

from typing import Any

from pydantic import Field

from sparsetd import Diagnostic
from sparsetd.options.fit import Delta
from sparsetd.predict.effects import Effect
from sparsetd.predict.rule import RuleLine
from sparsetd_schemas.common import Label, Request, Response, Rows


class ValuesRequest(Request):
    """The states to value, as features or as raw observations."""

    phi: Rows | None = Field(None, description="The features of each state.")
    observations: list[Any] | None = Field(
        None,
        description="In place of phi: raw states, as lists or as objects by column name. An object "
        "may also give `step`, 0 for an episode's first row, where that is the model's only "
        "history.",
    )
    allowed_actions: list[Any] | None = Field(
        None,
        description="For action values: true or false for each action, in the sorted order of the "
        "labels. One row for all states, or a row for each.",
    )


class Value(Response):
    """The value of one state."""

    value: float
    action: Label | None = Field(
        None,
        description="For action values: the best of `supported`. Null for a state outside the "
        "data; `q` and `supported` are then empty, and `diagnostics` say why.",
    )
    q: dict[str, float] | None = Field(None, description="The value of each action that has one.")
    supported: list[Label] | None = Field(
        None, description="The allowed actions that the data says enough about in this state."
    )
    sampling_error: float | None = Field(None, description="If asked for; null if unknown.")
    base: float | None = Field(None, description="With explain: the value of the average state.")
    contributions: dict[str, float] | None = Field(
        None, description="With explain: what each column adds to `base`, if anything."
    )
    diagnostics: list[Diagnostic] = Field(
        [], description="Present if the state is unlike the data, or its action needs the step."
    )


class Values(Response):
    """The values of many states, in the order of the request."""

    values: list[float]
    actions: list[Label | None] | None = Field(
        None,
        description="For action values: the best in each state; null for one outside the data.",
    )
    q: dict[str, list[float | None]] | None = Field(None, description="By action, for each state.")
    supported: dict[str, list[bool]] | None = Field(None, description="By action, for each state.")
    sampling_errors: list[float] | None = Field(None, description="If asked for; null if unknown.")
    base: list[float] | None = Field(None, description="With explain: the average state's value.")
    contributions: dict[str, list[float]] | None = Field(
        None, description="With explain: by column, what it adds to `base` for each state."
    )
    diagnostics: list[Diagnostic] = Field(
        [], description="Present if a state is unlike the data, or its action needs the step."
    )


class Weights(Response):
    """The weight of every feature, selected or not."""

    weights: list[float] | list[list[float]]
    actions: list[Label] | None = Field(None, description="For action values: one for each row.")
    names: list[str] | None = Field(None, description="Present if a basis built the features.")


class Feature(Response):
    """A feature whose weight is not 0."""

    index: int
    name: str
    weight: float
    importance: float = Field(description="|weight| times the feature's standard deviation.")
    stability: float | None = Field(description="The share of the folds that selected it.")
    action: Label | None = Field(description="The action whose value it is part of, if any.")


class Features(Response):
    """The selected features, most important first."""

    features: list[Feature]


class FeaturesQuery(Request):
    """How many of the selected features to list."""

    limit: int | None = Field(None, ge=1, lt=2**63, description="Only the most important so many.")


class Effects(Response):
    """The effects of the columns and of the history, most important first."""

    effects: list[Effect]


class PolicyRule(Response):
    """Take the action of the first line that holds. State values have no lines."""

    rules: list[RuleLine]
    agreement: float | None = Field(description="How often the rule and the model agree.")


class ActionShare(Response):
    """How often an action is taken, by the logged policy and by the model's."""

    action: Label
    logged: float = Field(description="The share of the rows that took it.")
    policy: float = Field(description="The share of their states in which the policy takes it.")


class Actions(Response):
    """The model's policy beside the logged one. Empty for state values."""

    actions: list[ActionShare]
    agreement: float | None = Field(description="How often the policy does what was done.")


class PathPoint(Response):
    """One candidate of the regularisation path."""

    lambda_: float = Field(alias="lambda")
    alpha: float
    relax: float
    n_selected: int
    degrees_of_freedom: float
    score: float | None = Field(description="Lower is better. Null where lambda was given.")
    chosen: bool
    indices: list[int] = Field(
        description="The selected features; the 2,000 most important at most."
    )
    weights: list[float] = Field(description="One for each of `indices`.")


class Path(Response):
    """Every candidate that the fit tried."""

    path: list[PathPoint]


class BoundQuery(Request):
    """The probability with which the bounds may fail."""

    delta: Delta | None = Field(None, description="By default the fit's.")


class Assumption(Response):
    """An assumption of the theorem, and whether this fit meets it."""

    name: str
    holds: bool | None = Field(description="Null where the data cannot tell.")
    statement: str


class Comparator(Response):
    """The weights that the theorem compares the fit with."""

    source: str
    l1_norm: float
    l2_norm: float
    distance: float


class TheoremBound(Response):
    """The finite-sample bound of the published theorem, with its ingredients."""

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


class EmpiricalBound(Response):
    """A limit on the estimation error that is measured on the data."""

    estimation_error: float | None = Field(
        description="An upper confidence limit on the RMS distance from LSTD on unlimited data."
    )
    reason: str | None = Field(description="Why there is no figure.")
    distance_to_lstd: float | None
    lstd_error: float | None = Field(description="The same limit for LSTD on this data.")


class Bound(Response):
    """Upper limits on the estimation error that hold with probability 1 − delta."""

    delta: float
    theorem: TheoremBound
    empirical: EmpiricalBound
