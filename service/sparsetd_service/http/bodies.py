"""The bodies of requests and responses: their types, their limits and their idempotency keys."""

import asyncio
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from typing import Any

import orjson
import xxhash
from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from sparsetd.errors import Diagnostic, InputError, MalformedError, TooLargeError
from sparsetd.readers.formats import JSON
from sparsetd_storage.db.keys import RequestKey

_TAKEN_FOR_JSON = ("", "application/x-www-form-urlencoded", "text/plain")
"""What curl -d and simple clients declare when nobody says otherwise."""

_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_INFLATED_PIECE_BYTES = 1 << 20


class UnsupportedTypeError(ValueError):
    """The route has no reader for the body's Content-Type."""


class StalledBodyError(TimeoutError):
    """The client stopped sending in the middle of a body."""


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
    """The chunks of a request's body, unpacked if it has `Content-Encoding: gzip`.

    Past `max_bytes`, packed or unpacked, there is an error that ends with `remedy`.
    """
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise UnsupportedTypeError(
            f"The Content-Encoding {encoding[:80]} cannot be read; use gzip, or none."
        )
    # Starlette's own limit answers in plain text, and could not name the remedy.
    limit = f"the limit of {max_bytes:,} bytes; {remedy}."
    too_large = TooLargeError(f"The body is larger than {limit}")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    chunks = _limited(_while_arriving(request), max_bytes, too_large)
    if encoding.endswith("gzip"):
        unpacks_too_far = TooLargeError(f"The body unpacks to more than {limit}")
        chunks = _limited(_gunzipped(chunks), max_bytes, unpacks_too_far)
    async for chunk in chunks:
        yield chunk


async def _while_arriving(request: Request) -> AsyncIterator[bytes]:
    """The chunks of a body as sent, or an error if one takes too long to come."""
    max_seconds = request.app.state.context.settings.max_idle_seconds
    has_more = True
    while has_more:
        try:
            async with asyncio.timeout(max_seconds):
                message = await request.receive()
        except TimeoutError:
            raise StalledBodyError(
                f"Nothing more of the body came for {max_seconds:g} seconds; send it again, or "
                "raise SPARSETD_MAX_IDLE_SECONDS."
            ) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        has_more = message.get("more_body", False)
        yield message.get("body", b"")


async def _limited(
    chunks: AsyncIterator[bytes], max_bytes: int, error: TooLargeError
) -> AsyncIterator[bytes]:
    n_bytes = 0
    async for chunk in chunks:
        n_bytes += len(chunk)
        if n_bytes > max_bytes:
            raise error
        yield chunk


async def _gunzipped(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """The contents of a gzip stream, which may have several members, in pieces of bounded size."""
    inflater = zlib.decompressobj(_GZIP_WINDOW)
    try:
        async for packed in chunks:
            while packed:
                if inflater.eof:
                    inflater = zlib.decompressobj(_GZIP_WINDOW)
                yield inflater.decompress(packed, _INFLATED_PIECE_BYTES)
                packed = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                await asyncio.sleep(0)  # Other requests get their turn.
        if not inflater.eof:
            raise zlib.error("it ends early")
    except zlib.error as error:
        raise MalformedError(
            f"The body has Content-Encoding: gzip but cannot be unpacked: {error}."
        ) from None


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
