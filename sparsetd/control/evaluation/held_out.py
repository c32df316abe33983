"""Sample splitting: a policy is evaluated only on rows that it was not learned from."""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Indices
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.fingerprint import begins_with, overlaps
from sparsetd.inference.estimates import LinearizedEstimate, SamplingError
from sparsetd.predict.provenance import HeldOutValue, Provenance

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
    n_seen = fingerprint.n_rows if begins_with(data, fingerprint) else 0
    if n_seen == data.n_stored_rows:
        is_same_problem = (provenance.gamma, provenance.n_imputed) == (data.gamma, data.n_imputed)
        if provenance.held_out and provenance.held_out.is_checked and is_same_problem:
            return from_record(provenance.held_out)
        return LinearizedEstimate(reason=NOT_HELD_OUT)
    if overlaps(data, fingerprint, first_row=n_seen):
        return LinearizedEstimate(reason=NOT_HELD_OUT)
    return _rows_after(data, n_seen) if n_seen else np.arange(data.n_rows)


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


def _rows_after(data: DecisionData, n_seen: int) -> Indices:
    """The stored rows after the first `n_seen`, and the open steps that follow those rows."""
    rows = np.arange(n_seen, data.n_rows)
    follows_new_row = np.isin(rows, data.next_row[n_seen : data.n_stored_rows])
    return rows[(rows < data.n_stored_rows) | follows_new_row]
