"""The Jinja environment of the report, on which the service's pages build."""

from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

from sparsetd.report import wording

_FOLDER = Path(__file__).with_name("templates")


def environment(*more_folders: Path) -> jinja2.Environment:
    """The report's templates, style and filters, and the templates in `more_folders`."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_FOLDER, *more_folders]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {
        "style": Markup((_FOLDER / "page.css").read_text("utf-8")),
        "METHOD_NAMES": wording.METHOD_NAMES,
    }
    templates.filters |= {
        "number": wording.format_number,
        "rounded": wording.format_estimate,
        "count": "{:,}".format,
        "percent": _format_percent,
        "when": _format_time,
        "shorten": shorten,
        "basis": wording.basis_name,
        "policy": wording.policy_name,
        "feature_title": wording.feature_title,
    }
    return templates


def shorten(name: object, length: int) -> str:
    """`name` in at most `length` characters. The cut is in the middle, so that both ends show."""
    text = str(name)
    if len(text) <= length:
        return text
    n_last = length // 2
    return f"{text[: length - n_last - 1]}…{text[len(text) - n_last :]}"


def _format_percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _format_time(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).strftime("%d %b %Y, %H:%M UTC")
