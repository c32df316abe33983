"""A fit of action values: choose λ, learn or evaluate a policy, and compare it with a baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.control.cross_fitting import LearnedPolicy, cross_fit
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.diagnostics import diagnose_actions
from sparsetd.control.evaluation.comparison import compare
from sparsetd.control.evaluation.policy_evaluation import Contender, PolicyEvaluation
from sparsetd.control.learning import GreedyFit
from sparsetd.control.lstdq_design import design_class
from sparsetd.control.lstdq_folds import LstdqFolds
from sparsetd.control.lstdq_problem import LstdqProblem
from sparsetd.control.methods import fit_q
from sparsetd.control.neural_q import DEFAULT_HIDDEN
from sparsetd.control.policy import Policy
from sparsetd.control.report import (
    provenance_of,
    regressor_on_features,
    regularisation_path,
    stability_by_action,
    state_value_weights,
)
from sparsetd.control.target_policies import PolicyModels, target_policy
from sparsetd.control.training_set import ControlTask, TrainingSet
from sparsetd.errors import Diagnostic, FitError, InputError
from sparsetd.estimation.fixed_point import Hyperparameters, given_hyperparameters
from sparsetd.estimation.problem import Problem
from sparsetd.inference.estimates import LinearizedEstimate
from sparsetd.inference.policy_value import PolicyValue
from sparsetd.options.fit import FitOptions
from sparsetd.options.policy import PolicyOptions
from sparsetd.predict.action_values import ActionValues
from sparsetd.predict.network import Network
from sparsetd.result.fit_result import FitResult
from sparsetd.selection.tuning import TuningResult, tune


@dataclass(frozen=True)
class _PolicyFit:
    """The action values of a learned or given policy."""

    tuning: TuningResult | None
    """None if λ was not chosen."""
    hyperparameters: Hyperparameters
    candidates: list[LearnedPolicy]
    """One, or else the optimal policy and the cautious one."""


def fit_actions(
    problem: Problem, models: PolicyModels, progress: Callable[[float], None]
) -> FitResult:
    """Fit the action values that the options ask for. `models` are those that they name by id."""
    data = DecisionData.of(problem)
    options = _resolve_options(data)
    task = ControlTask.of(replace(data, problem=replace(problem, options=options)))
    training = TrainingSet(task, task.mdp)
    data = training.data
    target = contender_of(data, options.policy, models)
    baseline = contender_of(data, options.baseline, models)

    # To learn, λ is chosen for the logged policy: a greedy one has already fitted the noise that
    # the folds should measure.
    policy = training.logged_policy
    if target.policy is not None:
        policy = training.behaviour.complete(target.policy)
    lstdq_problem = LstdqProblem.of(training, policy)
    if options.policy == "optimal":
        fit = _learn_policy(lstdq_problem, progress)
    else:
        fit = _fit_given_policy(lstdq_problem, target, progress)

    contenders = [candidate.contender for candidate in fit.candidates]
    if options.policy in (None, options.baseline):
        baseline = contenders[0]
    evaluation = PolicyEvaluation(problem, data, list(dict.fromkeys([*contenders, baseline])))
    is_first = len(contenders) == 1 or evaluation.prefers(*contenders)
    chosen = fit.candidates[0 if is_first else -1]
    ours, theirs = evaluation.pair(chosen.contender, baseline)
    held_out = (ours.by_state_values or ours.off_policy) if options.policy == "optimal" else None
    return _result(lstdq_problem, fit, chosen.fit, compare(data.problem, ours, theirs), held_out)


def _resolve_options(data: DecisionData) -> FitOptions:
    """The options, checked against the data and with the defaults that depend on it."""
    options = data.problem.options
    if options.method == "q_learning" and not data.states.tabular:
        raise InputError(
            'q_learning needs a feature for each state; use the basis "one_hot", or fitted_q.'
        )
    changes: dict[str, object] = {}
    if options.policy is None and data.labels:
        changes["policy"] = "optimal"
    if options.iterates_values:
        changes["relax"] = 0.0
    if options.regressor == "mlp":
        changes["hidden"] = options.hidden or DEFAULT_HIDDEN
    default_alpha = design_class(data.states).default_alpha
    if options.tunes_lambda and options.given_alpha is None and default_alpha is not None:
        changes["alpha"] = default_alpha
        changes["relax"] = options.relax or 0.0
    return options.model_copy(update=changes)


def contender_of(
    data: DecisionData, option: PolicyOptions | str | None, models: PolicyModels
) -> Contender:
    """The policy that an option describes; the logged one for "logged" and "optimal"."""
    if not isinstance(option, PolicyOptions):
        return Contender(None)
    policy = target_policy(data, option, models)
    action_values = None if option.model_id is None else models[option.model_id].actions
    return Contender(policy, action_values.provenance if action_values else None)


def _fit_given_policy(
    problem: LstdqProblem, target: Contender, progress: Callable[[float], None]
) -> _PolicyFit:
    """Fit Q of the problem's policy."""
    tuning = tune(problem, progress, LstdqFolds) if problem.options.tunes_lambda else None
    hyperparameters = given_hyperparameters(problem) if tuning is None else tuning.hyperparameters
    fit = GreedyFit(problem.training, fit_q(problem.training, problem.policy, hyperparameters))
    return _PolicyFit(tuning, hyperparameters, [LearnedPolicy(fit, target)])


def _learn_policy(problem: LstdqProblem, progress: Callable[[float], None]) -> _PolicyFit:
    """Choose λ on `problem`, then learn a policy and cross-fit its value."""
    options = problem.options
    needs_no_penalty = problem.training.task.is_deterministic and options.lambda_ is None
    tuning = None
    if options.tunes_lambda and not needs_no_penalty:
        tuning = tune(problem, lambda done: progress(done / 2), LstdqFolds)
    hyperparameters = given_hyperparameters(problem) if tuning is None else tuning.hyperparameters
    # Under an L1 penalty a greedy policy's equation may have no solution. A linear one has.
    has_l1 = hyperparameters.lam * hyperparameters.alpha > 0
    may_drop_l1 = has_l1 and options.lambda_ is None and not options.iterates_values
    try:
        learned = cross_fit(
            problem.training,
            hyperparameters,
            lambda done: progress(0.5 + done / 2),
            raise_fold_errors=may_drop_l1,
        )
        return _PolicyFit(tuning, hyperparameters, learned)
    except FitError:
        if not may_drop_l1:
            raise
    return _learn_without_l1(problem, failed_lambda=hyperparameters.lam)


def _learn_without_l1(problem: LstdqProblem, failed_lambda: float) -> _PolicyFit:
    """Learn with a ridge penalty or, if the options fix α, with no penalty."""
    options = problem.options
    changes = {"alpha": 0.0, "relax": 0.0} if options.given_alpha is None else {"lambda_": [0.0]}
    linear_problem = replace(problem, options=options.model_copy(update=changes))
    tuning = tune(linear_problem, lambda _: None, LstdqFolds)
    diagnostic = Diagnostic(
        "no_selection",
        f"At the best lambda, {failed_lambda:.3g}, some greedy policy's equation has no "
        "solution, so the fit does without the L1 penalty and selects no features.",
    )
    tuning = replace(tuning, diagnostics=[*tuning.diagnostics, diagnostic])
    learned = cross_fit(
        problem.training, tuning.hyperparameters, lambda _: None, raise_fold_errors=False
    )
    return _PolicyFit(tuning, tuning.hyperparameters, learned)


def _result(
    problem: LstdqProblem,
    fit: _PolicyFit,
    chosen: GreedyFit,
    policy_value: PolicyValue,
    held_out: LinearizedEstimate | None,
) -> FitResult:
    training = chosen.training
    problem = replace(problem, training=training)
    q_fit = chosen.q_fit
    greedy_actions, support = training.constraint.greedy_actions_and_rule(q_fit.q)
    policy = problem.policy
    if problem.options.policy == "optimal":
        policy = Policy.deterministic(training.data, training.data.points, greedy_actions)
    actions = ActionValues(
        provenance=provenance_of(policy, held_out),
        model=regressor_on_features(problem, q_fit),
        cells=training.task.partition.cells,
        support=support,
    )
    feature_weights: Floats = np.empty((0, len(problem.names)))
    kkt_residual = None
    path = []
    if not (isinstance(q_fit.model, Network) or isinstance(actions.model, Network)):
        feature_weights = training.lstdq.design.reportable_weights(actions.model)
        kkt_residual = q_fit.model.residual
        path = regularisation_path(problem, fit.hyperparameters, q_fit.model, fit.tuning)
    return FitResult(
        options=problem.options,
        hyperparameters=fit.hyperparameters,
        state_weights=state_value_weights(policy, q_fit.q),
        feature_weights=feature_weights,
        stability=stability_by_action(training.data, fit.tuning),
        kkt_residual=kkt_residual,
        path=path,
        policy_value=policy_value,
        diagnostics=[
            *(fit.tuning.diagnostics if fit.tuning else ()),
            *q_fit.diagnostics,
            *diagnose_actions(problem, chosen, policy_value),
        ],
        actions=actions,
    )
