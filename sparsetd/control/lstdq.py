"""LSTDQ (Lagoudakis and Parr, 2003): the linear system A·w = b for a policy's action values.

    A = Xᵀ(X − γX′)        b = XᵀR

A row of X is x(s, a), and the same row of X′ is Σ_a′ π(a′ | s′)·x(s′, a′).
"""

import functools

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats
from sparsetd.control.block_systems import block_system_types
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

    def system(self, policy: Policy | None) -> System:
        """The system of `policy`. Without one it is that of least squares, with A = XᵀX."""
        mdp = self._mdp
        form = mdp.data.form
        gamma = 0 if policy is None else mdp.data.gamma

        def products() -> Products:
            standardizer = self.design.standardizer
            matrix = self._td_matrix(policy) if policy and gamma else self._gram
            return Products(
                n=len(mdp.rows),
                matrix=matrix,
                b=self.design.moments.reward_products
                * standardizer.scale
                / standardizer.reward_norm,
                gram=lambda: self._gram,
            )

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

    def _td_matrix(self, policy: Policy) -> Floats:
        return self._standardized(self.design.moments.td_matrix(policy))

    @functools.cached_property
    def _gram(self) -> Floats:
        return self._standardized(self.design.moments.gram())

    def _standardized(self, matrix: Floats) -> Floats:
        """`matrix`, scaled in place on both sides."""
        scale = self.design.standardizer.scale
        matrix *= scale
        matrix *= scale[:, None]
        return matrix


def require_memory(mdp: EmpiricalMdp) -> None:
    """Refuse dense features for which neither A nor X would fit in memory."""
    if mdp.data.form != "wide":
        return
    pairs = mdp.pairs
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
