"""Uploads and datasets."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated

from pydantic import Field, computed_field

from schemas.common import Numbers, Request, Response, Rows
from sparsetd import Diagnostic
from sparsetd.trust.diagnostics import diagnose_dataset

Name = Annotated[str, Field(max_length=500)]


class UploadQuery(Request):
    name: Name | None = Field(None, description="The dataset's name, if the body has none.")


class Labels(Request):
    """The fields of an upload that are not arrays."""

    name: Name | None = None
    feature_names: Annotated[list[Name], Field(fail_fast=True)] | None = None


class JsonUpload(Labels):
    """Transitions, one to a row. An npz holds arrays of the same names."""

    phi: Rows
    phi_next: Rows
    rewards: Numbers
    terminated: Annotated[list[bool], Field(fail_fast=True)] | None = Field(
        None, description="True where nothing follows. Without it: where phi_next is all zeros."
    )
    episode: Annotated[list[int | str], Field(fail_fast=True)] | None = Field(
        None, description="Ids. Without them an episode runs while each next state follows."
    )


class DatasetSummary(Response):
    id: str
    name: str | None
    created_at: datetime
    n_transitions: int
    n_features: int
    n_episodes: int
    n_terminated: int
    n_batches: int
    digest: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def diagnostics(self) -> list[Diagnostic]:
        return diagnose_dataset(self.n_transitions, self.n_episodes, self.n_terminated)


class Dataset(DatasetSummary):
    feature_names: list[str]
