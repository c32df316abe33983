"""LSTDQ (Lagoudakis and Parr, 2003): the linear system A·w = b for a policy's action values.

    A = Xᵀ(X − γX′)        b = XᵀR

A row of X is x(s, a), and the same row of X′ is Σ_a′ π(a′ | s′)·x(s′, a′).
"""

import functools
import itertools

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Matrix, row_slices
from sparsetd.control.block_systems import block_system_types
from sparsetd.control.decision_points import DecisionPoints
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.lstdq_design import Design
from sparsetd.control.policy import Policy
from sparsetd.data.shape import ACTION_BLOCKS
from sparsetd.data.transitions import TdRows
from sparsetd.errors import InputError
from sparsetd.systems.base import System
from sparsetd.systems.dispatch import build_system
from sparsetd.systems.tall import Products

_MAX_WIDE_ENTRIES = 50_000_000
"""The most entries of a dense X that is written out with its zeros, in 400 MB."""


class Lstdq:
    """Builds the LSTDQ system of one design for any policy."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._mdp = design.mdp
        self._moments = _DenseMoments(design)

    def system(self, policy: Policy | None) -> System:
        """The system of `policy`. Without one it is that of least squares, with A = XᵀX."""
        mdp = self._mdp
        form = mdp.pairs.form
        gamma = 0 if policy is None else mdp.data.gamma

        def products() -> Products:
            moments = self._moments
            matrix = moments.td_matrix(policy) if policy and gamma else moments.gram()
            return Products(n=len(mdp.rows), matrix=matrix, b=moments.b, gram=moments.gram)

        def rows() -> list[TdRows]:
            return [_sparse_rows(mdp, policy) if form == "sparse" else _wide_rows(mdp, policy)]

        return build_system(
            form,
            self.design.standardizer,
            gamma,
            products=products,
            rows=rows,
            types=block_system_types(self.design),
        )


def require_memory(mdp: EmpiricalMdp) -> None:
    """Refuse dense features for which neither A nor X would fit in memory."""
    pairs = mdp.pairs
    if pairs.form != "wide":
        return
    if len(mdp.rows) * pairs.n_weights > _MAX_WIDE_ENTRIES:
        raise InputError(
            f"{pairs.block_size:,} dense features and {pairs.n_actions:,} actions make "
            f"{pairs.n_weights:,} weights. The limit is {ACTION_BLOCKS.max_columns:,}, or "
            f"{_MAX_WIDE_ENTRIES:,} divided by the rows; use fewer features or actions, or a "
            "sparse basis."
        )


def _sparse_rows(mdp: EmpiricalMdp, policy: Policy | None) -> TdRows:
    """Sparse X, X′ and R with a row for each pair: the mean of its N rows, times √N.

    That gives the same A and b as the rows themselves.
    """
    features = mdp.pairs.sparse_matrix
    if policy is None:
        next_feature_sums = 0 * features
    else:
        successors = mdp.successors(policy)
        next_feature_sums = successors.counts @ successors.next_pairs.sparse_matrix
    root_counts = np.sqrt(mdp.counts)
    return TdRows(
        phi=sp.diags_array(root_counts) @ features,
        phi_next=sp.diags_array(1 / root_counts) @ next_feature_sums,
        rewards=mdp.reward_sums / root_counts,
        terminated=np.zeros(len(root_counts), bool),  # Endings are already in X′.
    )


def _wide_rows(mdp: EmpiricalMdp, policy: Policy | None) -> TdRows:
    """Dense X, X′ and R with a row for each row of the data. X′ is the mean over the row's pair."""
    pairs = mdp.pairs
    next_blocks = np.zeros((len(pairs), pairs.n_actions + 1, pairs.block_size))
    if policy is not None:
        successors = mdp.successors(policy)
        for action, span, features in successors.next_pairs.tiles():
            next_blocks[:, action + 1] += successors.counts[:, span] @ features
        next_blocks[:, 0] = next_blocks.sum(axis=1)
        next_blocks /= mdp.counts[:, None, None]
    phi = pairs.take(mdp.pair_of_row).dense_matrix()
    phi_next = next_blocks.reshape(len(pairs), -1)[mdp.pair_of_row]
    roots = np.sqrt(mdp.weights)
    phi *= roots[:, None]
    phi_next *= roots[:, None]
    return TdRows(
        phi=phi,
        phi_next=phi_next,
        rewards=roots * mdp.rewards,
        terminated=np.zeros(len(mdp.rows), bool),
    )


class _DenseMoments:
    """A, b and XᵀX as dense arrays, summed block by block from the features of the states.

    An array of blocks is indexed [block, feature, next block, next feature]; block 0 is shared.
    """

    def __init__(self, design: Design) -> None:
        self._mdp = design.mdp
        self._standardizer = design.standardizer
        self._shape = (design.mdp.pairs.n_actions + 1, design.mdp.pairs.block_size) * 2
        self._last_cross: tuple[Policy, Floats] | None = None

    @functools.cached_property
    def b(self) -> Floats:
        sums = self._mdp.pairs.feature_sums(self._mdp.reward_sums)
        return sums * self._standardizer.scale / self._standardizer.reward_norm

    def gram(self) -> Floats:
        return self._gram_plus(np.zeros(self._shape))

    def td_matrix(self, policy: Policy) -> Floats:
        return self._gram_plus(self._cross_blocks(policy) * -self._mdp.data.gamma)

    def _cross_blocks(self, policy: Policy) -> Floats:
        """The actions' blocks of XᵀX′.

        They are linear in π, and successive policies of LSPI differ in few states, so the last
        policy's blocks are updated where that is less work.
        """
        blocks = None
        probabilities = policy.probabilities
        if self._last_cross is not None:
            last_policy, last_blocks = self._last_cross
            if last_policy.points is policy.points:
                change = policy.probabilities - last_policy.probabilities
                if change.nnz <= policy.probabilities.nnz:
                    blocks = last_blocks
                    probabilities = change
        if blocks is None:
            blocks = np.zeros(self._shape)
        _add_cross_products(blocks, self._mdp, policy.points, probabilities)
        self._last_cross = policy, blocks
        return blocks

    def _gram_plus(self, blocks: Floats) -> Floats:
        """Add XᵀX to the actions' `blocks` in place, fill in the shared ones, and standardize."""
        action_blocks = np.arange(1, len(blocks))
        blocks[action_blocks, :, action_blocks] += self._mdp.action_grams
        blocks[0] = blocks[1:].sum(axis=0)
        blocks[:, :, 0] = blocks[:, :, 1:].sum(axis=2)
        scale = self._standardizer.scale
        matrix = blocks.reshape(len(scale), len(scale))
        matrix *= scale
        matrix *= scale[:, None]
        return matrix


def _add_cross_products(
    blocks: Floats, mdp: EmpiricalMdp, points: DecisionPoints, probabilities: Matrix
) -> None:
    """Add Σ N(s, a, s′)·π(a′ | s′)·x(s)·x(s′)ᵀ to the block of each a and a′."""
    pairs = mdp.pairs
    n_actions = pairs.n_actions
    transitions = mdp.transitions(points)
    # A choice is an (s′, a′) with a probability. A term is a pair (s, a) that leads to a choice.
    choices = probabilities[transitions.next_points].tocoo()
    terms = transitions.counts[:, choices.row]
    choice_of_term = np.repeat(np.arange(choices.nnz), np.diff(terms.indptr))
    block_of_term = pairs.actions[terms.indices] * n_actions + choices.col[choice_of_term]

    # Sorted by block, each run of terms is one matrix product. Narrow integers sort by radix.
    order = np.argsort(block_of_term.astype(np.min_scalar_type(n_actions**2)), kind="stable")
    choice_of_term = choice_of_term[order]
    block_of_term = block_of_term[order]
    states = pairs.states[terms.indices[order]]
    next_states = points.states[transitions.next_points[choices.row]][choice_of_term]
    term_weights = (terms.data[order] * choices.data[choice_of_term])[:, None]
    for tile in row_slices(len(order), pairs.block_size):
        features = pairs.state_features.take(states[tile], axis=0)
        next_features = pairs.state_features.take(next_states[tile], axis=0)
        if (term_weights[tile] != 1).any():
            features *= term_weights[tile]
        run_starts = np.flatnonzero(np.diff(block_of_term[tile])) + 1
        for start, stop in itertools.pairwise([0, *run_starts.tolist(), len(features)]):
            action, next_action = divmod(int(block_of_term[tile.start + start]), n_actions)
            product = features[start:stop].T @ next_features[start:stop]
            blocks[action + 1, :, next_action + 1] += product
