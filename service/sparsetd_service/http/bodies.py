"""The bodies of requests and responses: their types, their limits and their idempotency keys."""

from collections.abc import AsyncGenerator, Collection
from typing import Any

import orjson
import xxhash
from fastapi import Request, Response

from sparsetd.errors import Diagnostic, InputError, TooLargeError
from sparsetd.readers.formats import JSON
from sparsetd_storage.db.keys import RequestKey

_TAKEN_FOR_JSON = ("", "application/x-www-form-urlencoded", "text/plain")
"""What curl -d and simple clients declare when nobody says otherwise."""


class UnsupportedTypeError(ValueError):
    """The route has no reader for the body's Content-Type."""


def request_key(request: Request, *contents: bytes) -> RequestKey | None:
    """The request's Idempotency-Key, if any, with a fingerprint of its path and `contents`."""
    key = request.headers.get("idempotency-key")
    if key is None:
        return None
    if not 0 < len(key) <= 255:
        raise InputError("Idempotency-Key needs 1 to 255 characters; a random UUID will do.")
    fingerprint = xxhash.xxh3_128_hexdigest(b"\0".join([request.scope["raw_path"], *contents]))
    return RequestKey(key, fingerprint)


def require_media_type(request: Request, accepted: Collection[str]) -> str:
    """The media type of the request's body, which must be one of `accepted`."""
    declared = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    media_type = JSON if declared in _TAKEN_FOR_JSON else declared
    if media_type not in accepted:
        choices = " or ".join(f"'Content-Type: {choice}'" for choice in list(accepted)[:5])
        raise UnsupportedTypeError(
            f"This route cannot read {declared[:80]}; send the header {choices}."
        )
    return media_type


async def stream_body(request: Request, max_bytes: int, remedy: str) -> AsyncGenerator[bytes]:
    """The chunks of a request's body. Past `max_bytes`, an error that ends with `remedy`."""
    # Starlette's own limit answers in plain text, and could not name the remedy.
    too_large = TooLargeError(
        f"The body is larger than the limit of {max_bytes:,} bytes; {remedy}."
    )
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    n_received = 0
    async for chunk in request.stream():
        n_received += len(chunk)
        if n_received > max_bytes:
            raise too_large
        yield chunk


async def read_body(request: Request, max_bytes: int, remedy: str) -> bytes:
    """A request's whole body. Past `max_bytes`, an error that ends with `remedy`."""
    return b"".join([chunk async for chunk in stream_body(request, max_bytes, remedy)])


def json_response(content: dict[str, Any]) -> Response:
    """JSON that may hold arrays, without the cost of a response model."""
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), media_type=JSON)


def diagnostic_headers(diagnostics: Collection[Diagnostic]) -> dict[str, str]:
    """The header with the codes of any diagnostics, for a body that has no place for them."""
    codes = ", ".join(dict.fromkeys(diagnostic.code for diagnostic in diagnostics))
    return {"Sparsetd-Diagnostics": codes} if codes else {}


def attachment_header(file_name: str) -> dict[str, str]:
    """The header that makes a browser save a response as a file."""
    return {"Content-Disposition": f'attachment; filename="{file_name}"'}
