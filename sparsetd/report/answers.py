"""Effects, explanations, rules, segments and backtests as text, from the JSON of the API."""

from collections.abc import Iterator, Sequence
from typing import Any

from sparsetd.report.display import Json, escape_control_characters, note_lines

_MAX_EFFECTS = 20
_MAX_POINTS = 6


def as_text(route: str, answer: Json) -> str:
    """What the route of this name under a model has answered."""
    writers = {
        "effects": _effects,
        "value": _explanation,
        "rule": _rule,
        "segments": _segments,
        "backtest": _backtest,
    }
    lines = [answer["reason"]] if answer.get("reason") else list(writers[route](answer))
    notes = list(note_lines([note["message"] for note in answer.get("diagnostics", ())]))
    return "\n".join(map(escape_control_characters, [*lines, *([""] if notes else []), *notes]))


def _effects(answer: Json) -> Iterator[str]:
    effects = answer["effects"]
    rows = [
        (effect["column"], _figure(effect["importance"]), _points(effect))
        for effect in effects[:_MAX_EFFECTS]
    ]
    yield from _table(("Column", "Importance", "Value against the average"), rows, text_last=True)
    if len(effects) > _MAX_EFFECTS:
        yield f"and {len(effects) - _MAX_EFFECTS:,} more"


def _points(effect: Json) -> str:
    """Some of a curve's points, evenly spread from its first to its last."""
    points = effect["points"]
    n_shown = min(len(points), _MAX_POINTS)
    shown = [points[i * (len(points) - 1) // max(n_shown - 1, 1)] for i in range(n_shown)]
    text = ", ".join(f"{_level(point['at'])}: {_figure(point['value'], '+')}" for point in shown)
    return f"{text} ({effect['measure']})" if effect["measure"] else text or "not used"


def _level(at: Any) -> str:
    if isinstance(at, bool):
        return "yes" if at else "no"
    if at is None:
        return "blank"
    return at if isinstance(at, str) else f"{at:.6g}"


def _explanation(answer: Json) -> Iterator[str]:
    parts = sorted(answer["contributions"].items(), key=lambda part: -abs(part[1]))
    rows = [(column, _figure(part, "+")) for column, part in parts]
    yield from _table(
        ("The average state", _figure(answer["base"])),
        [*rows, ("This state", _figure(answer["value"]))],
    )


def _rule(answer: Json) -> Iterator[str]:
    if not answer["rules"]:
        yield 'This model recommends no actions; fit one with the policy "optimal".'
        return
    rows = [(line["when"], str(line["action"]), f"{line['share']:.0%}") for line in answer["rules"]]
    yield from _table(("When", "Action", "States"), rows)
    yield ""
    yield f"The rule agrees with the model in {answer['agreement']:.1%} of the logged states."


def _segments(answer: Json) -> Iterator[str]:
    segments = answer["segments"]
    rows = [(each["label"], f"{each['n_episodes']:,}", *_estimate(each)) for each in segments]
    yield from _table((answer["by"], "Episodes", "Value", "Interval"), rows, text_last=True)
    gains = [(each["label"], *_estimate(each["gain"])) for each in segments if each["gain"]]
    differences = [
        (f"{each['label']} less {each['versus']}", *_estimate(each))
        for each in answer["differences"]
    ]
    for heading, estimates in ("Gain over the baseline", gains), ("Difference", differences):
        if estimates:
            yield ""
            yield from _table((heading, "Value", "Interval"), estimates, text_last=True)


def _estimate(found: Json) -> tuple[str, str]:
    if not found["interval"]:
        return _figure(found["estimate"]), found["reason"] or ""
    return _figure(found["estimate"]), " to ".join(map(_figure, found["interval"]))


def _backtest(answer: Json) -> Iterator[str]:
    yield (
        f"Refitted up to {answer['cutoff']}, and tested on the next {answer['steps']:,} steps of "
        f"{answer['n_episodes']:,} episodes."
    )
    yield ""
    baselines = answer["baselines"]
    forecasts = {
        "The model": answer,
        "A constant": baselines["constant"],
        "The recent past": baselines["recent_past"],
    }
    rows = [
        (name, *(_figure(scores[key]) for key in ("rmse", "rank_correlation", "total_ratio")))
        for name, scores in forecasts.items()
    ]
    yield from _table(("Forecast", "RMSE", "Rank correlation", "Predicted / actual total"), rows)


def _figure(number: float | None, sign: str = "") -> str:
    if number is None:
        return "none"
    return f"{number:{sign},.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:{sign}.4g}"


def _table(
    heading: Sequence[str], rows: Sequence[Sequence[str]], text_last: bool = False
) -> Iterator[str]:
    """Aligned columns: a name, and then figures, or at the end a text."""
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    for name, *cells in heading, *rows:
        figures = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
        if text_last:
            figures[-1] = cells[-1]
        yield "  ".join([name.ljust(widths[0]), *figures])
