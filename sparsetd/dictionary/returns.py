"""The targets of the search: λ-returns (Sutton, 1988) under LSTD(λ) on the terms found so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Mask, dense, reciprocal, row_slices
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
class _Features:
    """A constant and the standardized `terms`, as the rows of Φᵀ and Φ′ᵀ."""

    terms: list[Term]
    phi: Floats
    phi_next: Floats
    scales: Floats


@dataclass
class Returns:
    rows: Trajectories
    states: Variables
    next_states: Variables
    gamma: float
    _latest: _Features | None = None

    def weights(self, terms: Sequence[Term], trace: float) -> Floats:
        """The terms' weights under LSTD(λ) (Boyan, 2002)."""
        features = self._features(terms)
        return self._lstd(features, self._eligibility(features, trace))[1:] * features.scales

    def target(self, terms: Sequence[Term], trace: float) -> Target:
        """G_t = V(s_t) + Σ (γλ)^i·δ_{t+i}, where λ is `trace` and δ are the TD errors of V."""
        features = self._features(terms)
        values, td_errors = self._evaluate(features, self._eligibility(features, trace))
        return Target(values + self.rows.sum_to_come(td_errors, self.gamma * trace))

    def policy_target(self, terms: Sequence[Term], chances: Floats, trace: float) -> Target:
        """The same for another policy, whose `chances` of the logged actions weigh the rows.

        They also cut the trace, as in tree backup (Precup, Sutton and Singh, 2000).
        """
        features = self._features(terms)
        values, td_errors = self._evaluate(features, features.phi * chances)
        decays = self.gamma * trace * np.roll(chances, -1)
        return Target(values + self.rows.sum_to_come(td_errors, decays), chances)

    def contrast_target(self, terms: Sequence[Term], is_taken: Mask) -> Target:
        """The advantage of one action, as the R-learner (Nie and Wager, 2021) poses it.

        With c its indicator less its chance in the state, TD errors are c times that advantage.
        """
        features = self._features(terms)
        chances = least_squares(features.phi, dense(is_taken)) @ features.phi
        surprises = is_taken - chances.clip(_MIN_CHANCE, 1 - _MIN_CHANCE)
        _, td_errors = self._evaluate(features, features.phi)
        return Target(td_errors / surprises, surprises**2)

    def horizon_target(self, terms: Sequence[Term], gamma: float, horizon: int) -> Target:
        """The returns of `horizon` steps. Regressions on `terms` complete the cut-off ones."""
        features = self._features(terms)
        phi = features.phi
        ends = np.flatnonzero(self.rows.is_last)
        completing = gamma * np.linalg.solve(ridged(phi @ phi.T), features.phi_next[:, ends])

        def regress(targets: Floats) -> Floats:
            """With a whole trace, V cancels except after an episode's last row."""
            bootstrap = np.zeros(len(self.rows))
            bootstrap[ends] = (phi @ targets) @ completing
            return bootstrap

        return Target(horizon_returns(self.rows, regress, decay=gamma, horizon=horizon))

    def _eligibility(self, features: _Features, trace: float) -> Floats:
        phi = features.phi
        return self.rows.sum_so_far(phi.T, self.gamma * trace).T if trace else phi

    def _lstd(self, features: _Features, instruments: Floats) -> Floats:
        """The weights whose TD errors are orthogonal to the `instruments`."""
        matrix = instruments @ features.phi.T - self.gamma * (instruments @ features.phi_next.T)
        matrix += _RIDGE * len(self.rows) * np.eye(len(matrix))
        weights: Floats = np.linalg.lstsq(matrix, instruments @ self.rows.rewards)[0]
        return weights

    def _evaluate(self, features: _Features, instruments: Floats) -> tuple[Floats, Floats]:
        """The value and the TD error of each row under those weights."""
        weights = self._lstd(features, instruments)
        values = weights @ features.phi
        return values, self.rows.rewards + self.gamma * (weights @ features.phi_next) - values

    def _features(self, terms: Sequence[Term]) -> _Features:
        """They are kept, since the targets take turns on the same terms."""
        if self._latest and self._latest.terms == terms:
            return self._latest
        self._latest = None
        phi = np.empty((1 + len(terms), len(self.rows)))
        phi_next = np.empty_like(phi)
        phi[0] = phi_next[0] = 1
        scales = np.empty(len(terms))
        for part in row_slices(len(terms), len(self.rows)):
            values = term_values(terms[part], self.states, out=phi[1:][part])
            next_values = term_values(terms[part], self.next_states, out=phi_next[1:][part])
            means = values.mean(axis=1, keepdims=True)
            values -= means
            next_values -= means
            scales[part] = reciprocal(np.sqrt(np.vecdot(values, values) / len(self.rows)))
            values *= scales[part, None]
            next_values *= scales[part, None]
        phi_next[:, self.rows.terminated] = 0
        self._latest = _Features(list(terms), phi, phi_next, scales)
        return self._latest
