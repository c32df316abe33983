"""Transitions (s, r, s′), the one type that every input format ends in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import (
    Array,
    Floats,
    Indices,
    Mask,
    Matrix,
    dense,
    row_slices,
    stack,
    times,
)
from sparsetd.data.episodes import Episodes, one_entry_a_row
from sparsetd.data.ledger import Ledger

_MAX_SAMPLED_BATCHES = 8
"""A sample comes from so many evenly spaced batches, so that a long dataset is not all opened."""


@dataclass(frozen=True)
class Decisions:
    """The actions of each row, as codes of the dataset's labels; −1 where one is not known."""

    actions: Indices
    next_actions: Indices
    allowed: Mask | None = None
    """Which actions each state allowed, a column for each code known then. None allows all."""
    next_allowed: Mask | None = None
    propensities: Floats | None = None
    """The logged chance of each row's action; NaN where it is not known, and None if none is."""


@dataclass(frozen=True)
class LastSteps:
    """The last step of each episode in a batch of a log, where a later batch may pick it up."""

    ids: Array
    """Empty where the log's episodes have none and cannot be continued."""
    times: Floats
    states: Indices
    """The state of each step, as a row of the batch's stored states."""
    latest: Indices
    """The state to carry forward into later periods, as a row of the stored states."""
    rewards: Floats
    actions: Indices
    terminated: Mask
    whole: Mask
    """Whether the step was observed to its end, and not cut short by `until`."""
    propensities: Floats | None = None
    """As in `Decisions`."""

    @property
    def is_open(self) -> Mask:
        """The steps that paid a known reward and did not end their episode."""
        return np.asarray(self.whole & ~self.terminated & ~np.isnan(self.rewards))

    def propensities_or_blanks(self) -> Floats:
        """The propensity of each step, with NaN for all if none is known."""
        return np.full(len(self.times), np.nan) if self.propensities is None else self.propensities


def unless_all_blank(propensities: Floats) -> Floats | None:
    """Propensities as a batch holds them: None if all are NaN."""
    return None if np.isnan(propensities).all() else propensities


@dataclass(frozen=True)
class TdRows:
    """Rows (φ, φ′, r) of a TD equation. The φ′ of a terminated row is kept but never used."""

    phi: Matrix
    phi_next: Matrix
    rewards: Floats
    terminated: Mask

    @property
    def n(self) -> int:
        """The number of rows."""
        return int(self.phi.shape[0])

    @property
    def k(self) -> int:
        """The number of columns of φ."""
        return int(self.phi.shape[1])

    def td_errors(self, weights: Floats, gamma: float) -> Floats:
        """The TD error δ = r + γφ′ᵀw − φᵀw of each row, with φ′ = 0 where it is terminated."""
        return self.td_targets(weights, gamma) - times(self.phi, weights)

    def td_targets(self, weights: Floats, gamma: float) -> Floats:
        """The TD target r + γφ′ᵀw of each row, with φ′ = 0 where it is terminated."""
        if not gamma:
            return self.rewards
        targets = times(self.phi_next, gamma * weights)
        targets[self.terminated] = 0
        targets += self.rewards
        return targets

    def values_by_group(
        self, weights: Floats, labels: Indices, gamma: float
    ) -> tuple[Floats, Floats]:
        """V(s) and γV(s′) of each row, where row i has the weights `weights[labels[i]]`.

        With a row of weights for each fold, this gives all held-out values in one pass.
        """
        values = _rowwise_products(self.phi, weights, labels)
        if not gamma:
            return values, np.zeros(self.n)
        next_values = _rowwise_products(self.phi_next, weights, labels)
        next_values[self.terminated] = 0
        next_values *= gamma
        return values, next_values

    def take(self, rows: Indices) -> TdRows:
        return TdRows(
            phi=self.phi[rows],
            phi_next=self.phi_next[rows],
            rewards=self.rewards[rows],
            terminated=self.terminated[rows],
        )


@dataclass(frozen=True)
class Transitions(TdRows):
    """One checked batch of a dataset, with its episodes and actions.

    Until a basis is applied, φ and φ′ may be raw observations.
    """

    episodes: Episodes
    decisions: Decisions | None = None
    last_steps: LastSteps | None = None
    ledger: Ledger | None = None
    """Batches that have one must go through `settling` before their transitions are used."""

    def allows(self, rows: Indices, codes: Indices, of_next: bool = False) -> Mask:
        """Whether the state, or the next state, of each of `rows` allows each action in `codes`."""
        allowed = np.ones((len(rows), len(codes)), bool)
        if self.decisions:
            mask = self.decisions.next_allowed if of_next else self.decisions.allowed
            if mask is not None:
                has_column = codes < mask.shape[1]
                allowed[:, has_column] = mask[rows][:, codes[has_column]]
        return allowed


def sample_rows(batches: Sequence[Transitions], size: int) -> TdRows:
    """About `size` rows drawn without replacement from a few batches, the same ones every time."""
    indices = {i * len(batches) // _MAX_SAMPLED_BATCHES for i in range(_MAX_SAMPLED_BATCHES)}
    sampled_batches = [batches[index] for index in sorted(indices)]
    n = sum(batch.n for batch in sampled_batches)
    if len(sampled_batches) == 1 and n <= size:
        return sampled_batches[0]
    rng = np.random.default_rng(0)
    samples = []
    for batch in sampled_batches:
        quota = -(-size * batch.n // n)
        rows = rng.choice(batch.n, min(batch.n, quota), replace=False)
        samples.append(batch.take(np.sort(rows)))
    return TdRows(
        phi=stack([sample.phi for sample in samples]),
        phi_next=stack([sample.phi_next for sample in samples]),
        rewards=np.concatenate([sample.rewards for sample in samples]),
        terminated=np.concatenate([sample.terminated for sample in samples]),
    )


def _rowwise_products(matrix: Matrix, weights: Floats, labels: Indices) -> Floats:
    """`matrix[i] @ weights[labels[i]]` for each row i."""
    n, k = matrix.shape
    if sp.issparse(matrix):
        # With the rows of `weights` laid end to end, each row's entries move to those of its label.
        columns = np.multiply(labels, k, dtype=np.intp)
        if one_entry_a_row(matrix):
            return dense(matrix.data * weights.take(columns + matrix.indices))
        columns = np.repeat(columns, np.diff(matrix.indptr)) + matrix.indices
        moved = sp.csr_array((matrix.data, columns, matrix.indptr), (n, weights.size))
        return dense(moved @ weights.ravel())
    return np.concatenate(
        [np.vecdot(dense(matrix[rows]), weights[labels[rows]]) for rows in row_slices(n, k)]
    )


def zero_rows(matrix: Matrix) -> Mask:
    """Which rows are 0 in every column."""
    if sp.issparse(matrix):
        return np.asarray(np.diff(matrix.indptr) == 0)
    # The first column rules out most rows, so that few blocks have to be read whole.
    is_array = isinstance(matrix, np.ndarray)
    is_zero: Mask = matrix[:, 0] == 0 if is_array else np.ones(len(matrix), bool)
    for rows in row_slices(*matrix.shape):
        if is_zero[rows].any():
            is_zero[rows] = ~matrix[rows].any(axis=1)
    return is_zero
