"""A fit of action values in the user's terms: weights on φ, provenance, stability and path."""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.fingerprint import fingerprint_of
from sparsetd.control.evaluation.held_out import to_record
from sparsetd.control.lstdq_problem import LstdqProblem
from sparsetd.control.policy import Policy
from sparsetd.control.q_fit import QFit
from sparsetd.estimation.fixed_point import Hyperparameters, TdSolution
from sparsetd.inference.estimates import LinearizedEstimate
from sparsetd.predict.network import Network
from sparsetd.predict.provenance import Provenance
from sparsetd.selection.tuning import PathPoint, TuningResult, chosen_point, with_final_point


def regressor_on_features(problem: LstdqProblem, fit: QFit) -> Floats | Network:
    """Q as a function of the user's φ: a network, or a row of weights for each action."""
    data = problem.training.data
    if isinstance(fit.model, Network):
        return replace(fit.model, input_weights=data.states.to_weights(fit.model.input_weights))
    weights, _ = problem.reported_weights(fit.model.weights)
    return weights.reshape(data.n_actions, -1)


def provenance_of(policy: Policy, cross_fitted: LinearizedEstimate | None) -> Provenance:
    """`cross_fitted` is the value of a learned policy, or None if the policy was given."""
    data = policy.data
    points = policy.points
    point_frequencies = np.bincount(points.current, minlength=len(points)) / data.n_rows
    return Provenance(
        labels=data.labels,
        declared=data.problem.layout.actions or [],
        greedy=cross_fitted is not None or not data.labels,
        fingerprint=fingerprint_of(data),
        gamma=data.gamma,
        logged=(np.bincount(data.actions, minlength=data.n_actions) / data.n_rows).tolist(),
        chosen=(point_frequencies @ policy.probabilities).tolist(),
        agreement=float(policy.chance_of_logged.mean()),
        held_out=None if cross_fitted is None else to_record(cross_fitted),
        n_imputed=data.n_imputed,
    )


def state_value_weights(policy: Policy, q: Floats) -> Floats:
    """The least-squares regression of Σ_a π(a | s)·Q(s, a) on φ(s), since a query has no π."""
    data = policy.data
    states = data.states
    live = states.standardizer.live
    row_values = policy.expectation(q)[policy.points.current]
    value_sums = np.bincount(states.current, row_values, len(states))
    coefficients = np.zeros(states.n_features)
    if len(live):
        gram = data.problem.gram_system()
        gram.b = np.zeros(len(gram.b))
        gram.b[live] = (value_sums @ states.features)[: len(live)]
        coefficients[: len(live)] = gram.solve_unpenalised(live).x
    return states.to_weights(coefficients)


def stability_by_action(data: DecisionData, tuning: TuningResult | None) -> Floats | None:
    """For each action and feature, the share of the folds that selected it, shared or not."""
    if tuning is None or tuning.stability is None:
        return None
    live = data.states.standardizer.live
    by_block = tuning.stability.reshape(data.n_actions + 1, -1)
    stability = np.ones((data.n_actions, len(data.problem.names)))
    stability[:, live] = np.maximum(by_block[0], by_block[1:])[:, : len(live)]
    return stability


def regularisation_path(
    problem: LstdqProblem,
    hyperparameters: Hyperparameters,
    solution: TdSolution,
    tuning: TuningResult | None,
) -> list[PathPoint]:
    """The candidates that tuning compared, with the final weights at the chosen one."""
    final = chosen_point(problem, hyperparameters, solution)
    return [final] if tuning is None else with_final_point(tuning.path, final)
