"""The paths of requests and of `Location`, where a proxy serves the service under a prefix."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sparsetd_service.pages.render import root_path

OWN_FIRST_SEGMENTS = frozenset(
    ("datasets", "docs", "fit", "health", "metrics", "models", "openapi.json", "ui")
)


class Paths:
    """ASGI middleware that gives routes a path with no prefix and no final slash.

    A redirect for that slash would have to know the scheme and the host that the client used. The
    proxy may pass the prefix on or remove it, unless it could be taken for a route's own path.
    """

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app = app
        self._prefix = prefix
        self._may_remove_prefix = bool(prefix) and prefix.split("/")[1] not in OWN_FIRST_SEGMENTS

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path = scope["path"]
        if self._may_remove_prefix and f"{path}/".startswith(f"{self._prefix}/"):
            path = path.removeprefix(self._prefix)
        scope["path"] = path.rstrip("/") or "/"
        if not self._prefix:
            await self._app(scope, receive, send)
            return

        async def send_with_prefix(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    (name, self._prefix.encode() + value if name == b"location" else value)
                    for name, value in message["headers"]
                ]
            await send(message)

        with root_path.set(self._prefix):
            await self._app(scope, receive, send_with_prefix)
