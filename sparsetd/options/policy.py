"""A policy that the user specifies, to be evaluated or to serve as the baseline."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_serializer, model_validator

from sparsetd.data.labels import MAX_ACTIONS, MAX_LABEL_LENGTH, label

_Text = Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]


class PolicyOptions(BaseModel):
    """A policy: a fixed action, a fitted model, or columns of the data. Give exactly one field."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    action: bool | Annotated[int, Field(gt=-(2**63), lt=2**63)] | FiniteFloat | _Text | None = (
        Field(None, description="Always this action.")
    )
    model_id: _Text | None = Field(None, description="The action that this model recommends.")
    column: str | None = Field(None, description="A column that holds each state's action.")
    columns: dict[_Text, str] | None = Field(
        None,
        min_length=1,
        max_length=MAX_ACTIONS,
        description="For each action, the column that holds its probability.",
    )

    @property
    def column_names(self) -> list[str]:
        """The dataset's columns that the policy reads."""
        if self.column is not None:
            return [self.column]
        return list((self.columns or {}).values())

    @model_validator(mode="before")
    @classmethod
    def _labels_as_text(cls, value: Any) -> Any:
        """In Python an action may be a NumPy value, and a key of `columns` may be a number."""
        if not isinstance(value, dict):
            return value
        columns = value.get("columns")
        if isinstance(columns, dict):
            return value | {"columns": {label(action): name for action, name in columns.items()}}
        if hasattr(value.get("action"), "dtype"):
            return value | {"action": label(value["action"])}
        return value

    @model_validator(mode="after")
    def _require_one_field(self) -> Self:
        if len(self._given_fields()) != 1:
            raise ValueError("give one of action, model_id, column and columns")
        return self

    @model_serializer
    def _given_fields(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}
