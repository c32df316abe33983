"""Predictions for all the episodes of a dataset or a table."""

from typing import Annotated, Literal

from pydantic import Field

from sparsetd import Diagnostic
from sparsetd.readers.tables.options import TableOptions
from sparsetd_schemas.common import Label, Request, Response
from sparsetd_schemas.datasets import UploadQuery

Rows = Annotated[
    Literal["last", "all"],
    Field(description="`all` gives a row for each step, whose value counts its own reward too."),
]


class DatasetQuery(Request):
    """Which dataset to score."""

    dataset_id: str | None = Field(
        None, min_length=1, description="By default the model's, with all batches."
    )
    rows: Rows = "last"
    retry: bool = Field(False, description="Run it again if it failed before.")


class PageQuery(DatasetQuery):
    """Which page of a dataset's predictions to answer with."""

    limit: int = Field(1000, ge=1, le=100_000, description="The most rows on a page.")
    cursor: str | None = Field(None, max_length=40, description="The last page's `next_cursor`.")


class TableQuery(TableOptions):
    """How to read a table to score, where that differs from the model's dataset."""

    rows: Rows = "last"


class ScoringUpload(UploadQuery):
    """The parameters of a table to score, from its URL and its form together."""

    rows: Rows = "last"


class Prediction(Response):
    """The value of one episode, or of one of its steps."""

    episode: str = Field(description="Its id, or its number from 0 if the data has no ids.")
    time: str | float | None = Field(
        description="That of the last row, or the start of the last whole period; an ISO date or a "
        "number. Null if the dataset keeps none."
    )
    step: int | None = Field(None, description="With rows=all: 0 for an episode's first row.")
    value: float | None = Field(
        description="The rewards after the last one logged, so 0 for a terminated episode. Null "
        "for a state that a one_hot model lacks."
    )
    sampling_error: float | None = Field(description="Null if it is unknown.")
    action: Label | None = Field(None, description="For a policy: what to do next, if anything.")


class Predictions(Response):
    """Predictions in the order of their ids."""

    items: list[Prediction] = Field(
        description="One for each episode or, with rows=all, for each step."
    )
    next_cursor: str | None = Field(description="Null on the last page.")
    diagnostics: list[Diagnostic] = Field(description="About all the pages.")
