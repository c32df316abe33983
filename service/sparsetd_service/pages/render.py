"""A template as a response. Style and script are inside it, so a page needs the key just once."""

import base64
import hashlib
import json
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from fastapi.responses import HTMLResponse
from markupsafe import Markup

from sparsetd.data.step_durations import SECONDS_IN
from sparsetd.options.fit import MAX_HORIZON
from sparsetd.report.templating import environment

_FOLDER = Path(__file__).parent

root_path = ContextVar("root_path", default="")
"""The prefix under which a proxy serves the request in hand. Every link starts with it."""


def _read_script() -> str:
    """All the scripts as one, with page.js first, after the lengths of the units of time."""
    paths = sorted(_FOLDER.glob("static/*.js"), key=lambda path: (path.stem != "page", path.stem))
    units = f"const SECONDS_IN = {json.dumps(SECONDS_IN)};"
    return "\n".join([units, *(path.read_text("utf-8") for path in paths)])


_SCRIPT = _read_script()
_STYLE = "".join(path.read_text("utf-8") for path in sorted(_FOLDER.glob("static/*.css")))
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'",
    f"script-src 'sha256-{_SCRIPT_HASH}'",
    "style-src 'unsafe-inline'",
    "img-src data:",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_CONTENT_SECURITY_POLICY),
    "Cache-Control": "no-store",
}

_TEMPLATES = environment(_FOLDER / "templates")
_TEMPLATES.globals |= {
    "script": Markup(_SCRIPT),
    "more_style": Markup(_STYLE),
    "root": root_path.get,
    "MAX_HORIZON": MAX_HORIZON,
}


def render_page(
    template: str,
    values: Mapping[str, Any] | None = None,
    *,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> HTMLResponse:
    """The template of this name, filled with `values`."""
    html = _TEMPLATES.get_template(f"{template}.html").render(values or {})
    return html_response(html, status=status, headers=headers)


def html_response(
    html: str, *, status: int = 200, headers: Mapping[str, str] | None = None
) -> HTMLResponse:
    """A page, with the headers that keep it from loading or running anything else."""
    return HTMLResponse(html, status_code=status, headers=_HEADERS | dict(headers or {}))
