"""Analyses of a model, which run as jobs."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from sparsetd.options.fit import MAX_HORIZON
from sparsetd_schemas.common import MAX_WAIT_SECONDS, Request, Response


class AnalysisQuery(Request):
    """How to ask for an analysis. The fields that a subclass adds are its parameters."""

    wait: float | None = Field(
        None,
        ge=0,
        le=MAX_WAIT_SECONDS,
        description="Seconds after which to answer 202 while it goes on. By default, no limit.",
    )
    retry: bool = Field(False, description="Run it again if it failed before.")

    def parameters(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(AnalysisQuery.model_fields))


class BacktestQuery(AnalysisQuery):
    """The window of a backtest."""

    cutoff: str | None = Field(
        None, max_length=40, description="The last time that the refit knows: a date or a number."
    )
    steps: int | None = Field(None, ge=1, le=MAX_HORIZON, description="How many to predict.")


class SegmentsQuery(AnalysisQuery):
    """What to segment by."""

    by: str = Field(max_length=500, description="A column, as it is in an episode's first state.")


class CancelQuery(Request):
    """Which of a model's analyses to cancel."""

    kind: str | None = Field(None, description="Only those of this kind, such as calibration.")


class Analysis(Response):
    """An analysis that has no answer yet."""

    model_id: str = Field(description="The model that it is of.")
    kind: str = Field(description="What it computes, such as calibration, backtest or segments.")
    parameters: dict[str, Any] = Field(description="Those that it was asked for with.")
    status: Literal["queued", "running", "cancelled"] = Field(
        description="Whether it waits, runs or was stopped."
    )
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    created_at: datetime = Field(description="When it was asked for.")


class Analyses(Response):
    """Some of a model's analyses."""

    items: list[Analysis] = Field(description="Those that are under way, or were just cancelled.")
