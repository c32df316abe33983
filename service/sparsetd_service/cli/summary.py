"""A dataset and its model in words, for a terminal."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from sparsetd.errors import listing
from sparsetd_service.wording import METHOD_NAMES, basis_name, feature_title, value_sentences

_N_SHOWN_FEATURES = 12
_MAX_NAME_WIDTH = 50
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def escape_control_characters(text: str) -> str:
    """`text` made safe to print, since a name from a file must not steer the terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def summary_text(result: Mapping[str, Any]) -> str:
    """What `sparsetd fit` prints, from what it would print with --json."""
    dataset = result["dataset"]
    model = result["model"]
    sections = [
        value_sentences(model),
        _feature_lines(result["features"]),
        _note_lines([*dataset["diagnostics"], *model["diagnostics"]]),
        [*_dataset_lines(dataset), _model_line(model)],
    ]
    paragraphs = ["\n".join(map(escape_control_characters, lines)) for lines in sections]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _feature_lines(features: list[dict[str, Any]]) -> Iterator[str]:
    if not features:
        return
    shown = features[:_N_SHOWN_FEATURES]
    titles = [feature_title(feature) for feature in shown]
    heading = "Feature" if shown[0]["action"] is None else "Feature [action]"
    width = min(max(map(len, [heading, *titles])), _MAX_NAME_WIDTH)
    yield f"{heading:{width}}  {'Weight':>10}  {'Importance':>10}"
    for title, feature in zip(titles, shown, strict=True):
        yield f"{title[:width]:{width}}  {feature['weight']:10.4g}  {feature['importance']:10.3g}"
    if len(features) > len(shown):
        yield f"and {len(features) - len(shown):,} more"


def _note_lines(diagnostics: list[dict[str, str]]) -> Iterator[str]:
    # The first sentence of the summary has already said why there is no value.
    messages = [note["message"] for note in diagnostics if note["code"] != "no_policy_value"]
    for message in dict.fromkeys(messages):  # A model may repeat what its dataset says.
        yield from textwrap.wrap(f"Note: {message}", width=100, subsequent_indent="  ")


def _dataset_lines(dataset: Mapping[str, Any]) -> Iterator[str]:
    yield (
        f"Dataset  {dataset['id']}: {dataset['n_transitions']:,} transitions in "
        f"{dataset['n_episodes']:,} episodes, {dataset['n_terminated']:,} of them terminated"
    )
    row_counts = dataset["rows"]
    if row_counts:
        breakdown = [
            f"{count:,} {use.replace('_', ' ')}"
            for use, count in row_counts.items()
            if count and use != "total"
        ]
        yield f"Rows     {row_counts['total']:,}: {', '.join(breakdown)}"
    if dataset["n_filled_periods"]:
        yield f"Periods  {dataset['n_filled_periods']:,} silent ones filled in"
    columns_by_role = defaultdict(list)
    for column, role in (dataset["roles"] or {}).items():
        columns_by_role[role.replace("_", " ")].append(column)
    heading = "Columns"
    for role, columns in columns_by_role.items():
        yield f"{heading:9}{role}: {listing(columns, 8)}"
        heading = ""


def _model_line(model: Mapping[str, Any]) -> str:
    settings = model["settings"]
    parts = [
        METHOD_NAMES[settings["method"]],
        f"{basis_name(settings)} basis",
        f"gamma {settings['gamma']:g}",
        *(f"{name} {settings[name]:g}" for name in ("horizon", "trace") if settings.get(name)),
        f"lambda {settings['lambda']:.4g}",
    ]
    return f"Model    {model['id']}: {', '.join(parts)}"
