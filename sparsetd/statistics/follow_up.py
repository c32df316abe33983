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

_BLOCK_ROWS = 1 << 15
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
        is_open = ~follow_up.is_complete
        n_steps = int(lengths.max())
        is_stop = np.zeros(n_steps + 1, bool)
        is_stop[lengths[is_open]] = True
        is_stop[[extra_stop or n_steps, n_steps]] = True
        stops = np.flatnonzero(is_stop)
        # An episode has a leg for each stop before its end, and one more.
        counts = (np.cumsum(is_stop) - is_stop + 1).take(lengths)
        first_legs = np.cumsum(counts) - counts
        episodes = np.repeat(np.arange(len(lengths)), counts)
        stages = np.arange(len(episodes))
        stages -= first_legs.take(episodes)
        is_last = np.append(stages[1:] == 0, True)
        is_cut_off = is_last & is_open.take(episodes)
        rewards, last_rows = _gather(follow_up, stops, first_legs, len(episodes))
        return cls(
            stops=stops,
            episodes=episodes,
            stages=stages,
            rewards=rewards,
            goes_on=is_cut_off | ~is_last,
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
        previous = np.zeros(len(values))
        np.multiply(values[:-1], self.is_continued[:-1], out=previous[1:])
        return previous

    def following(self, values: Floats) -> Floats:
        """The value of the episode's leg after each leg; 0 for the last."""
        following = np.zeros(len(values))
        np.multiply(values[1:], self.is_continued[:-1], out=following[:-1])
        return following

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
            step = batch.episodes.step[block].astype(np.intp, copy=False)
            number = batch.episodes.number[block]
            discounted = discounts.take(step, mode="clip")
            discounted *= batch.rewards[block]
            # Neighbouring rows of one leg are added up first, which leaves few sums to place.
            at_stop = is_stop.take(step, mode="clip")
            ends_run = np.append(at_stop[:-1] | (number[1:] != number[:-1]), True)
            ends = np.flatnonzero(ends_run)
            legs = first_legs.take(number.take(ends))
            legs += stage_of_step.take(step.take(ends), mode="clip")
            np.add.at(rewards, legs, np.add.reduceat(discounted, np.append(0, ends[:-1] + 1)))
            stopping = at_stop.take(ends)
            last_rows.batches[legs[stopping]] = index
            last_rows.rows[legs[stopping]] = block.start + ends[stopping]
    return rewards, last_rows
