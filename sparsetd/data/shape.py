"""Which form of the TD system suits data of some shape."""

from dataclasses import dataclass
from typing import Literal

Form = Literal["tall", "wide", "sparse"]
"""A tall system holds all of A, and needs no rows. The other two work from the rows."""

_MAX_SPARSE_FILL = 0.1


@dataclass(frozen=True)
class TallLimit:
    """Up to how many columns it pays to form all of A."""

    few_columns: int
    """So few that A is cheap however few the rows are."""
    rows_per_column: float
    max_columns: int
    """Memory allows no more."""


FEATURES = TallLimit(few_columns=200, rows_per_column=2, max_columns=3000)

ACTION_BLOCKS = TallLimit(few_columns=1500, rows_per_column=0.5, max_columns=6000)
"""Their rows would have to be padded with zeros, so A pays for longer."""


def is_tall(n: int, k: int, limit: TallLimit = FEATURES) -> bool:
    """Whether dense data of n rows and k columns is fitted from A, with no rows in memory."""
    return k <= max(limit.few_columns, min(n / limit.rows_per_column, limit.max_columns))


def is_sparse(n: int, k: int, n_stored: int) -> bool:
    """Whether sparse products beat dense ones on data with this many stored entries."""
    return n_stored < _MAX_SPARSE_FILL * n * k


def form_of(n: int, k: int, n_stored: int) -> Form:
    if is_sparse(n, k, n_stored):
        return "sparse"
    return "tall" if is_tall(n, k) else "wide"
