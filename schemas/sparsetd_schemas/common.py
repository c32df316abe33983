"""What several resources share."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from sparsetd.data.labels import MAX_LABEL_LENGTH
from sparsetd.errors import Question

MAX_WAIT_SECONDS = 3600


def _booleans_as_numbers(rows: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Take true for 1 and false for 0. Only a matrix that is not all numbers pays for it."""
    try:
        return validate(rows)
    except ValidationError:
        if not isinstance(rows, list):
            raise
    return validate([_without_booleans(row) if isinstance(row, list) else row for row in rows])


def _without_booleans(row: list[Any]) -> list[Any]:
    return [1.0 if cell is True else 0.0 if cell is False else cell for cell in row]


# Stopping at the first bad entry keeps a million wrong numbers from making a million errors.
Numbers = Annotated[list[StrictFloat], Field(fail_fast=True)]
Rows = Annotated[
    list[Numbers],
    Field(fail_fast=True),
    WrapValidator(_booleans_as_numbers, json_schema_input_type=list[list[float | bool]]),
]
Masks = Annotated[list[Annotated[list[bool], Field(fail_fast=True)]], Field(fail_fast=True)]
Label = StrictInt | StrictFloat | StrictBool | Annotated[str, Field(max_length=MAX_LABEL_LENGTH)]


class Request(BaseModel):
    """What a client sends. An unknown field is an error, since it is probably a misspelling."""

    model_config = ConfigDict(extra="forbid")


class Response(BaseModel):
    """What the server answers. It can be built from the attributes of a stored record."""

    model_config = ConfigDict(from_attributes=True)


class PageQuery(Request):
    """Which page of a list to answer with."""

    limit: int = Field(100, ge=1, le=1000, description="The most items on a page.")
    cursor: int | None = Field(None, ge=0, lt=2**63, description="The last page's `next_cursor`.")


class Page[Item](Response):
    """One page of a list."""

    items: list[Item] = Field(description="Newest first.")
    next_cursor: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Problem(Response):
    """An error, as RFC 9457 has it. `detail` names the cause and the remedy."""

    type: str = Field(
        "about:blank", description="Always `about:blank`: the status says what kind of error it is."
    )
    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    detail: str = Field(description="The cause and the remedy.")
    cause: str | None = Field(
        None, description="What is wrong, without the remedy or the syntax of options, for a form."
    )
    questions: list[Question] | None = Field(
        None, description="What a form can ask in order to get past the error."
    )
    model_id: str | None = Field(None, description="The model whose fit failed.")


class Health(Response):
    """The answer of a server that can read its database."""

    status: str = Field(description="Always `ok`.")
    version: str = Field(description="The server's release.")
