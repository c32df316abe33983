"""A calibration costs five more fits, so it is computed when it is first asked for."""

import asyncio
import contextlib
from typing import Any

from starlette.concurrency import run_in_threadpool

from sparsetd.errors import FitError
from sparsetd.inference.calibration import Calibration
from sparsetd_service.jobs.pool import TimeLimitError, WorkerDiedError, WorkerPool
from sparsetd_service.jobs.tasks import DatasetFiles, run_calibration
from sparsetd_service.settings import Settings
from sparsetd_storage.db.results import calibration_json
from sparsetd_storage.errors import DamagedError, DiskFullError, NotFoundError
from sparsetd_storage.store import Store


class Calibrations:
    """Computes calibrations one at a time, and stores each with its model."""

    def __init__(self, store: Store, pool: WorkerPool, settings: Settings) -> None:
        self._store = store
        self._pool = pool
        self._time_limit = settings.max_fit_seconds
        self._lock = asyncio.Lock()

    async def get(self, model_id: str) -> dict[str, Any]:
        """A model's calibration as JSON. If none can be had, it has a reason and no bins."""
        _, stored = await run_in_threadpool(self._store.models.calibration, model_id)
        if stored:
            return stored
        async with self._lock:
            return await run_in_threadpool(self._compute, model_id)

    def _compute(self, model_id: str) -> dict[str, Any]:
        model, stored = self._store.models.calibration(model_id)
        if stored:  # Another request computed it while this one waited for the lock.
            return stored
        if model.settings.get("policy") or model.settings["method"] in ("fitted_q", "q_learning"):
            return _unavailable("It is for state values by LSTD, Lasso-TD or Elastic-Net-TD.")
        try:
            dataset = self._store.datasets.get(model.dataset_id)
            files = DatasetFiles(
                store=self._store.arrays, id=dataset.id, files=dataset.files, layout=dataset.layout
            )
            with self._pool.borrow() as worker:
                calibration = worker.run(
                    run_calibration, files, model.settings, time_limit=self._time_limit
                )
        except NotFoundError, FileNotFoundError:
            return _unavailable("The dataset has been deleted.")
        except (DamagedError, FitError) as error:
            return _unavailable(str(error))
        except MemoryError, TimeLimitError, WorkerDiedError:
            return _unavailable("Fitting the folds took too much memory or time.")
        result = calibration_json(calibration)
        with contextlib.suppress(DiskFullError):
            self._store.models.save_calibration(model_id, result)
        return result


def _unavailable(reason: str) -> dict[str, Any]:
    return calibration_json(Calibration(reason=reason))
