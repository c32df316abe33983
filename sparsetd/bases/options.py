"""The `basis` option of a fit: a kind, and those of its parameters that the user gives."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_serializer, model_validator

from sparsetd.bases.kinds import EXPANSIONS
from sparsetd.bases.parameters import BasisParameters

if TYPE_CHECKING:  # A type checker cannot read a computed Literal.
    Kind = str
else:
    Kind = Literal[tuple(EXPANSIONS)]


class BasisOptions(BasisParameters):
    """An option left out is chosen from the data. A bare name stands for `{"kind": name}`."""

    kind: Kind = Field(description="How the features are built from the columns.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _refuse_parameters_of_other_kinds(self) -> Self:
        accepted = EXPANSIONS[self.kind].parameter_names
        for name, value in self:
            if value is not None and name not in ("kind", *accepted):
                raise ValueError(
                    f"{self.kind} has no option {name}; it takes {', '.join(accepted) or 'none'}"
                )
        return self

    @model_serializer
    def _as_given(self) -> Any:
        given = {name: value for name, value in self if value is not None}
        return given if len(given) > 1 else self.kind
