"""Fits, and the models that they become."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from sparsetd import Diagnostic, FitOptions, PolicyValue
from sparsetd_schemas.common import MAX_WAIT_SECONDS, PageQuery, Request, Response
from sparsetd_schemas.names import ModelName


class FitRequest(FitOptions):
    """The options of a fit, the dataset to fit, and what to call the model."""

    dataset_id: str = Field(description="The dataset to fit, with the batches that it has now.")
    name: ModelName | None = Field(
        None, description="/models/NAME is the newest model of this name that succeeded."
    )


class WaitQuery(Request):
    """The parameters of a request for a model."""

    wait: float = Field(
        0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the fit to finish."
    )


class FitQuery(WaitQuery):
    """The parameters of a request for a fit, which by default waits a while."""

    wait: float = Field(
        30, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the fit to finish."
    )


class ModelsQuery(PageQuery):
    """A page of all models, or of those of one dataset or one name."""

    dataset_id: str | None = Field(None, description="Only the models of this dataset.")
    name: str | None = Field(None, description="Only the models of this name.")


class Model(Response):
    """A fit and its status. Its results are null until it has succeeded."""

    id: str = Field(description="What paths take. Unlike a name, it never moves to another model.")
    name: str | None = Field(description="The name that the fit was given, if any.")
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"] = Field(
        description="Only a model that has succeeded answers queries."
    )
    progress: float = Field(description="The share of the fit that is done, from 0 to 1.")
    dataset_id: str = Field(
        description="The dataset that it is fitted to, which may since have been deleted."
    )
    dataset_name: str | None = Field(description="The name of that dataset, if it has one.")
    created_at: datetime = Field(description="When the fit was asked for.")
    finished_at: datetime | None = Field(description="Null while the fit is queued or running.")
    settings: dict[str, Any] = Field(
        description="Posted back to /fit, these give the same weights. They omit the name."
    )
    n_selected: int | None = Field(description="How many weights are not 0.")
    kkt_residual: float | None = Field(description="The certificate: at most 1e-9 on success.")
    policy_value: PolicyValue | None = Field(
        description="The policy's mean value, with its interval."
    )
    diagnostics: list[Diagnostic] = Field(description="What to know before relying on the model.")
    error: str | None = Field(description="Why the fit failed, and what to try.")
