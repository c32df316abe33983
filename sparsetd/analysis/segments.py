"""The policy's value by a column of the first state: a subgroup analysis.

Each segment is valued on its own episodes, by the estimators of the model's `policy_value`. So the
result does not rest on the model having found the column, and the segments' errors are independent.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from sparsetd.analysis.first_states import find_column, first_values
from sparsetd.analysis.segment_labels import Segmentation
from sparsetd.analysis.segment_values import SegmentValue, Valuer, valuer_of
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data.diagnostics import diagnose_leaks
from sparsetd.data.layout import Data
from sparsetd.errors import Diagnostic, FitError, quoted
from sparsetd.estimation.preparation import FittedBasis, prepare
from sparsetd.estimation.problem import Problem
from sparsetd.inference.estimates import LinearizedEstimate, ValueEstimate
from sparsetd.inference.policy_value import PolicyValue, has_first_states, too_few_first_states
from sparsetd.options.fit import FitOptions
from sparsetd.predict.value_function import ValueFunction
from sparsetd.statistics.groups import MIN_GROUPS

_MAX_PAIRED_SEGMENTS = 4
"""So many segments make six pairs. More are each compared with the largest alone."""

_NO_FIRST_STATES = (
    "The data is one trajectory or loose transitions, so it has no first states to segment. Send "
    "the id of each row's episode."
)


@dataclass(frozen=True)
class Segment:
    """The episodes that start with one value of the column, or in one band of values."""

    label: str
    """The value or the band, as text."""
    n_episodes: int
    """How many episodes start in it."""
    estimate: float | None = None
    """The policy's mean value in these episodes."""
    interval: tuple[float, float] | None = None
    """Its confidence interval at level 1 − `delta`."""
    reason: str | None = None
    """Why there is no estimate, or no interval."""
    extrapolated: float | None = None
    """The share of the logged policy's value that lies beyond the steps that were observed."""
    baseline: ValueEstimate | None = None
    """Where a policy is compared with another, the other's value in these episodes."""
    gain: ValueEstimate | None = None
    """The policy's value less the baseline's."""


@dataclass(frozen=True)
class Difference:
    """The value of the segment `label` less that of the segment `versus`."""

    label: str
    """The segment that is compared."""
    versus: str
    """The segment that it is compared with."""
    estimate: float | None = None
    """The first one's value less the second's."""
    interval: tuple[float, float] | None = None
    """The intervals of all differences hold together with probability 1 − `delta`."""
    reason: str | None = None
    """Why there is no estimate, or no interval."""


@dataclass(frozen=True)
class Segments:
    """The policy's value in each segment, or the reason why there are none."""

    by: str | None
    """The column that divides the episodes."""
    segments: list[Segment] = field(default_factory=list)
    """One for each value of the column, or band of values."""
    differences: list[Difference] = field(default_factory=list)
    """Of all pairs of up to four segments, or else of each and the largest. A segment with no
    interval is in none."""
    reason: str | None = None
    """Why there are no segments."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """Whether the column may give away the future."""


def segments(
    data: Data,
    options: FitOptions,
    function: ValueFunction,
    by: str,
    models: PolicyModels | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> Segments:
    """The value of a model's policy for the episodes that start in each segment of the column `by`.

    `function` was fitted to `data`, and `options` are its settings. `models` holds the models that
    those name by `model_id`. Raises `InputError` if there is no such column.
    """
    position, column = find_column(data, by)
    if column.left_out and not {by, position} & set(options.features or ()):
        return Segments(by, reason=_leak_reason(by))
    problem = prepare(data, options, FittedBasis(function.basis), lambda done: progress(done / 4))
    if not has_first_states(problem.statistics):
        return Segments(by, reason=_NO_FIRST_STATES)
    if reason := too_few_first_states(problem.statistics):
        return Segments(by, reason=reason)
    try:
        valuer = valuer_of(problem, function, models or {}, lambda done: progress((1 + done) / 4))
    except FitError as error:
        return Segments(by, reason=f"The policy cannot be learned again to measure it. {error}")

    segmentation = Segmentation.of(column, first_values(problem, position)[valuer.episodes])
    found = []
    for label, n_episodes, value in _values(problem, valuer, segmentation):
        found.append((_segment(label, n_episodes, value.reported), value.linearized))
        progress((1 + len(found) / len(segmentation.labels)) / 2)
    return Segments(
        by=by,
        segments=[segment for segment, _ in found],
        differences=_differences(problem, [each for each in found if each[0].interval]),
        diagnostics=list(diagnose_leaks([column])),
    )


def _leak_reason(by: str) -> str:
    return (
        f"Column {quoted(by)} gives away the future of its episode, so its segments would be "
        "sorted by their outcome. If it was known from the start, fit with it among the features."
    )


def _values(
    problem: Problem, valuer: Valuer, segmentation: Segmentation
) -> Iterator[tuple[str, int, SegmentValue]]:
    """The label, the number of episodes and the value of each segment."""
    for code, label in enumerate(segmentation.labels):
        members = valuer.episodes[segmentation.codes == code]
        if len(members) < MIN_GROUPS:
            reason = f"It takes {MIN_GROUPS} episodes to tell a value, and this segment has fewer."
            value = SegmentValue(PolicyValue(None, reason=reason), LinearizedEstimate())
        else:
            is_member = np.zeros(problem.statistics.n_episodes, bool)
            is_member[members] = True
            value = valuer.within(is_member)
        yield label, len(members), value


def _segment(label: str, n_episodes: int, value: PolicyValue) -> Segment:
    return Segment(
        label=label,
        n_episodes=n_episodes,
        estimate=value.estimate,
        interval=value.interval,
        reason=value.reason,
        extrapolated=value.extrapolated,
        baseline=value.baseline,
        gain=value.difference,
    )


def _differences(
    problem: Problem, measured: list[tuple[Segment, LinearizedEstimate]]
) -> list[Difference]:
    """Welch intervals, each at level 1 − `delta`/m for m differences (Bonferroni; Dunn, 1961).

    The allowances for bias of two segments are added, since they need not cancel.
    """
    if len(measured) <= _MAX_PAIRED_SEGMENTS:
        pairs = [(later, earlier) for earlier, later in itertools.combinations(measured, 2)]
    else:
        largest = max(measured, key=lambda each: each[0].n_episodes)
        pairs = [(each, largest) for each in measured if each is not largest]
    delta = problem.options.delta / max(len(pairs), 1)
    simultaneous = replace(problem, options=problem.options.model_copy(update={"delta": delta}))
    differences = []
    for (segment, ours), (other, theirs) in pairs:
        difference = replace(ours - theirs, error=ours.error.minus_independent(theirs.error))
        found = difference.with_interval(simultaneous)
        differences.append(
            Difference(segment.label, other.label, found.estimate, found.interval, found.reason)
        )
    return differences
