"""State values up to a horizon, by least-squares backups (fitted value iteration; Gordon, 1995).

With G = XᵀX, the weights for h steps to go are

    x_h = x_{h−1} + G⁺(b − A·x_{h−1}),    x_0 = 0

An estimate Σ_h m_hᵀx_h has the adjoints u_h = G⁺λ_h, where λ_h = m_h + (I − G⁺A)ᵀλ_{h+1}. So by the
delta method row i adds Σ_h (X_i·u_h)·(r_i + γX′_i·x_{h−1} − X_i·x_h) to its error.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import (
    Floats,
    Indices,
    Mask,
    dense,
    reciprocal,
    row_slices,
    stored_width,
)
from sparsetd.data.batches import map_reduce
from sparsetd.data.transitions import Transitions
from sparsetd.errors import FitError
from sparsetd.inference.completion import FittedWeights, StepWeights, WeightError, is_shrunk
from sparsetd.inference.delta_method import effective_count
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.inference.screening import largest_weights
from sparsetd.inference.stability import NULL_EIGENVALUE, stable_columns
from sparsetd.systems.standardizer import Standardizer

_MAX_COLUMNS = 1000
"""Each backup multiplies by a dense matrix of this order."""

_MAX_GROWTH = 1e3
"""Values this many times what the largest reward adds up to show that the backups diverge."""


@dataclass(frozen=True)
class BackupCompletion:
    """The values of the rewards up to the horizon, which depend on the step."""

    sandwich: SandwichEstimator
    columns: Indices
    inverse_gram: Floats
    backup: Floats
    """I − G⁺A."""
    xs: Floats
    """Row t is x_{H−t}, the weights at step t."""

    @classmethod
    def of(cls, sandwich: SandwichEstimator, fitted_weights: FittedWeights) -> BackupCompletion:
        """Raises `FitError` where the error of the backups cannot be measured."""
        return cls._on(sandwich, _affordable_columns(sandwich, fitted_weights))

    def without(self, features: Mask) -> BackupCompletion:
        return self._on(self.sandwich, self.columns[~features[self.columns]])

    @classmethod
    def _on(cls, sandwich: SandwichEstimator, columns: Indices) -> BackupCompletion:
        system = sandwich.system
        horizon = sandwich.problem.options.horizon
        assert horizon is not None
        columns = stable_columns(sandwich, columns)
        gram = system.gram(columns)
        inverse_gram = np.linalg.pinv(gram, NULL_EIGENVALUE, hermitian=True)
        backup = np.eye(len(columns)) - inverse_gram @ system.block(columns, columns)
        one_step = inverse_gram @ system.b[columns]
        xs = np.zeros((horizon + 1, len(columns)))
        with np.errstate(all="ignore"):
            for step in reversed(range(horizon)):
                xs[step] = one_step + backup @ xs[step + 1]
            mean_square = xs[0] @ gram @ xs[0] / system.n
        largest = sandwich.problem.statistics.rewards.largest[0] / system.standardizer.reward_norm
        if not mean_square <= (_MAX_GROWTH * horizon * largest) ** 2:
            raise FitError("On these features the values grow without bound over the horizon.")
        return cls(sandwich, columns, inverse_gram, backup, xs)

    @functools.cached_property
    def weights(self) -> StepWeights:
        standardizer = self.sandwich.system.standardizer
        columns = np.union1d(self.columns, standardizer.constants)
        x = np.zeros(len(standardizer.scale))
        table = np.empty((len(self.xs), len(columns)))
        for step, step_x in enumerate(self.xs):
            x[self.columns] = step_x
            table[step] = standardizer.weights(x)[columns]
        return StepWeights(columns, table)

    def error(self, gradient: Floats) -> WeightError:
        problem = self.sandwich.problem
        standardizer = self.sandwich.system.standardizer
        columns = self.weights.columns
        products = standardizer.products(gradient, columns) * standardizer.reward_norm
        adjoints = products[:-1, np.isin(columns, self.columns)]
        for step in range(1, len(adjoints)):
            adjoints[step] += adjoints[step - 1] @ self.backup
        adjoints = adjoints @ self.inverse_gram
        row_terms = _RowTerms(
            standardizer=standardizer,
            columns=self.columns,
            of_reward=adjoints.sum(axis=0) / standardizer.reward_norm,
            of_state=adjoints.T @ self.xs[:-1],
            of_next_state=adjoints.T @ self.xs[1:] * problem.options.gamma,
        )
        terms, known_parts, rewards = np.hstack(map_reduce(problem.batches, row_terms.of_batch))
        clusters = self.sandwich.scores.clusters
        scores = clusters.error_matrix(terms, known_parts, rewards).sum(axis=1)
        sizes = clusters.sums()
        residual_shares = (1 - sizes / sizes.sum()) * (1 - len(self.columns) / sizes.sum())
        return WeightError(scores * np.sqrt(reciprocal(residual_shares)), effective_count(sizes))


def _affordable_columns(sandwich: SandwichEstimator, fitted_weights: FittedWeights) -> Indices:
    """All columns or, where they are too many, those with the fitted model's largest weights."""
    standardizer = sandwich.system.standardizer
    columns = standardizer.live
    is_affordable = sandwich.can_use_all_features and len(columns) <= _MAX_COLUMNS
    if not is_affordable and is_shrunk(sandwich) and not sandwich.has_local_features:
        columns = largest_weights(sandwich, standardizer.from_weights(fitted_weights()))
    sandwich.require_enough_rows(len(columns))
    if not 0 < len(columns) <= _MAX_COLUMNS:
        raise FitError(
            f"With a horizon, the sampling error is measured on 1 to {_MAX_COLUMNS:,} features, "
            f"and there are {len(columns):,}."
        )
    return columns


@dataclass(frozen=True)
class _RowTerms:
    """A row's term, summed over h: r·X·`of_reward` − X·`of_state`·Xᵀ + X·`of_next_state`·X′ᵀ."""

    standardizer: Standardizer
    columns: Indices
    of_reward: Floats
    of_state: Floats
    of_next_state: Floats

    def of_batch(self, batch: Transitions) -> list[Floats]:
        """For each block of rows: their terms, the parts that X′ has no share in, their rewards."""
        blocks = []
        for rows in row_slices(batch.n, max(len(self.columns), stored_width(batch.phi))):
            x, x_next = (
                dense(self.standardizer.columns(phi[rows])[:, self.columns])
                for phi in (batch.phi, batch.phi_next)
            )
            rewards = batch.rewards[rows]
            known = rewards * (x @ self.of_reward) - np.vecdot(x @ self.of_state, x)
            onward = np.where(batch.terminated[rows], 0, np.vecdot(x @ self.of_next_state, x_next))
            blocks.append(np.array([known + onward, known, rewards]))
        return blocks
