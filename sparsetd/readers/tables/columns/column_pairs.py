"""Columns that hold the next value of another, such as `next_age` or `phi_next_0`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables import questions
from sparsetd.readers.tables.columns.roles import Header

_PHI_NEXT = re.compile(r"phi_next_(.+)", re.I)
_NEXT_AFFIX = re.compile(
    r"(?i:^next[-_. ]|[-_. ]next(?![a-z])|^new_(?=state|obs)|_prime$|['′]$|(?<=t)\+1$)"
    r"|^[nN]ext(?=[A-Z])"
)
"""What, taken out of a column's name, leaves the name of the column that it follows."""

_STATE_WORD = re.compile(r"state|obs", re.I)


@dataclass(frozen=True)
class ColumnPairs:
    """The columns of next values in a header, and what they follow."""

    next_column: dict[int, int]
    """For each column of the state, the column of its next value."""
    is_phi: bool
    """Whether these are `phi_X` and `phi_next_X`. If there are such pairs, no others count."""
    next_action: int | None
    ignored: list[int]
    """Columns that follow an ignored column or one with a role, and so are no features."""


def find_pairs(
    header: Header, candidates: Sequence[int], listed: Collection[int], action: int | None
) -> ColumnPairs:
    """Pair the `candidates` by their names.

    A column that is `listed` as a feature needs no partner. `action` is the column of actions.
    """
    available = set(candidates)
    raw_pairs: dict[int, int] = {}
    phi_pairs: dict[int, int] = {}
    next_action = None
    ignored = []
    for j in candidates:
        name = header.names[j]
        partner_names = _partner_names(name)
        if not partner_names:
            continue
        is_phi = bool(_PHI_NEXT.fullmatch(name))
        partner = _find_first(header, partner_names)
        if partner in available:
            pairs = phi_pairs if is_phi else raw_pairs
            pairs[partner] = j
        elif j in listed:
            continue
        elif partner is None:
            if is_phi or _STATE_WORD.search(name):
                raise InputError.of(
                    f"Column {quoted(name)} has no {quoted(partner_names[0])} to go with",
                    "Rename the column that it follows, or list it under ignore",
                    questions.leave_out(name),
                )
        elif partner == action:
            next_action = j
        else:
            ignored.append(j)
    return ColumnPairs(
        next_column=dict(sorted((phi_pairs or raw_pairs).items())),
        is_phi=bool(phi_pairs),
        next_action=next_action,
        ignored=ignored,
    )


def _partner_names(name: str) -> list[str]:
    """The names of the columns that this one may follow; none if it is not named as a next one."""
    phi_next = _PHI_NEXT.fullmatch(name)
    if phi_next:
        return [f"phi_{phi_next[1]}"]
    stem = _NEXT_AFFIX.sub("", name, count=1)
    if stem == name:
        return []
    return [stem, f"current_{stem}", f"current{stem}", f"{stem}s", stem.removesuffix("s")]


def _find_first(header: Header, names: list[str]) -> int | None:
    for name in filter(None, names):
        j = header.find(name)
        if j is not None:
            return j
    return None
