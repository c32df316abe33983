"""A dataset as panel data: which episode and step each reward and each last step belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask
from sparsetd.data.batches import batch_metadata
from sparsetd.data.layout import Data, Reading
from sparsetd.data.open_steps import episodes_of_last_steps
from sparsetd.data.transitions import Transitions


@dataclass(frozen=True)
class Rewards:
    """Every known reward, those of open steps included, in no particular order."""

    episode: Indices
    step: Indices
    """The step at which it is logged. Under `arriving` that is the step that it led to."""
    amount: Floats
    terminated: Mask


@dataclass(frozen=True)
class Places:
    """Where the last steps of one batch of a log lie."""

    episode: Indices
    step: Indices
    time: Floats
    is_open: Mask
    reward: Floats


@dataclass(frozen=True)
class Panel:
    """The episodes of a dataset, by their numbers.

    A last step that no transition has led to counts as one more episode, after those.
    """

    data: Data
    ids: Array
    """Each episode's id as text. Only a log is sure to have distinct ones; others get numbers."""
    places: list[Places]
    """One for each batch."""
    rewards: Rewards

    @classmethod
    def of(cls, data: Data) -> Panel:
        """It reads no states."""
        metadata = [batch_metadata(data.batches, index) for index in range(len(data.batches))]
        reading = log_reading(data)
        n_episodes = metadata[-1].episodes.total
        places = []
        for index in range(len(metadata)):
            places.append(_places(metadata, index, reading, n_episodes))
            n_episodes = max(n_episodes, int(places[-1].episode.max(initial=-1)) + 1)
        ids = np.arange(n_episodes).astype(str)
        if reading and "episode" in reading.roles.values():
            ids = _logged_ids(metadata, places, n_episodes)
        arriving = bool(reading and reading.arriving)
        return cls(data, ids, places, _rewards(metadata, places, ids, arriving))

    @property
    def n_episodes(self) -> int:
        return len(self.ids)


def log_reading(data: Data) -> Reading | None:
    """How the dataset was read, if it is a log."""
    reading = data.layout.reading
    return reading if reading and reading.kind == "log" else None


def _places(
    metadata: Sequence[Transitions], index: int, reading: Reading | None, first_free_number: int
) -> Places:
    last = metadata[index].last_steps
    if last is None or reading is None:
        return Places(
            np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0, bool), np.empty(0)
        )
    episode, step = episodes_of_last_steps(metadata, index, np.arange(len(last.times)))
    is_alone = episode < 0
    if not reading.arriving:  # A terminal step is itself a transition, and does not follow one.
        step = step - (last.terminated & last.whole & ~is_alone)
    episode[is_alone] = first_free_number + np.arange(np.count_nonzero(is_alone))
    keeps_open_steps = not (reading.arriving or reading.lost_last_steps)
    return Places(episode, step, last.times, last.is_open & keeps_open_steps, last.rewards)


def _logged_ids(metadata: Sequence[Transitions], places: list[Places], n_episodes: int) -> Array:
    ids = np.empty(n_episodes, object)
    for batch, place in zip(metadata, places, strict=True):
        ids[batch.episodes.number[batch.episodes.ends]] = batch.episodes.ids
        if batch.last_steps:
            ids[place.episode] = batch.last_steps.ids
    return ids.astype(str)


def _rewards(
    metadata: Sequence[Transitions], places: list[Places], ids: Array, arriving: bool
) -> Rewards:
    newest_first = places[::-1]
    episode = np.concatenate([place.episode for place in newest_first])
    _, latest = np.unique(ids[episode], return_index=True)
    is_open = np.concatenate([place.is_open for place in newest_first])
    still_open = latest[is_open[latest]]
    open_steps = np.concatenate([place.step for place in newest_first])[still_open]
    open_rewards = np.concatenate([place.reward for place in newest_first])[still_open]
    return Rewards(
        episode=np.concatenate([*(each.episodes.number for each in metadata), episode[still_open]]),
        step=np.concatenate([*(each.episodes.step + arriving for each in metadata), open_steps]),
        amount=np.concatenate([*(each.rewards for each in metadata), open_rewards]),
        terminated=np.concatenate(
            [*(each.terminated for each in metadata), np.zeros(len(still_open), bool)]
        ),
    )
