"""Fits, and the models that they become."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from sparsetd import Diagnostic, FitOptions, PolicyValue
from sparsetd_schemas.common import MAX_WAIT_SECONDS, PageQuery, Request, Response
from sparsetd_schemas.names import ModelName


class FitRequest(FitOptions):
    """The options of a fit, the dataset to fit, and what to call the model."""

    dataset_id: str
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

    dataset_id: str | None = None
    name: str | None = None


class Model(Response):
    """A fit and its status. Its results are null until it has succeeded."""

    id: str
    name: str | None
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    dataset_id: str
    dataset_name: str | None
    created_at: datetime
    finished_at: datetime | None
    settings: dict[str, Any] = Field(
        description="Posted back to /fit, these give the same weights. They omit the name."
    )
    n_selected: int | None
    kkt_residual: float | None = Field(description="The certificate: at most 1e-9 on success.")
    policy_value: PolicyValue | None
    diagnostics: list[Diagnostic]
    error: str | None = Field(description="Why the fit failed, and what to try.")
