"""The parameters that the kinds of basis take. Each kind lists its own in `parameter_names`."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    ValidationInfo,
    field_validator,
)

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Width = Annotated[float, Field(gt=1e-100, lt=1e100)]
Points = Annotated[list[list[FiniteFloat] | FiniteFloat], Field(min_length=1)]


class BasisParameters(BaseModel):
    """What a basis is built from. `BasisOptions` adds the checks that need to know every kind."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    kind: str
    degree: int | None = Field(
        None, ge=1, le=20, description="The most factors in one of a polynomial's terms."
    )
    centers: Count | Points | None = Field(
        None, description="How many, or the points themselves in the columns' units."
    )
    width: Width | list[Width] | None = Field(
        None, description="σ of each bump, in the columns' units; or one for each column."
    )
    order: Count | None = Field(None, description="The highest frequency along a column.")
    tilings: int | None = Field(None, ge=1, le=128, description="How many shifted grids of tiles.")
    tiles: Count | None = Field(None, description="Along each column.")
    interactions: Count | None = Field(None, description="The most columns in one feature.")

    @field_validator("centers", "width", mode="wrap")
    @classmethod
    def _one_message_for_unions(cls, value: Any, validate: Any, info: ValidationInfo) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(
                "use a count from 1 to 1,000,000, or a list of points"
                if info.field_name == "centers"
                else "use a number from 1e-100 to 1e100, or a list with one for each column"
            ) from None
