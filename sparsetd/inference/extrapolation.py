"""How far V can be trusted for the rewards beyond the observed steps. The method is our own.

V pools all steps, but the episodes that it completes are at late ones. Suppose that it is off by c
in the later half of the observed steps and from then on. The weighted TD errors of that half then
add up to c times the discounted weight that ends there, which gives c. The drift D is c times the
weight that is left for V to complete.

Features that move with the step take up such a drift, so what they add to the value beyond the data
counts with it, as the *trend*. Nothing in the data shows whether a trend has stopped, so the
interval reaches further in its direction.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, reciprocal
from sparsetd.bases.auto import Auto
from sparsetd.estimation.problem import Problem
from sparsetd.inference.kaplan_meier import KaplanMeier
from sparsetd.statistics.follow_up import FollowUp, Rows
from sparsetd.statistics.row_reading import map_rows

_NOISE_Z = 2
"""A drift within this many standard errors of 0 does not move the estimate."""

_FURTHER_TREND = 2
"""A credible trend may go on this many times as far again, on top of its own size. Where a quarter
of the value lies beyond the data, a straight line through the mean and the late steps does."""

_MAX_TREND_SHARE = 0.1
_MAX_TREND_Z = 3
"""There is no interval where a trend exceeds both this share of the value and so many of its
standard errors, since the margin would be a guess that dwarfs the rest."""

_SURE_CREDIBILITY = 0.75
"""A drift counts toward that if it is this credible, which takes four of its standard errors."""

_MIN_ENDING_SHARE = 1e-9
"""Where less of the late steps' weight than this ends there, none does but for rounding."""

_COMPARED_EPISODES = 50
_COMPARED_STEPS = 12
_MIN_MOVING_EPISODES = 10
"""Features are compared in so many episodes and steps. Fewer moves may agree by chance."""

_MAX_COMPARED_COLUMNS = 3000
"""More than this are the features of a table or of tiles, and too many to hold densely."""

_ROUNDING = 1e-6
"""Features may be stored in single precision."""


@dataclass(frozen=True)
class Drift:
    """D = `gain`·Σ W·(TD error) over the late legs."""

    size: float
    gain: float
    is_late: Mask
    residuals: Floats
    """The late legs' TD errors less what c explains, and 0 for the others."""

    @classmethod
    def of(
        cls, problem: Problem, kaplan_meier: KaplanMeier, td_errors: Floats, first_late_step: int
    ) -> Drift | None:
        """None if the late steps cannot show it, as when undiscounted episodes never end there."""
        legs = kaplan_meier.legs
        is_late = (legs.ends > first_late_step) & (legs.stages > 0)
        units = legs.goes_on * _unit_values(problem, legs.stops)[legs.stages]
        left_over = kaplan_meier.mean(units * kaplan_meier.is_open_ended)
        if not (left_over and first_late_step):
            return cls(size=0, gain=0, is_late=is_late, residuals=np.zeros(len(units)))
        decrements = (legs.previous(units) - units) * is_late
        ending = kaplan_meier.mean(decrements)
        if ending <= _MIN_ENDING_SHARE * left_over:
            return None
        offset = kaplan_meier.mean(td_errors * is_late) / ending
        return cls(
            size=offset * left_over,
            gain=left_over / ending,
            is_late=is_late,
            residuals=td_errors * is_late - offset * decrements,
        )

    def credibility(self, standard_error: float) -> float:
        """The share of D to believe, by Breiman's (1995) garrote: max(0, 1 − (2·se/D)²)."""
        noise = _NOISE_Z * standard_error
        return 1 - (noise / self.size) ** 2 if abs(self.size) > noise else 0.0


@dataclass(frozen=True)
class Trend:
    """How the value beyond the observed steps changes with the step."""

    drift: float
    credibility: float
    step_effect: float
    """The part of the change that V has features for."""

    @property
    def margins(self) -> tuple[float, float]:
        """What the interval adds below and above.

        V may carry its own trend too far as well as not far enough, so that counts on both sides.
        """
        credibility = 1 if self.step_effect else self.credibility
        onward = (self.drift + self.step_effect) * (1 + _FURTHER_TREND * credibility)
        changes = 0, onward, -self.step_effect
        return -min(changes), max(changes)

    def is_too_large(self, value: float, standard_error: float) -> bool:
        sure_drift = self.drift if self.credibility > _SURE_CREDIBILITY else 0
        limit = max(_MAX_TREND_SHARE * value, _MAX_TREND_Z * standard_error)
        return abs(sure_drift + self.step_effect) > limit


def _unit_values(problem: Problem, steps: Indices) -> Floats:
    """Up to a factor, what a reward of 1 at every step from these on is worth at step 0."""
    statistics = problem.statistics
    gamma = problem.options.gamma
    discounts: Floats = gamma ** steps.astype(float)
    if (horizon := problem.options.horizon) is None:
        return discounts
    persistence = gamma * (1 - statistics.n_terminated / statistics.n)
    annuities = np.append(0, np.cumsum(persistence ** np.arange(horizon)))
    return np.asarray(discounts * annuities[horizon - steps])


def step_features(problem: Problem, follow_up: FollowUp, columns: Indices) -> Mask:
    """The features that move with the step, and so take up a drift that `Drift` cannot then see.

    They are those that the basis made from history, and any of `columns` that are a function of
    the step, or such a function times something that is fixed for an episode.
    """
    is_of_step = _history_features(problem)
    if not 0 < len(columns) <= _MAX_COMPARED_COLUMNS:
        return is_of_step
    n_steps = follow_up.n_observed_steps
    episodes = np.flatnonzero(follow_up.lengths >= n_steps)[:_COMPARED_EPISODES]
    steps = np.unique(np.geomspace(1, n_steps, _COMPARED_STEPS).round().astype(int)) - 1
    rows = _rows_at(follow_up, episodes, steps)
    features = map_rows(problem.batches, rows, "phi", functools.partial(_on_columns, columns))
    paths = features.reshape(len(episodes), len(steps), -1)
    is_of_step[columns] |= _fan_out(paths) | _fan_out(paths[:, ::-1])
    return is_of_step


def _on_columns(columns: Indices, phi: Matrix) -> Floats:
    return dense(phi[:, columns])


def _history_features(problem: Problem) -> Mask:
    is_of_history = np.zeros(problem.statistics.k, bool)
    expansion = problem.basis.expansion if problem.basis else None
    if isinstance(expansion, Auto) and expansion.average:
        is_of_history[-len(expansion.terms) :][expansion.average.of_terms] = True
    return is_of_history


def _fan_out(paths: Floats) -> Mask:
    """For each feature, whether all episodes start alike, and then move in proportion.

    `paths` has an axis for the episodes, one for the steps and one for the features.
    """
    fans_out: Mask = (paths[:, 0] == paths[0, 0]).all(axis=0)
    paths = paths[:, :, fans_out]
    n_episodes, n_steps, k = paths.shape
    moves = paths - paths[0, 0]
    sizes = np.abs(moves).max(axis=1)
    shapes = moves * reciprocal(sizes)[:, None]
    common_shape = shapes[sizes.argmax(axis=0), :, np.arange(k)].T
    is_alike = (np.abs(shapes - common_shape) < _ROUNDING).all(axis=1)
    # Over two steps any moves are in proportion, so they must be the same.
    needed = min(_MIN_MOVING_EPISODES, n_episodes) if n_steps > 2 else n_episodes
    is_common = (is_alike | (sizes == 0)).all(axis=0) & (np.count_nonzero(sizes, axis=0) >= needed)
    is_equal = (sizes == sizes[0]).all(axis=0)
    fans_out[fans_out.copy()] = is_common & (is_equal | (n_steps > 2))
    return fans_out


def _rows_at(follow_up: FollowUp, episodes: Indices, steps: Indices) -> Rows:
    """The row of each of the ascending `episodes` at each of the ascending `steps`."""
    found = np.zeros((2, len(episodes), len(steps)), int)
    for index, batch in enumerate(follow_up.metadata):
        numbers = batch.episodes.number
        rows = np.flatnonzero(numbers <= episodes[-1])
        rows = rows[np.isin(numbers[rows], episodes) & np.isin(batch.episodes.step[rows], steps)]
        places = episodes.searchsorted(numbers[rows]), steps.searchsorted(batch.episodes.step[rows])
        found[0][places] = index
        found[1][places] = rows
    return Rows(batches=found[0].ravel(), rows=found[1].ravel())
