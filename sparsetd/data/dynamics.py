"""A rough model of how states change, which guides and corrects hot-deck imputation.

Numbers follow a linear regression of the next state on the state. Labels and flags each follow a
Markov chain of their own.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, reciprocal, row_slices
from sparsetd._utils.threads import thread_map
from sparsetd.data.views import RowView

_LABELS_A_COLUMN = 20
"""The commonest labels of a category that the regression tells apart."""

_ROWS_A_PREDICTOR = 10
_MAX_PREDICTORS = 500
"""With fewer rows or more predictors than these allow, a column is regressed on itself alone."""

_MATCHED_DIMENSIONS = 6
"""In more, a k-d tree is slow and the nearest neighbours are not near."""

_WEIGHT_OF_THE_STATE = 0.25
"""In the distance, beside the predicted next state. It guards against a wrong regression."""

_PROBED_ROWS = 64
"""These show of most measurements that they have fractions."""

_CACHED_CELLS = 1 << 16
"""Blocks of this many numbers stay in the processor's cache."""


class Dynamics:
    def __init__(
        self, states: Floats, next_states: Floats, categorical: Mask, changing: Mask
    ) -> None:
        """A label is a whole number and a blank is NaN. Only `changing` columns ever change."""
        self._states = states
        self._next_states = next_states
        self._categorical = categorical
        self._changing = changing
        self._whole = _holds_throughout(_is_whole, states, next_states)
        self._discrete = categorical | _holds_throughout(_is_flag, states, next_states)
        self._numeric = np.flatnonzero(~categorical)
        self._labels = {
            j: _commonest(np.append(states[:, j], next_states[:, j]))
            for j in np.flatnonzero(categorical).tolist()
        }

        encoded = self._encoded(states)
        self._centre = encoded.mean(axis=0)
        self._scale = reciprocal(encoded.std(axis=0) * (np.ptp(encoded, axis=0) > 0))
        predictors = self._standardize(encoded)
        targets = self._encoded(next_states)
        self._slopes = _regression(predictors, targets - targets.mean(axis=0))

        sizes = [len(labels) for labels in self._labels.values()]
        columns = np.append(self._numeric, np.repeat(list(self._labels), sizes)).astype(int)
        self._importance = changing[columns] * reciprocal(targets.std(axis=0))
        self._axes = _principal_axes(self._profile(predictors))

    def columns_with_levels(self, most: int) -> list[int]:
        """The changing columns of labels, flags or up to `most` whole numbers; labels first."""
        columns = np.flatnonzero(self._changing & self._whole)
        columns = columns[np.argsort(~self._categorical[columns], kind="stable")].tolist()
        return [
            j for j in columns if self._discrete[j] or len(np.unique(self._states[:, j])) <= most
        ]

    def matching_scores(self, states: RowView) -> Floats:
        """A few coordinates in which states are near if their predicted next states are."""
        blocks = row_slices(len(states), len(self._axes), cells=_CACHED_CELLS)
        scores = thread_map(
            lambda rows: self._profile(self._standardized(states[rows])) @ self._axes, list(blocks)
        )
        return np.concatenate(scores)

    def corrected(
        self, states: Floats, donor_states: Floats, lent: Floats, random: np.random.Generator
    ) -> Floats:
        """The next states `lent` by donors, moved to follow `states` in place of the donors'."""
        change = self._predicted(self._standardized(states) - self._standardized(donor_states))
        moved = lent.copy()
        moved[:, self._numeric] += change[:, : len(self._numeric)]
        # Rounding at random keeps whole numbers whole, and their mean as it is.
        dither = random.random((len(moved), np.count_nonzero(self._whole)))
        moved[:, self._whole] = np.floor(moved[:, self._whole] + dither)
        for j in np.flatnonzero(self._discrete & self._changing).tolist():
            differs = ~same_values(states[:, j], donor_states[:, j])
            moved[:, j] = lent[:, j]
            moved[differs, j] = self._next_labels(j, states[differs, j], random)
        return moved

    def _next_labels(self, column: int, labels: Floats, random: np.random.Generator) -> Floats:
        """One step of the column's own Markov chain. A label that was never left stays."""
        order = np.argsort(self._states[:, column], kind="stable")
        seen = self._states[order, column]
        first = np.searchsorted(seen, labels, "left")
        counts = np.searchsorted(seen, labels, "right") - first
        draws = first + (random.random(len(labels)) * counts).astype(int)
        following = self._next_states[order[draws.clip(max=len(order) - 1)], column]
        return np.where(counts > 0, following, labels)

    @cached_property
    def _means(self) -> Floats:
        """Of each numeric column, over states and next states."""
        both = np.concatenate([self._states, self._next_states])
        n_filled = np.asarray((~np.isnan(both)).sum(axis=0), float)
        return np.asarray(np.nansum(both, axis=0) * reciprocal(n_filled))[self._numeric]

    def _encoded(self, states: Floats) -> Floats:
        """A new matrix of the numbers, with the mean for a blank, and indicators of the labels."""
        numbers = states[:, self._numeric]
        if np.isnan(numbers.min(initial=0)):
            numbers = np.where(np.isnan(numbers), self._means, numbers)
        indicators = [states[:, [j]] == labels for j, labels in self._labels.items()]
        return np.hstack([numbers, *indicators]) if indicators else numbers

    def _standardize(self, encoded: Floats) -> Floats:
        """It overwrites `encoded`."""
        encoded -= self._centre
        encoded *= self._scale
        return encoded

    def _standardized(self, states: Floats) -> Floats:
        return self._standardize(self._encoded(states))

    def _predicted(self, predictors: Floats) -> Floats:
        if self._slopes.ndim == 2:
            return np.asarray(predictors @ self._slopes)
        return np.asarray(predictors * self._slopes)

    def _profile(self, predictors: Floats) -> Floats:
        predicted = self._predicted(predictors)
        predicted *= self._importance
        return np.hstack([predicted, _WEIGHT_OF_THE_STATE * predictors])


def same_values(one: Floats, other: Floats) -> Mask:
    """Equality, under which a blank equals a blank."""
    return np.asarray((one == other) | (np.isnan(one) & np.isnan(other)))


def _is_whole(values: Floats) -> Mask:
    return np.asarray(np.isnan(values) | (values == np.floor(values)))


def _is_flag(values: Floats) -> Mask:
    return np.asarray(np.isnan(values) | (values == 0) | (values == 1))


def _holds_throughout(test: Callable[[Floats], Mask], *matrices: Floats) -> Mask:
    """For each column, whether all entries pass `test`. Columns that fail are not read further."""
    holds = np.asarray(test(matrices[0][:_PROBED_ROWS]).all(axis=0))
    for matrix in matrices:
        holds[holds] = test(matrix[:, holds]).all(axis=0)
    return holds


def _regression(predictors: Floats, targets: Floats) -> Floats:
    """A matrix of least-squares slopes, or a vector if each target has its own predictor alone."""
    n, p = predictors.shape
    if p > min(n // _ROWS_A_PREDICTOR, _MAX_PREDICTORS):
        return np.asarray(np.vecdot(predictors.T, targets.T) / n)
    gram = predictors.T @ predictors + 1e-10 * n * np.eye(p)
    return np.linalg.solve(gram, predictors.T @ targets)


def _principal_axes(points: Floats) -> Floats:
    """The leading few, by subspace iteration."""
    axes: Floats = np.random.default_rng(0).standard_normal((points.shape[1], _MATCHED_DIMENSIONS))
    for _ in range(3):
        axes = np.linalg.qr(points.T @ (points @ axes))[0]
    return axes


def _commonest(labels: Floats) -> Floats:
    distinct, counts = np.unique(labels[~np.isnan(labels)], return_counts=True)
    return np.asarray(distinct[np.argsort(-counts, kind="stable")[:_LABELS_A_COLUMN]])
