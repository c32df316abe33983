"""The Jinja environment of the report, on which the service's pages build."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

from sparsetd.report import numbers, wording
from sparsetd.report.backtest_wording import backtest_sentences, cutoff_words
from sparsetd.report.effect_figures import effect_figures
from sparsetd.report.model_charts import calibration_chart
from sparsetd.report.notes import plain_message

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
        "backtest_sentences": backtest_sentences,
        "calibration_chart": calibration_chart,
        "cutoff_words": cutoff_words,
        "effect_figures": effect_figures,
        "plain_message": plain_message,
    }
    templates.filters |= {
        "number": numbers.format_number,
        "rounded": numbers.format_estimate,
        "change": numbers.format_change,
        "level": numbers.format_level,
        "confidence": lambda delta: f"{100 * (1 - delta):g}%",
        "count": "{:,}".format,
        "percent": _format_percent,
        "when": _format_time,
        "shorten": shorten,
        "shorten_apart": shorten_apart,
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


def shorten_apart(names: Sequence[str], length: int) -> list[tuple[str, str]]:
    """Each name with its short form. Names that would then read alike stay whole."""
    pairs = [(name, shorten(name, length)) for name in names]
    counts = Counter(short for _, short in pairs)
    return [(name, short if counts[short] == 1 else name) for name, short in pairs]


def _format_percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _format_time(unix_time: float) -> str:
    return datetime.fromtimestamp(unix_time, UTC).strftime("%d %b %Y, %H:%M UTC")
