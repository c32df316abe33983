"""Starting, watching, cancelling and deleting fits."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from sparsetd import InputError
from sparsetd.readers.formats import JSON
from sparsetd_schemas.common import Page
from sparsetd_schemas.models import FitQuery, FitRequest, Model, ModelsQuery, WaitQuery
from sparsetd_schemas.names import is_model_name
from sparsetd_service.context import Context, Service
from sparsetd_service.http.bodies import read_body, request_key, require_media_type
from sparsetd_service.http.openapi import IDEMPOTENCY_KEY, documented_body
from sparsetd_service.http.problems import problem_response
from sparsetd_service.jobs.failures import DISK_FULL_MESSAGE
from sparsetd_service.readers.json import read_json

router = APIRouter(tags=["models"])
_MAX_FIT_BODY_BYTES = 16 << 20


@router.post(
    "/fit",
    status_code=201,
    response_model=Model,
    responses={
        202: {"model": Model, "description": "Not finished yet; `Location` says where to ask."}
    },
    openapi_extra=documented_body(FitRequest) | {"parameters": [IDEMPOTENCY_KEY]},
)
async def fit(request: Request, query: Annotated[FitQuery, Query()], service: Service) -> Response:
    """Fit a value function. A fit that fails within `wait` gives 422 with its `model_id`."""
    require_media_type(request, (JSON,))
    body = await read_body(request, _MAX_FIT_BODY_BYTES, "transitions belong in POST /datasets")
    options = read_json(body, FitRequest, service.settings.max_json_depth)
    key = request_key(request, body)
    model_id = await run_in_threadpool(
        service.fits.submit, options.dataset_id, options, key, options.name
    )
    record = await service.fits.waiters.wait(model_id, query.wait)
    headers = {"Location": f"/models/{model_id}"}
    if record.error:
        status = 507 if record.error == DISK_FULL_MESSAGE else 422
        return problem_response(status, record.error, model_id=model_id, headers=headers)
    if record.status == "cancelled":
        detail = "The fit was cancelled before it finished."
        return problem_response(409, detail, model_id=model_id, headers=headers)
    return Response(
        Model.model_validate(record).model_dump_json(),
        status_code=201 if record.status == "succeeded" else 202,
        headers=headers,
        media_type=JSON,
    )


@router.get("/models")
def list_models(query: Annotated[ModelsQuery, Query()], service: Service) -> Page[Model]:
    """The models, finished or not, newest first."""
    page = service.store.models.page(query.limit, query.cursor, query.dataset_id, query.name)
    return Page[Model].model_validate(page)


@router.get("/models/{model_id}")
async def read_model(
    model_id: str, query: Annotated[WaitQuery, Query()], service: Service
) -> Model:
    """A fit's status and, once it has succeeded, its results."""
    record = await service.fits.waiters.wait(model_id, query.wait)
    return Model.model_validate(record)


@router.post("/models/{model_id}/cancel")
def cancel_fit(model_id: str, service: Service) -> Model:
    """Cancel a fit that is queued or running. This takes an id, and no name."""
    _refuse_name(model_id, service)
    record = service.store.queue.cancel(model_id)
    service.fits.abandon(model_id)
    return Model.model_validate(record)


@router.delete("/models/{model_id}", status_code=204)
async def delete_model(model_id: str, service: Service) -> None:
    """Remove a model, stopping its fit and its analyses. This takes an id, and no name."""
    await run_in_threadpool(_refuse_name, model_id, service)
    await run_in_threadpool(service.store.models.delete, model_id)
    service.functions.forget(model_id)
    service.fits.abandon(model_id)
    await run_in_threadpool(service.stop_unwanted_work)
    await run_in_threadpool(service.store.database.reclaim_space)


def _refuse_name(id_or_name: str, service: Context) -> None:
    """Raise `InputError` for a name, which a repeated request would take for another model."""
    if not is_model_name(id_or_name):
        return
    newest = service.store.models.page(limit=1, name=id_or_name).items
    if newest:
        raise InputError(
            "Deleting and cancelling take a model's id, since a name moves from one model to "
            f"another. The last fit of this name is {newest[0].id}; GET /models?name= lists all."
        )
