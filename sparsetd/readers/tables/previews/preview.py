"""A first look at a table, for a person to confirm which column is which."""

import heapq
from dataclasses import dataclass

from sparsetd._utils.arrays import Indices
from sparsetd.data.scalars import casefolded
from sparsetd.data.step_durations import step_duration, unit_named
from sparsetd.readers.tables.columns.column_pairs import find_pairs
from sparsetd.readers.tables.columns.roles import DEFAULT_NAMES, DONE_NAMES, Header
from sparsetd.readers.tables.files.sources import Source
from sparsetd.readers.tables.previews.samples import Sample, sample_columns
from sparsetd.readers.tables.previews.suggestions import (
    SUGGESTED_ROLES,
    episode_codes,
    suggest_roles,
)
from sparsetd.readers.tables.role_words import name_score
from sparsetd.readers.tables.rows.spacing import is_even

_FIRST_COLUMNS = 250
_LAST_COLUMNS = 50
_CANDIDATES_PER_ROLE = 10
_MAX_NAMES = 20_000
_MAX_EXAMPLES = 4
_MAX_EXAMPLE_LENGTH = 40


@dataclass(frozen=True)
class TimeUnits:
    """How long a step would last with a column as the time."""

    step_length: float | None
    """How many of `time_unit`; null if the first rows are uneven or do not show it."""
    time_unit: str | None
    """Such as `month`; null where the data does not name one."""


@dataclass(frozen=True)
class PreviewColumn:
    """A column, with a few of its values and the role that it seems to have."""

    name: str
    """As the header has it."""
    examples: list[str]
    """A few values from the first rows, as text."""
    role: str | None
    """A suggestion; null for a column such as `done` or `status`, which may mean two things."""
    reserved: bool
    """Whether its name gives it a role unless the upload says otherwise."""
    units: TimeUnits | None
    """How long a step would last with it as the time; null if it cannot be the time."""


@dataclass(frozen=True)
class Preview:
    """The columns of a table that has not been uploaded yet."""

    n_columns: int
    """How many the table has, listed or not."""
    names: list[str]
    """The names of all its columns, up to 20,000."""
    columns: list[PreviewColumn]
    """The first 250, the last 50, and any other that is likely to have a role."""
    next_values: dict[str, str]
    """For each listed column that has a partner such as next_X, the partner."""


def preview(source: Source, date_order: str | None = None) -> Preview:
    """Describe the columns of a table from its header and its first rows.

    `date_order` is the option `dates`.
    """
    header = Header(source.names)
    names = header.names
    all_columns = range(len(names))
    reserved = _reserved_roles(list(map(casefolded, names)))
    shown = {
        *all_columns[:_FIRST_COLUMNS],
        *all_columns[-_LAST_COLUMNS:],
        *reserved,
        *_candidates(names),
    }
    samples = sample_columns(source, {j: names[j] for j in sorted(shown) if names[j]}, date_order)
    next_column = find_pairs(header, all_columns, listed=all_columns, action=None).next_column
    roles = suggest_roles(samples, dict.fromkeys(next_column.values(), "next") | reserved)
    episodes = episode_codes(samples, roles)
    columns = [
        PreviewColumn(
            name=sample.name,
            examples=_examples(sample.labels),
            role=roles[j],
            reserved=j in reserved,
            units=_time_units(sample, episodes),
        )
        for j, sample in samples.items()
    ]
    return Preview(
        n_columns=len(names),
        names=list(filter(None, names))[:_MAX_NAMES],
        columns=columns,
        next_values={names[j]: names[next_j] for j, next_j in next_column.items() if j in samples},
    )


def _reserved_roles(casefolded_names: list[str]) -> dict[int, str | None]:
    """The columns whose name gives them a role; None where it may give either kind of ending."""
    reserved: dict[int, str | None] = {}
    for role, default_names in DEFAULT_NAMES.items():
        matches = [j for j, name in enumerate(casefolded_names) if name in default_names]
        if matches:
            reserved[matches[0]] = role
    for j, name in enumerate(casefolded_names):
        if name in (*DONE_NAMES, "timeout"):
            reserved[j] = None
    return reserved


def _candidates(names: list[str]) -> list[int]:
    """The columns whose names most suggest each role."""
    candidates = []
    for role in SUGGESTED_ROLES:
        scores = [name_score(role, name) for name in names]
        best = heapq.nlargest(_CANDIDATES_PER_ROLE, range(len(names)), key=scores.__getitem__)
        candidates += [j for j in best if scores[j]]
    return candidates


def _time_units(sample: Sample, episodes: Indices | None) -> TimeUnits | None:
    if sample.times is None:
        return None
    dated = sample.times.dated
    gaps = sample.gaps(episodes)
    if episodes is None or not len(gaps):  # The distinct times of all rows are the best guide.
        gaps = sample.gaps(None)
        gaps = gaps[gaps > 0]
    if len(gaps) and sample.has_clear_times:
        gap_range = float(gaps.min()), float(gaps.max())
        if is_even(*gap_range, dated):
            return TimeUnits(*step_duration(sample.name, dated, gap_range))
    return TimeUnits(None, "day" if dated else unit_named(sample.name))


def _examples(values: list[str]) -> list[str]:
    distinct = dict.fromkeys(value[:_MAX_EXAMPLE_LENGTH] for value in values)
    return list(distinct)[:_MAX_EXAMPLES]
