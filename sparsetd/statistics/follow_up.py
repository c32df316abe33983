"""How long each episode was followed, and its rewards between the steps where others are cut off.

Nothing here reads a feature. With a horizon, an episode ends on reaching it.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, row_slices
from sparsetd.data.batches import batch_metadata
from sparsetd.data.transitions import Transitions

_MIN_AT_RISK = 10
"""Fewer episodes than this cannot stand for the others, since they hardly show their own spread."""

_MAX_STEP_VARIANCE = 20
"""A step may add this many times the first step's variance. Beyond that its few episodes would
swamp all else, and a model that pools the steps is the lesser evil."""

_BLOCK_ROWS = 1 << 14
"""Temporaries of this length stay in the cache, and need no fresh pages."""


@dataclass(frozen=True)
class FollowUp:
    """The life table of a dataset's episodes."""

    metadata: Sequence[Transitions]
    """The batches, whose φ and φ′ may hold anything."""
    gamma: float
    lengths: Indices
    """The number of steps that count of each episode."""
    is_complete: Mask
    """Whether each episode was terminated or reached the horizon."""

    @classmethod
    def of(cls, batches: Sequence[Transitions], gamma: float, horizon: int | None) -> FollowUp:
        metadata = [batch_metadata(batches, index) for index in range(len(batches))]
        lengths = np.zeros(metadata[-1].episodes.total, int)
        is_complete = np.zeros(len(lengths), bool)
        for batch in metadata:
            ends = batch.episodes.ends
            numbers = batch.episodes.number[ends]
            lengths[numbers] = batch.episodes.step[ends] + 1
            is_complete[numbers] = batch.terminated[ends]
        if horizon:
            is_complete |= lengths >= horizon
            lengths = np.minimum(lengths, horizon)
        return cls(metadata, gamma, lengths, is_complete)

    @functools.cached_property
    def n_observed_steps(self) -> int:
        """For how many steps enough episodes are followed to stand for all that go on.

        With n_t of the E episodes at step t and S the Kaplan–Meier survival, that step adds
        (γᵗ·S_t)²·E/n_t times the variance of the first.
        """
        n_episodes = len(self.lengths)
        at_risk = np.bincount(self.lengths - 1)[::-1].cumsum()[::-1]
        ending = np.bincount(self.lengths - 1, self.is_complete)
        shares = np.cumprod(np.append(1, self.gamma * (1 - ending / at_risk)[:-1]))
        is_thin = at_risk < min(_MIN_AT_RISK, n_episodes / 2)
        is_noisy = shares**2 * n_episodes > _MAX_STEP_VARIANCE * at_risk
        return int(np.argmax(np.append(is_thin | is_noisy, True)))


@dataclass(frozen=True)
class Rows:
    """Some rows of a dataset: the batch of each, and its place there."""

    batches: Indices
    rows: Indices

    def __getitem__(self, chosen: Indices | Mask) -> Rows:
        return Rows(self.batches[chosen], self.rows[chosen])


@dataclass(frozen=True)
class Legs:
    """The episodes, cut into legs at the steps `stops`. The legs of one episode are adjacent.

    The steps between two stops are a stage. No episode is cut off within a stage, so a leg's
    rewards can be added up, and only the state at its end matters.
    """

    stops: Indices
    """The step before which each stage ends."""
    episodes: Indices
    stages: Indices
    rewards: Floats
    """Σ γᵗ·r_t over each leg, where t counts from the start of its episode."""
    goes_on: Mask
    """Whether more rewards would follow the leg."""
    is_cut_off: Mask
    """Whether they would, but were not observed."""
    last_rows: Rows
    """The last row of each leg that goes on."""

    @classmethod
    def of(cls, follow_up: FollowUp, extra_stop: int = 0) -> Legs:
        """The legs between the steps at which an episode is cut off, and `extra_stop` if not 0."""
        lengths = follow_up.lengths
        n_steps = int(lengths.max())
        stops = np.union1d(lengths[~follow_up.is_complete], [extra_stop or n_steps, n_steps])
        counts = np.searchsorted(stops, lengths) + 1
        last_legs = np.cumsum(counts) - 1
        first_legs = last_legs - counts + 1
        episodes = np.repeat(np.arange(len(lengths)), counts)
        goes_on = np.ones(len(episodes), bool)
        goes_on[last_legs] = ~follow_up.is_complete
        is_cut_off = np.zeros(len(episodes), bool)
        is_cut_off[last_legs] = ~follow_up.is_complete
        rewards, last_rows = _gather(follow_up, stops, first_legs, len(episodes))
        return cls(
            stops=stops,
            episodes=episodes,
            stages=np.arange(len(episodes)) - first_legs[episodes],
            rewards=rewards,
            goes_on=goes_on,
            is_cut_off=is_cut_off,
            last_rows=last_rows,
        )

    @functools.cached_property
    def ends(self) -> Indices:
        """The step before which each leg's stage ends."""
        return self.stops[self.stages]

    @functools.cached_property
    def is_continued(self) -> Mask:
        """Whether the next leg is of the same episode."""
        return np.asarray(self.goes_on & ~self.is_cut_off)

    def previous(self, values: Floats) -> Floats:
        """The value of the episode's leg before each leg; 0 for the first."""
        return np.append(0, (values * self.is_continued)[:-1])

    def following(self, values: Floats) -> Floats:
        """The value of the episode's leg after each leg; 0 for the last."""
        return np.asarray(np.append(values[1:], 0) * self.is_continued)

    def stage_sums(self, values: Floats) -> Floats:
        return np.bincount(self.stages, values, len(self.stops)).astype(float, copy=False)


def _gather(
    follow_up: FollowUp, stops: Indices, first_legs: Indices, n_legs: int
) -> tuple[Floats, Rows]:
    """Each leg's discounted rewards, and the row at its stop, from one pass over the metadata."""
    # One more step, which counts for nothing, stands for all those beyond the horizon.
    steps = np.arange(stops[-1])
    discounts = np.append(follow_up.gamma**steps, 0)
    stage_of_step = np.append(np.searchsorted(stops, steps, side="right"), 0)
    is_stop = np.append(np.isin(steps + 1, stops), False)

    rewards = np.zeros(n_legs)
    last_rows = Rows(batches=np.zeros(n_legs, np.int32), rows=np.zeros(n_legs, int))
    for index, batch in enumerate(follow_up.metadata):
        for block in row_slices(batch.n, 1, _BLOCK_ROWS):
            step = np.minimum(batch.episodes.step[block], len(steps), dtype=np.intp)
            legs = first_legs.take(batch.episodes.number[block]) + stage_of_step.take(step)
            np.add.at(rewards, legs, discounts.take(step) * batch.rewards[block])
            rows = np.flatnonzero(is_stop.take(step))
            last_rows.batches[legs[rows]] = index
            last_rows.rows[legs[rows]] = block.start + rows
    return rewards, last_rows
