"""An upload from the wire into a file: as the body, or as the multipart field `file`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from pathlib import Path
from typing import Any

import xxhash
from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from sparsetd.errors import InputError, MalformedError, TooLargeError
from sparsetd.readers.formats import COMPRESSED, MEDIA_TYPES, Format, format_of
from sparsetd.readers.tables.files.compression import unpacked
from sparsetd.readers.tables.scratch import Scratch
from sparsetd_schemas.datasets import UploadQuery
from sparsetd_service.http.bodies import request_key, require_media_type, stream_body
from sparsetd_service.jobs.uploads import Upload
from sparsetd_service.readers.json import validate_fields
from sparsetd_service.settings import Settings

MULTIPART = "multipart/form-data"
_WRITE_BYTES = 4 << 20
_FORMAT_BY_MEDIA_TYPE: dict[str, Format | None] = {
    **{media_type: file_format for file_format, media_type in MEDIA_TYPES.items()},
    "text/tab-separated-values": "csv",
    "application/csv": "csv",
    "application/x-parquet": "parquet",
    "application/parquet": "parquet",
    "application/vnd.apache.arrow.file": "arrow",
    "application/x-arrow": "arrow",
    # For these, the file's first bytes tell.
    MULTIPART: None,
    "application/octet-stream": None,
    "application/x-gzip": None,
    "application/x-zip-compressed": None,
    "application/vnd.ms-excel": None,  # Windows declares this for a CSV file.
}
_LIST_OPTIONS = ("features", "ignore", "categorical", "summed")


async def receive_upload(
    request: Request, query: UploadQuery, path: Path, settings: Settings
) -> Upload:
    """Write a request's file to `path`, unpacked, and work out its format and its options.

    An option in the URL overrides one in a form, and either overrides a declared charset.
    """
    media_type = require_media_type(request, _FORMAT_BY_MEDIA_TYPE)
    file_format = _FORMAT_BY_MEDIA_TYPE[media_type]
    content_type = request.headers.get("content-type")
    options = query.given()
    max_bytes, remedy = _size_limit(file_format, settings)
    chunks = stream_body(request, max_bytes, remedy)
    hasher = xxhash.xxh3_128() if "idempotency-key" in request.headers else None
    if media_type == MULTIPART:
        content_type, form_options = await _receive_form(request, chunks, path, hasher)
        options = form_options | options
    else:
        await _write_chunks(chunks, path, hasher)
    file_format = await run_in_threadpool(_unpack_in_place, path, file_format, settings)
    max_bytes, remedy = _size_limit(file_format, settings)
    if path.stat().st_size > max_bytes:
        raise TooLargeError(f"The file is larger than the limit of {max_bytes:,} bytes; {remedy}.")
    if file_format == "csv":
        _, parameters = parse_options_header(content_type)
        charset = parameters.get(b"charset")
        if charset:
            options = {"encoding": charset.decode("latin-1")} | options
    query = validate_fields(options, type(query))
    key = None
    if hasher:
        key = request_key(request, query.model_dump_json().encode(), hasher.digest())
    return Upload(path=path, format=file_format, query=query, key=key)


def _unpack_in_place(path: Path, declared: Format | None, settings: Settings) -> Format:
    """Replace a compressed file by its contents, and return their format.

    A signature overrides a declared text format, since clients declare those by default.
    """
    file_format = declared
    if declared in (None, "csv", "json", "xlsx", *COMPRESSED):
        file_format = format_of(path, declared if declared in ("csv", "json") else None)
    assert file_format is not None
    scratch = Scratch(path.parent, settings.max_upload_size)
    with unpacked(path, file_format, scratch) as (contents, file_format):
        contents.replace(path)
    return file_format


def _size_limit(file_format: Format | None, settings: Settings) -> tuple[int, str]:
    """The most bytes that a file may have, and what to do about a larger one."""
    if file_format == "json" and settings.max_json_size < settings.max_upload_size:
        return settings.max_json_size, "send it as npz, or raise SPARSETD_MAX_JSON_SIZE"
    return settings.max_upload_size, "send it in batches, or raise SPARSETD_MAX_UPLOAD_SIZE"


async def _receive_form(
    request: Request,
    chunks: AsyncGenerator[bytes],
    path: Path,
    hasher: xxhash.xxh3_128 | None,
) -> tuple[str | None, dict[str, Any]]:
    """Write a form's file to `path`. Returns its Content-Type, and the form's other fields."""
    try:
        form = await MultiPartParser(request.headers, chunks, max_files=1).parse()
    except (MultiPartException, FormParserError) as error:
        raise MalformedError(f"The form cannot be read: {str(error)[:200]}") from None
    try:
        file = form.get("file")
        if not isinstance(file, UploadFile):
            raise InputError("The form needs the upload in its field file, as in -F file=@log.csv.")
        await _write_chunks(_file_chunks(file), path, hasher)
        options = {
            name: form.getlist(name) if name in _LIST_OPTIONS else form[name]
            for name in form
            if name != "file"
        }
        return file.content_type, options
    finally:
        await form.close()


async def _file_chunks(file: UploadFile) -> AsyncIterator[bytes]:
    while chunk := await file.read(_WRITE_BYTES):
        yield chunk


async def _write_chunks(
    chunks: AsyncIterator[bytes], path: Path, hasher: xxhash.xxh3_128 | None
) -> None:
    """Write chunks to a file and to `hasher`. A thread writes one buffer while the next fills."""
    loop = asyncio.get_running_loop()
    buffer: list[bytes] = []
    n_buffered = 0
    last_write: asyncio.Future[None] | None = None
    with path.open("wb") as file:

        def write(pieces: list[bytes]) -> None:
            file.writelines(pieces)
            if hasher:
                for piece in pieces:
                    hasher.update(piece)

        try:
            async for chunk in chunks:
                buffer.append(chunk)
                n_buffered += len(chunk)
                if n_buffered >= _WRITE_BYTES:
                    if last_write:
                        await last_write
                    last_write = loop.run_in_executor(None, write, buffer)
                    buffer = []
                    n_buffered = 0
        finally:
            if last_write:
                await last_write
        write(buffer)
