"""The slow sections of a model's page and report, each as JSON or with a `reason`."""

import asyncio
from collections.abc import Iterable
from typing import Literal

from starlette.concurrency import run_in_threadpool

from sparsetd import InputError
from sparsetd.report import document
from sparsetd.report.model_charts import Row
from sparsetd.report.segment_columns import N_TRIED, NO_COLUMNS, is_undivided, segment_columns
from sparsetd_service.context import Context
from sparsetd_service.jobs.analyses.calibration import CALIBRATION
from sparsetd_service.jobs.analyses.extremes import EXTREMES
from sparsetd_service.jobs.analyses.kinds import DATASET_DELETED_MESSAGE
from sparsetd_service.jobs.analyses.validation import BACKTEST, SEGMENTS
from sparsetd_service.monitoring import logs
from sparsetd_storage.db.datasets import DatasetRecord
from sparsetd_storage.errors import (
    ConflictError,
    DiskFullError,
    NotFoundError,
    QueueFullError,
    StoreError,
)
from sparsetd_storage.store import Store

Section = Literal["effects", "rule", "extremes", "segments", "backtest", "calibration"]


async def find_section(
    service: Context, model_id: str, name: Section, by: str | None = None
) -> Row:
    """A section, however long it takes. Cancelling this leaves its analysis running."""
    try:
        return await _analyse(service, model_id, name, by)
    except (ConflictError, InputError) as error:
        return {"reason": str(error)}


async def sections_within(
    seconds: float, service: Context, model_id: str, names: Iterable[Section]
) -> dict[str, Row]:
    """The sections for a report, with a reason for each that is late or has failed."""

    async def attempt(name: Section) -> tuple[str, Row]:
        try:
            async with asyncio.timeout(seconds):
                return name, await find_section(service, model_id, name)
        except TimeoutError:
            return name, {"reason": document.UNFINISHED}
        except (DiskFullError, NotFoundError, QueueFullError, StoreError) as error:
            return name, {"reason": str(error)}
        except Exception as error:  # The rest of the report is still worth having.
            logs.failure("report section failed", error)
            return name, {"reason": document.FAILED}

    return dict(await asyncio.gather(*map(attempt, names)))


async def _analyse(service: Context, model_id: str, name: Section, by: str | None) -> Row:
    if name == "calibration":
        return await service.results.get(CALIBRATION, model_id)
    function = await service.profiled_function(model_id)
    if name in ("effects", "rule"):
        return (await run_in_threadpool(document.kept_sections, function))[name]
    if name == "backtest":
        return await service.results.get(BACKTEST, model_id, {"cutoff": None, "steps": None})
    dataset = await run_in_threadpool(_dataset_of, service.store, model_id)
    if name == "extremes":  # Another batch changes the digest, and so asks afresh.
        return await service.results.get(EXTREMES, model_id, {"digest": dataset.digest})
    effects = await run_in_threadpool(document.effects_of, function)
    columns = await run_in_threadpool(segment_columns, dataset.layout, dataset.n_features, effects)
    found: Row = {"reason": NO_COLUMNS}
    for column in columns[:N_TRIED] if by is None else [by]:
        found = await _segments(service, model_id, column) | {"by": column, "columns": columns}
        if not is_undivided(found):
            break
    return found


async def _segments(service: Context, model_id: str, by: str) -> dict[str, object]:
    """A refusal is a reason here, so that the page goes on offering the other columns."""
    try:
        return await service.results.get(SEGMENTS, model_id, {"by": by})
    except InputError as error:
        return {"reason": str(error)}


def _dataset_of(store: Store, model_id: str) -> DatasetRecord:
    dataset_id = store.models.get(model_id).dataset_id
    try:
        return store.datasets.get(dataset_id)
    except NotFoundError:
        raise ConflictError(DATASET_DELETED_MESSAGE) from None
