"""How many periods a log may fill, so that a few bytes cannot ask for gigabytes."""

from dataclasses import dataclass

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.errors import TooLargeError
from sparsetd.readers.tables import questions

MAX_PERIODS = 50_000_000
"""Reading so many takes several gigabytes."""

_MAX_PERIODS_PER_ROW = 5000
"""Enough to follow, by the day and for 13 years, customers who each bought once."""

_CELLS_ALWAYS_ALLOWED = 20_000_000
"""A filled table of so many numbers, 160 MB, is cheap however few rows it comes from."""

_CELLS_BESIDE_FEATURES = 20
"""While it is read, a step's time, reward and indices take about as much as so many numbers."""


@dataclass(frozen=True)
class FillLimit:
    """The limit on the periods that one table adds: a multiple of its rows, or a small table."""

    n_rows: int
    """With those of earlier batches, whose episodes a later `until` lengthens too."""
    n_features: int
    n_earlier_steps: int
    """The periods that earlier batches have filled already."""
    is_period_fixed: bool
    """Whether a dataset or a model has settled the period."""

    @property
    def max_new_periods(self) -> int:
        of_small_table = _CELLS_ALWAYS_ALLOWED // (self.n_features + _CELLS_BESIDE_FEATURES)
        return min(max(of_small_table, _MAX_PERIODS_PER_ROW * self.n_rows), MAX_PERIODS)

    def checked(self, n_periods: Floats) -> Indices:
        """Each episode's number of periods as an integer, unless too many of them are new."""
        n_new = n_periods.sum() - self.n_earlier_steps
        if n_new <= self.max_new_periods:  # NaN is refused too.
            return n_periods.astype(int)
        rows = "1 row" if self.n_rows == 1 else f"{self.n_rows:,} rows"
        remedy = "start a dataset with" if self.is_period_fixed else "use"
        raise TooLargeError.of(
            f"With its silent periods filled in, the log gives {n_new:,.10g} steps, and the limit "
            f"for {rows} is {self.max_new_periods:,}",
            f"Check the times and any until or stop, or {remedy} a longer period",
            *([] if self.is_period_fixed else [questions.period({})]),
        )
