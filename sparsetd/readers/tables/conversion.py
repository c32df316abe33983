"""What converting one table gives: its transitions, and the facts that the dataset records."""

from dataclasses import dataclass, field

from sparsetd.data.layout import Rows, Spell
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
    n_filled: int = 0
    """The periods of this batch that had no row."""
    spells: list[Spell] = field(default_factory=list)
    """With a period, the timeline of this batch and the earlier ones."""


@dataclass(frozen=True)
class Conversion:
    """One table as a batch of transitions."""

    batch: Transitions
    rows: Rows
    """What became of the rows of this table."""
    timing: Timing
