"""What converting one table gives: its transitions, and the facts that the dataset records."""

from dataclasses import dataclass, field, replace

from sparsetd._utils.arrays import Indices
from sparsetd.data.layout import Grain, Reading, Rows, Spell, Withdrawn
from sparsetd.data.transitions import Transitions


@dataclass(frozen=True)
class Timing:
    """How a table's steps lie in time, for the fields of the same names in its `Reading`."""

    dated: bool = False
    date_order: str | None = None
    gaps: tuple[float, float] | None = None
    """The shortest and the longest time between two steps, where these must be even."""
    last_time: float | None = None
    """With a period, the latest time of any row, those of earlier batches included."""
    partial_period: bool = False
    """Whether rows were left out because `until` cut into their period."""
    spells: list[Spell] = field(default_factory=list)
    """With a period, the timeline of this batch and the earlier ones."""
    grain: Grain | None = None


@dataclass(frozen=True)
class Counts:
    """The fields of the same names in a `Reading`. They count the whole dataset."""

    rows: Rows = field(default_factory=Rows)
    n_filled: int = 0
    n_open_steps: int = 0
    n_open_episodes: int = 0
    withdrawn: Withdrawn = field(default_factory=Withdrawn)

    @classmethod
    def of(cls, reading: Reading | None) -> Counts:
        if reading is None:
            return cls()
        return cls(
            reading.rows,
            reading.n_filled,
            reading.n_open_steps,
            reading.n_open_episodes,
            reading.withdrawn,
        )


@dataclass(frozen=True)
class Conversion:
    """One table as a batch of transitions."""

    batch: Transitions | None
    """None if the table changes nothing."""
    counts: Counts
    timing: Timing
    n_blanks: Indices | None = None
    """For each column, the change in its `n_missing`. None if the batch's blanks simply add."""
    has_whole_episodes: bool = True
    """Whether the table has all rows so far of its episodes, and so can show a leak."""
    has_whole_transitions: bool = True
    """Whether the batch has all transitions so far of its episodes."""

    @classmethod
    def of_nothing_new(cls, counts: Counts, n_repeated: int) -> Conversion:
        rows = counts.rows.model_copy(update={"repeated": n_repeated})
        return cls(None, replace(counts, rows=rows), Timing())
