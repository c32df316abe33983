"""The steps of a table, sorted by episode and time, and what is known of each episode."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask
from sparsetd.data.entries import Entries
from sparsetd.errors import quoted
from sparsetd.readers.tables.parsing.times import Times
from sparsetd.readers.tables.parsing.zones import Clock


@dataclass(frozen=True)
class Steps(Entries):
    """Arrays with one entry for each step, sorted by episode and then by time.

    A step is a row of the table or, after resampling, a period. States are held apart, in a matrix
    that is never sorted.
    """

    episode: Indices
    """Numbered from 0."""
    time: Floats
    state_index: Indices
    """The row of its state in the matrix of states."""
    latest_index: Indices
    """The row of the last state measured in it, which is carried forward into silent periods."""
    reward: Floats
    action: Indices
    """The code of its action; −1 if that is not known."""
    propensity: Floats
    """The logged chance of its action; NaN if that is not known."""
    row_number: Indices
    """The number by which messages name its row; −1 for a step of an earlier batch."""
    n_rows: Indices
    """How many rows of the table it stands for; 0 for a silent period or an earlier batch's."""

    @cached_property
    def is_last(self) -> Mask:
        """Whether each step is the last of its episode. It is read-only."""
        is_last = np.ones(len(self), bool)
        np.not_equal(self.episode[1:], self.episode[:-1], out=is_last[:-1])
        is_last.flags.writeable = False
        return is_last

    @property
    def is_first(self) -> Mask:
        """Whether each step is the first of its episode."""
        return np.concatenate([self.is_last[-1:], self.is_last[:-1]])


@dataclass(frozen=True)
class Log:
    """The steps of a table, with arrays that have one entry for each episode."""

    steps: Steps
    ids: Array
    """For each episode, its label. Empty where the table names no episodes."""
    terminated: Mask
    """For each episode, whether it ended, so that nothing follows."""
    truncated: Mask
    """For each episode, whether a column says that it was cut off."""
    has_times: bool
    """Whether the times come from a column, and do not merely count the rows."""
    dated: bool
    """Whether the times are dates, in seconds since 1970."""
    date_order: str | None
    clock: Clock
    zoned_times: Times | None
    """The time of each row of the table, if the times carry a zone."""
    until: Floats | None = None
    """For each episode, the stated end of its observation; NaN if none is stated."""
    fully_observed: Mask | None = None
    """For each episode, whether its last period was observed to the end. None without periods."""

    @property
    def n_episodes(self) -> int:
        return len(self.terminated)

    @property
    def has_ids(self) -> bool:
        return len(self.ids) > 0

    def describe_episode(self, episode: int) -> str:
        """How a message names an episode."""
        return f"episode {quoted(self.ids[episode])}" if self.has_ids else "the trajectory"


def last_true_index(mask: Mask) -> Indices:
    """For each position, the index of the last true entry up to it; 0 if there is none.

    Indexing by it carries the last observation forward.
    """
    index = np.arange(len(mask))
    index *= mask
    return np.maximum.accumulate(index, out=index)
