"""A first look at a table, for a person to confirm which column is which."""

import contextlib
import itertools
import re
from dataclasses import dataclass

from sparsetd.data.labels import label
from sparsetd.data.scalars import casefolded
from sparsetd.readers.tables.column_pairs import find_pairs
from sparsetd.readers.tables.roles import DEFAULT_NAMES, DONE_NAMES, Header
from sparsetd.readers.tables.sources import Source

_FIRST_COLUMNS = 250
_LAST_COLUMNS = 50
_SAMPLED_ROWS = 200
_MAX_EXAMPLES = 4
_MAX_EXAMPLE_LENGTH = 40

_LIKELY_NAMES = {
    "episode": re.compile(
        r"((customer|user|patient|subject|stay|session|person|account)[-_ ]?(id)?|id)"
    ),
    "time": re.compile(r"t|date|day|week|month|quarter|year|hour|step|timestamp|datetime"),
    "reward": re.compile(r"paid|revenue|spend|profit|payoff"),
    "terminated": re.compile(r"cancell?ed|churn(ed)?|died|dead|death"),
}
"""Names that suggest a role to the person, though an upload would not assume it."""


@dataclass(frozen=True)
class PreviewColumn:
    """A column, with a few of its values and the role that it seems to have."""

    name: str
    """As the header has it."""
    examples: list[str]
    """A few values from the first rows, as text."""
    role: str | None
    """A suggestion; null for a column such as `done` or `timeout`, which may mean two things."""
    reserved: bool
    """Whether its name gives it a role unless the upload says otherwise."""


@dataclass(frozen=True)
class Preview:
    """The columns of a table that has not been uploaded yet."""

    n_columns: int
    """How many the table has, listed or not."""
    columns: list[PreviewColumn]
    """The first 250, the last 50, and any other that is likely to have a role."""
    next_values: dict[str, str]
    """For each listed column that has a partner such as next_X, the partner."""


def preview(source: Source) -> Preview:
    """Describe the columns of a table from its header and its first rows."""
    header = Header(source.names)
    names = header.names
    casefolded_names = list(map(casefolded, names))
    all_columns = range(len(names))
    reserved = _reserved_roles(casefolded_names)
    candidates = {
        role: [j for j, name in enumerate(casefolded_names) if pattern.fullmatch(name)]
        for role, pattern in _LIKELY_NAMES.items()
    }
    shown = {
        *all_columns[:_FIRST_COLUMNS],
        *all_columns[-_LAST_COLUMNS:],
        *reserved,
        *itertools.chain(*candidates.values()),
    }
    samples = _first_values(source, [j for j in all_columns if names[j] and j in shown])
    candidates["episode"] = _rank_episode_columns(candidates["episode"], casefolded_names, samples)
    next_column = find_pairs(header, all_columns, listed=all_columns, action=None).next_column

    # Each later line overrides those before it.
    suggested: dict[int, str | None] = dict.fromkeys(samples, "feature")
    suggested |= {j: "ignore" for j in samples if casefolded_names[j] == "id"}
    for role, positions in candidates.items():
        if positions and role not in reserved.values():
            suggested[positions[0]] = role
    suggested |= dict.fromkeys(next_column.values(), "next")
    suggested |= reserved

    columns = [
        PreviewColumn(
            name=names[j], examples=_examples(values), role=suggested[j], reserved=j in reserved
        )
        for j, values in samples.items()
    ]
    next_values = {names[j]: names[next_j] for j, next_j in next_column.items() if j in samples}
    return Preview(n_columns=len(names), columns=columns, next_values=next_values)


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


def _rank_episode_columns(
    candidates: list[int], casefolded_names: list[str], samples: dict[int, list[str]]
) -> list[int]:
    """The likeliest first. A bare "id" comes last, and is a row number if nothing in it repeats."""
    specific = [j for j in candidates if casefolded_names[j] != "id"]
    bare = [j for j in candidates if casefolded_names[j] == "id"]
    return specific + [j for j in bare if len(set(samples[j])) < len(samples[j])]


def _first_values(source: Source, positions: list[int]) -> dict[int, list[str]]:
    """The first values of the columns at `positions`, as labels."""
    samples: dict[int, list[str]] = {j: [] for j in positions}
    if not positions:
        return samples
    for chunk in itertools.islice(source.chunks(positions), 1):
        for j, values in chunk.columns.items():
            with contextlib.suppress(ValueError, OverflowError):  # A date that Python cannot hold.
                samples[j] = list(map(label, values[:_SAMPLED_ROWS].to_pylist()))
    return samples


def _examples(values: list[str]) -> list[str]:
    distinct = dict.fromkeys(value[:_MAX_EXAMPLE_LENGTH] for value in values if value)
    return list(distinct)[:_MAX_EXAMPLES]
