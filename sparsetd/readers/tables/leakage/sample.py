"""The random sample of a log's episodes in which leaks are looked for."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.readers.tables.rows.spacing import is_even
from sparsetd.readers.tables.rows.steps import Log, Steps

MIN_EPISODES = 10
"""An equality in fewer episodes may be chance."""

MIN_AGREEMENT = 0.98
"""The share of episodes in which an equality must hold. It allows for a few slips."""

_MIN_SAMPLED_EPISODES = 50
_MAX_SAMPLED_EPISODES = 2000
_SAMPLED_CELLS = 1 << 22
"""An equality shows in a sample of episodes, so a large log takes no longer than a small one."""


class Match(Enum):
    """How a column compares with a duration or a total of its episodes."""

    NONE = auto()
    EQUAL = auto()
    PLAN = auto()
    """Equal but for episodes that ended short of it, as loans that default do of their term."""


@dataclass(frozen=True)
class EpisodeSample:
    """Some whole episodes of a log."""

    steps: Steps
    states: Floats
    """A row for each of `steps`."""
    terminated: Mask
    """For each episode."""
    dated: bool

    @cached_property
    def first_steps(self) -> Indices:
        return np.flatnonzero(self.steps.is_first)

    @cached_property
    def last_steps(self) -> Indices:
        return np.flatnonzero(self.steps.is_last)

    @cached_property
    def gaps(self) -> Floats:
        """The times between consecutive steps of an episode."""
        return np.diff(self.steps.time)[~self.steps.is_last[:-1]]

    @cached_property
    def is_evenly_spaced(self) -> bool:
        return is_even(float(self.gaps.min()), float(self.gaps.max()), self.dated)

    @cached_property
    def is_constant(self) -> Mask:
        """For each column, whether each episode only repeats its first value or leaves it blank."""
        lengths = self.last_steps - self.first_steps + 1
        first_states = np.repeat(self.states[self.first_steps], lengths, axis=0)
        return np.asarray(((self.states == first_states) | np.isnan(self.states)).all(axis=0))


def sample_episodes(states: Floats, log: Log, terminated: Mask) -> EpisodeSample | None:
    """The same sample every time. None if the log is too small or plainly has no leak."""
    n_episodes = len(terminated)
    n_affordable = n_episodes * _SAMPLED_CELLS // max(states.size, 1)
    size = min(max(n_affordable, _MIN_SAMPLED_EPISODES), _MAX_SAMPLED_EPISODES, n_episodes)
    if size < MIN_EPISODES or not _may_have_constant_column(states, log.steps):
        return None
    is_sampled = np.zeros(n_episodes, bool)
    is_sampled[np.random.default_rng(0).choice(n_episodes, size, replace=False)] = True
    steps = log.steps[np.flatnonzero(is_sampled[log.steps.episode])]
    return EpisodeSample(
        steps=steps,
        states=states[steps.state_index],
        terminated=terminated[is_sampled],
        dated=log.dated,
    )


def _may_have_constant_column(states: Floats, steps: Steps) -> bool:
    """A quick look at a few episodes' first two rows, which spares most logs the sample."""
    first_steps = np.flatnonzero(steps.is_first & ~steps.is_last)[:_MIN_SAMPLED_EPISODES]
    first_states = states[steps.state_index[first_steps]]
    second_states = states[steps.state_index[first_steps + 1]]
    return bool(((first_states == second_states) | np.isnan(second_states)).all(axis=0).any())
