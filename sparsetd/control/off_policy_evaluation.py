"""Off-policy evaluation by LSTDQ, the direct method with linear features (Duan et al., 2020).

The estimate is the mean of V over the initial states. `evaluation_system` solves for V, `occupancy`
for the importance weights, and `support_checks` gives the overlap. The variance is by the delta
method, as for state values.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Mask
from sparsetd.control.empirical_mdp import EmpiricalMdp
from sparsetd.control.evaluation_system import EvaluationSystem
from sparsetd.control.occupancy import IMPROPER_POLICY, estimate_occupancy
from sparsetd.control.policy import Policy
from sparsetd.control.support_checks import NEGLIGIBLE_PROBABILITY, Overlap, fallback_loss
from sparsetd.control.training_set import TrainingSet, representation_of
from sparsetd.errors import FitError
from sparsetd.inference.delta_method import ClusterTotals


class ImproperPolicyError(FitError):
    """At γ = 1, the data shows beyond doubt that the policy may never end an episode."""


@dataclass(frozen=True)
class Evaluation:
    """A policy's estimated value on one empirical MDP."""

    estimate: float
    totals: ClusterTotals
    values: Floats
    """V at each decision point."""
    occupancy: Floats
    """The discounted number of times that an episode of the policy is at each decision point."""
    is_reduced: bool
    """Whether the rows were too few for all features, so that only the selected ones were used."""
    overlap: Overlap = field(default_factory=Overlap)
    fallback_loss: float = 0
    """About how much the estimate loses where the logged policy stands in."""


class OffPolicyEvaluator:
    """Evaluates policies on the rows of `mdp`.

    The logged policy's state values are estimated first. They are the reference for any other
    policy, so they stand in wherever that policy leaves the data. `training` is the whole dataset.
    """

    def __init__(self, training: TrainingSet, mdp: EmpiricalMdp, selected_features: Mask) -> None:
        if not mdp.data.is_initial[mdp.rows].any():
            raise FitError("Some fold has no first state; add episodes.")
        self._training = training
        self._mdp = mdp
        self._representation = representation_of(mdp.data.states)
        self._selected_features = selected_features
        self.logged = self._evaluate_logged_policy()

    def evaluate(self, policy: Policy) -> Evaluation:
        mdp = self._mdp
        policy = _on_visited_points(mdp, replace(policy, data=mdp.data))
        if not mdp.data.labels:  # The only policy is the logged one, which cannot leave the data.
            return self._evaluate(mdp, policy, self.logged.values)
        policy, trap_probabilities = self._representation.without_traps(mdp, policy)
        evaluation = self._evaluate(mdp, policy, self.logged.values)
        if evaluation.occupancy @ trap_probabilities > NEGLIGIBLE_PROBABILITY:
            raise ImproperPolicyError(IMPROPER_POLICY)
        covers = self._training.behaviour.covers
        overlap = self._representation.overlap(mdp, policy, evaluation.occupancy, covers)
        loss = fallback_loss(overlap, evaluation.estimate - self.logged.estimate)
        return replace(evaluation, overlap=overlap, fallback_loss=loss)

    def _evaluate_logged_policy(self) -> Evaluation:
        """LSTD on the states alone, with the best constant value as the reference."""
        data = self._mdp.data.without_actions
        n_states = len(data.states)
        mdp = EmpiricalMdp(data, self._mdp.rows)
        mdp.make_absorbing(self._mdp.absorbing)
        policy = Policy.deterministic(data, data.points, np.zeros(n_states, int))
        level = data.problem.constant_value if data.states.spans_constant else 0.0
        return self._evaluate(mdp, _on_visited_points(mdp, policy), np.full(n_states, level))

    def _evaluate(self, mdp: EmpiricalMdp, policy: Policy, reference: Floats) -> Evaluation:
        # A state that is absorbing in all the data, and not just in these rows, ends an episode.
        is_terminal_state = self._training.mdp.absorbing
        system = EvaluationSystem(mdp, policy, self._selected_features)
        with np.errstate(all="ignore"):  # A singular system is caught by the size of its weights.
            occupancy = estimate_occupancy(system, is_terminal_state)
            solution = system.solve_values(np.where(is_terminal_state, 0, reference))
        is_initial = mdp.data.is_initial[mdp.rows]
        initial_values = solution.values[policy.points.current[mdp.rows[is_initial]]]
        totals = ClusterTotals.of_rows(
            mdp.data.clusters[mdp.rows],
            importance_weights=occupancy.importance_weights,
            td_errors=solution.td_errors,
            leverage=self._representation.leverage(mdp, system.is_reduced)[mdp.pair_of_row],
            fitted=solution.q[mdp.pair_of_row],
            rewards=mdp.data.rewards[mdp.rows],
            is_initial=is_initial,
            initial_values=initial_values,
        )
        return Evaluation(
            estimate=float(initial_values.mean()),
            totals=totals,
            values=solution.values,
            occupancy=occupancy.by_point,
            is_reduced=system.is_reduced,
        )


def _on_visited_points(mdp: EmpiricalMdp, policy: Policy) -> Policy:
    """`policy` at the decision points that the MDP's rows touch, which spares work elsewhere."""
    points = policy.points
    is_visited = np.zeros(len(points), bool)
    is_visited[points.current[mdp.rows]] = True
    is_visited[points.next[mdp.rows]] = True
    return policy if is_visited.all() else policy.restricted_to(is_visited)
