"""A template as a response. Style and script are inside it, so a page needs the key just once."""

import base64
import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from sparsetd.options.fit import MAX_HORIZON
from sparsetd_service import wording

_FOLDER = Path(__file__).parent


def _read_static(name: str) -> str:
    return (_FOLDER / "static" / name).read_text("utf-8")


def _format_percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _format_time(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).strftime("%d %b %Y, %H:%M UTC")


_SCRIPT = _read_static("page.js") + _read_static("upload.js")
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

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "script": Markup(_SCRIPT),
    "style": Markup(_read_static("page.css")),
    "MAX_HORIZON": MAX_HORIZON,
    "METHOD_NAMES": wording.METHOD_NAMES,
}
_TEMPLATES.filters |= {
    "number": wording.format_number,
    "rounded": wording.format_estimate,
    "count": "{:,}".format,
    "percent": _format_percent,
    "when": _format_time,
    "basis": wording.basis_name,
    "policy": wording.policy_name,
    "feature_title": wording.feature_title,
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
    return HTMLResponse(html, status_code=status, headers=_HEADERS | dict(headers or {}))
