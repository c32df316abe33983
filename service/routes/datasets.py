"""Uploading, listing and deleting datasets."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from schemas.common import Page, PageQuery
from schemas.datasets import Dataset, DatasetSummary, JsonUpload, UploadQuery
from service.bodies import documented_body, media_type, spool_body
from service.context import Context, Service
from service.jobs.uploads import Upload
from service.readers.media import JSON, NPZ
from sparsetd.data.checks import feature_names
from storage.datasets import DatasetRecord

router = APIRouter(prefix="/datasets", tags=["datasets"])
_BODY = documented_body(JsonUpload, NPZ)


@router.post("", status_code=201, openapi_extra=_BODY)
async def create_dataset(
    request: Request, response: Response, query: Annotated[UploadQuery, Query()], service: Service
) -> Dataset:
    """Upload transitions as a new dataset."""
    async with _received(request, service) as upload:
        record = await service.uploads.create(upload, query.name)
    response.headers["Location"] = f"/datasets/{record.id}"
    return _dataset(record)


@router.post("/{dataset_id}/batches", status_code=201, openapi_extra=_BODY)
async def append_batch(dataset_id: str, request: Request, service: Service) -> Dataset:
    """Add transitions to a dataset. Fits already asked for do not see them."""
    await run_in_threadpool(
        service.store.datasets.get, dataset_id
    )  # Refuse before the body is sent.
    async with _received(request, service) as upload:
        return _dataset(await service.uploads.append(upload, dataset_id))


@router.get("")
def list_datasets(query: Annotated[PageQuery, Query()], service: Service) -> Page[DatasetSummary]:
    return Page[DatasetSummary].model_validate(
        service.store.datasets.page(query.limit, query.cursor)
    )


@router.get("/{dataset_id}")
def read_dataset(dataset_id: str, service: Service) -> Dataset:
    return _dataset(service.store.datasets.get(dataset_id))


@router.delete("/{dataset_id}", status_code=204)
async def delete_dataset(dataset_id: str, service: Service) -> None:
    """Remove a dataset and its files. Its models remain."""
    await service.uploads.delete(dataset_id)


@asynccontextmanager
async def _received(request: Request, service: Context) -> AsyncIterator[Upload]:
    media, settings = media_type(request, (JSON, NPZ)), service.settings
    limit, remedy = (
        settings.max_upload_size,
        "send it in batches, or raise SPARSETD_MAX_UPLOAD_SIZE",
    )
    if media == JSON and settings.max_json_size < limit:
        limit, remedy = settings.max_json_size, "send it as npz, or raise SPARSETD_MAX_JSON_SIZE"
    async with service.uploads.staging(media) as upload:
        await spool_body(request, upload.path, limit, remedy)
        yield upload


def _dataset(record: DatasetRecord) -> Dataset:
    names = record.feature_names or feature_names(None, record.n_features)
    return Dataset.model_validate(vars(record) | {"feature_names": names})
