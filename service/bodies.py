"""Receiving request bodies within their limits, and describing them in OpenAPI."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection
from pathlib import Path
from typing import Any

import orjson
from fastapi import Request, Response
from pydantic import BaseModel

from service.readers.errors import TooLargeError, UnsupportedTypeError
from service.readers.media import JSON

# What curl -d and simple clients send when nobody says otherwise.
_UNDECLARED = ("", "application/x-www-form-urlencoded", "text/plain")
_WRITE_SIZE = 4 << 20


def media_type(request: Request, accepted: Collection[str]) -> str:
    declared = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    media = JSON if declared in _UNDECLARED else declared
    if media not in accepted:
        choices = " or ".join(f"'Content-Type: {choice}'" for choice in accepted)
        raise UnsupportedTypeError(
            f"This route cannot read {declared[:80]}; send the header {choices}."
        )
    return media


async def read_body(request: Request, limit: int, remedy: str) -> bytes:
    return b"".join([chunk async for chunk in _limited(request, limit, remedy)])


async def spool_body(request: Request, path: Path, limit: int, remedy: str) -> None:
    """Stream the body to a file. A thread writes one part while the next is received."""
    loop, chunks, size = asyncio.get_running_loop(), list[bytes](), 0
    writing: asyncio.Future[None] | None = None
    with path.open("wb") as file:
        try:
            async for chunk in _limited(request, limit, remedy):
                chunks.append(chunk)
                if (size := size + len(chunk)) >= _WRITE_SIZE:
                    if writing:
                        await writing
                    writing, chunks, size = (
                        loop.run_in_executor(None, file.writelines, chunks),
                        [],
                        0,
                    )
        finally:
            if writing:
                await writing
        file.writelines(chunks)


def json_response(content: dict[str, Any]) -> Response:
    """JSON that may hold arrays, without the cost of a response model."""
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), media_type=JSON)


def documented_body(model: type[BaseModel], *binary: str) -> dict[str, Any]:
    """`openapi_extra` for a route that reads its own body."""
    content = {JSON: {"schema": model.model_json_schema()}}
    content |= {media: {"schema": {"type": "string", "format": "binary"}} for media in binary}
    return {"requestBody": {"required": True, "content": content}}


async def _limited(request: Request, limit: int, remedy: str) -> AsyncIterator[bytes]:
    # Starlette's own limit answers in plain text, and could not name the remedy.
    too_large = TooLargeError(f"The body is larger than the limit of {limit:,} bytes; {remedy}.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0
    async for chunk in request.stream():
        if (received := received + len(chunk)) > limit:
            raise too_large
        yield chunk
