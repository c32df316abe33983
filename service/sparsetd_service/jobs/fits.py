"""Runs the queued fits."""

import threading
import time
from collections.abc import Callable

from sparsetd import FitOptions, InputError
from sparsetd.data.diagnostics import NO_TRANSITIONS
from sparsetd.estimation.preparation import BasisPlan
from sparsetd.estimation.problem import count_batches, require_termination
from sparsetd_service.jobs.fit_attempts import FitAttempts
from sparsetd_service.jobs.lanes import ordinary_class
from sparsetd_service.jobs.policy_models import load_policy_models, pin_policy_models
from sparsetd_service.jobs.pool import JobClass, WorkerPool
from sparsetd_service.jobs.sizes import fit_cells
from sparsetd_service.jobs.small_fits import SmallFits
from sparsetd_service.jobs.waiting import Waiters
from sparsetd_service.model_cache import NameCache
from sparsetd_service.monitoring import logs
from sparsetd_service.monitoring.metrics import Metrics
from sparsetd_service.settings import Settings
from sparsetd_storage.db.keys import RequestKey
from sparsetd_storage.db.queue import Claim
from sparsetd_storage.store import Store

_QUEUE_RETRY_SECONDS = 1.0
_DRAIN_POLL_SECONDS = 0.05


class FitRunner:
    """Threads that each claim a fit from the queue, run it in a worker, and store the outcome.

    `workers` of them are ordinary lanes, and one is an express lane; see `lanes`.
    """

    def __init__(
        self, store: Store, pool: WorkerPool, settings: Settings, metrics: Metrics, names: NameCache
    ) -> None:
        self._store = store
        self._settings = settings
        self._metrics = metrics
        self.waiters = Waiters(store.models, names)
        self._draining = threading.Event()
        self._attempts = FitAttempts(store, pool, settings, names, self._draining)
        # Each thread looks at the queue once at the start, and one of them after each submission.
        self._wakeups = threading.Semaphore(settings.workers)
        self._express_wakeups = threading.Semaphore(0)
        self._small_fits = SmallFits(store)
        self._n_busy_lanes = 0
        """How many of the ordinary lanes have a fit."""
        self._lanes_lock = threading.Lock()
        lanes = [(self._wakeups, False)] * settings.workers + [(self._express_wakeups, True)]
        self._threads = [
            threading.Thread(target=self._serve_queue, args=lane, daemon=True) for lane in lanes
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
        options = pin_policy_models(self._store.models, options)
        batches = dataset.batches[: count_batches(options, dataset.n_batches)]

        # These are called for their errors, so that a hopeless fit is refused and not queued.
        n_transitions = sum(batch.n_transitions for batch in batches)
        if not n_transitions:
            raise InputError(NO_TRANSITIONS)
        if options.horizon is None:
            require_termination(options.gamma, sum(batch.n_terminated for batch in batches))
        BasisPlan.of(options, dataset.layout, n_transitions, dataset.n_features)
        load_policy_models(self._store.models, options)

        fit_settings = options.model_dump(include=set(FitOptions.model_fields))
        fit_settings["n_batches"] = len(batches)
        model_id = self._store.queue.add(
            dataset_id, fit_settings, key, max_queued=self._settings.max_queued_fits, name=name
        )
        logs.event("fit queued", model_id=model_id, dataset_id=dataset.id)
        self._wakeups.release()
        self._wake_express_lane()
        return model_id

    def abandon(self, model_id: str) -> None:
        """Stop work on a model that has been cancelled or deleted."""
        self._attempts.stop(model_id)
        self.waiters.notify(model_id)

    def claims(self) -> list[Claim]:
        """The attempts that this server is running."""
        return self._attempts.claims()

    def wake_idle_thread(self) -> None:
        """Have an idle thread look at the queue, to which another server may have added."""
        if self._n_busy_lanes < self._settings.workers and not self._draining.is_set():
            self._wakeups.release()
        self._wake_express_lane()

    def drain(self, must_stop_now: Callable[[], bool]) -> None:
        """Start no more fits, and give the running ones `drain_seconds`. This does not block.

        A fit that is still running then, or once `must_stop_now()`, goes back to the queue.
        """
        self._draining.set()
        self._wakeups.release(self._settings.workers)
        self._express_wakeups.release()
        self.waiters.give_up_on_queued()
        deadline = time.monotonic() + self._settings.drain_seconds

        def kill_workers_at_deadline() -> None:
            while time.monotonic() < deadline and not must_stop_now():
                time.sleep(_DRAIN_POLL_SECONDS)
            self._attempts.stop_all()

        threading.Thread(target=kill_workers_at_deadline, daemon=True).start()

    def close(self) -> None:
        """Wait for a drain to end or, if none was begun, stop the running fits at once."""
        if not self._draining.is_set():
            self.drain(must_stop_now=lambda: True)
        for thread in self._threads:
            thread.join()

    def _wake_express_lane(self) -> None:
        if self._n_busy_lanes == self._settings.workers:
            self._express_wakeups.release()

    def _serve_queue(self, wakeups: threading.Semaphore, is_express: bool) -> None:
        claim: Claim | None = None
        while True:
            wakeups.acquire()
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
                    claim = self._claim_small_fit() if is_express else self._store.queue.claim()
                    if claim is None:
                        break
                    if is_express:
                        self._attempt_and_report(claim, "express")
                    else:
                        self._occupy_lane(claim)
            except Exception as error:
                logs.failure("queue cannot be updated", error)
                self._draining.wait(_QUEUE_RETRY_SECONDS)
                wakeups.release()

    def _claim_small_fit(self) -> Claim | None:
        """A fit for the express lane, which leaves them all to any ordinary lane that is free."""
        if self._n_busy_lanes < self._settings.workers:
            return None
        return self._small_fits.claim_smallest()

    def _occupy_lane(self, claim: Claim) -> None:
        job_class = ordinary_class(fit_cells(claim.dataset, claim.settings))
        with self._lanes_lock:
            self._n_busy_lanes += 1
            self._wake_express_lane()
        try:
            self._attempt_and_report(claim, job_class)
        finally:
            with self._lanes_lock:
                self._n_busy_lanes -= 1

    def _attempt_and_report(self, claim: Claim, job_class: JobClass) -> None:
        start = time.monotonic()
        outcome = self._attempts.run(claim, job_class)
        if outcome == "deferred":
            self._wakeups.release()
        seconds = time.monotonic() - start
        self._metrics.record_fit(outcome, seconds)
        logs.event(f"fit {outcome}", model_id=claim.model_id, seconds=round(seconds, 3))
        self.waiters.notify(claim.model_id)
