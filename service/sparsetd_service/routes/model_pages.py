"""The routes of a model's page and its report."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from sparsetd.predict.value_function import ValueFunction
from sparsetd.report import document
from sparsetd.report.model_charts import Row
from sparsetd.report.units import Units
from sparsetd_schemas.common import MAX_WAIT_SECONDS
from sparsetd_service.context import Service
from sparsetd_service.http.bodies import attachment_header
from sparsetd_service.pages.render import html_response, render_page
from sparsetd_service.pages.state_form import state_fields
from sparsetd_service.routes.model_sections import Section, find_section, sections_within
from sparsetd_storage.db.models import ModelRecord
from sparsetd_storage.errors import NotFoundError
from sparsetd_storage.store import Store

router = APIRouter()

_SECTION_WAIT_SECONDS = 20
"""A request for a section ends well before a proxy would give up on it."""
_ReportWait = Annotated[
    float,
    Query(
        ge=1,
        le=MAX_WAIT_SECONDS,
        description="Seconds after which the analyses that still run are left out.",
    ),
]


@router.get("/ui/models/{model_id}", include_in_schema=False)
async def model_page(model_id: str, service: Service) -> Response:
    model = await run_in_threadpool(service.store.models.get, model_id)
    if model.status != "succeeded":
        return render_page("unfinished", {"model": model})
    function = await service.functions.get(model_id)
    return await run_in_threadpool(_render_model, service.store, model_id, function)


@router.get("/ui/models/{model_id}/sections/{name}", include_in_schema=False)
async def model_section(
    model_id: str,
    name: Section,
    service: Service,
    by: Annotated[str | None, Query(max_length=500)] = None,
) -> Response:
    """A part of a model's page that its script fetches later, or 202 while it is worked out."""
    function = await service.functions.get(model_id)
    try:
        async with asyncio.timeout(_SECTION_WAIT_SECONDS):
            found = await find_section(service, model_id, name, by)
    except TimeoutError:
        return html_response("", status=202)
    return await run_in_threadpool(_render_section, service.store, model_id, function, name, found)


@router.get("/models/{model_id}/report", response_class=HTMLResponse, tags=["queries"])
async def download_report(
    model_id: str, service: Service, wait: _ReportWait = document.REPORT_WAIT_SECONDS
) -> Response:
    """The model's page as one HTML file, with no script."""
    function = await service.functions.get(model_id)
    names: list[Section] = ["extremes", "segments", "backtest", "calibration"]
    if function.profile is None:
        names += ["effects", "rule"]
    sections = await sections_within(wait, service, model_id, names)
    return await run_in_threadpool(_render_report, service.store, model_id, function, sections)


@router.get("/models/{model_id}/units", tags=["queries"])
def read_units(model_id: str, service: Service) -> Units:
    """What the model's values count, how long its steps are, and what its episodes are."""
    model = service.store.models.get(model_id)
    function = service.store.models.function(model_id) if model.status == "succeeded" else None
    return _units_of(service.store, model, function)


def _render_model(store: Store, model_id: str, function: ValueFunction) -> Response:
    values = _model_values(store, model_id, function)
    form = {
        "fields": state_fields(function, values["effects"]),
        "n_features": len(function.weights),
        "takes_observations": function.basis is not None,
    }
    return render_page("model", values | form)


def _render_section(
    store: Store, model_id: str, function: ValueFunction, name: Section, found: Row
) -> Response:
    model = store.models.get(model_id)
    values = {
        "settings": model.settings,
        "units": _units_of(store, model, function),
        "section_name": name,
        "sections": {name: found},
    }
    return render_page("section", values)


def _render_report(
    store: Store, model_id: str, function: ValueFunction, sections: dict[str, Row]
) -> Response:
    html = document.render_report(_model_values(store, model_id, function), sections)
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
