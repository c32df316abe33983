"""The header of a table, and the role that each of its columns has.

A column is identified throughout by `j`, its position in the header.
"""

import itertools
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sparsetd.data.checks import require_unicode
from sparsetd.data.layout import Role
from sparsetd.data.scalars import casefolded
from sparsetd.errors import InputError, Question, listing, quoted
from sparsetd.readers.tables import questions

_PROPENSITY_NAMES = (
    "propensity",
    "propensities",
    "propensity_score",
    "pscore",
    "action_prob",
    "action_probability",
    "logging_prob",
    "logging_probability",
    "behavior_prob",
    "behaviour_prob",
)

DEFAULT_NAMES: dict[Role, tuple[str, ...]] = {
    "episode": ("episode", "episode_id"),
    "time": ("time",),
    "reward": ("reward", "rewards"),
    "action": ("action", "actions"),
    "propensity": tuple(
        name.replace("_", gap) for name in _PROPENSITY_NAMES for gap in ("_", " ", "")
    ),
    "terminated": ("terminated", "terminations"),
    "truncated": ("truncated", "truncations", "timeouts"),
}
"""The names that give a column its role where no option does, the usual one first."""

_GYM_DONE_NAMES = ("done", "dones", "is_done")
DONE_NAMES = (*_GYM_DONE_NAMES, "terminal", "terminals", "is_terminal")
"""Names of a flag that an episode stops, which leave open whether it terminated or was cut off."""

ENDING_ROLES: tuple[Role, ...] = ("terminated", "truncated")

_MAX_NAME_LENGTH = 500


class Header:
    """The names of a table's columns. A name is matched exactly, or else in any letter case."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [unicodedata.normalize("NFC", name).strip() for name in names]
        _require_valid_names(self.names)
        self._by_name = {name: j for j, name in enumerate(self.names)}
        self._by_casefolded_name = defaultdict[str, list[int]](list)
        for j, name in enumerate(self.names):
            self._by_casefolded_name[casefolded(name)].append(j)

    def find(self, name: str) -> int | None:
        """The position of the column with this name; None if there is none."""
        if name in self._by_name:
            return self._by_name[name]
        matches = self._by_casefolded_name.get(casefolded(name), [])
        if len(matches) > 1:
            raise InputError(
                f"{quoted(name)} may mean {listing(self.names[j] for j in matches)}; rename one."
            )
        return matches[0] if matches else None

    def find_all(self, names: Iterable[str]) -> list[int]:
        """The positions of those `names` that are columns, in the order of the names."""
        return [j for j in map(self.find, names) if j is not None]

    def position(self, option: str, name: str) -> int:
        """The position of the column that an `option` names, which must exist."""
        j = self.find(name)
        if j is None:
            asked = [questions.column_for(option, self.names)] if questions.is_role(option) else []
            raise InputError(
                f"{option} names {quoted(name)}, which is not a column; {self.describe()}.",
                cause=f"The table has no column {quoted(name)}.",
                questions=asked,
            )
        return j

    def positions(self, option: str, items: Sequence[str] | None) -> list[int]:
        """The positions of the columns that an `option` lists, without repeats.

        An item is a name, or several with commas between.
        """
        positions = []
        for item in filter(None, items or ()):
            names = item.split(",") if self.find(item) is None else [item]
            positions += [self.position(option, name) for name in names]
        return list(dict.fromkeys(positions))

    def describe(self) -> str:
        """A clause that lists the columns, for a message."""
        return f"the columns are {listing(filter(None, self.names), 20)}"


def _require_valid_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"Two columns are named {quoted(name)}; rename one.")
    for name in names:
        if len(name) > _MAX_NAME_LENGTH:
            raise InputError(
                f"The column name {quoted(name)} has over {_MAX_NAME_LENGTH} characters."
            )
    for name in names:
        require_unicode("The column name", name)


@dataclass
class Roles:
    """What each column of a table is used for."""

    header: Header
    columns: dict[Role, int] = field(default_factory=dict)
    """The column of each role that takes a single one, such as the time or the reward."""
    operands: dict[Role, list[int]] = field(default_factory=dict)
    """All the columns of a role that is worked out from them. The first is also in `columns`."""
    formulas: dict[Role, str] = field(default_factory=dict)
    """The option that gives such a role."""
    reward_event: str | None = None
    """For `reward=choice:brand`, the value that pays 1."""
    reward_scale: float = 1
    """The product of the numbers in a reward such as `cents*0.01`."""
    summed: list[int] = field(default_factory=list)
    ending_values: dict[Role, list[str]] = field(default_factory=dict)
    """For an option such as `terminated=status:2`, the values that mark that ending."""
    fixed_reward: float | None = None
    """The reward of every step, where no column holds it."""
    features: list[int] = field(default_factory=list)
    next_features: list[int] | None = None
    """In a table of transitions, the column with the next value of each feature; else None."""
    is_phi: bool = False
    """Whether the features are already φ and φ′, and not raw observations."""
    categorical: set[int] = field(default_factory=set)
    """The columns that the user listed as categorical."""
    excluded: dict[int, Role] = field(default_factory=dict)
    """Columns that are left out without the user asking, each with the reason."""
    time_candidates: list[int] = field(default_factory=list)
    """Unused columns that are named like a time. They are read to check the order of the rows."""

    @property
    def is_log(self) -> bool:
        return self.next_features is None

    @property
    def feature_names(self) -> list[str]:
        """The names of the feature columns. `phi_age` gives `age`, but `phi_0` stays as it is."""
        names = [self.header.names[j] for j in self.features]
        if not self.is_phi:
            return names
        stems = [name[len("phi_") :] for name in names]
        return [name if stem.isdigit() else stem for name, stem in zip(names, stems, strict=True)]

    @property
    def role_columns(self) -> set[int]:
        """All the columns that have a role."""
        return {*self.columns.values(), *itertools.chain(*self.operands.values())}

    @property
    def columns_to_read(self) -> list[int]:
        state_columns = {*self.features, *(self.next_features or ())}
        return sorted({*self.role_columns, *state_columns, *self.time_candidates})

    @property
    def terminated_is_gym_done(self) -> bool:
        """Whether the terminated column is Gym's `done`, which is also true on truncation."""
        if "terminated" not in self.columns:
            return False
        return casefolded(self.column_name("terminated")) in _GYM_DONE_NAMES

    def column_name(self, role: Role) -> str:
        return self.formulas.get(role) or self.header.names[self.columns[role]]

    def ask_for(self, role: Role, may_be_none: bool = True) -> Question:
        """The question which column has a role, of those that have none yet."""
        taken = self.role_columns
        names = (name for j, name in enumerate(self.header.names) if j not in taken)
        return questions.column_for(role, names, may_be_none)

    def derive(self, role: Role, formula: str, columns: list[int]) -> None:
        """Give a role that `formula` works out from these columns."""
        self.columns[role] = columns[0]
        self.operands[role] = columns
        self.formulas[role] = formula
