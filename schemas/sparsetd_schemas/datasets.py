"""Uploads and datasets."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, StrictFloat, computed_field

from sparsetd import Diagnostic
from sparsetd.data import layout
from sparsetd.data.diagnostics import diagnose_counts
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.overview import ReadingOverview
from sparsetd.report.units import Units
from sparsetd_schemas.common import Label, Masks, Numbers, Request, Response, Rows

Name = Annotated[str, Field(max_length=500)]
LabelList = Annotated[list[Label], Field(fail_fast=True)]


class UploadQuery(TableOptions):
    """The parameters of an upload: the dataset's name, and how to read a table."""

    name: Name | None = Field(None, description="The dataset's name, if the body has none.")


class Labels(Request):
    """The fields of an upload that are not arrays."""

    name: Name | None = Field(None, description="What to call the dataset.")
    feature_names: Annotated[list[Name], Field(fail_fast=True)] | None = Field(
        None, description="A name for each column of phi or of observations."
    )
    categorical: Annotated[list[Name], Field(fail_fast=True)] | None = Field(
        None, description="Columns of observations whose values are labels, even if numbers."
    )


class JsonUpload(Labels):
    """Transitions, one to a row. An npz holds arrays of the same names."""

    phi: Rows | None = Field(None, description="The features of each row's state.")
    phi_next: Rows | None = Field(None, description="The features of each row's next state.")
    observations: list[Any] | None = Field(
        None, description="In place of phi: raw states, as lists or as objects by column name."
    )
    next_observations: list[Any] | None = Field(None, description="Each row's next raw state.")
    rewards: Numbers = Field(description="The reward of each row.")
    terminated: Annotated[list[bool], Field(fail_fast=True)] | None = Field(
        None, description="True where nothing follows. Without it: where phi_next is all zeros."
    )
    episode: Annotated[list[int | str], Field(fail_fast=True)] | None = Field(
        None, description="Ids. Without them an episode runs while each next state follows."
    )
    actions: LabelList | None = Field(None, description="The label of what was done in each row.")
    next_actions: Annotated[list[Label | None], Field(fail_fast=True)] | None = Field(
        None, description="What was done next. By default the action of the episode's next row."
    )
    propensities: Annotated[list[StrictFloat | None], Field(fail_fast=True)] | None = Field(
        None,
        description="The logged chance of each row's action, above 0 and at most 1; null where it "
        "is not known.",
    )
    allowed_actions: Masks | None = Field(None, description="A column for each label, sorted.")
    next_allowed_actions: Masks | None = Field(None, description="The masks of the next states.")
    action_labels: LabelList | None = Field(None, description="The masks' columns, if not those.")


class DatasetSummary(Response):
    """A dataset as a list shows it."""

    id: str = Field(description="What paths and `dataset_id` take.")
    name: str | None = Field(description="The name that it was uploaded with, if any.")
    created_at: datetime = Field(description="When its first batch was stored.")
    n_transitions: int = Field(description="The steps in all its batches.")
    n_features: int = Field(description="The features, or the raw columns, of a state.")
    n_episodes: int = Field(description="The episodes in all its batches.")
    n_terminated: int = Field(description="The transitions after which nothing follows.")
    n_batches: int = Field(description="The uploads that it holds.")
    digest: str = Field(description="A checksum of the stored arrays.")
    findings: list[Diagnostic] | None = Field(exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What to know about the data before fitting it."""
        of_counts = diagnose_counts(self.n_transitions, self.n_episodes, self.n_terminated)
        return [*of_counts, *(self.findings or ())]


class Dataset(DatasetSummary):
    """A dataset, with how its columns and rows were read."""

    feature_names: list[str] = Field(description="The features, or the raw columns, in order.")
    kind: Literal["features", "observations", "log"] = Field(
        description="What was uploaded: transitions of ready features, transitions of raw states,"
        " or a log with a row for each step."
    )
    actions: list[Label] | None = Field(description="The labels, sorted.")
    roles: dict[str, layout.Role] | None = Field(description="Of the last table's columns.")
    rows: layout.Rows | None = Field(
        description="What became of the uploaded rows. Null for arrays."
    )
    n_filled_periods: int | None = Field(description="The silent periods that a log was given.")
    units: Units = Field(description="What a value counts, and how long a step lasts.")
    reading: ReadingOverview | None = Field(
        description="The options that shaped the steps, as they took effect. Null for arrays."
    )
