"""Logs as one JSON object a line. They hold ids and routes, but no keys, names or data."""

import contextlib
import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_logger = logging.getLogger("sparsetd")


class WorkerError(RuntimeError):
    """An unexpected error in a worker process. Its text is the original's redacted traceback."""


def start_logging(level: str) -> None:
    """Send this program's log at `level`, and the warnings of its libraries, to stderr."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    _logger.setLevel(level.upper())
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes the body.


def event(name: str, **fields: Any) -> None:
    """Log an ordinary event, with further fields."""
    # The line is written directly: a `LogRecord` would cost a tenth of a value query.
    if _logger.isEnabledFor(logging.INFO):
        with contextlib.suppress(OSError, ValueError):  # A log that is full must fail no request.
            sys.stderr.write(_json_line("info", name, fields) + "\n")


def warning(name: str) -> None:
    _logger.warning(name)


def failure(name: str, error: BaseException) -> None:
    """Log an error with its redacted traceback."""
    _logger.error(name, exc_info=error)


def redacted_traceback(error: BaseException) -> str:
    """An error's type and frames, innermost first, but not its message, which may quote data."""
    if isinstance(error, WorkerError):
        return str(error)
    cause = _system_cause(error)
    heading = f"{type(error).__name__}: {cause}" if cause else type(error).__name__
    frames = reversed(traceback.extract_tb(error.__traceback__))
    places = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    return "\n".join([heading, *places])


def _system_cause(error: BaseException) -> str | None:
    """The operating system's or SQLite's name for an error, neither of which quotes data."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    driver_error = getattr(error, "orig", None)
    return getattr(driver_error, "sqlite_errorname", None)


def _json_line(level: str, name: str, fields: dict[str, Any]) -> str:
    line = {"time": datetime.now(UTC), "level": level, "event": name}
    current_request = request_id.get()
    if current_request:
        line["request_id"] = current_request
    return orjson.dumps(line | fields).decode()


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        fields = {"error": redacted_traceback(error)} if error else {}
        return _json_line(record.levelname.lower(), record.getMessage().strip(), fields)
