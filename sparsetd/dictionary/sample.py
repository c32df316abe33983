"""The rows that the search works on, with their states as matrices of inputs."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, reciprocal
from sparsetd.bases.inputs import Input, Inputs
from sparsetd.bases.terms import Factor, Term, Variables
from sparsetd.data.trajectories import Trajectories
from sparsetd.data.transitions import Transitions
from sparsetd.dictionary.factors import label_levels

_CELLS = 1 << 21
_HISTORY_COLUMNS = 10
_MIN_ROWS = 2000
"""A sample has about `_CELLS` numbers, if history adds this many columns, or else this many
rows."""

_MIN_EPISODES = 50
_N_BLOCKS = 200
_MIN_BLOCK_ROWS = 25
"""Fewer episodes are cut into about so many blocks, which then stand in for them as clusters."""

_MEAN_DIGITS = 11
_SHARE_DIGITS = 6

_MAX_BASE_TERMS = 200
_ROWS_PER_BASE_TERM = 10


@dataclass(frozen=True)
class Sample:
    rows: Trajectories
    inputs: Inputs

    @classmethod
    def of(cls, batches: Sequence[Transitions], inputs: Inputs) -> Sample:
        max_rows = max(_CELLS // (len(inputs.used) + _HISTORY_COLUMNS), _MIN_ROWS)
        used = [_rounded(column) for column in inputs.used]
        return cls(Trajectories.of(batches, max_rows), Inputs(names=inputs.names, used=used))

    @functools.cached_property
    def values(self) -> Floats:
        return np.asfortranarray(self.rows.states(self.inputs.of_states))

    @functools.cached_property
    def next_values(self) -> Floats:
        """A terminated row repeats its state."""
        following = np.array(self.rows.next_states(self.inputs.of_states), order="F")
        following[self.rows.terminated] = self.values[self.rows.terminated]
        return following

    @functools.cached_property
    def are_linked(self) -> bool:
        return self.rows.are_linked

    @property
    def is_whole(self) -> bool:
        return bool(len(self.rows) == self.rows.offsets[-1])

    @property
    def has_many_episodes(self) -> bool:
        return int(np.count_nonzero(self.rows.is_first)) >= _MIN_EPISODES

    @functools.cached_property
    def cluster_starts(self) -> Indices:
        """The first row of each set of rows that is taken to be independent of the others."""
        if self.has_many_episodes:
            return np.flatnonzero(self.rows.is_first)
        block = max(len(self.rows) // _N_BLOCKS, _MIN_BLOCK_ROWS)
        return np.flatnonzero(self.rows.step % block == 0)

    @functools.cached_property
    def clusters(self) -> Indices:
        return np.searchsorted(self.cluster_starts, np.arange(len(self.rows)), "right") - 1

    def by_promise(self, target: Floats) -> list[int]:
        """The inputs, by how much of `target` the means in their quarters or labels explain.

        This is sure independence screening (Fan and Lv, 2008), for any shape of curve.
        """
        centred = target - target.mean()
        centred /= np.abs(centred).max() or 1
        explained = []
        for column, x in zip(self.inputs.used, self.values.T, strict=True):
            bins = np.nan_to_num(x, nan=-2).astype(int) + 2 if column.is_category else _quarters(x)
            counts = np.bincount(bins)
            between = np.bincount(bins, centred) ** 2 @ reciprocal(counts.astype(float))
            explained.append(between - np.count_nonzero(counts) * centred.var())
        return list(np.argsort(np.negative(explained), kind="stable").tolist())

    def linear_terms(self, columns: Sequence[int]) -> list[Term]:
        """The linear basis on `columns`, or as much of it as the rows can bear."""
        plain: list[Factor] = []
        rarer: list[Factor] = []
        for j in columns:
            column = self.inputs.used[j]
            if column.is_category:
                rarer += label_levels(j, column)
            elif column.deviation:
                plain.append(
                    Factor(variable=j, shape="line", origin=0, low=column.low, high=column.high)
                )
            if column.has_blanks:
                rarer.append(Factor(variable=j, shape="blank"))
        rarer.sort(key=lambda factor: -(factor.share or 1))
        limit = min(_MAX_BASE_TERMS, len(self.rows) // _ROWS_PER_BASE_TERM)
        n_plain = max(limit - len(rarer), limit // 2)
        return [(factor,) for factor in [*plain[:n_plain], *rarer][:limit]]

    def variables(self, before: Floats, after: Floats) -> tuple[Variables, Variables]:
        """Those of the states and of the next states, with these summaries of history."""
        return self._variables(self.values, before), self._variables(self.next_values, after)

    def _variables(self, values: Floats, summaries: Floats) -> Variables:
        variables = Variables(values, self.inputs)
        for summary in summaries.T:
            variables.append(summary)
        return variables


def _rounded(column: Input) -> Input:
    """The input without the last digits of its sums, which depend on how the rows were batched.

    Many candidates tie, so those digits would otherwise steer the whole search.
    """
    mean = column.mean
    if column.deviation:
        mean = round(mean, _MEAN_DIGITS - math.floor(math.log10(column.deviation)))
    shares = [float(f"{share:.{_SHARE_DIGITS}g}") for share in column.shares]
    return column.model_copy(update={"mean": mean, "shares": shares})


def _quarters(x: Floats) -> Indices:
    """A bin for each range between quartiles and for each quartile itself, and one for blanks."""
    quartiles = np.sort(x)[np.arange(1, 4) * np.count_nonzero(~np.isnan(x)) // 4, None]
    bins = (x > quartiles).sum(axis=0) + (x >= quartiles).sum(axis=0)
    return np.where(np.isnan(x), 2 * len(quartiles) + 1, bins)
