"""The routes of a model's page and its report."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from sparsetd.predict.value_function import ValueFunction
from sparsetd.report import document
from sparsetd.report.model_charts import calibration_chart
from sparsetd.report.units import Units
from sparsetd_service.context import Service
from sparsetd_service.http.bodies import attachment_header
from sparsetd_service.pages.render import html_response, render_page
from sparsetd_service.pages.state_form import state_fields
from sparsetd_storage.db.models import ModelRecord
from sparsetd_storage.errors import NotFoundError
from sparsetd_storage.store import Store

router = APIRouter()


@router.get("/ui/models/{model_id}", include_in_schema=False)
async def model_page(model_id: str, service: Service) -> Response:
    model = await run_in_threadpool(service.store.models.get, model_id)
    if model.status != "succeeded":
        return render_page("unfinished", {"model": model})
    function = await service.functions.get(model_id)
    return await run_in_threadpool(_render_model, service.store, model_id, function)


@router.get("/ui/models/{model_id}/calibration", include_in_schema=False)
async def calibration_fragment(model_id: str, service: Service) -> Response:
    """The part of a model's page that its script fetches later, since it may take five fits."""
    calibration = await service.calibrations.get(model_id)
    chart = calibration_chart(calibration["bins"])
    return render_page("calibration", {"calibration": calibration, "chart": chart})


@router.get("/models/{model_id}/report", response_class=HTMLResponse, tags=["queries"])
async def download_report(model_id: str, service: Service) -> Response:
    """The model's page as one HTML file, with no script."""
    calibration = await service.calibrations.get(model_id)
    function = await service.functions.get(model_id)
    return await run_in_threadpool(_render_report, service.store, model_id, function, calibration)


@router.get("/models/{model_id}/units", tags=["queries"])
def read_units(model_id: str, service: Service) -> Units:
    """What the model's values count, and how long its steps are."""
    model = service.store.models.get(model_id)
    function = service.store.models.function(model_id) if model.status == "succeeded" else None
    return _units_of(service.store, model, function)


def _render_model(store: Store, model_id: str, function: ValueFunction) -> Response:
    form = {
        "fields": state_fields(function),
        "n_features": len(function.weights),
        "takes_observations": function.basis is not None,
    }
    return render_page("model", _model_values(store, model_id, function) | form)


def _render_report(
    store: Store, model_id: str, function: ValueFunction, calibration: dict[str, Any]
) -> Response:
    html = document.render_report(_model_values(store, model_id, function), calibration)
    return html_response(html, headers=attachment_header(f"{model_id}.html"))


def _model_values(store: Store, model_id: str, function: ValueFunction) -> dict[str, Any]:
    """What a stored model's page and its report both show."""
    model = store.models.get(model_id)
    try:
        dataset = vars(store.datasets.summary(model.dataset_id))
    except NotFoundError:
        dataset = None
    bounds, delta = store.models.bounds(model_id)
    return document.model_values(
        model=vars(model),
        dataset=dataset,
        function=function,
        features=store.models.features(model_id, document.N_FEATURES),
        path=store.models.path(model_id),
        bound=bounds.report(delta),
        units=_units_of(store, model, function),
    )


def _units_of(store: Store, model: ModelRecord, function: ValueFunction | None) -> Units:
    """A model's units or, for an old or unfinished one, its dataset's."""
    if function and function.profile:
        return Units.of(function.profile.reading)
    try:
        return Units.of(store.datasets.get(model.dataset_id).layout.reading)
    except NotFoundError:
        return Units()
