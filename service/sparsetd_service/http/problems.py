"""Every error as an RFC 9457 problem."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from sparsetd import InputError
from sparsetd._utils.validation import describe_errors
from sparsetd.errors import MalformedError, Question, TooLargeError
from sparsetd_schemas.common import Problem
from sparsetd_service.http.bodies import StalledBodyError, UnsupportedTypeError
from sparsetd_service.pages.render import render_page
from sparsetd_storage.errors import (
    ConflictError,
    DamagedError,
    DiskFullError,
    NotFoundError,
    QueueFullError,
    StoreError,
    is_disk_full,
)

_MEDIA_TYPE = "application/problem+json"
_MAX_DETAIL_LENGTH = 1500

_STATUS_BY_ERROR: dict[type[Exception], int] = {
    MalformedError: 400,
    ClientDisconnect: 400,
    NotFoundError: 404,
    StalledBodyError: 408,
    ConflictError: 409,
    DamagedError: 409,
    TooLargeError: 413,
    UnsupportedTypeError: 415,
    InputError: 422,
    QueueFullError: 429,
    StoreError: 503,
    DiskFullError: 507,
}
_HEADERS_BY_STATUS = {
    408: {"Connection": "close"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}


def problem_response(
    status: int,
    detail: str,
    *,
    cause: str | None = None,
    questions: Sequence[Question] = (),
    model_id: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """An error's response."""
    body = Problem(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=_sendable(detail),
        cause=cause and _sendable(cause),
        questions=list(questions) or None,
        model_id=model_id,
    )
    return Response(
        body.model_dump_json(exclude_none=True),
        status_code=status,
        headers={**_HEADERS_BY_STATUS.get(status, {}), **(headers or {})},
        media_type=_MEDIA_TYPE,
    )


def _sendable(message: str) -> str:
    """A message may quote a user, so it is shortened and made valid UTF-8."""
    return message[:_MAX_DETAIL_LENGTH].encode(errors="replace").decode()


def add_error_handlers(app: FastAPI) -> None:
    """Answer every exception with a problem or, where a person will read it, with a page."""
    for error_type in (*_STATUS_BY_ERROR, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(error_type, error_response)


async def error_response(request: Request, error: Exception) -> Response:
    if is_disk_full(error):
        error = DiskFullError()
    problem = _error_problem(request, error)
    status = problem.status_code
    is_page = f"{request.url.path}/".startswith("/ui/")
    if not (is_page or (status == 404 and _is_navigation(request))):
        return problem
    # The other errors speak of routes and parameters, which a reader of pages never sees.
    detail = str(error) if type(error) in _STATUS_BY_ERROR else None
    headers = {k: v for k, v in problem.headers.items() if not k.startswith("content-")}
    return render_page(
        "error", {"status": status, "detail": detail}, status=status, headers=headers
    )


def _is_navigation(request: Request) -> bool:
    """Whether a browser asks for a page. Some HTTP libraries also list text/html, among others."""
    accepted = request.headers.get("accept", "")
    return accepted == "text/html" or "application/xhtml+xml" in accepted


def _error_problem(request: Request, error: Exception) -> Response:
    status = _STATUS_BY_ERROR.get(type(error))
    if status:
        if isinstance(error, InputError):
            return problem_response(
                status, str(error), cause=error.cause, questions=error.questions
            )
        return problem_response(status, str(error))
    if isinstance(error, RequestValidationError):
        return problem_response(422, describe_errors(error.errors()))
    if isinstance(error, HTTPException):
        detail = (
            f"{error.detail}: {request.method} {request.url.path[:200]}; /docs lists the routes."
        )
        headers = {"Allow": _allowed_methods(request)} if error.status_code == 405 else None
        return problem_response(error.status_code, detail, headers=headers)
    return problem_response(
        500, "The server failed on this request; its log has the place, under the X-Request-ID."
    )


def _allowed_methods(request: Request) -> str:
    """The methods of all the routes at the request's path. FastAPI gives only the first route's."""
    allowed = {
        method
        for method in ("GET", "POST", "DELETE")
        for route in request.app.routes
        if route.matches({**request.scope, "method": method})[0] == Match.FULL
    }
    return ", ".join(sorted(allowed | {"HEAD"} if "GET" in allowed else allowed))
