"""The routes of the home page, the lists, a dataset's page and the API's reference."""

from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from sparsetd_service.context import Service
from sparsetd_service.pages.model_list import list_models
from sparsetd_service.pages.render import render_page
from sparsetd_service.routes.datasets import describe_dataset
from sparsetd_storage.errors import NotFoundError

router = APIRouter(include_in_schema=False)
Cursor = Annotated[int | None, Query(ge=0, lt=2**63)]
_N_RECENT = 5
_ROWS_PER_PAGE = 25


@router.get("/")
def home_page(service: Service) -> Response:
    datasets = service.store.datasets.page(_N_RECENT)
    models = list_models(service.store, _N_RECENT)
    return render_page("home", {"datasets": datasets, "models": models})


@router.get("/ui/datasets")
def datasets_page(service: Service, cursor: Cursor = None) -> Response:
    datasets = service.store.datasets.page(_ROWS_PER_PAGE, cursor)
    return render_page("datasets", {"datasets": datasets})


@router.get("/ui/models")
def models_page(service: Service, cursor: Cursor = None) -> Response:
    models = list_models(service.store, _ROWS_PER_PAGE, cursor)
    return render_page("models", {"models": models})


@router.get("/ui/datasets/{dataset_id}")
def dataset_page(
    dataset_id: str,
    service: Service,
    cursor: Cursor = None,
    earlier_id: Annotated[str | None, Query(alias="from")] = None,
) -> Response:
    """A dataset, whose form for a fit starts from the settings of the model `earlier_id`."""
    dataset = describe_dataset(service.store.datasets.get(dataset_id))
    values = {
        "dataset": dataset,
        "units": asdict(dataset.units),
        "models": list_models(service.store, _ROWS_PER_PAGE, cursor, dataset_id),
    }
    if earlier_id:
        with suppress(NotFoundError):
            values["earlier"] = service.store.models.get(earlier_id).settings
    return render_page("dataset", values)


@router.get("/docs")
def reference_page(request: Request) -> Response:
    return render_page("reference", {"api": request.app.openapi()})
