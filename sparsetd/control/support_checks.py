"""Checks of overlap, or positivity: whether the data has the actions that a target policy takes.

Where it does not, the logged policy's values stand in. The limits on that are our own.
"""

from dataclasses import dataclass

NEGLIGIBLE_PROBABILITY = 1e-6
"""An occupancy below this may be the work of the vanishing ridge."""

_MAX_UNSUPPORTED_FRACTION = 0.05
_MAX_EXIT_PROBABILITY = 0.1
"""Past either of these limits, the estimate would be that of another policy."""

_NEGLIGIBLE_RELATIVE_BIAS = 0.01
"""A bias under this fraction of the estimate is accepted, however small the standard error."""

_MIN_STAY_PROBABILITY = 0.1
"""Bounds the extrapolation from the episodes that stay in the support to those that leave it."""


@dataclass(frozen=True)
class Overlap:
    """How far a target policy leaves the support of the data."""

    unsupported_fraction: float = 0
    """The fraction of its decisions that take an action which the data does not cover."""
    exit_probability: float = 0
    """The discounted probability that an episode meets one; 0 unless the MDP is tabular."""


def fallback_loss(overlap: Overlap, gain_over_logged: float) -> float:
    """About how much the estimate loses where the logged policy stands in for the target policy.

    The episodes that leave the support are assumed to forgo the gain of those that stay in it.
    """
    stay_probability = max(1 - overlap.exit_probability, _MIN_STAY_PROBABILITY)
    return overlap.exit_probability * (gain_over_logged / stay_probability)


def has_enough_overlap(
    overlap: Overlap, *, loss: float, estimate: float, standard_error: float
) -> bool:
    """Whether the logged policy stands in seldom, and the `loss` from that is immaterial."""
    if overlap.unsupported_fraction > _MAX_UNSUPPORTED_FRACTION:
        return False
    if overlap.exit_probability > _MAX_EXIT_PROBABILITY:
        return False
    is_material = abs(loss) > max(standard_error, _NEGLIGIBLE_RELATIVE_BIAS * abs(estimate))
    return not (overlap.exit_probability > NEGLIGIBLE_PROBABILITY and is_material)


def poor_overlap_reason(overlap: Overlap, is_cross_fitted: bool) -> str:
    decisions = f"{100 * overlap.unsupported_fraction:.3g}% of the policy's decisions"
    if overlap.exit_probability:
        decisions += f", in {min(overlap.exit_probability, 1):.0%} of its episodes,"
    rows = "the held-out fifth of the data" if is_cross_fitted else "the data"
    return (
        f"{decisions} take an action that {rows} lacks in such a state, or never shows the end of, "
        "so any value would be a guess. Add episodes in which those actions are taken, or use "
        "coarser features."
    )
