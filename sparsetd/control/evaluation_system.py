"""The LSTDQ equation as off-policy evaluation solves it: no L1 penalty, and its adjoint too.

Q is solved for as a correction to reference values V₀, so a weight that the rows do not determine
leaves Q at V₀ and not at 0. With δ₀ the TD errors of V₀,

    Q(s, a) = V₀(s) + x(s, a)·w        (A + ridge)·w = Xᵀδ₀
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.lstdq import Lstdq
from sparsetd.control.lstdq_design import design_of
from sparsetd.control.policy import Policy
from sparsetd.errors import FitError
from sparsetd.inference.sandwich import AMPLE_ROWS_PER_FEATURE
from sparsetd.systems.base import Solve

_MIN_ROWS_PER_WEIGHT = 2
"""With fewer rows LSTDQ nearly interpolates, and its TD errors say nothing of the noise."""

_VANISHING_RIDGE = 1e-7
"""A ridge on every weight, in rows, which only makes a singular A solvable."""

_PRIOR_ROWS = 3
_PRIOR_HORIZON = 10
"""The slopes of a rare action are held to the reference as by that many rows. A shrinks with the
horizon, so past this many steps the prior does too."""


@dataclass(frozen=True)
class PolicyValues:
    """A policy's estimated values on an empirical MDP."""

    q: Floats
    """Q of each of the MDP's pairs."""
    values: Floats
    """V at each of the policy's decision points."""
    td_errors: Floats
    """r + γ·V(s′) − Q(s, a) of each of the MDP's rows."""


class EvaluationSystem:
    """A + ridge for one policy, on the columns that the rows can determine.

    `selected_features` are the columns of x(s) to fall back on if the rows are too few for all.
    """

    def __init__(self, mdp: EmpiricalMdp, policy: Policy, selected_features: Mask) -> None:
        self.mdp = mdp
        self.policy = policy
        self.is_reduced = False
        """Whether only the selected features are used."""
        design = design_of(mdp)
        columns = design.policy_columns(policy)
        ridge_rows: Floats | float = _VANISHING_RIDGE
        if not mdp.data.states.tabular:  # Certainty equivalence needs no selection or shrinkage.
            n_rows = int(mdp.counts @ policy.pairs.has_action[mdp.pairs.actions])
            if n_rows < _MIN_ROWS_PER_WEIGHT * len(columns):
                self.is_reduced = True
                columns = _selected_columns(mdp, columns, selected_features, n_rows)
            ridge_rows = _VANISHING_RIDGE + _prior_rows(mdp, columns)
        self._columns = columns
        self._scale = design.standardizer.scale
        self._ridge = ridge_rows / mdp.data.n_rows * self._scale[columns] ** 2
        system = Lstdq(design).system(policy)
        self._solver, self._adjoint_solver = system.exact_solvers(columns, self._ridge)

    def solve_values(self, reference: Floats) -> PolicyValues:
        """The policy's values, as corrections to a `reference` value for each state."""
        mdp = self.mdp
        data = mdp.data
        points = self.policy.points
        reference_q = reference[mdp.pairs.states]
        reference_values = reference[points.states]
        reference_errors = mdp.td_errors(reference_q, reference_values, points)
        # An absorbing state gets no correction, but it does keep its reference value.
        absorbed = mdp.absorbed
        reference_errors[absorbed] += data.gamma * reference[data.states.next[mdp.rows[absorbed]]]

        b = mdp.pairs.feature_sums(mdp.sum_by_pair(reference_errors))
        weights = self._solve(self._solver, b)
        q_correction = mdp.pairs.q(weights)
        value_correction = self.policy.values(weights)
        correction_errors = mdp.td_errors(q_correction, value_correction, points)
        return PolicyValues(
            q=reference_q + q_correction,
            values=reference_values + value_correction,
            # Both sets of TD errors include the reward.
            td_errors=reference_errors + correction_errors - data.rewards[mdp.rows],
        )

    def solve_adjoint(self, rhs: Floats) -> Floats:
        """The weights u with Aᵀ·u = rhs."""
        return self._solve(self._adjoint_solver, rhs)

    def _solve(self, solver: Solve, rhs: Floats) -> Floats:
        """Two steps of iterated Tikhonov regularisation.

        The second takes back most of the ridge's bias, except where the ridge alone sets a weight.
        """
        x = np.zeros(len(self._scale))
        x[self._columns] = solver((rhs * self._scale)[self._columns])
        x[self._columns] += solver(self._ridge * x[self._columns])
        return x * self._scale


def _selected_columns(
    mdp: EmpiricalMdp, columns: Indices, selected_features: Mask, n_rows: int
) -> Indices:
    """Those of `columns` that are a selected feature or the constant, if `n_rows` can fit them."""
    states = mdp.data.states
    is_kept = selected_features.copy()
    is_kept[states.constant_columns] = True
    columns = columns[is_kept[columns % states.n_features]]
    if n_rows < _MIN_ROWS_PER_WEIGHT * len(columns):
        raise FitError(
            f"{n_rows:,} rows of the policy's actions are too few to measure {len(columns):,} "
            "weights; add episodes, or use fewer features."
        )
    return columns


def _prior_rows(mdp: EmpiricalMdp, columns: Indices) -> Floats:
    """The ridge on each column, in rows: our own prior for the slopes of rarely taken actions."""
    pairs = mdp.pairs
    if pairs.n_actions == 1:
        return np.zeros(len(columns))
    blocks, features = np.divmod(columns, pairs.block_size)
    block_rows = np.bincount(pairs.actions + 1, mdp.counts, pairs.n_actions + 1)
    is_rare = block_rows[blocks] < AMPLE_ROWS_PER_FEATURE * np.bincount(blocks)[blocks]
    is_slope = ~np.isin(features, mdp.data.states.constant_columns)
    inverse_horizon = float(1 - mdp.data.gamma * np.mean(mdp.continues))
    prior_rows = _PRIOR_ROWS * min(1, _PRIOR_HORIZON * inverse_horizon)
    return np.where(is_rare & is_slope, prior_rows, 0.0)
