"""Sample splitting: a policy is evaluated only on rows that it was not learned from."""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.fingerprint import begins_with, overlaps
from sparsetd.data.labels import sorted_order
from sparsetd.data.revisions import Revisions
from sparsetd.estimation.preparation import RevisedProblem
from sparsetd.inference.estimates import LinearizedEstimate, SamplingError
from sparsetd.predict.provenance import DatasetFingerprint, HeldOutValue, Provenance

NOT_HELD_OUT = (
    "That model was fitted to some of these very rows, which would flatter its policy. Measure it "
    'on other episodes, or fit policy "optimal" here, which holds some out.'
)


def unseen_rows(data: DecisionData, provenance: Provenance | None) -> Indices | LinearizedEstimate:
    """The rows on which a policy may be evaluated or, if there are none, what is known without.

    If an earlier model recommends the policy, `provenance` tells which rows that model has seen.
    """
    if provenance is None:
        return np.arange(data.n_rows)
    fingerprint = provenance.fingerprint
    is_seen = _seen_rows(data, fingerprint)
    if is_seen.all():
        has_same_rows = fingerprint.n_rows == len(is_seen) and begins_with(data, fingerprint)
        is_same_problem = (provenance.gamma, provenance.n_imputed) == (data.gamma, data.n_imputed)
        record = provenance.held_out
        if record and record.is_checked and has_same_rows and is_same_problem:
            return from_record(record)
        return LinearizedEstimate(reason=NOT_HELD_OUT)
    after_last_seen = int(np.flatnonzero(is_seen).max(initial=-1)) + 1
    if overlaps(data, fingerprint, first_row=after_last_seen):
        return LinearizedEstimate(reason=NOT_HELD_OUT)
    return _other_rows(data, is_seen) if is_seen.any() else np.arange(data.n_rows)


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
        is_checked=True,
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


def _seen_rows(data: DecisionData, fingerprint: DatasetFingerprint) -> Mask:
    """The stored rows that the fingerprint's model saw, if it was fitted to this dataset earlier.

    A step that was withdrawn and stored anew counts as seen.
    """
    problem = data.problem
    if isinstance(problem, RevisedProblem):
        ranks = np.argsort(sorted_order(problem.layout.actions or []))
        rank_of_code = np.append(ranks, -1)  # The last entry is for a log without actions.
        for revision in Revisions.of(problem.stored).of_size(fingerprint.n_rows):
            actions = rank_of_code[revision.action_codes]
            if begins_with(replace(data, actions=actions, rewards=revision.rewards), fingerprint):
                return revision.has_step
    n_seen = fingerprint.n_rows if begins_with(data, fingerprint) else 0
    return np.arange(data.n_stored_rows) < n_seen


def _other_rows(data: DecisionData, is_seen: Mask) -> Indices:
    """The stored rows that were not seen, and the open steps that follow those rows."""
    new_rows = np.flatnonzero(~is_seen)
    successors = data.next_row[new_rows]
    return np.union1d(new_rows, successors[successors >= data.n_stored_rows])
