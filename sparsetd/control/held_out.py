"""Sample splitting: a policy is evaluated only on rows that it was not learned from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd._utils.threads import thread_map
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.fingerprint import begins_with, overlaps
from sparsetd.control.off_policy_evaluation import (
    Evaluation,
    ImproperPolicyError,
    OffPolicyEvaluator,
)
from sparsetd.control.policy import Policy
from sparsetd.control.pooling import pool_folds
from sparsetd.control.training_set import TrainingSet, representation_of
from sparsetd.errors import FitError
from sparsetd.inference.estimates import LinearizedEstimate, SamplingError
from sparsetd.predict.provenance import HeldOutValue, Provenance

_MIN_THREADED_ENTRIES = 1 << 18
"""With fewer rows times features, starting threads costs more than it saves."""

_NOT_HELD_OUT = (
    "That model was fitted to some of these very rows, which would flatter its policy. Measure it "
    'on other episodes, or fit policy "optimal" here, which holds some out.'
)


@dataclass(frozen=True)
class HeldOutFold:
    """Some rows, and a policy that was not learned from them."""

    rows: Indices
    policy: Policy | None
    """None is the logged policy."""
    selected_features: Mask
    """The columns of x(s) to evaluate on, if the rows are too few for all."""


def unseen_rows(data: DecisionData, provenance: Provenance | None) -> Indices | LinearizedEstimate:
    """The rows on which a policy may be evaluated or, if there are none, what is known without.

    If an earlier model recommends the policy, `provenance` tells which rows that model has seen.
    """
    if provenance is None:
        return np.arange(data.n_rows)
    fingerprint = provenance.fingerprint
    n_seen = fingerprint.n_rows if begins_with(data, fingerprint) else 0
    if n_seen == data.n_stored_rows:
        is_same_problem = (provenance.gamma, provenance.n_imputed) == (data.gamma, data.n_imputed)
        if provenance.held_out is not None and is_same_problem:
            return from_record(provenance.held_out)
        return LinearizedEstimate(reason=_NOT_HELD_OUT)
    if overlaps(data, fingerprint, first_row=n_seen):
        return LinearizedEstimate(reason=_NOT_HELD_OUT)
    return _rows_after(data, n_seen) if n_seen else np.arange(data.n_rows)


def evaluate_folds(
    training: TrainingSet, folds: Sequence[HeldOutFold]
) -> tuple[LinearizedEstimate, list[Floats]]:
    """The pooled estimate from the first view of the data that gives one.

    Folds are weighted by their numbers of initial states. Also returns the weighted occupancy of
    each fold's policy, or an empty list if there is no estimate.
    """
    data = training.data
    n_initial = np.array([np.count_nonzero(data.is_initial[fold.rows]) for fold in folds])
    weights = n_initial / max(n_initial.sum(), 1)
    for view in data.evaluation_views:
        evaluate = functools.partial(_evaluate_fold, training, view)
        try:
            evaluations = thread_map(evaluate, folds, is_worth_threads(data))
        except ImproperPolicyError as error:  # Other features could only hide this.
            return LinearizedEstimate(reason=str(error)), []
        except FitError as error:
            pooled = LinearizedEstimate(reason=str(error))
            continue
        pooled = pool_folds(data.problem, evaluations, weights)
        if pooled.estimate is not None:
            weighted = zip(evaluations, weights, strict=True)
            return pooled, [evaluation.occupancy * weight for evaluation, weight in weighted]
    return pooled, []


def is_worth_threads(data: DecisionData) -> bool:
    return data.n_rows * data.states.n_features > _MIN_THREADED_ENTRIES


def to_record(value: LinearizedEstimate) -> HeldOutValue:
    """`value` for a model's file, with the influences summed into the few dozen groups."""
    error = value.error
    return HeldOutValue(
        estimate=value.estimate,
        reason=value.reason,
        support=value.support,
        error_terms=[*error.group_influence.tolist(), error.unpaired],
        n_clusters=error.n_clusters,
        standard_error=error.standard_error,
        dof=error.dof,
        margin_above=value.margin_above,
        margin_below=value.margin_below,
    )


def from_record(record: HeldOutValue) -> LinearizedEstimate:
    *influence, unpaired = record.error_terms or [0]
    error = SamplingError.of(np.array(influence), record.n_clusters, unpaired)
    if record.standard_error is not None and record.dof is not None:
        error = replace(error, standard_error=record.standard_error, dof=record.dof)
    return LinearizedEstimate(
        estimate=record.estimate,
        error=error,
        reason=record.reason,
        support=record.support,
        margin_above=record.margin_above,
        margin_below=record.margin_below,
    )


def _evaluate_fold(training: TrainingSet, view: DecisionData, fold: HeldOutFold) -> Evaluation:
    if view is training.data and len(fold.rows) == view.n_rows:
        mdp = training.mdp
    else:
        mdp = representation_of(view.states).empirical_mdp(view, fold.rows)
    evaluator = OffPolicyEvaluator(training, mdp, fold.selected_features)
    return evaluator.logged if fold.policy is None else evaluator.evaluate(fold.policy)


def _rows_after(data: DecisionData, n_seen: int) -> Indices:
    """The stored rows after the first `n_seen`, and the open steps that follow those rows."""
    rows = np.arange(n_seen, data.n_rows)
    follows_new_row = np.isin(rows, data.next_row[n_seen : data.n_stored_rows])
    return rows[(rows < data.n_stored_rows) | follows_new_row]
