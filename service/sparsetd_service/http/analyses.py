"""The answers of routes that run an analysis or a scoring."""

import asyncio
from collections.abc import Coroutine, Iterator, Mapping
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from sparsetd.readers.formats import JSON
from sparsetd_schemas.analyses import Analysis, AnalysisQuery
from sparsetd_service.http.bodies import json_response
from sparsetd_service.jobs.analyses.kinds import Kind
from sparsetd_service.jobs.analyses.results import Results
from sparsetd_storage.files.scored import ScoredFile

ANALYSIS_RESPONSES: dict[int | str, dict[str, Any]] = {
    202: {"model": Analysis, "description": "Not finished within `wait`; ask again."}
}
"""What every route of an analysis adds to its OpenAPI description."""

_CHUNK_BYTES = 1 << 20


async def analysis_response(
    results: Results, kind: Kind, model_id: str, query: AnalysisQuery
) -> Response:
    """200 and the answer or, after the query's `wait`, 202 and the progress."""
    answer = await results.get_within(
        query.wait, kind, model_id, query.parameters(), retry=query.retry
    )
    if isinstance(answer, dict):
        return json_response(answer)
    body = Analysis.model_validate(answer).model_dump_json()
    return Response(body, status_code=202, headers={"Retry-After": "1"}, media_type=JSON)


async def while_connected[Result](request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """The result of `work`, which is cancelled if the client leaves. Read any body first."""
    working = asyncio.create_task(work)
    watching = asyncio.create_task(_disconnection(request))
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        watching.cancel()
        working.cancel()
    await asyncio.wait([working])
    if working.cancelled():
        raise ClientDisconnect
    return working.result()


def file_response(
    scored: ScoredFile, media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    """Stream a scoring's file, and close it."""

    def chunks() -> Iterator[bytes]:
        with scored.file as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk

    all_headers = {"Content-Length": str(scored.size), **(headers or {})}
    return StreamingResponse(chunks(), headers=all_headers, media_type=media_type)


async def _disconnection(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
