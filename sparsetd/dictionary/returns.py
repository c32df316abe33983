"""The targets of the search: λ-returns (Sutton, 1988) under LSTD(λ) on the terms found so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, dense, reciprocal
from sparsetd.bases.terms import Term, Variables, term_values
from sparsetd.data.induction import horizon_returns
from sparsetd.data.trajectories import Trajectories
from sparsetd.dictionary.design import Target
from sparsetd.dictionary.stepwise import least_squares, ridged

_RIDGE = 1e-8
"""On standardized terms, for each row. It keeps LSTD solvable where they are collinear."""
_MIN_CHANCE = 0.01
"""A linear model of an action's chance may pass 0 and 1, and is held this far inside."""


@dataclass(frozen=True)
class Returns:
    rows: Trajectories
    states: Variables
    next_states: Variables
    gamma: float

    def weights(self, terms: Sequence[Term], trace: float) -> tuple[Floats, Floats, Floats]:
        """LSTD(λ) (Boyan, 2002): the terms' weights, and V at each row's state and next state."""
        phi, phi_next, scales = self._design(terms)
        eligibility = self.rows.sum_so_far(phi.T, self.gamma * trace).T if trace else phi
        matrix = eligibility @ phi.T - self.gamma * (eligibility @ phi_next.T)
        matrix += _RIDGE * len(self.rows) * np.eye(len(phi))
        weights = np.linalg.lstsq(matrix, eligibility @ self.rows.rewards)[0]
        return weights[1:] * scales, weights @ phi, weights @ phi_next

    def target(self, terms: Sequence[Term], trace: float) -> Target:
        """G_t = V(s_t) + Σ (γλ)^i·δ_{t+i}, where λ is `trace` and δ are the TD errors of V."""
        _, values, next_values = self.weights(terms, trace)
        td_errors = self.rows.rewards + self.gamma * next_values - values
        return Target(values + self.rows.sum_to_come(td_errors, self.gamma * trace))

    def policy_target(self, terms: Sequence[Term], chances: Floats, trace: float) -> Target:
        """The same for another policy, whose `chances` of the logged actions weigh the rows.

        They also cut the trace, as in tree backup (Precup, Sutton and Singh, 2000).
        """
        phi, phi_next, _ = self._design(terms)
        weighted = phi * chances
        matrix = weighted @ (phi - self.gamma * phi_next).T
        matrix += _RIDGE * len(self.rows) * np.eye(len(phi))
        weights = np.linalg.lstsq(matrix, weighted @ self.rows.rewards)[0]
        values = weights @ phi
        td_errors = self.rows.rewards + self.gamma * (weights @ phi_next) - values
        decays = self.gamma * trace * np.roll(chances, -1)
        return Target(values + self.rows.sum_to_come(td_errors, decays), chances)

    def contrast_target(self, terms: Sequence[Term], is_taken: Mask) -> Target:
        """The advantage of one action, as the R-learner (Nie and Wager, 2021) poses it.

        With c its indicator less its chance in the state, TD errors are c times that advantage.
        """
        phi, _, _ = self._design(terms)
        chances = least_squares(phi, dense(is_taken)) @ phi
        surprises = is_taken - chances.clip(_MIN_CHANCE, 1 - _MIN_CHANCE)
        _, values, next_values = self.weights(terms, 0)
        td_errors = self.rows.rewards + self.gamma * next_values - values
        return Target(td_errors / surprises, surprises**2)

    def horizon_target(self, terms: Sequence[Term], gamma: float, horizon: int) -> Target:
        """The returns of `horizon` steps. Regressions on `terms` complete the cut-off ones."""
        phi, phi_next, _ = self._design(terms)
        ends = np.flatnonzero(self.rows.is_last)
        completing = np.linalg.solve(ridged(phi @ phi.T), phi_next[:, ends])
        zeros = np.zeros(len(self.rows))

        def regress(targets: Floats) -> tuple[Floats, Floats]:
            """With a whole trace, V cancels except after an episode's last row."""
            next_values = zeros.copy()
            next_values[ends] = (phi @ targets) @ completing
            return zeros, next_values

        return Target(horizon_returns(self.rows, regress, gamma=gamma, trace=1, horizon=horizon))

    def _design(self, terms: Sequence[Term]) -> tuple[Floats, Floats, Floats]:
        """A constant and the standardized terms as rows of Φᵀ and Φ′ᵀ, and the terms' scales."""
        phi = term_values(terms, self.states)
        means = phi.mean(axis=1, keepdims=True)
        phi -= means
        scales = reciprocal(np.sqrt(np.vecdot(phi, phi) / len(self.rows)))[:, None]
        constant = np.ones((1, len(self.rows)))
        phi_next = np.vstack([constant, (term_values(terms, self.next_states) - means) * scales])
        phi_next[:, self.rows.terminated] = 0
        return np.vstack([constant, phi * scales]), phi_next, scales[:, 0]
