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

    value: float = Field(
        description="The expected sum of the discounted rewards from this state on."
    )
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

    values: list[float] = Field(
        description="For each state, the expected sum of the discounted rewards from it on."
    )
    actions: list[Label | None] | None = Field(
        None,
        description="For action values: the best in each state; null for one outside the data.",
    )
    q: dict[str, list[float | None]] | None = Field(None, description="By action, for each state.")
    supported: dict[str, list[bool]] | None = Field(None, description="By action, for each state.")
    sampling_errors: list[float | None] | None = Field(
        None, description="If asked for; null if unknown, for all the states or for one."
    )
    base: list[float] | None = Field(None, description="With explain: the average state's value.")
    contributions: dict[str, list[float]] | None = Field(
        None, description="With explain: by column, what it adds to `base` for each state."
    )
    diagnostics: list[Diagnostic] = Field(
        [], description="Present if a state is unlike the data, or its action needs the step."
    )


class Weights(Response):
    """The weight of every feature, selected or not."""

    weights: list[float] | list[list[float]] = Field(
        description="One for each feature; for action values, a row of them for each action."
    )
    actions: list[Label] | None = Field(None, description="For action values: one for each row.")
    names: list[str] | None = Field(None, description="Present if a basis built the features.")


class Feature(Response):
    """A feature whose weight is not 0."""

    index: int = Field(description="Its place among the weights, from 0.")
    name: str = Field(description="Its column, or what the basis built it from.")
    weight: float = Field(description="What one unit of the feature adds to the value.")
    importance: float = Field(description="|weight| times the feature's standard deviation.")
    stability: float | None = Field(description="The share of the folds that selected it.")
    action: Label | None = Field(description="The action whose value it is part of, if any.")


class Features(Response):
    """The selected features, most important first."""

    features: list[Feature] = Field(description="Most important first.")


class FeaturesQuery(Request):
    """How many of the selected features to list."""

    limit: int | None = Field(None, ge=1, lt=2**63, description="Only the most important so many.")


class Effects(Response):
    """The effects of the columns and of the history, most important first."""

    effects: list[Effect] = Field(description="Most important first.")


class PolicyRule(Response):
    """Take the action of the first line that holds. State values have no lines."""

    rules: list[RuleLine] = Field(description="The lines, in the order in which they are tried.")
    agreement: float | None = Field(description="How often the rule and the model agree.")


class ActionShare(Response):
    """How often an action is taken, by the logged policy and by the model's."""

    action: Label = Field(description="The action's label.")
    logged: float = Field(description="The share of the rows that took it.")
    policy: float = Field(description="The share of their states in which the policy takes it.")


class Actions(Response):
    """The model's policy beside the logged one. Empty for state values."""

    actions: list[ActionShare] = Field(description="One entry for each action.")
    agreement: float | None = Field(description="How often the policy does what was done.")


class PathPoint(Response):
    """One candidate of the regularisation path."""

    lambda_: float = Field(alias="lambda", description="The strength of the penalty; 0 for LSTD.")
    alpha: float = Field(description="The share of the penalty that is L1.")
    relax: float = Field(
        description="How far the weights are moved toward LSTD on the selected features."
    )
    n_selected: int = Field(description="How many weights are not 0.")
    degrees_of_freedom: float = Field(description="The effective number of parameters.")
    score: float | None = Field(description="Lower is better. Null where lambda was given.")
    chosen: bool = Field(description="Whether this candidate is the model.")
    indices: list[int] = Field(
        description="The selected features; the 2,000 most important at most."
    )
    weights: list[float] = Field(description="One for each of `indices`.")


class Path(Response):
    """Every candidate that the fit tried."""

    path: list[PathPoint] = Field(description="By falling alpha and lambda, with LSTD last.")


class BoundQuery(Request):
    """The probability with which the bounds may fail."""

    delta: Delta | None = Field(None, description="By default the fit's.")


class Assumption(Response):
    """An assumption of the theorem, and whether this fit meets it."""

    name: str = Field(description="A short name for programs, such as `discounted`.")
    holds: bool | None = Field(description="Null where the data cannot tell.")
    statement: str = Field(description="What is assumed, in a sentence.")


class Comparator(Response):
    """The weights that the theorem compares the fit with."""

    source: str = Field(description="`lstd` on all features, or `lstd_on_selected`.")
    l1_norm: float = Field(description="The L1 norm of these weights, in the units of the penalty.")
    l2_norm: float = Field(description="Their L2 norm, in the same units.")
    distance: float = Field(
        description="The RMS difference between their values and the fit's, over the rows."
    )


class TheoremBound(Response):
    """The finite-sample bound of the published theorem, with its ingredients."""

    name: str = Field(
        description="`elastic_net_td_theorem_3_1` if lambda is above 0, else `lstd_theorem_1`."
    )
    estimation_error: float | None = Field(
        description="The term of the bound that the data gives; null if there is a `reason`."
    )
    reason: str | None = Field(description="Why there is no figure.")
    vacuous: bool | None = Field(description="Whether the figure is at least v_max.")
    assumptions: list[Assumption] = Field(description="What the proof needs.")
    n: int = Field(description="The number of transitions.")
    k: int = Field(description="The number of features.")
    gamma: float = Field(description="The discount.")
    r_max: float = Field(description="The largest |reward|.")
    v_max: float | None = Field(
        description="r_max / (1 − gamma), which no value can exceed. Null if gamma is 1."
    )
    feature_max: float = Field(description="The largest |feature|, in the units of the penalty.")
    nu: float | None = Field(description="For LSTD, the smallest positive eigenvalue of ΦᵀΦ/n.")
    prescribed_lambda: float | None = Field(
        description="The lambda that the theorem needs. Null for LSTD, or if gamma is 1."
    )
    comparator: Comparator | None = Field(
        description="For a penalised fit, the weights that it is compared with."
    )


class EmpiricalBound(Response):
    """A limit on the estimation error that is measured on the data."""

    estimation_error: float | None = Field(
        description="An upper confidence limit on the RMS distance from LSTD on unlimited data."
    )
    reason: str | None = Field(description="Why there is no figure.")
    distance_to_lstd: float | None = Field(
        description="The RMS difference between the fit's values and LSTD's on this data."
    )
    lstd_error: float | None = Field(description="The same limit for LSTD on this data.")


class Bound(Response):
    """Upper limits on the estimation error that hold with probability 1 − delta."""

    delta: float = Field(description="The probability with which a bound may fail.")
    theorem: TheoremBound = Field(description="The bound of the published theorem.")
    empirical: EmpiricalBound = Field(description="The bound that is measured on the data.")
