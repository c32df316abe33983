"""The options of a fit, with their defaults and checks. The service builds its request on these."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sparsetd._utils.validation import Options
from sparsetd.bases.options import BasisOptions
from sparsetd.errors import InputError
from sparsetd.options import questions
from sparsetd.options.policy import PolicyOptions

Fraction = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Lambda = Annotated[float, Field(ge=0, le=1e250, allow_inf_nan=False)]
Lambdas = Annotated[list[Lambda], Field(min_length=1, max_length=200)]
Delta = Annotated[float, Field(ge=1e-12, lt=1, allow_inf_nan=False)]

MAX_HORIZON = 10_000
"""A fit takes one regression for each step of its horizon."""


def _hide_default(schema: dict[str, Any]) -> None:
    del schema["default"]


class FitOptions(Options):
    """How to fit. `None` leaves a choice to the fit, whose `settings` then record it."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, validate_by_name=True, serialize_by_alias=True
    )

    gamma: Fraction = Field(
        1.0,
        description="The discount. It is required unless there is a horizon, without which 1 needs "
        "episodes that terminate.",
        # A generated client would send a declared default for a user who forgot the discount.
        json_schema_extra=_hide_default,
    )
    horizon: int | None = Field(
        None, ge=1, le=MAX_HORIZON, description="The value counts this many steps."
    )
    method: Literal["lstd", "lasso_td", "elastic_net_td", "fitted_q", "q_learning"] = Field(
        "elastic_net_td",
        description="The estimator. elastic_net_td and lasso_td select features, lstd keeps them "
        "all, and fitted_q and q_learning learn a policy by value iteration.",
    )
    lambda_: Lambda | Lambdas | Literal["theory"] | None = Field(
        None,
        alias="lambda",
        description="The strength of the penalty on a summed loss, a list to choose among, or "
        '"theory" for the theorem\'s. By default it is chosen.',
    )
    alpha: Fraction | None = Field(None, description="The share of the penalty that is L1.")
    relax: Fraction | None = Field(
        None, description="How far to move the weights toward LSTD on the selected features."
    )
    trace: Fraction | None = Field(
        None,
        description="The λ of LSTD(λ): 0 looks one step ahead, and 1 uses whole returns. By "
        "default it is chosen if lambda is, and else 0.",
    )
    unpenalized: list[str | int] | None = Field(
        None, description="Columns that are always kept and never shrunk, by name or index."
    )
    criterion: Literal["cv", "ebic"] = Field(
        "cv", description="How lambda is chosen: on held-out episodes, or by an extended BIC."
    )
    standardize: bool = Field(
        True, description="Penalise in standard deviations, and leave a constant column free."
    )
    basis: BasisOptions | None = Field(
        None,
        description="The features to build from the columns, as a name or as {kind, ...options}. "
        "By default identity for phi. For observations and logs it is auto where lambda is "
        "chosen, and else linear.",
    )
    history: bool | None = Field(
        None,
        description="Whether the basis auto may use an episode's earlier rows, as by default. A "
        "policy sees only the step unless this is true.",
    )
    policy: Literal["logged", "optimal"] | PolicyOptions | None = Field(
        None, description="Fit the action values of this policy. Without one, state values."
    )
    baseline: Literal["logged"] | PolicyOptions = Field(
        "logged", description="The policy that `policy` is compared with."
    )
    min_support: int | None = Field(
        None,
        ge=1,
        le=2**53,
        description="An action is recommended only where the data has this many rows of it, or a "
        "quarter as many as of the commonest action there. By default it is 50, or fewer for an "
        "action whose benefit is clear.",
    )
    regressor: Literal["linear", "mlp"] = Field("linear", description="What fitted_q fits.")
    hidden: list[Annotated[int, Field(ge=1, le=512)]] | None = Field(
        None, min_length=1, max_length=4, description="The sizes of the layers of mlp."
    )
    features: list[str | int] | None = Field(
        None, min_length=1, description="Fit on these columns only, by name or index."
    )
    ignore: list[str | int] | None = Field(None, description="Fit without these columns.")
    n_batches: int | None = Field(None, ge=1, description="Fit on the first so many batches.")
    solver: Literal["auto", "admm"] = Field(
        "auto", description="How the penalised fixed point is found; admm is the published method."
    )
    delta: Delta = Field(0.05, description="Bounds and intervals hold with probability 1 − delta.")
    seed: int = Field(0, ge=0, lt=2**63, description="Decides which episodes share a fold.")

    @property
    def tunes_lambda(self) -> bool:
        """Whether λ is left to the fit."""
        return self.penalised and (self.lambda_ is None or isinstance(self.lambda_, list))

    @property
    def penalised(self) -> bool:
        """Whether the method has an elastic-net penalty, and so a λ."""
        return self.method not in ("lstd", "q_learning") and self.regressor == "linear"

    @property
    def iterates_values(self) -> bool:
        """Whether the method is a form of value iteration, and solves no TD fixed point."""
        return self.method in ("fitted_q", "q_learning")

    @property
    def given_policies(self) -> list[PolicyOptions]:
        """Those of `policy` and `baseline` that the user spelled out, and did not just name."""
        policies = (self.policy, self.baseline)
        return [policy for policy in policies if isinstance(policy, PolicyOptions)]

    @property
    def policy_columns(self) -> list[str]:
        """The dataset's columns that hold a policy's actions or probabilities."""
        return [name for policy in self.given_policies for name in policy.column_names]

    @property
    def equivalent_gamma(self) -> float:
        """The discount whose weights, with no horizon, add up to those of the horizon's steps."""
        if self.horizon is None:
            return self.gamma
        return 1 - 1 / sum(self.gamma**step for step in range(self.horizon))

    @property
    def follows_log(self) -> bool:
        """Whether the values are those of the logged policy."""
        return self.policy in (None, "logged") and not self.iterates_values

    @property
    def given_alpha(self) -> float | None:
        """The L1 share α that the user or the method fixes; None if it is left to the fit."""
        return 1.0 if self.method == "lasso_td" else self.alpha

    @field_validator("lambda_", mode="wrap")
    @classmethod
    def _one_message_for_lambda(cls, value: Any, validate: Any) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                'use a finite number of at least 0, a list of up to 200 of them, or "theory"'
            ) from None

    @field_validator("policy", "baseline", mode="wrap")
    @classmethod
    def _one_message_for_policy(cls, value: Any, validate: Any, info: ValidationInfo) -> Any:
        try:
            return validate(value)
        except ValidationError:
            names = '"logged", "optimal"' if info.field_name == "policy" else '"logged"'
            raise ValueError(
                f'use {names}, {{"action": LABEL}}, {{"model_id": ID}}, {{"column": NAME}} or '
                '{"columns": {LABEL: NAME, ...}}'
            ) from None

    @model_validator(mode="after")
    def _check_horizon_and_trace(self) -> Self:
        if self.horizon is None and "gamma" not in self.model_fields_set:
            raise InputError(
                "gamma: this field is required, unless a horizon is given",
                cause="The fit needs to know how far ahead to look.",
                questions=[questions.GAMMA],
            )
        if (self.horizon or self.trace) and (self.policy or self.iterates_values):
            raise InputError(
                "horizon and trace are for the state values of the logged policy; leave out "
                "policy, and use elastic_net_td, lasso_td or lstd",
                cause="A policy is valued with a discount, and not over a set number of steps.",
                questions=[] if self.iterates_values else [questions.NO_POLICY],
            )
        if (self.horizon or self.trace) and self.lambda_ == "theory":
            raise ValueError(
                "the theorem covers neither horizon nor trace; give lambda as a number"
            )
        return self

    @model_validator(mode="after")
    def _check_history(self) -> Self:
        if self.history and self.basis and self.basis.kind != "auto":
            raise ValueError('history needs the basis "auto"; leave one of them out')
        return self

    @model_validator(mode="after")
    def _check_control_options(self) -> Self:
        if self.regressor == "mlp" and self.method != "fitted_q":
            raise ValueError('regressor mlp needs method "fitted_q"')
        if self.hidden and self.regressor != "mlp":
            raise ValueError('hidden needs regressor "mlp"')
        if self.iterates_values and (self.relax or self.solver != "auto"):
            raise ValueError(f"{self.method} takes neither relax nor solver; leave them out")
        if self.policy or self.iterates_values:
            if self.lambda_ == "theory":
                raise ValueError('lambda "theory" is for state values; give a number or none')
        elif self.baseline != "logged" or self.min_support:
            raise ValueError('baseline and min_support need a policy, such as "optimal"')
        return self

    @model_validator(mode="after")
    def _check_penalty_options(self) -> Self:
        if not self.penalised and (self.lambda_ or self.relax):
            name = "mlp" if self.regressor == "mlp" else self.method
            raise ValueError(
                f"{name} has no penalty, so it takes neither lambda nor relax; "
                "leave them out or use elastic_net_td"
            )
        if self.method == "lasso_td" and self.alpha not in (None, 1):
            raise ValueError("lasso_td means alpha = 1; leave alpha out or use elastic_net_td")
        if self.lambda_ == "theory" and self.relax:
            raise ValueError('the theorem does not cover relax; leave it out with lambda "theory"')
        if self.lambda_ == "theory" and self.gamma == 1:
            raise ValueError('lambda "theory" is infinite at gamma = 1; give lambda as a number')
        return self
