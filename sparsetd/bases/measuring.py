"""One pass over the data, for the ranges, moments and labels that a basis is built from."""

import copy
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, dense, extremes
from sparsetd.bases.inputs import Input, Inputs
from sparsetd.data.batches import map_reduce
from sparsetd.data.labels import sorted_order
from sparsetd.data.layout import Column
from sparsetd.data.transitions import Transitions
from sparsetd.data.visits import arrivals, departures

_NEXT_STATE_WEIGHT = 1e-9
"""A label that only next states have is known by this count, which barely moves the shares."""


def measure_inputs(batches: Sequence[Transitions], columns: Sequence[Column], used: Mask) -> Inputs:
    """Describe the `used` columns.

    Moments are over the rows' states. Ranges, labels and blanks also take in the next states.
    """
    positions = np.flatnonzero(used).tolist()
    categories = {j: columns[j] for j in positions if columns[j].kind == "category"}
    origin = np.nan_to_num(dense(batches[0].phi[:1])[0])
    n_labels = {j: len(column.categories) for j, column in categories.items()}
    total = map_reduce(batches, functools.partial(_Measurements, origin, n_labels))
    seen, moments = total.seen, total.moments

    always_blank = seen.low > seen.high
    low = np.where(always_blank, 1, seen.low)  # JSON cannot hold the infinities.
    high = np.where(always_blank, 0, seen.high)
    # Rounding must not move a mean out of range, or make a constant column vary.
    means = np.clip(moments.means(), low, high)
    deviations = np.where(low < high, moments.deviations(), 0)
    inputs = [
        _category_input(columns[j], j, seen.label_counts[j], bool(seen.has_blanks[j]))
        if j in categories
        else Input(
            name=columns[j].name,
            position=j,
            is_flag=columns[j].kind == "flag",
            has_blanks=seen.has_blanks[j],
            low=low[j],
            high=high[j],
            mean=means[j],
            deviation=deviations[j],
        )
        for j in positions
    ]
    return Inputs(names=[column.name for column in columns], used=inputs)


def numbers_as_labels(column: Input, batches: Sequence[Transitions]) -> Input:
    """An input of whole numbers as a category, with a label for each that a row starts from."""
    tally = map_reduce(batches, functools.partial(_count_whole_numbers, column.position))
    codes = sorted(code for code in tally if code is not None)
    counts = np.array([tally[code] for code in ([*codes, None] if column.has_blanks else codes)])
    return Input(
        name=column.name,
        position=column.position,
        is_category=True,
        has_blanks=column.has_blanks,
        labels=list(map(str, codes)),
        codes=codes,
        shares=(counts / counts.sum()).tolist(),
        numbered=True,
    )


def _count_whole_numbers(position: int, batch: Transitions) -> Counter[int | None]:
    """How many rows start from each whole number in a column, and under None from a blank."""
    values = np.concatenate([states[:, position].copy() for states in departures(batch)])
    numbers, counts = np.unique(values[values == np.floor(values)], return_counts=True)
    tally = Counter[int | None]({None: int(np.count_nonzero(np.isnan(values)))})
    tally.update(dict(zip(numbers.astype(np.int64).tolist(), counts.tolist(), strict=True)))
    return tally


def visited_inputs(batches: Sequence[Transitions], inputs: Inputs) -> Iterator[Floats]:
    """Matrices of inputs that cover every state and next state of the data."""
    for batch in batches:
        yield from map(inputs.of_states, chain(departures(batch), arrivals(batch)))


class _Measurements:
    """What one batch shows of each column. Those of several batches add up."""

    def __init__(self, origin: Floats, n_labels: dict[int, int], batch: Transitions) -> None:
        self.seen = _SeenValues(len(origin), n_labels)
        self.moments = _Moments(origin)
        for states in departures(batch):
            has_blanks = self.seen.add(states, weight=1)
            self.moments.add(states, has_blanks)
        for next_states in arrivals(batch):
            self.seen.add(next_states, weight=_NEXT_STATE_WEIGHT)

    def __add__(self, other: _Measurements) -> _Measurements:
        total = copy.deepcopy(self)
        total.seen.merge(other.seen)
        total.moments.merge(other.moments)
        return total


class _SeenValues:
    """The running range of each column, whether it has blanks, and the counts of its labels."""

    def __init__(self, k: int, n_labels: dict[int, int]) -> None:
        self.low = np.full(k, np.inf)
        self.high = np.full(k, -np.inf)
        self.has_blanks = np.zeros(k, bool)
        self.label_counts = {j: np.zeros(n + 1) for j, n in n_labels.items()}
        """By the dataset's code, and last for a blank."""

    def add(self, states: Floats, weight: float) -> bool:
        """Take in a block of states, and return whether it has any blank."""
        if not states.shape[1]:
            return False
        minima, maxima = extremes(states)
        has_blanks = np.isnan(minima)
        if has_blanks.any():
            minima = np.fmin.reduce(states)
            maxima = np.fmax.reduce(states)
        self.low = np.fmin(self.low, minima)
        self.high = np.fmax(self.high, maxima)
        self.has_blanks |= has_blanks
        for j, counts in self.label_counts.items():
            codes = np.nan_to_num(states[:, j], nan=len(counts) - 1).astype(int)
            np.add.at(counts, codes, weight)
        return bool(has_blanks.any())

    def merge(self, other: _SeenValues) -> None:
        self.low = np.fmin(self.low, other.low)
        self.high = np.fmax(self.high, other.high)
        self.has_blanks |= other.has_blanks
        for j, counts in other.label_counts.items():
            self.label_counts[j] += counts


class _Moments:
    """The running mean and variance of each column, over the entries that are not blank.

    The sums are of x − `origin`. With an origin inside the data, the variance E[x²] − E[x]² loses
    little to cancellation (Chan, Golub and LeVeque, 1983).
    """

    def __init__(self, origin: Floats) -> None:
        self._origin = origin
        self._counts = np.zeros(len(origin))
        self._sums = np.zeros(len(origin))
        self._sums_of_squares = np.zeros(len(origin))

    def add(self, states: Floats, has_blanks: bool) -> None:
        shifted = states - self._origin
        self._counts += len(states)
        if has_blanks:
            is_blank = np.isnan(shifted)
            shifted[is_blank] = 0
            self._counts -= is_blank.sum(axis=0)
        self._sums += np.ones(len(states)) @ shifted
        self._sums_of_squares += np.einsum("ij,ij->j", shifted, shifted)

    def merge(self, other: _Moments) -> None:
        """Take in sums about the same origin."""
        self._counts += other._counts
        self._sums += other._sums
        self._sums_of_squares += other._sums_of_squares

    def means(self) -> Floats:
        return self._origin + self._average(self._sums)

    def deviations(self) -> Floats:
        variances = self._average(self._sums_of_squares) - self._average(self._sums) ** 2
        return np.asarray(np.sqrt(np.maximum(variances, 0)))

    def _average(self, sums: Floats) -> Floats:
        return np.asarray(sums / np.maximum(self._counts, 1))


def _category_input(column: Column, position: int, counts: Floats, has_blanks: bool) -> Input:
    seen_codes = np.flatnonzero(counts[:-1])
    codes = seen_codes[sorted_order([column.categories[code] for code in seen_codes])].tolist()
    level_counts = counts[[*codes, -1] if counts[-1] else codes]
    return Input(
        name=column.name,
        position=position,
        is_category=True,
        has_blanks=has_blanks,
        labels=[column.categories[code] for code in codes],
        codes=codes,
        shares=(level_counts / level_counts.sum()).tolist(),
    )
