"""The parts of a running server that routes use."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from sparsetd.predict.model_file import profile_arrays
from sparsetd.predict.value_function import ValueFunction
from sparsetd_service.http.query_lanes import QueryLanes
from sparsetd_service.jobs.analyses.profiles import PROFILE, completed
from sparsetd_service.jobs.analyses.results import Results
from sparsetd_service.jobs.analyses.runner import AnalysisRunner
from sparsetd_service.jobs.analyses.scorings import Scorings
from sparsetd_service.jobs.fits import FitRunner
from sparsetd_service.jobs.pool import WorkerPool
from sparsetd_service.jobs.replicas import Replica
from sparsetd_service.jobs.uploads import Uploads
from sparsetd_service.model_cache import FunctionCache, NameCache
from sparsetd_service.monitoring.metrics import Metrics
from sparsetd_service.settings import Settings
from sparsetd_storage.errors import ConflictError
from sparsetd_storage.store import Store


class Context:
    """Starts and stops a server's workers and threads. It must be made on the event loop."""

    def __init__(self, settings: Settings, store: Store, metrics: Metrics) -> None:
        # Workers are sent the settings, and have no use for the secrets.
        settings = settings.model_copy(update={"api_key": None, "database_url": None})
        self.settings = settings
        self.store = store
        self.metrics = metrics
        self._pool = WorkerPool(settings.max_fit_memory)
        self.uploads = Uploads(store, self._pool, settings)
        self.functions = FunctionCache(store.models)
        self.names = NameCache(store.models, self.functions)
        self.fits = FitRunner(store, self._pool, settings, metrics, self.names)
        self._analysis_runner = AnalysisRunner(store, self._pool, settings)
        self.results = Results(store, self._analysis_runner)
        self.scorings = Scorings(store, self._analysis_runner, settings)
        self.query_lanes = QueryLanes(self._pool, settings, store.incoming)
        followers = (
            self.names.drop_outdated,
            self.functions.drop_outdated,
            self.stop_unwanted_work,
        )
        self._replica = Replica(store, self.fits, followers) if store.database.shared else None

    def stop_unwanted_work(self) -> None:
        """After a cancellation or a deletion, stop its analyses and remove its scored files."""
        self._analysis_runner.stop_unwanted()
        self.scorings.drop_deleted()

    async def delete_dataset(self, dataset_id: str) -> None:
        """Delete a dataset, and end all use of its files, so that their space is free on return."""
        await self.uploads.delete(dataset_id)
        await run_in_threadpool(self._pool.close_kept_files)
        await run_in_threadpool(self.stop_unwanted_work)

    def drain(self, must_stop_now: Callable[[], bool]) -> None:
        """Stop the analyses, and give the running fits time to finish. This does not block."""
        self._analysis_runner.drain()
        self.fits.drain(must_stop_now)

    async def profiled_function(self, model_id: str, retry: bool = False) -> ValueFunction:
        """A model's value function with its profile, which an old model is given now."""
        function = await self.functions.get(model_id)
        if function.profile:
            return function
        found = await self.results.get(PROFILE, model_id, retry=retry)
        if "reason" in found:
            raise ConflictError(
                f"This model is from release 0.2.0, and needs its dataset for this. "
                f"{found['reason']} Fit it again."
            )
        function = completed(function, found)
        await run_in_threadpool(self.store.models.add_arrays, model_id, profile_arrays(function))
        return function

    def close(self) -> None:
        self._analysis_runner.close()
        self.scorings.close()
        self.fits.close()
        if self._replica:
            self._replica.close()
        self._pool.close()


async def get_context(request: Request) -> Context:
    """The server's context. As a coroutine, this dependency costs FastAPI no thread."""
    context: Context = request.app.state.context
    return context


Service = Annotated[Context, Depends(get_context)]
