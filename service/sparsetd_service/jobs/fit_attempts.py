"""Attempts at claimed fits: each runs in a worker, and its end is recorded in the queue."""

import contextlib
import threading
from dataclasses import dataclass
from typing import Literal

from sparsetd import FitOptions
from sparsetd.result.model import Model
from sparsetd_service.jobs.failures import explain_fit_failure
from sparsetd_service.jobs.policy_models import load_policy_models
from sparsetd_service.jobs.pool import JobClass, WorkerPool
from sparsetd_service.jobs.process import SliceExpiredError, TimeLimitError, Worker, WorkerDiedError
from sparsetd_service.jobs.tasks import DatasetFiles, run_fit
from sparsetd_service.model_cache import NameCache
from sparsetd_service.monitoring import logs
from sparsetd_service.settings import Settings
from sparsetd_storage.db.queue import Claim
from sparsetd_storage.errors import DiskFullError, StoreError
from sparsetd_storage.store import Store

_STORE_OUTAGE_SECONDS = 10.0
"""The pause before a fit that lost its store is queued again, so that one outage counts once."""

Outcome = Literal["succeeded", "failed", "cancelled", "interrupted", "deferred"]


@dataclass(frozen=True)
class _RunningFit:
    claim: Claim
    worker: Worker


class FitAttempts:
    """The fits that this server is running. Any thread may start or stop one."""

    def __init__(
        self,
        store: Store,
        pool: WorkerPool,
        settings: Settings,
        names: NameCache,
        draining: threading.Event,
    ) -> None:
        self._store = store
        self._pool = pool
        self._settings = settings
        self._names = names
        self._draining = draining
        self._running: dict[str, _RunningFit] = {}
        self._running_lock = threading.Lock()
        self._drain_expired = False

    def claims(self) -> list[Claim]:
        with self._running_lock:
            return [fit.claim for fit in self._running.values()]

    def stop(self, model_id: str) -> None:
        """Kill the worker of a model's fit, if it has one."""
        with self._running_lock:
            if model_id in self._running:
                self._running[model_id].worker.kill()

    def stop_all(self) -> None:
        """Send the running fits, and any that start later, back to the queue."""
        with self._running_lock:
            self._drain_expired = True
            for fit in self._running.values():
                fit.worker.kill()

    def run(self, claim: Claim, job_class: JobClass) -> Outcome:
        """Run a fit and record its end in the queue. An error in recording it is raised."""
        queue = self._store.queue
        try:
            queue.succeed(claim, self._fit_in_worker(claim, job_class))
        except SliceExpiredError:
            queue.release(claim)
            return "deferred"
        except StoreError as error:
            logs.failure(f"fit of {claim.model_id} lost its store", error)
            self._draining.wait(_STORE_OUTAGE_SECONDS)
            queue.recover(claim)
            return "interrupted"
        except WorkerDiedError:
            if not queue.is_current(claim):
                return "cancelled"
            if self._drain_expired:
                queue.release(claim)
            else:
                queue.recover(claim)
            return "interrupted"
        except Exception as error:
            reason = explain_fit_failure(error, self._settings)
            if reason is None:
                logs.failure(f"fit of {claim.model_id} met an error", error)
                reason = "The fit met an internal error; the server's log has the place."
        else:
            if claim.name:
                self._names.forget(claim.name)
            return "succeeded"
        queue.fail(claim, reason)
        return "failed"

    def _fit_in_worker(self, claim: Claim, job_class: JobClass) -> Model:
        queue = self._store.queue
        dataset = claim.dataset
        files = DatasetFiles.of(self._store.arrays, dataset)
        policy_models = load_policy_models(self._store.models, FitOptions.parse(**claim.settings))
        settings = self._settings
        if job_class == "express":  # On Dask it would wait behind the tasks of the long fits.
            settings = settings.model_copy(update={"dask_scheduler": None})

        def report_progress(fraction: float) -> None:
            with contextlib.suppress(DiskFullError, StoreError):
                queue.report_progress(claim, fraction)

        try:
            with self._pool.borrow(job_class) as worker:
                with self._running_lock:
                    self._running[claim.model_id] = _RunningFit(claim, worker)
                try:
                    # A cancellation between the claim and the line above found no worker to kill.
                    if self._drain_expired or not queue.is_current(claim):
                        raise WorkerDiedError
                    return worker.run(
                        run_fit,
                        files,
                        claim.settings,
                        policy_models,
                        settings,
                        progress=report_progress,
                        time_limit=self._settings.max_fit_seconds,
                    )
                finally:
                    with self._running_lock:
                        self._running.pop(claim.model_id, None)
        except WorkerDiedError, MemoryError, TimeLimitError, SliceExpiredError:
            self._store.arrays.drop_partial_caches(dataset.id)
            raise
