"""What several resources share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

from sparsetd.data.labels import MAX_LABEL_LENGTH

MAX_WAIT_SECONDS = 3600

# Stopping at the first bad entry keeps a million wrong numbers from making a million errors.
Numbers = Annotated[list[StrictFloat], Field(fail_fast=True)]
Rows = Annotated[list[Numbers], Field(fail_fast=True)]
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

    limit: int = Field(100, ge=1, le=1000)
    cursor: int | None = Field(None, ge=0, lt=2**63, description="The last page's `next_cursor`.")


class Page[Item](Response):
    """Newest first. `next_cursor` is null on the last page."""

    items: list[Item]
    next_cursor: str | None


class Problem(Response):
    """An error, as RFC 9457 has it. `detail` names the cause and the remedy."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    model_id: str | None = Field(None, description="The model whose fit failed.")


class Health(Response):
    """The answer of a server that can read its database."""

    status: str
    version: str
