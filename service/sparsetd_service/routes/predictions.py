"""Every episode's value, from a stored dataset or from a table in the request."""

import json
from dataclasses import asdict
from typing import Annotated

import xxhash
from fastapi import APIRouter, Query, Request, Response
from starlette.concurrency import run_in_threadpool

from sparsetd import InputError
from sparsetd.readers.formats import ARROW, CSV, JSON, PARQUET
from sparsetd.scoring.files import TableFormat
from sparsetd_schemas.predictions import (
    DatasetQuery,
    PageQuery,
    Predictions,
    ScoringUpload,
    TableQuery,
)
from sparsetd_service.context import Context, Service
from sparsetd_service.http.analyses import file_response, while_connected
from sparsetd_service.http.bodies import attachment_header, diagnostic_headers, json_response
from sparsetd_service.http.openapi import ANY_FILE, documented_body, documented_file
from sparsetd_service.http.receiving import receive_upload
from sparsetd_service.jobs.analyses.predictions import (
    DATASET_PREDICTIONS,
    TABLE_PREDICTIONS,
    UploadedTable,
    read_page,
)
from sparsetd_storage.errors import ConflictError
from sparsetd_storage.files.scored import ScoredFile

router = APIRouter(prefix="/models/{model_id}", tags=["predictions"])

_MEDIA_TYPES: dict[TableFormat, str] = {"csv": CSV, "parquet": PARQUET, "json": JSON}
_TABLE_BODY = documented_body(None, CSV, PARQUET, ARROW, *ANY_FILE)


@router.get("/predictions", response_model=Predictions)
async def read_predictions(
    model_id: str, query: Annotated[PageQuery, Query()], service: Service
) -> Response:
    """Each episode's value as of the end of a dataset, in pages, in the order of the ids."""
    offset, _, cursor_version = (query.cursor or "0").partition(".")
    if not (offset.isascii() and offset.isdigit()):
        raise InputError("cursor must be the next_cursor of the page before.")
    scored = await _score_dataset(service, model_id, query, "arrow")
    written = scored.summary
    items, has_more = await run_in_threadpool(
        read_page, scored.file, written, int(offset), query.limit
    )
    question = (model_id, query.dataset_id, query.rows, written.n_batches)
    version = xxhash.xxh32_hexdigest(repr(question).encode())
    if query.cursor and cursor_version != version:
        raise ConflictError(
            "The cursor is for other predictions: the dataset has grown, the name has a newer "
            "model, or the parameters differ. Start again without it."
        )
    next_cursor = f"{int(offset) + query.limit}.{version}" if has_more else None
    return json_response(
        {"items": items, "next_cursor": next_cursor, "diagnostics": written.diagnostics}
    )


@router.get("/predictions.csv", **documented_file(CSV))
async def download_predictions_csv(
    model_id: str, query: Annotated[DatasetQuery, Query()], service: Service
) -> Response:
    """All the predictions as CSV. Text that could pass for a formula gets an apostrophe."""
    return _download(await _score_dataset(service, model_id, query, "csv"), model_id, "csv")


@router.get("/predictions.parquet", **documented_file(PARQUET))
async def download_predictions_parquet(
    model_id: str, query: Annotated[DatasetQuery, Query()], service: Service
) -> Response:
    """All the predictions as Parquet."""
    return _download(await _score_dataset(service, model_id, query, "parquet"), model_id, "parquet")


@router.post("/predictions", response_model=Predictions, openapi_extra=_TABLE_BODY)
async def score_to_json(
    model_id: str, request: Request, query: Annotated[TableQuery, Query()], service: Service
) -> Response:
    """The predictions for a table, which is read as the model's dataset was and is not stored."""
    return file_response(await _score_table(service, model_id, request, query, "json"), JSON)


@router.post("/predictions.csv", openapi_extra=_TABLE_BODY, **documented_file(CSV))
async def score_to_csv(
    model_id: str, request: Request, query: Annotated[TableQuery, Query()], service: Service
) -> Response:
    """The predictions for a table, as CSV."""
    return _download(await _score_table(service, model_id, request, query, "csv"), model_id, "csv")


@router.post("/predictions.parquet", openapi_extra=_TABLE_BODY, **documented_file(PARQUET))
async def score_to_parquet(
    model_id: str, request: Request, query: Annotated[TableQuery, Query()], service: Service
) -> Response:
    """The predictions for a table, as Parquet."""
    scored = await _score_table(service, model_id, request, query, "parquet")
    return _download(scored, model_id, "parquet")


async def _score_dataset(
    service: Context, model_id: str, query: DatasetQuery, table_format: TableFormat
) -> ScoredFile:
    await service.profiled_function(model_id, query.retry)
    return await service.scorings.cached(
        DATASET_PREDICTIONS,
        model_id,
        {"rows": query.rows, "format": table_format},
        dataset_id=query.dataset_id,
        retry=query.retry,
    )


async def _score_table(
    service: Context, model_id: str, request: Request, query: TableQuery, table_format: TableFormat
) -> ScoredFile:
    await service.profiled_function(model_id)
    # FastAPI fills in defaults, but the table takes over the options that it does not give.
    given = {name: value for name, value in query if name in request.query_params}
    async with service.uploads.staging() as path:
        upload = await receive_upload(request, ScoringUpload(**given), path, service.settings)
        options = {name: value for name, value in upload.query.given().items() if name != "name"}
        rows = options.pop("rows", query.rows)
        table = UploadedTable(path, upload.format, options, service.settings.max_upload_size)
        parameters = {"rows": rows, "format": table_format}
        scoring = service.scorings.once(TABLE_PREDICTIONS, model_id, parameters, table)
        return await while_connected(request, scoring)


def _download(scored: ScoredFile, model_id: str, table_format: TableFormat) -> Response:
    diagnostics = scored.summary.diagnostics
    headers = attachment_header(f"{model_id}-predictions.{table_format}")
    headers |= diagnostic_headers(diagnostics)
    if diagnostics:
        headers["Sparsetd-Diagnostics-Json"] = json.dumps(list(map(asdict, diagnostics)))
    return file_response(scored, _MEDIA_TYPES[table_format], headers)
