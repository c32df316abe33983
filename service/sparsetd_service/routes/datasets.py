"""Uploading, listing and deleting datasets."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from sparsetd.data.labels import typed_labels
from sparsetd.readers.formats import ARROW, CSV, NPZ, PARQUET
from sparsetd.readers.tables.overview import ReadingOverview
from sparsetd.readers.tables.previews.preview import Preview
from sparsetd.report.units import Units
from sparsetd_schemas.common import Page, PageQuery
from sparsetd_schemas.datasets import Dataset, DatasetSummary, JsonUpload, UploadQuery
from sparsetd_service.context import Context, Service
from sparsetd_service.http.openapi import ANY_FILE, IDEMPOTENCY_KEY, documented_body
from sparsetd_service.http.receiving import receive_upload
from sparsetd_storage.db.datasets import DatasetRecord

router = APIRouter(prefix="/datasets", tags=["datasets"])
_UPLOAD_BODY = documented_body(JsonUpload, NPZ, CSV, PARQUET, ARROW, *ANY_FILE)
_STORED_UPLOAD = _UPLOAD_BODY | {"parameters": [IDEMPOTENCY_KEY]}


@router.post("", status_code=201, openapi_extra=_STORED_UPLOAD)
async def create_dataset(
    request: Request, response: Response, query: Annotated[UploadQuery, Query()], service: Service
) -> Dataset:
    """Upload arrays of transitions, a table of them, or a log, as a new dataset."""
    dataset = await _add_upload(request, query, service, dataset_id=None)
    response.headers["Location"] = f"/datasets/{dataset.id}"
    return dataset


@router.post("/preview", openapi_extra=_UPLOAD_BODY)
async def preview_table(
    request: Request, query: Annotated[UploadQuery, Query()], service: Service
) -> Preview:
    """A table's columns, with examples and a likely role for each. Nothing is stored."""
    async with service.uploads.staging() as path:
        upload = await receive_upload(request, query, path, service.settings)
        return await service.uploads.preview(upload)


@router.post("/{dataset_id}/batches", status_code=201, openapi_extra=_STORED_UPLOAD)
async def append_batch(
    dataset_id: str, request: Request, query: Annotated[UploadQuery, Query()], service: Service
) -> Dataset:
    """Add transitions to a dataset. Fits already asked for do not see them."""
    # An unknown dataset is refused before the body is sent.
    await run_in_threadpool(service.store.datasets.get, dataset_id)
    return await _add_upload(request, query, service, dataset_id)


@router.get("")
def list_datasets(query: Annotated[PageQuery, Query()], service: Service) -> Page[DatasetSummary]:
    """The datasets, newest first."""
    page = service.store.datasets.page(query.limit, query.cursor)
    return Page[DatasetSummary].model_validate(page)


@router.get("/{dataset_id}")
def read_dataset(dataset_id: str, service: Service) -> Dataset:
    """A dataset's counts, and how its columns and rows were read."""
    return describe_dataset(service.store.datasets.get(dataset_id))


@router.delete("/{dataset_id}", status_code=204)
async def delete_dataset(dataset_id: str, service: Service) -> None:
    """Remove a dataset and its files. Its models remain."""
    await service.delete_dataset(dataset_id)


def describe_dataset(record: DatasetRecord) -> Dataset:
    """A stored dataset as the API shows it."""
    layout = record.layout
    reading = layout.reading
    if layout.columns is None:
        kind = "features"
    elif reading and reading.kind == "log":
        kind = "log"
    else:
        kind = "observations"
    layout_fields = {
        "feature_names": layout.names(record.n_features),
        "kind": kind,
        "actions": None if layout.actions is None else sorted(typed_labels(layout.actions)),
        "roles": reading.roles if reading else None,
        "rows": reading.rows if reading else None,
        "n_filled_periods": reading.n_filled if reading else None,
        "units": Units.of(reading),
        "reading": ReadingOverview.of(reading) if reading else None,
    }
    return Dataset.model_validate(vars(record) | layout_fields)


async def _add_upload(
    request: Request, query: UploadQuery, service: Context, dataset_id: str | None
) -> Dataset:
    # FastAPI fills in defaults, but a batch takes over the options that it does not give.
    query = UploadQuery(**{name: value for name, value in query if name in request.query_params})
    async with service.uploads.staging() as path:
        upload = await receive_upload(request, query, path, service.settings)
        record = await service.uploads.add(upload, dataset_id)
        return describe_dataset(record)
