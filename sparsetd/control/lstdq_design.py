"""The design matrix X of LSTDQ: the scale, penalty and linear dependence of its columns.

With Q(s, a) = x(s)·(w_shared + w_a) and a penalty on every block, the actions are shrunk toward
each other and not toward 0, as the tasks are in regularised multi-task learning (Evgeniou and
Pontil, 2004). Only the constant of the shared block is free, unless the user frees some features.
Those are free in every block, and so is the constant, lest their weights depend on their origin.
"""

import functools
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, reciprocal
from sparsetd.control.block_moments import BlockMoments
from sparsetd.control.state_space import StateSpace
from sparsetd.systems.standardizer import Standardizer

_NULL_EIGENVALUE = 1e-11
"""Columns have length 1, so an eigenvalue of their Gram matrix below this is rounding."""


@dataclass(frozen=True)
class GramInverses:
    """For each action's diagonal block G of XᵀX, the matrices G⁺ and I − G⁺G."""

    pseudo_inverses: Floats
    null_projectors: Floats


class Design:
    """The state–action features X of an empirical MDP, in the coordinates of `standardizer`.

    By default those are the coordinates in which each column of this X has length 1.
    """

    default_alpha: ClassVar[float | None] = None
    """The share of L1 in the penalty where the options leave it open. None leaves it to tuning."""
    vanishing_ridge: ClassVar[float | None] = None
    """A ridge that may stand in for a search for the rank of a sparse A, if any may."""

    def __init__(self, moments: BlockMoments, standardizer: Standardizer | None = None) -> None:
        self.moments = moments
        self.mdp = moments.mdp
        self.standardizer = standardizer or self._unit_length_standardizer()

    def independent_positions(self, columns: Indices) -> Indices:
        """The positions in `columns` left after dropping the empty and the redundant ones.

        A shared column is the sum of its copies in the actions' blocks, so it is redundant where
        all of those are present. So is an appended constant, beside all the columns that span it.
        """
        is_live = (self.standardizer.scale > 0).reshape(-1, self.mdp.data.states.n_features)
        is_present = np.zeros(is_live.shape, bool)
        is_present.ravel()[columns] = True
        is_redundant = np.zeros(is_live.shape, bool)
        is_redundant[0] = is_live[1:].any(axis=0) & (is_present[1:] == is_live[1:]).all(axis=0)
        if self.mdp.data.states.feature_sum:
            is_redundant[0, -1] = (is_present[0] | is_redundant[0])[:-1].all()
        is_empty = self.moments.gram_diagonal[columns] == 0
        return np.flatnonzero(~(is_redundant.ravel()[columns] | is_empty))

    def independent_columns(self) -> Indices:
        """The live columns that are neither empty nor redundant, on which LSTDQ is solved."""
        live = self.standardizer.live
        return live[self.independent_positions(live)]

    @functools.cached_property
    def gram_inverses(self) -> GramInverses:
        scales = self.standardizer.scale.reshape(-1, self.mdp.data.states.n_features)[1:]
        grams = self.moments.action_grams * scales[:, None] * scales[:, :, None]
        eigenvalues, eigenvectors = np.linalg.eigh(grams)
        is_null = eigenvalues[:, None] < _NULL_EIGENVALUE
        inverse_eigenvalues = reciprocal(np.where(is_null, 0, eigenvalues[:, None]))
        return GramInverses(
            pseudo_inverses=(eigenvectors * inverse_eigenvalues) @ eigenvectors.mT,
            null_projectors=(eigenvectors * is_null) @ eigenvectors.mT,
        )

    def preconditioner(self, columns: Indices, ridge: Floats) -> Matrix | None:
        """A sparse matrix near A on `columns` that is cheap to factor, if iteration needs one."""
        return None

    def reportable_weights(self, weights: Floats) -> Floats:
        """Each action's row of weights on φ, with 0 for any that says nothing of that action."""
        return weights

    def _penalty_units(self, feature_units: Floats) -> Floats:
        """The unit in which each feature's weights are penalised, from its unit in a fit of V."""
        return feature_units

    def _unit_length_standardizer(self) -> Standardizer:
        states = self.mdp.data.states
        n_actions = self.mdp.data.n_actions
        state_standardizer = states.standardizer
        live = state_standardizer.live
        feature_units = self._penalty_units(state_standardizer.unit[live])
        units = np.ones((n_actions + 1, states.n_features))
        units[:, : len(live)] = feature_units * state_standardizer.scale[live]
        scale = reciprocal(np.sqrt(self.moments.gram_diagonal)).reshape(units.shape)
        if states.feature_sum:  # An appended constant belongs to the shared block alone.
            scale[1:, -1] = 0
        if n_actions == 1:  # A single action has nothing to differ from.
            scale[1] = 0
        is_free = np.zeros(units.shape, bool)
        if len(state_standardizer.unpenalized):
            is_free[:, np.searchsorted(live, state_standardizer.free)] = True
        return Standardizer(
            shift=np.zeros(scale.size),
            scale=scale.ravel(),
            unit=units.ravel(),
            reward_norm=state_standardizer.reward_norm,
            constants=states.constant_columns,
            levels=dense(states.features[states.current[:1]][:, states.constant_columns])[0],
        ).freeing(is_free.ravel())


class IndicatorDesign(Design):
    """The design of one-hot states, in which a column stands for one state or one pair."""

    # There is nothing to select, and a threshold would erase small differences between actions.
    default_alpha = 0.0
    # Distinct indicators are orthogonal, so no combination of them is collinear.
    vanishing_ridge = 1e-15

    def preconditioner(self, columns: Indices, ridge: Floats) -> Matrix | None:
        """XᵀX. Only a ridge tells a state's column from its pairs', which slows iteration."""
        return self._sparse_gram[columns][:, columns] if ridge.any() else None

    def reportable_weights(self, weights: Floats) -> Floats:
        """A pair that was never taken has only its state's shared weight, and is left out."""
        n_actions = self.mdp.data.n_actions
        if n_actions == 1:
            return weights
        live = self.mdp.data.states.standardizer.live
        is_taken = self.moments.gram_diagonal.reshape(n_actions + 1, -1)[1:] > 0
        reportable = weights.copy()
        reportable[:, live] *= is_taken[:, : len(live)]
        return reportable

    def _penalty_units(self, feature_units: Floats) -> Floats:
        """One unit for all, so that every state's actions are held together equally firmly."""
        if not len(feature_units):
            return feature_units
        return np.full(len(feature_units), math.sqrt(np.mean(feature_units**2)))

    @functools.cached_property
    def _sparse_gram(self) -> Matrix:
        features = self.mdp.pairs.sparse_matrix @ sp.diags_array(self.standardizer.scale)
        return sp.csr_array(features.T @ sp.diags_array(self.mdp.counts) @ features)


def design_class(states: StateSpace) -> type[Design]:
    return IndicatorDesign if states.one_hot else Design


def design_of(moments: BlockMoments, standardizer: Standardizer | None = None) -> Design:
    return design_class(moments.mdp.data.states)(moments, standardizer)
