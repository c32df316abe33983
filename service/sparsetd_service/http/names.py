"""A model's name in place of its id, in the path of any route."""

import re

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sparsetd_schemas.names import is_model_name
from sparsetd_service.http.problems import error_response
from sparsetd_service.model_cache import NameCache
from sparsetd_storage.errors import StoreError

_MODEL_PATH = re.compile(r"(?P<before>(?:/ui)?/models/)(?P<model>[^/]+)(?P<after>.*)", re.DOTALL)
_MODEL_ID = re.compile(r"m_[0-9a-f]{20}")


class ModelNames:
    """ASGI middleware that resolves a name once, so that a whole answer is of one model.

    The answer names that model in the header `Sparsetd-Model-Id`. A name that stands for no model
    is left for the route to refuse.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = _MODEL_PATH.fullmatch(scope["path"]) if scope["type"] == "http" else None
        if path is None:
            await self._app(scope, receive, send)
            return
        try:
            model_id = await _model_id(scope, path["model"], path["after"])
        except StoreError as error:
            response = await error_response(Request(scope), error)
            await response(scope, receive, send)
            return
        if model_id is None:
            await self._app(scope, receive, send)
            return
        scope["path"] = path["before"] + model_id + path["after"]
        header = (b"sparsetd-model-id", model_id.encode())

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], header]
            await send(message)

        await self._app(scope, receive, send_with_id)


async def _model_id(scope: Scope, id_or_name: str, route: str) -> str | None:
    if _MODEL_ID.fullmatch(id_or_name):
        return id_or_name
    # What a name stands for changes, so sending one of these again would hit another model.
    needs_id = scope["method"] == "DELETE" or route.rstrip("/") == "/cancel"
    if needs_id or not is_model_name(id_or_name):
        return None
    names: NameCache = scope["app"].state.context.names
    # Only the values of states are worth an answer that may lag behind another server.
    gives_states = route == "/value" and (scope["method"] == "POST" or scope["query_string"])
    cached_id = names.cached_id(id_or_name) if gives_states else None
    return cached_id or await names.current_id(id_or_name)
