"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from importlib.metadata import version

from fastapi import FastAPI

from sparsetd_service.context import Context
from sparsetd_service.http.names import ModelNames
from sparsetd_service.http.openapi import PROBLEM_RESPONSES, complete_schema
from sparsetd_service.http.problems import add_error_handlers
from sparsetd_service.monitoring.metrics import Metrics
from sparsetd_service.routes import (
    analyses,
    comparison,
    datasets,
    explanations,
    health,
    list_pages,
    model_pages,
    models,
    predictions,
    queries,
    values,
)
from sparsetd_service.settings import Settings
from sparsetd_storage.store import Store


def create_app(settings: Settings, store: Store, metrics: Metrics) -> FastAPI:
    """An application that serves `store`, and closes it when it stops."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(store), closing(Context(settings, store, metrics)) as context:
            app.state.context = context
            yield

    app = FastAPI(
        title="sparsetd",
        summary="Value functions from logged transitions: LSTD, Lasso-TD and Elastic-Net-TD.",
        version=version("sparsetd"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        servers=[{"url": settings.root_path}] if settings.root_path else None,
        responses=PROBLEM_RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    # Routes are tried in order, and value queries are the ones that must be quick.
    api = (values, datasets, models, queries, predictions, explanations, analyses, health)
    for module in (*api, list_pages, model_pages, comparison):
        app.include_router(module.router)
    app.add_middleware(ModelNames)
    add_error_handlers(app)
    complete_schema(app, requires_key=settings.api_key is not None)
    return app
