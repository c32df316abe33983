"""XᵀX, XᵀR and XᵀX′ of LSTDQ, summed block by block from the features of the states.

They are sums over rows, so a fold has those of all rows less those of the rows that it holds out.
XᵀX′ is linear in π too, so one policy's is updated to the next one's only where the two differ.
"""

import functools
import itertools

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, Matrix, row_slices
from sparsetd.control.decision_points import DecisionPoints
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.policy import Policy

_TERMS_PER_PRODUCT = 512
"""With fewer terms for each pair of actions, a matrix product costs less than calling it."""

_N_COPIES = 10
"""Together the folds hold about so many matrices of moments."""

_CANCELLED = 1e-13
"""A difference of two sums of squares that is below this share of them is rounding."""


type _KnownCross = tuple[Matrix, Floats]
"""A policy's probabilities, and its blocks of XᵀX′."""


class BlockMoments:
    """The moments of the state–action features X of an empirical MDP, before any scaling."""

    def __init__(self, mdp: EmpiricalMdp) -> None:
        self.mdp = mdp
        self._last: dict[DecisionPoints, _KnownCross] = {}
        """Of the last policy alone."""
        self._first: dict[DecisionPoints, _KnownCross] = {}
        """Of the first policy on each set of decision points, if the moments are compact."""

    @property
    def are_compact(self) -> bool:
        """Whether the moments are dense, and far smaller than the features that they sum."""
        data = self.mdp.data
        n_entries = len(self.mdp.pairs) * data.states.n_features
        return data.form == "tall" and _N_COPIES * data.n_weights**2 <= n_entries

    @functools.cached_property
    def reward_products(self) -> Floats:
        """XᵀR."""
        return self.mdp.pairs.feature_sums(self.mdp.reward_sums)

    @functools.cached_property
    def action_grams(self) -> Floats:
        """The diagonal block of XᵀX for each action."""
        return self.mdp.pairs.action_grams(self.mdp.counts)

    @functools.cached_property
    def gram_diagonal(self) -> Floats:
        if self.mdp.data.form != "tall":
            return self.mdp.pairs.gram_diagonal(self.mdp.counts)
        blocks = self.action_grams.diagonal(axis1=1, axis2=2)
        return np.append(blocks.sum(axis=0), blocks)

    def gram(self) -> Floats:
        """XᵀX."""
        return self._gram_plus(np.zeros(_shape(self.mdp)))

    def td_matrix(self, policy: Policy) -> Floats:
        """Xᵀ(X − γX′)."""
        return self._gram_plus(self.cross(policy) * -self.mdp.data.gamma)

    def cross(self, policy: Policy) -> Floats:
        """The actions' blocks of XᵀX′, by [block, feature, next block, next feature]."""
        points = policy.points
        probabilities = policy.probabilities
        known = self._last.get(points) or self._inherited(points)
        if known and (change := probabilities - known[0]).nnz <= probabilities.nnz:
            blocks = known[1] + self._cross_products(points, change) if change.nnz else known[1]
        else:
            blocks = self._cross_products(points, probabilities)
        self._last = {points: (probabilities, blocks)}
        if self.are_compact:
            self._first.setdefault(points, (probabilities, blocks))
        return blocks

    def _inherited(self, points: DecisionPoints) -> _KnownCross | None:
        return None

    def _cross_products(self, points: DecisionPoints, probabilities: Matrix) -> Floats:
        return _cross_products(self.mdp, points, probabilities)

    def _gram_plus(self, blocks: Floats) -> Floats:
        """Add XᵀX to the actions' `blocks` in place, and fill in block 0, the shared one."""
        action_blocks = np.arange(1, len(blocks))
        blocks[action_blocks, :, action_blocks] += self.action_grams
        blocks[0] = blocks[1:].sum(axis=0)
        blocks[:, :, 0] = blocks[:, :, 1:].sum(axis=2)
        return blocks.reshape(self.mdp.data.n_weights, -1)


class FoldMoments(BlockMoments):
    """The moments of the rows of `whole` that are not held out, from a pass over those that are.

    XᵀX′ starts from that of the first policy that `whole` met, which a fold's first resembles.
    """

    def __init__(self, whole: BlockMoments, is_held_out: Mask) -> None:
        super().__init__(whole.mdp.subset(~is_held_out))
        self._whole = whole
        self.held_out = BlockMoments(whole.mdp.subset(is_held_out))

    @property
    def are_compact(self) -> bool:
        return self._whole.are_compact

    @functools.cached_property
    def reward_products(self) -> Floats:
        products = self._whole.reward_products - self.held_out.reward_products
        return np.asarray(products * (self.gram_diagonal > 0))

    @functools.cached_property
    def action_grams(self) -> Floats:
        """A column that only the held-out rows fill is exactly 0."""
        grams = self._whole.action_grams - self.held_out.action_grams
        is_filled = (grams > _CANCELLED * self._whole.action_grams).diagonal(axis1=1, axis2=2)
        return np.asarray(grams * (is_filled[:, :, None] & is_filled[:, None]))

    def cross(self, policy: Policy) -> Floats:
        blocks = super().cross(policy)
        is_filled = self.gram_diagonal.reshape(*blocks.shape[:2], 1, 1) > 0
        return np.asarray(blocks * is_filled)

    def _inherited(self, points: DecisionPoints) -> _KnownCross | None:
        if points not in self._whole._first:
            return None
        probabilities, blocks = self._whole._first[points]
        policy = Policy(self.mdp.data, points, probabilities)
        return probabilities, blocks - self.held_out.cross(policy)

    def _cross_products(self, points: DecisionPoints, probabilities: Matrix) -> Floats:
        blocks = _cross_products(self._whole.mdp, points, probabilities)
        blocks -= _cross_products(self.held_out.mdp, points, probabilities)
        return blocks


def _shape(mdp: EmpiricalMdp) -> tuple[int, ...]:
    return (mdp.data.n_actions + 1, mdp.data.states.n_features) * 2


def _cross_products(mdp: EmpiricalMdp, points: DecisionPoints, probabilities: Matrix) -> Floats:
    """Σ N(s, a, s′)·π(a′ | s′)·x(s)·x(s′)ᵀ in the block of each a and a′."""
    pairs = mdp.pairs
    n_actions = pairs.n_actions
    # A term is a transition (s, a, s′) with an action a′ that has a probability there.
    transitions = mdp.transitions(points)
    has_actions = np.diff(probabilities.indptr) > 0
    active = np.flatnonzero(has_actions.take(transitions.col))
    terms = probabilities[transitions.col.take(active)].tocoo(copy=False)
    # Narrow integers sort by radix.
    block_type = np.min_scalar_type(n_actions**2)
    blocks = np.zeros(_shape(mdp))
    # Sorted by block, each run of terms is one matrix product. Neighbouring terms share their
    # states, which stay in the cache if few are sorted at a time.
    for tile in row_slices(terms.nnz, 1, max(_TERMS_PER_PRODUCT * n_actions**2, 1 << 15)):
        transition = active.take(terms.row[tile])
        pair = transitions.row.take(transition)
        block = (pairs.actions.take(pair) * n_actions + terms.col[tile]).astype(block_type)
        order = np.argsort(block, kind="stable")
        states = pairs.states.take(pair)[order]
        next_states = points.states.take(transitions.col.take(transition))[order]
        weights = (transitions.data.take(transition) * terms.data[tile])[order]
        block = block[order]
        for part in row_slices(len(order), pairs.block_size):
            features = pairs.state_features.take(states[part], axis=0)
            next_features = pairs.state_features.take(next_states[part], axis=0)
            if (weights[part] != 1).any():
                features *= weights[part, None]
            run_starts = np.flatnonzero(np.diff(block[part])) + 1
            for start, stop in itertools.pairwise([0, *run_starts.tolist(), len(features)]):
                action, next_action = divmod(int(block[part.start + start]), n_actions)
                product = features[start:stop].T @ next_features[start:stop]
                blocks[action + 1, :, next_action + 1] += product
    return blocks
