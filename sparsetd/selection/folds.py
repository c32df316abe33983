"""Folds of whole groups: a system for the rows outside each, and products over the rows inside."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd.arrays import Floats, Indices, Matrix, dense, row_slices
from sparsetd.data.groups import deal_folds
from sparsetd.data.moments import Moments, group_moments_of
from sparsetd.data.sums import GroupSums, group_labels
from sparsetd.data.transitions import Transitions
from sparsetd.problem import Problem
from sparsetd.systems.base import System
from sparsetd.systems.sparse import SparseSystem
from sparsetd.systems.tall import TallSystem
from sparsetd.systems.wide import WideSystem

N_FOLDS = 5
_MAX_MOMENT_FEATURES = 1500
"""With more columns, the moments of every fold would take too much memory."""


@dataclass(frozen=True)
class HeldOut:
    """PᵀP, PᵀD and PᵀR on some rows. P has a column of ones, then each model's predictions.

    D is P less the discounted predictions for the next states, so R − D holds the TD errors.
    """

    gram: Floats
    drift: Floats
    target: Floats

    def __add__(self, other: HeldOut) -> HeldOut:
        return HeldOut(self.gram + other.gram, self.drift + other.drift, self.target + other.target)

    def mixed(self, mix: Floats) -> HeldOut:
        """The same for the columns P·mixᵀ."""
        return HeldOut(mix @ self.gram @ mix.T, mix @ self.drift @ mix.T, mix @ self.target)


class Folds:
    """Every system is in the frame of all the data, so one λ means the same in each."""

    def __init__(self, problem: Problem) -> None:
        self._problem, summary = problem, problem.summary
        self._of_group = deal_folds(summary.group_rows, N_FOLDS, problem.options.seed)
        self.shares = 1 - np.bincount(self._of_group, summary.group_rows, N_FOLDS) / summary.n
        """The part of the rows that each fold trains on."""
        self._moments = self._fold_moments()

    def training(self, fold: int) -> System:
        problem, summary = self._problem, self._problem.summary
        frame, gamma = problem.system.frame, problem.options.gamma
        if self._moments and summary.moments:
            moments = summary.moments - self._moments[fold]
            return TallSystem.of(moments, summary.features.origin, frame, gamma)
        if summary.sparse:
            kept = [batch.take(np.flatnonzero(labels != fold)) for batch, labels in self._rows]
            return SparseSystem(kept, frame, gamma)
        left_out = np.concatenate([labels == fold for _, labels in self._rows])
        return WideSystem(problem.batches, frame, gamma, left_out)

    def held_out(self, fold: int, weights: Matrix) -> HeldOut:
        """The products, on the rows of `fold`, of the models in the rows of CSR `weights`."""
        if not self._moments:
            return functools.reduce(operator.add, self._row_products(fold, weights))
        moments, origin = self._moments[fold], self._problem.summary.features.origin
        lifted = np.zeros((weights.shape[0] + 1, len(origin) + 1))
        lifted[1:, :-1], lifted[:, -1] = dense(weights), np.append(1, weights @ origin)
        drift = moments.gram - self._problem.options.gamma * moments.cross
        return HeldOut(moments.gram, drift, moments.target).mixed(lifted)

    def return_sums(self, weights: Floats, decay: float) -> tuple[Floats, float]:
        """ΦᵀG of each fold, and GᵀG, for G the TD(`decay`) returns of each row's own fold's model.

        Row f of `weights` is the model of fold f.
        """
        problem, returns = self._problem, []
        for batch, labels in self._rows:
            rows, following = np.arange(batch.n), batch.episodes.successors()
            values, ahead = batch.own_values(weights, labels, problem.options.gamma)
            errors = batch.rewards + ahead - values
            reach = (
                decay
                * problem.options.gamma
                * ((following != rows) & (labels[following] == labels))
            )
            for _ in range(5):  # Each round doubles the number of steps that are summed.
                errors += reach * errors[following]
                reach, following = reach * reach[following], following[following]
            returns.append(values + errors)
        groups = GroupSums(problem.batches, problem.summary)
        member = self._of_group[problem.summary.group_rows > 0] == np.arange(N_FOLDS)[:, None]
        return member @ groups.of_rows(returns)[:, :-1], sum(float(g @ g) for g in returns)

    def _row_products(self, fold: int, weights: Matrix) -> Iterator[HeldOut]:
        count, k = weights.shape
        columns = np.flatnonzero(np.bincount(weights.indices, minlength=k))
        by_column = np.ascontiguousarray(dense(weights[:, columns]).T)
        for batch, labels in self._rows:
            rows = np.flatnonzero(labels == fold)
            width = count + (0 if sp.issparse(batch.phi) else len(columns))
            for part in row_slices(len(rows), width, 1 << 20):
                now, drift = np.ones((2, part.stop - part.start, count + 1))
                for target, matrix in (now, batch.phi), (drift, batch.phi_next):
                    if sp.issparse(matrix):
                        target[:, 1:] = matrix[rows[part]][:, columns] @ by_column
                    else:
                        target[:, 1:] = dense(matrix[np.ix_(rows[part], columns)]) @ by_column
                drift *= -self._problem.options.gamma * ~batch.terminated[rows[part], None]
                drift += now
                yield HeldOut(now.T @ now, now.T @ drift, batch.rewards[rows[part]] @ now)

    @functools.cached_property
    def _rows(self) -> list[tuple[Transitions, Indices]]:
        """Each batch, with the fold of each of its rows."""
        batches, folds = list(self._problem.batches), self._of_group.astype(np.int8)
        labels = group_labels(batches, self._problem.summary)
        return [(batch, folds[groups]) for batch, groups in zip(batches, labels, strict=True)]

    def _fold_moments(self) -> Moments | None:
        summary = self._problem.summary
        if summary.group_moments:
            member = self._of_group == np.arange(N_FOLDS)[:, None]
            return summary.group_moments.combined(member.astype(float))
        if not summary.moments or summary.k > _MAX_MOMENT_FEATURES:
            return None
        parts = (
            group_moments_of(batch, summary.features.origin, labels, N_FOLDS)[0]
            for batch, labels in self._rows
        )
        return functools.reduce(operator.add, parts)
