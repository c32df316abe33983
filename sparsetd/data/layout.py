"""What the columns and codes of a dataset mean, and how its uploads were read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from sparsetd.data import checks
from sparsetd.data.transitions import Transitions

Kind = Literal["number", "flag", "category"]
Leak = Literal["length", "ending", "total"]
Role = Literal[
    "episode",
    "time",
    "reward",
    "action",
    "next_action",
    "propensity",
    "terminated",
    "truncated",
    "until",
    "stop",
    "feature",
    "category",
    "next",
    "row_counter",
    "leak",
    "unpaired",
    "ignored",
]


class Record(BaseModel):
    """An immutable value that is stored as JSON, in the database or in a model's file.

    Its field names are a stored format, which every later release must read. Rename a field only
    with its old name as an alias, and give a new field a default. The names are written out in
    tests/storage/test_stored_names.py.
    """

    model_config = ConfigDict(frozen=True)


class Column(Record):
    """One raw measurement. In a matrix of states a blank is NaN, and a category is its position."""

    name: str
    kind: Kind = "number"
    categories: list[str] = Field([], description="In the order of their first upload.")
    n_missing: int = 0
    gives_away: Leak | None = None
    """What the column reveals of its episode's future, if it is a leak."""
    left_out: bool = False
    """Whether it is so plainly a leak that a fit uses it only if its `features` list it."""
    as_written: bool = False
    """Whether `categories` keep their spelling. Release 0.2.0 stored their NFKC forms."""


class Rows(Record):
    """What became of the uploaded rows. All counts but `repeated` add up to `total`."""

    total: int = Field(0, description="The rows of all uploads, without those that were repeated.")
    used: int = Field(0, description="The state that a step starts from.")
    successor_only: int = Field(0, description="Only the end of a transition.")
    empty: int = Field(0, description="Rows whose cells are all blank.")
    alone: int = Field(0, description="An episode of one step that gives no transition.")
    after_until: int = Field(0, description="Left out by `until`.")
    incomplete: int = Field(0, description="Left out by `drop_incomplete`.")
    repeated: int = Field(0, description="Rows of the last upload that the dataset had already.")

    def __add__(self, other: Rows) -> Rows:
        return Rows(**{name: count + getattr(other, name) for name, count in self})


class Withdrawn(Record):
    """What a log's batches hold that later ones took back; see `ledger`."""

    n_transitions: int = 0
    n_terminated: int = 0
    n_episodes: int = 0

    def __add__(self, other: Withdrawn) -> Withdrawn:
        return Withdrawn(**{name: count + getattr(other, name) for name, count in self})


class Grain(Record):
    """How finely a log's times are written, which shows how long a time such as `until` lasts."""

    has_fractions: bool = False
    has_times_of_day: bool = False
    splits_periods: bool = False
    """Whether some row is not at the start of its period."""


class Spell(Record):
    """A stretch of a log's time between two long silences; see `readers.tables.timing.timeline`."""

    start: float
    end: float
    n_events: int
    n_follow_ups: int


class Reading(Record):
    """How a dataset's tables were read."""

    kind: Literal["log", "transitions"]
    options: dict[str, Any]
    """The table options that the user gave; later batches take them over."""
    roles: dict[str, Role]
    rows: Rows
    dated: bool = False
    """Whether times are dates, held as seconds, and not plain numbers."""
    zoned: bool | None = None
    """Whether the first batch's times carried a zone. None for release 0.2.0, which used UTC."""
    decimal: Literal["point", "comma"] | None = None
    date_order: str | None = None
    """How earlier files wrote numbers and dates, for a batch that does not show it."""
    units: dict[str, str] = {}
    """The currency or per cent sign of each column that had one, by its case-folded name."""
    partial_period: bool = False
    """Whether `until` cut into a period that had rows, in a dataset that keeps no ledger."""
    gaps: tuple[float, float] | None = None
    """The shortest and the longest time between two steps of an evenly spaced log."""
    last_time: float | None = None
    """With a period, the latest time of any row."""
    span: tuple[float, float] | None = None
    """The earliest and the latest time of any row, on its own clock. Release 0.2.0 stored none."""
    n_filled: int = 0
    """The periods that had no row."""
    n_open_steps: int = 0
    """The last steps of cut-off episodes whose reward is known, though their next state is not."""
    n_open_episodes: int = 0
    """The episodes that consist of such a step alone."""
    lost_last_steps: bool | None = None
    """Whether a batch of release 0.2.0 does not show such steps. None as that release stored it."""
    continuous_action: bool = False
    spells: list[Spell] = []
    """With a period, when the rows of all batches happened. Release 0.2.0 stored none."""
    text_ids: bool = False
    """Whether the episodes' ids had the type of text, as in a data frame, even if numerals."""
    withdrawn: Withdrawn = Withdrawn()
    grain: Grain | None = None
    """With a period, that of the rows of all batches."""
    blank_columns: list[str] = []
    """The features that have had no value yet, so that a later batch settles their kind."""
    unmatched: list[Role] = []
    """The roles that look for a value, as `status:2` does, which no row has had yet."""
    lacks_transitions: bool = False
    """Whether the log has no transition so far, open steps aside."""

    @property
    def arriving(self) -> bool:
        """Whether a row's reward was earned on arriving at its state, and not on leaving it."""
        return self.options.get("reward_timing") == "arriving"


class Layout(Record):
    """The meaning of a dataset's columns and action codes, which all its batches share."""

    feature_names: list[str] | None = None
    """None if the user named no columns."""
    columns: list[Column] | None = None
    """None where the user sent features, not raw observations."""
    actions: list[str] | None = None
    """The label of each action code, in the order of their first upload."""
    reading: Reading | None = None
    as_written: bool = False
    """Whether actions and ids keep their spelling. Release 0.2.0 stored their NFKC forms."""

    def names(self, k: int) -> list[str]:
        """The names of the `k` columns: the given ones, or phi_0, phi_1 and so on."""
        return self.feature_names or checks.feature_names(None, k)


@dataclass(frozen=True)
class Data:
    """Transitions, with what their columns mean."""

    batches: Sequence[Transitions]
    """Empty where the layout only says how to read other episodes, or an upload adds nothing."""
    layout: Layout
