"""A model's analyses: asking for one, and listing and cancelling those under way."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Query, Response

from sparsetd.analysis.backtest import Backtest
from sparsetd.analysis.segments import Segments
from sparsetd.inference.calibration import Calibration
from sparsetd_schemas.analyses import (
    Analyses,
    AnalysisQuery,
    BacktestQuery,
    CancelQuery,
    SegmentsQuery,
)
from sparsetd_service.context import Service
from sparsetd_service.http.analyses import ANALYSIS_RESPONSES, analysis_response
from sparsetd_service.jobs.analyses.calibration import CALIBRATION
from sparsetd_service.jobs.analyses.validation import BACKTEST, SEGMENTS
from sparsetd_storage.errors import ConflictError

router = APIRouter(prefix="/models/{model_id}", tags=["analyses"])


@router.get("/calibration", response_model=Calibration, responses=ANALYSIS_RESPONSES)
async def read_calibration(
    model_id: str, query: Annotated[AnalysisQuery, Query()], service: Service
) -> Response:
    """Predicted values beside the returns that followed, on held-out episodes."""
    return await analysis_response(service.results, CALIBRATION, model_id, query)


@router.get("/backtest", response_model=Backtest, responses=ANALYSIS_RESPONSES)
async def read_backtest(
    model_id: str, query: Annotated[BacktestQuery, Query()], service: Service
) -> Response:
    """A refit on what was known at an earlier time, beside what followed and two baselines."""
    with contextlib.suppress(ConflictError):  # The analysis gives the reason.
        await service.profiled_function(model_id, query.retry)
    return await analysis_response(service.results, BACKTEST, model_id, query)


@router.get("/segments", response_model=Segments, responses=ANALYSIS_RESPONSES)
async def read_segments(
    model_id: str, query: Annotated[SegmentsQuery, Query()], service: Service
) -> Response:
    """The policy's value for the episodes that start in each segment of a column."""
    return await analysis_response(service.results, SEGMENTS, model_id, query)


@router.get("/analyses")
def list_analyses(model_id: str, service: Service) -> Analyses:
    """The model's analyses that are queued or running, oldest first."""
    return Analyses.model_validate({"items": service.store.analyses.under_way(model_id)})


@router.post("/analyses/cancel")
def cancel_analyses(
    model_id: str, query: Annotated[CancelQuery, Query()], service: Service
) -> Analyses:
    """Stop the model's queued and running analyses, and list them."""
    cancelled = service.store.analyses.cancel(model_id, query.kind)
    service.stop_unwanted_work()
    return Analyses.model_validate({"items": cancelled})
