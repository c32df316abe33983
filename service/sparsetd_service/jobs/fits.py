"""Runs the queued fits."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sparsetd import FitOptions, InputError
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data.diagnostics import NO_TRANSITIONS
from sparsetd.estimation.preparation import BasisPlan
from sparsetd.estimation.problem import count_batches, require_termination
from sparsetd.options.policy import PolicyOptions
from sparsetd.result.model import Model
from sparsetd_service.jobs.failures import explain_fit_failure
from sparsetd_service.jobs.pool import TimeLimitError, Worker, WorkerDiedError, WorkerPool
from sparsetd_service.jobs.tasks import DatasetFiles, run_fit
from sparsetd_service.jobs.waiting import Waiters
from sparsetd_service.model_cache import NameCache
from sparsetd_service.monitoring import logs
from sparsetd_service.monitoring.metrics import Metrics
from sparsetd_service.settings import Settings
from sparsetd_storage.db.keys import RequestKey
from sparsetd_storage.db.queue import Claim
from sparsetd_storage.errors import (
    ConflictError,
    DiskFullError,
    NotFoundError,
    StoreError,
)
from sparsetd_storage.store import Store

_QUEUE_RETRY_SECONDS = 1.0
_STORE_OUTAGE_SECONDS = 10.0
"""The pause before a fit that lost its store is queued again, so that one outage counts once."""
_DRAIN_POLL_SECONDS = 0.05

Outcome = Literal["succeeded", "failed", "cancelled", "interrupted"]


@dataclass(frozen=True)
class _RunningFit:
    claim: Claim
    worker: Worker


class FitRunner:
    """Threads that each claim a fit from the queue, run it in a worker, and store the outcome."""

    def __init__(
        self, store: Store, pool: WorkerPool, settings: Settings, metrics: Metrics, names: NameCache
    ) -> None:
        self._store = store
        self._pool = pool
        self._settings = settings
        self._metrics = metrics
        self._names = names
        self.waiters = Waiters(store.models, names)
        self._running: dict[str, _RunningFit] = {}
        self._running_lock = threading.Lock()
        self._draining = threading.Event()
        self._drain_expired = False
        # Each thread looks at the queue once at the start, and one of them after each submission.
        self._wakeups = threading.Semaphore(settings.workers)
        self._threads = [
            threading.Thread(target=self._serve_queue, daemon=True) for _ in range(settings.workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(
        self, dataset_id: str, options: FitOptions, key: RequestKey | None, name: str | None
    ) -> str:
        """Check a fit against its dataset, queue it, and return its model's id.

        The fit sees only the batches that are present now, and the models that names stand for now.
        """
        existing_id = self._store.keys.resource_id(key)
        if existing_id:
            return existing_id
        dataset = self._store.datasets.get(dataset_id)
        options = self._pin_policy_models(options)
        batches = dataset.batches[: count_batches(options, dataset.n_batches)]

        # These are called for their errors, so that a hopeless fit is refused and not queued.
        n_transitions = sum(batch.n_transitions for batch in batches)
        if not n_transitions:
            raise InputError(NO_TRANSITIONS)
        if options.horizon is None:
            require_termination(options.gamma, sum(batch.n_terminated for batch in batches))
        BasisPlan.of(options, dataset.layout, n_transitions, dataset.n_features)
        self._load_policy_models(options)

        fit_settings = options.model_dump(include=set(FitOptions.model_fields))
        fit_settings["n_batches"] = len(batches)
        model_id = self._store.queue.add(
            dataset_id, fit_settings, key, max_queued=self._settings.max_queued_fits, name=name
        )
        logs.event("fit queued", model_id=model_id, dataset_id=dataset.id)
        self._wakeups.release()
        return model_id

    def abandon(self, model_id: str) -> None:
        """Stop work on a model that has been cancelled or deleted."""
        with self._running_lock:
            if model_id in self._running:
                self._running[model_id].worker.kill()
        self.waiters.notify(model_id)

    def claims(self) -> list[Claim]:
        """The attempts that this server is running."""
        with self._running_lock:
            return [fit.claim for fit in self._running.values()]

    def wake_idle_thread(self) -> None:
        """Have an idle thread look at the queue, to which another server may have added."""
        if len(self._running) < len(self._threads) and not self._draining.is_set():
            self._wakeups.release()

    def drain(self, must_stop_now: Callable[[], bool]) -> None:
        """Start no more fits, and give the running ones `drain_seconds`. This does not block.

        A fit that is still running then, or once `must_stop_now()`, goes back to the queue.
        """
        self._draining.set()
        self._wakeups.release(len(self._threads))
        self.waiters.give_up_on_queued()
        deadline = time.monotonic() + self._settings.drain_seconds

        def kill_workers_at_deadline() -> None:
            while time.monotonic() < deadline and not must_stop_now():
                time.sleep(_DRAIN_POLL_SECONDS)
            with self._running_lock:
                self._drain_expired = True
                for fit in self._running.values():
                    fit.worker.kill()

        threading.Thread(target=kill_workers_at_deadline, daemon=True).start()

    def close(self) -> None:
        """Wait for a drain to end or, if none was begun, stop the running fits at once."""
        if not self._draining.is_set():
            self.drain(must_stop_now=lambda: True)
        for thread in self._threads:
            thread.join()

    def _serve_queue(self) -> None:
        claim: Claim | None = None
        while True:
            self._wakeups.acquire()
            if self._draining.is_set():
                return
            try:
                if claim:  # The last attempt ended in an error of the database.
                    self._store.queue.recover(claim)
                    self.waiters.notify(claim.model_id)
                    claim = None
                while not self._draining.is_set():
                    # A fit that started during an outage would use up its interruptions.
                    self._store.arrays.require_reachable()
                    claim = self._store.queue.claim()
                    if claim is None:
                        break
                    self._attempt_and_report(claim)
            except Exception as error:
                logs.failure("queue cannot be updated", error)
                self._draining.wait(_QUEUE_RETRY_SECONDS)
                self._wakeups.release()

    def _attempt_and_report(self, claim: Claim) -> None:
        start = time.monotonic()
        outcome = self._attempt(claim)
        seconds = time.monotonic() - start
        self._metrics.record_fit(outcome, seconds)
        logs.event(f"fit {outcome}", model_id=claim.model_id, seconds=round(seconds, 3))
        self.waiters.notify(claim.model_id)

    def _attempt(self, claim: Claim) -> Outcome:
        """Run a fit and record its end in the queue. An error in recording it is raised."""
        queue = self._store.queue
        try:
            queue.succeed(claim, self._fit_in_worker(claim))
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

    def _fit_in_worker(self, claim: Claim) -> Model:
        queue = self._store.queue
        dataset = claim.dataset
        files = DatasetFiles.of(self._store.arrays, dataset)
        policy_models = self._load_policy_models(FitOptions.parse(**claim.settings))

        def report_progress(fraction: float) -> None:
            with contextlib.suppress(DiskFullError, StoreError):
                queue.report_progress(claim, fraction)

        try:
            with self._pool.borrow() as worker:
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
                        self._settings,
                        progress=report_progress,
                        time_limit=self._settings.max_fit_seconds,
                    )
                finally:
                    with self._running_lock:
                        self._running.pop(claim.model_id, None)
        except WorkerDiedError, MemoryError, TimeLimitError:
            self._store.arrays.drop_partial_caches(dataset.id)
            raise

    def _pin_policy_models(self, options: FitOptions) -> FitOptions:
        """The options with ids in place of the names of models in `policy` and `baseline`."""
        pinned = {}
        for field, policy in ("policy", options.policy), ("baseline", options.baseline):
            if isinstance(policy, PolicyOptions) and policy.model_id:
                model_id = self._store.models.newest_ids([policy.model_id]).get(policy.model_id)
                if model_id:
                    pinned[field] = PolicyOptions(model_id=model_id)
        return options.model_copy(update=pinned)

    def _load_policy_models(self, options: FitOptions) -> PolicyModels:
        """The value functions of the models that `policy` and `baseline` name, by id."""
        model_ids = {
            policy.model_id for policy in options.given_policies if policy.model_id is not None
        }
        try:
            return {model_id: self._store.models.function(model_id) for model_id in model_ids}
        except (NotFoundError, ConflictError) as error:
            raise InputError(f"model_id: {error}") from None
