"""Grouped K-fold cross-validation (Stone, 1974), in which an episode is never split.

A fold is a union of the dataset's groups: whole episodes, or else contiguous blocks of one long
trajectory. Each fold has a TD system of the rows outside it, and inner products over those inside.
"""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, row_slices, stored_width
from sparsetd.data.batches import map_reduce
from sparsetd.data.transitions import Transitions
from sparsetd.estimation.problem import Problem
from sparsetd.selection.lambda_returns import FoldAssignment, LambdaReturns, ReturnSums
from sparsetd.statistics.group_sums import labelled_sums
from sparsetd.statistics.groups import assign_folds
from sparsetd.statistics.moments import Moments, group_moments_of
from sparsetd.statistics.sufficient import KEPT_FOLD_SEED, MAX_FOLD_MOMENT_FEATURES, N_KEPT_FOLDS
from sparsetd.systems.base import System
from sparsetd.systems.dispatch import build_system
from sparsetd.systems.tall import Products

N_FOLDS = N_KEPT_FOLDS

_MIN_SCORED_SHARE = 0.25
"""If leaving out rows with unseen features would keep no more than this, all rows are scored."""


@dataclass(frozen=True)
class HeldOutProducts:
    """PᵀP, PᵀD and PᵀR on held-out rows, where P holds ones and then each model's predictions.

    D = P − γP′, with P′ the same at the next states, so R − D holds each model's TD errors.
    Predictions are taken less `Problem.constant_value`, and R to match, so that no digits cancel.
    """

    gram: Floats
    """PᵀP."""
    td_matrix: Floats
    """PᵀD: the A of LSTD with P as its features."""
    target: Floats
    """PᵀR: the b of LSTD with P as its features."""

    def __add__(self, other: HeldOutProducts) -> HeldOutProducts:
        return HeldOutProducts(
            gram=self.gram + other.gram,
            td_matrix=self.td_matrix + other.td_matrix,
            target=self.target + other.target,
        )

    def transformed(self, matrix: Floats) -> HeldOutProducts:
        """The products of P·matrixᵀ: each row of `matrix` combines the columns of P into one."""
        return HeldOutProducts(
            gram=matrix @ self.gram @ matrix.T,
            td_matrix=matrix @ self.td_matrix @ matrix.T,
            target=matrix @ self.target,
        )

    def mixed(self, mixing: Floats) -> HeldOutProducts:
        """The products of the constant and of the models that the rows of `mixing` combine."""
        matrix = np.zeros((len(mixing) + 1, len(self.target)))
        matrix[0, 0] = 1
        matrix[1:, 1:] = mixing
        return self.transformed(matrix)


class Folds:
    """The folds of a problem. All share its standardizer, so that a λ means the same in each."""

    def __init__(self, problem: Problem) -> None:
        statistics = problem.statistics
        self._problem = problem
        self._fold_of_group = assign_folds(statistics.group_rows, N_FOLDS, problem.options.seed)
        """The fold of each group."""
        self._assignment = FoldAssignment(statistics.grouping, self._fold_of_group.astype(np.int8))
        held_out_rows = np.bincount(self._fold_of_group, statistics.group_rows, N_FOLDS)
        self.training_shares = 1 - held_out_rows / statistics.n
        """The share of the rows that each fold trains on."""

    @functools.cached_property
    def labelled_batches(self) -> list[tuple[Transitions, Indices]]:
        """Each batch, with the fold of each of its rows."""
        return [
            (batch, self._assignment.folds(batch.episodes.number, batch.episodes.step))
            for batch in self._problem.batches
        ]

    def training(self, fold: int) -> System:
        """The TD system of the rows outside `fold`."""
        problem = self._problem
        statistics = problem.statistics
        standardizer = problem.system.standardizer
        gamma = problem.options.gamma
        form = statistics.form
        if form == "tall" and not self._fold_moments:
            form = "wide"

        def products() -> Products:
            assert statistics.moments is not None
            assert self._fold_moments is not None
            moments = statistics.moments - self._fold_moments[fold]
            return problem.products(moments, standardizer, gamma)

        return build_system(
            form,
            standardizer,
            gamma,
            products=products,
            rows=lambda: problem.batches,
            left_out=lambda: [row_folds == fold for _, row_folds in self.labelled_batches],
        )

    def held_out(self, fold: int, weights: Matrix) -> HeldOutProducts:
        """The products, on the rows of `fold`, of the models in the rows of `weights`."""
        if self._fold_moments and not self._scored_rows:
            return _products_from_moments(self._problem, self._fold_moments[fold], weights)
        return functools.reduce(operator.add, self._products_from_rows(fold, weights))

    def return_sums(self, weights: Floats, decay: float) -> ReturnSums:
        """The sums of the held-out λ-returns. Row f of `weights` is the model of fold f."""
        problem = self._problem
        gamma = problem.options.gamma
        if not gamma and self._fold_moments and not self._scored_rows:
            return _reward_sums(problem, self._fold_moments)
        assignment = self._assignment
        if self._scored_rows:
            assignment = replace(assignment, unseen_features=self._unseen_features)
        returns = LambdaReturns(assignment, weights, gamma, decay, offset=problem.constant_value)
        return returns.sums(problem.batches)

    def _products_from_rows(self, fold: int, weights: Matrix) -> Iterator[HeldOutProducts]:
        """The products of `held_out`, for one chunk of rows at a time."""
        n_models = weights.shape[0]
        columns = np.flatnonzero(abs(weights).sum(axis=0))
        column_weights = np.ascontiguousarray(dense(weights[:, columns]).T)
        for index, (batch, row_folds) in enumerate(self.labelled_batches):
            in_fold = row_folds == fold
            if self._scored_rows:
                in_fold &= self._scored_rows[index]
            rows = np.flatnonzero(in_fold)
            width = len(columns) if isinstance(batch.phi, np.ndarray) else stored_width(batch.phi)
            for chunk in row_slices(len(rows), n_models + width, 1 << 20):
                yield _chunk_products(self._problem, batch, rows[chunk], columns, column_weights)

    @functools.cached_property
    def _scored_rows(self) -> list[Mask] | None:
        """For each batch, the rows with no feature unseen in their fold's training; None for all.

        The final model has seen every state in the data. Scoring a fold's model on a state that it
        could not know would favour whichever candidate comes closest to 0. This rule is our own.
        """
        if self._unseen_features is None:
            return None
        assignment = replace(self._assignment, unseen_features=self._unseen_features)
        scored_rows = []
        n_scored = np.zeros(N_FOLDS)
        for batch, row_folds in self.labelled_batches:
            scored_rows.append(assignment.scored(batch, row_folds, self._problem.options.gamma))
            n_scored += np.bincount(row_folds, scored_rows[-1], N_FOLDS)
        if n_scored.all() and n_scored.sum() > _MIN_SCORED_SHARE * self._problem.statistics.n:
            return scored_rows
        return None

    @functools.cached_property
    def _unseen_features(self) -> Floats | None:
        """For each fold, random weights on the features that its training rows lack."""
        features = self._problem.statistics.features
        live = self._problem.system.standardizer.scale > 0
        if not (live & (features.low <= 0) & (features.high >= 0)).any():
            return None
        rng = np.random.default_rng(0)
        if self._fold_moments:
            occurs = _occurs(self._fold_moments, features.origin)
        else:
            sums = sum(
                labelled_sums(batch, rng.uniform(1, 2, batch.n), row_folds, N_FOLDS)
                for batch, row_folds in self.labelled_batches
            )
            occurs = np.asarray(sums)[:, :-1] != 0
        unseen = (occurs.sum(axis=0) == occurs) & live
        return unseen * rng.uniform(1, 2, len(live)) if unseen.any() else None

    @functools.cached_property
    def _fold_moments(self) -> Moments | None:
        """The moments of the rows inside each fold; None where the folds work from rows."""
        statistics = self._problem.statistics
        if statistics.group_moments:
            membership = self._fold_of_group == np.arange(N_FOLDS)[:, None]
            return statistics.group_moments.combined(membership.astype(float))
        if statistics.fold_moments and self._problem.options.seed == KEPT_FOLD_SEED:
            return statistics.fold_moments
        if not statistics.moments or statistics.k > MAX_FOLD_MOMENT_FEATURES:
            return None
        of_batch = functools.partial(_fold_moments, statistics.features.origin, self._assignment)
        return map_reduce(self._problem.batches, of_batch)


def _fold_moments(origin: Floats, assignment: FoldAssignment, batch: Transitions) -> Moments:
    row_folds = assignment.folds(batch.episodes.number, batch.episodes.step)
    moments, _ = group_moments_of(batch, origin, row_folds, N_FOLDS)
    return moments


def _occurs(moments: Moments, origin: Floats) -> Mask:
    """For each fold and feature, whether Σφ² is more than the rounding of its terms."""
    squares = moments.gram.diagonal(axis1=1, axis2=2)
    outer_terms = squares[:, :-1] + squares[:, -1:] * origin**2
    return np.asarray(outer_terms + 2 * origin * moments.gram[:, -1, :-1] > 1e-12 * outer_terms)


def _reward_sums(problem: Problem, moments: Moments) -> ReturnSums:
    """At γ = 0 a return is its reward, and their mean the offset, so the moments have the sums."""
    statistics = problem.statistics
    sums = moments.target - problem.constant_value * moments.gram[:, -1]
    sums += np.outer(sums[:, -1], np.append(statistics.features.origin, 0))
    return ReturnSums(sums, statistics.n * float(statistics.rewards.deviation[0]) ** 2)


def _products_from_moments(problem: Problem, moments: Moments, weights: Matrix) -> HeldOutProducts:
    """Moments are the products of L = [Φ − origin, 1], and P is a linear map of L."""
    level = problem.constant_value
    origin = problem.statistics.features.origin
    linear_map = np.zeros((weights.shape[0] + 1, len(origin) + 1))
    linear_map[1:, :-1] = dense(weights)
    linear_map[:, -1] = np.append(1, weights @ origin - level)
    gamma = problem.options.gamma
    gram = linear_map @ moments.gram @ linear_map.T
    td_matrix = gram - gamma * (linear_map @ moments.cross @ linear_map.T) if gamma else gram
    target = moments.target - level * (moments.gram[:, -1] - gamma * moments.cross[:, -1])
    return HeldOutProducts(gram=gram, td_matrix=td_matrix, target=linear_map @ target)


def _chunk_products(
    problem: Problem, batch: Transitions, rows: Indices, columns: Indices, column_weights: Floats
) -> HeldOutProducts:
    """The products on `rows`. `column_weights` has each model's weights on `columns`."""
    level = problem.constant_value
    predictions, td_features = np.ones((2, len(rows), column_weights.shape[1] + 1))
    for output, phi in (predictions, batch.phi), (td_features, batch.phi_next):
        if isinstance(batch.phi, np.ndarray):
            output[:, 1:] = dense(phi[np.ix_(rows, columns)]) @ column_weights
        else:
            output[:, 1:] = phi[rows][:, columns] @ column_weights
        output[:, 1:] -= level
    # P′ becomes D = P − γP′ in place.
    td_features *= -problem.options.gamma * ~batch.terminated[rows, None]
    td_features += predictions
    rewards = batch.rewards[rows] - level * td_features[:, 0]
    return HeldOutProducts(
        gram=predictions.T @ predictions,
        td_matrix=predictions.T @ td_features,
        target=rewards @ predictions,
    )
