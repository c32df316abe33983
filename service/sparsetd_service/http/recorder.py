"""Gives every request an id, a line in the log and a count in the metrics."""

import asyncio
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sparsetd_service.http.problems import problem_response
from sparsetd_service.monitoring import logs
from sparsetd_service.monitoring.metrics import Metrics

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")
_RESOURCE_ID = re.compile(r"(ds|m)_[0-9a-f]{20}")
_KNOWN_METHODS = {"GET", "POST", "DELETE", "HEAD"}
_CLIENT_CLOSED_REQUEST = 499
"""The status that nginx logs for a request that ended without an answer."""
_CUT_OFF = (
    "The server is stopping, and cut this request off. Send it again, with the same "
    "Idempotency-Key if it had one."
)


class Recorder:
    """ASGI middleware that records a request by its route, since a URL may hold a user's state."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        request_id = dict(scope["headers"]).get(b"x-request-id", b"")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = secrets.token_hex(8).encode()
        start = time.perf_counter()
        status = _CLIENT_CLOSED_REQUEST
        context_token = logs.request_id.set(request_id.decode())

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        try:
            await self._app(scope, receive, send_with_id)
        except asyncio.CancelledError:  # The server is stopping, and its deadline has passed.
            if status == _CLIENT_CLOSED_REQUEST:
                await problem_response(503, _CUT_OFF)(scope, receive, send_with_id)
        except Exception as error:  # It has been answered with a problem.
            logs.failure("request failed", error)
        finally:
            self._record(scope, status, seconds=time.perf_counter() - start)
            logs.request_id.reset(context_token)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "")
        method = scope["method"] if scope["method"] in _KNOWN_METHODS else "OTHER"
        # Anything else in the place of an id is the user's own text.
        ids = {
            name: value
            for name, value in scope.get("path_params", {}).items()
            if _RESOURCE_ID.fullmatch(value)
        }
        self._metrics.record_request(method, route, status, seconds)
        logs.event(
            "request", method=method, route=route, status=status, seconds=round(seconds, 6), **ids
        )
