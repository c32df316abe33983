"""The parts of a running server that routes use."""

import asyncio
from typing import Annotated

from fastapi import Depends, Request

from sparsetd_service.jobs.calibrations import Calibrations
from sparsetd_service.jobs.fits import FitRunner
from sparsetd_service.jobs.pool import WorkerPool
from sparsetd_service.jobs.replicas import Replica
from sparsetd_service.jobs.uploads import Uploads
from sparsetd_service.model_cache import FunctionCache
from sparsetd_service.monitoring.metrics import Metrics
from sparsetd_service.settings import Settings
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
        self.fits = FitRunner(store, self._pool, settings, metrics)
        self.calibrations = Calibrations(store, self._pool, settings)
        self.functions = FunctionCache(store.models)
        self.large_query_slots = asyncio.Semaphore(settings.workers)
        """Limits how many large bodies of value queries are in memory at once."""
        self._replica = Replica(store, self.fits, self.functions) if store.database.shared else None

    def close(self) -> None:
        self.fits.close()
        if self._replica:
            self._replica.close()
        self._pool.close()


async def get_context(request: Request) -> Context:
    """The server's context. As a coroutine, this dependency costs FastAPI no thread."""
    context: Context = request.app.state.context
    return context


Service = Annotated[Context, Depends(get_context)]
