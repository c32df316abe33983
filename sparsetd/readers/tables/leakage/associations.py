"""Columns that never change within an episode and are very closely tied to how it turns out.

That may be a leak, or a strong predictor that was known from the start, so it earns only a warning.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.layout import Column, Leak
from sparsetd.data.transitions import Transitions
from sparsetd.readers.tables.leakage.ranks import centred_ranks

_MIN_EPISODES = 8
"""In fewer episodes any association may be chance."""

_MIN_MEAN_LENGTH = 1.5
"""Where most episodes have one transition, every column is constant within them."""

_PROBED_TRANSITIONS = 200
"""A look at this many rules out most columns, and spares them a pass over all rows."""

_MAX_UNEXPLAINED_SHARE = 0.1
_MIN_SHARE_OF_ATTAINABLE = 0.97
"""How close an association must be, by groups and by order, to be more than a good predictor."""

_MIN_ATTAINABLE_CORRELATION = 0.3
"""Where ties allow no more than this, even a perfect ordering tells little."""

_MIN_ORDERED_LEVELS = 3
"""Two values have no order beyond the groups that they form."""

_MIN_LOG_ARRANGEMENTS = 7
"""With e⁷ arrangements of the outcomes, luck hits a given one less than once in a thousand."""


@dataclass(frozen=True)
class _Outcome:
    """One way to describe how episodes turn out."""

    leak: Leak
    """What a column gives away if it predicts this."""
    values: Floats
    """For each episode."""


def flag_associated_columns(columns: list[Column], batch: Transitions) -> list[Column]:
    """The columns, with `gives_away` set on those that all but determine a length or an ending."""
    columns = list(columns)
    ends = np.sort(batch.episodes.ends)
    if len(ends) < _MIN_EPISODES or batch.n < _MIN_MEAN_LENGTH * len(ends):
        return columns
    starts = np.append(0, ends[:-1] + 1)
    constant_columns = list(_constant_columns(batch.phi.states, batch.phi.rows, starts))
    outcomes = _outcomes(batch, ends) if constant_columns else []
    for j, values in constant_columns:
        column = columns[j]
        for outcome in outcomes:
            if _predicts(values, outcome.values, is_ordered=column.kind == "number"):
                leak = column.gives_away or outcome.leak
                columns[j] = column.model_copy(update={"gives_away": leak})
                break
    return columns


def _outcomes(batch: Transitions, ends: Indices) -> list[_Outcome]:
    """Each episode's length, whether it terminated and, if that is a verdict, its last reward."""
    outcomes = [
        _Outcome("length", batch.episodes.step[ends].astype(float)),
        _Outcome("ending", batch.terminated[ends].astype(float)),
    ]
    # Where earlier rewards vary too, a plan may well fix every payment, the last one included.
    earlier_rewards = np.delete(batch.rewards, ends)
    if not len(earlier_rewards) or np.ptp(earlier_rewards) == 0:
        outcomes.append(_Outcome("ending", batch.rewards[ends]))
    return outcomes


def _constant_columns(
    states: Floats, rows: Indices, starts: Indices
) -> Iterator[tuple[int, Floats]]:
    """Each column that never changes within an episode, and its value in each; ∞ for a blank.

    `rows` are the states of the transitions in order, and `starts` the first transition of each
    episode.
    """
    is_later = np.ones(len(rows), bool)
    is_later[starts] = False
    later = np.flatnonzero(is_later)
    probes = later[:: max(1, len(later) // _PROBED_TRANSITIONS)]
    may_be_constant = _equal(states[rows[probes]], states[rows[probes - 1]]).all(axis=0)
    for j in np.flatnonzero(may_be_constant).tolist():
        values = states[rows, j]
        if (_equal(values[1:], values[:-1]) | ~is_later[1:]).all():
            yield j, np.nan_to_num(values[starts], nan=np.inf)


def _equal(x: Floats, y: Floats) -> Mask:
    """x == y, with NaN equal to NaN."""
    return np.asarray((x == y) | (np.isnan(x) & np.isnan(y)))


def _predicts(values: Floats, outcome: Floats, is_ordered: bool) -> bool:
    """Whether `values` all but determine the ranks of `outcome`, as groups or by their order."""
    outcome_ranks = centred_ranks(outcome)
    if not outcome_ranks.any():
        return False
    _, group, group_sizes = np.unique(values, return_inverse=True, return_counts=True)
    has_order = is_ordered and len(group_sizes) >= _MIN_ORDERED_LEVELS
    is_close = _groups_explain(outcome_ranks, group, group_sizes) or (
        has_order and _order_explains(outcome_ranks, centred_ranks(values))
    )
    return is_close and _log_arrangements(outcome) > _MIN_LOG_ARRANGEMENTS


def _groups_explain(ranks: Floats, group: Indices, group_sizes: Indices) -> bool:
    """Whether a one-way analysis of variance leaves little of the centred `ranks` unexplained.

    For n ranks in g groups that share is [SS_within / (n − g)] / [SS_total / (n − 1)], which is one
    less the adjusted R². The groups must hold two ranks on average.
    """
    n = len(ranks)
    n_groups = len(group_sizes)
    if not 1 < n_groups <= n // 2:
        return False
    ss_total = float(ranks @ ranks)
    ss_between = float(np.bincount(group, ranks) ** 2 @ (1 / group_sizes))
    ss_within = max(ss_total - ss_between, 0)
    return ss_within / (n - n_groups) < _MAX_UNEXPLAINED_SHARE * ss_total / (n - 1)


def _order_explains(outcome_ranks: Floats, value_ranks: Floats) -> bool:
    """Whether Spearman's correlation is close to the most that the ties allow.

    An outcome with ties cannot correlate fully, so the yardstick is the correlation of the two sets
    of centred ranks when both are sorted, in the same direction or in opposite ones.
    """
    cross_product = value_ranks @ outcome_ranks
    aligned_ranks = outcome_ranks if cross_product > 0 else -outcome_ranks
    attainable = abs(float(np.sort(value_ranks) @ np.sort(aligned_ranks)))
    scale = math.sqrt(float(outcome_ranks @ outcome_ranks) * float(value_ranks @ value_ranks))
    if attainable / scale <= _MIN_ATTAINABLE_CORRELATION:
        return False
    return bool(abs(cross_product) > _MIN_SHARE_OF_ATTAINABLE * attainable)


def _log_arrangements(outcome: Floats) -> float:
    """log(n! / ∏ nᵢ!): in how many ways the outcomes, nᵢ of each value, can be put in order."""
    _, counts = np.unique(outcome, return_counts=True)
    return math.lgamma(len(outcome) + 1) - sum(math.lgamma(count + 1) for count in counts.tolist())
