"""The legs of episodes, against sums taken one episode at a time."""

import numpy as np
import pytest

from sparsetd.readers.arrays import checked_transitions
from sparsetd.statistics.follow_up import FollowUp, Legs


@pytest.mark.parametrize("horizon", [None, 5])
@pytest.mark.parametrize("interleaved", [False, True])
def test_legs_hold_the_discounted_rewards_between_stops(horizon, interleaved):
    rng = np.random.default_rng(0)
    episode = np.repeat(np.arange(40), rng.choice([2, 3, 7, 9], 40))
    if interleaved:
        rng.shuffle(episode)
    rewards = rng.standard_normal(len(episode))
    phi = np.ones((len(episode), 1))
    batch = checked_transitions(phi, phi, rewards, episode=episode)

    legs = Legs.of(FollowUp.of([batch], 0.9, horizon), extra_stop=4)

    assert legs.stops.tolist() == ([2, 3, 4, 5] if horizon else [2, 3, 4, 7, 9])
    starts = np.append(0, legs.stops)[legs.stages]
    for leg, number in enumerate(legs.episodes):
        steps = np.arange(starts[leg], legs.ends[leg])
        rows = np.flatnonzero(batch.episodes.number == number)[steps]
        assert legs.rewards[leg] == pytest.approx(rewards[rows] @ 0.9**steps)
        assert legs.last_rows.rows[leg] == rows[-1]
