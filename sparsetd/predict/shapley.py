"""Shapley values of one state against a background of others.

A coalition S of players is worth v(S) = E f(x_S, b), where the other players' variables b come
from a background state (Štrumbelj and Kononenko, 2014; Lundberg and Lee, 2017). A player's value
is the mean gain in v as it joins, over all the orders in which the players can join.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, row_slices
from sparsetd.predict.drivers import known_mean

MAX_EXACT_PLAYERS = 6
"""Beyond this, the 2ⁿ coalitions cost several times as much as sampled orders."""
_MAX_PAIRED_PLAYERS = 100
"""Up to here each sampled order is also walked backwards, which is exact for pairwise products."""


def n_evaluations(n_players: int) -> int:
    """How often f is evaluated for each background state."""
    if n_players <= MAX_EXACT_PLAYERS:
        return 1 << n_players
    return _n_walks(n_players) * (n_players + 1)


@dataclass(frozen=True)
class Game:
    """The game of explaining f(`state`). States at which f is NaN are left out of the means."""

    f: Callable[[Floats], Floats]
    state: Floats
    background: Floats
    player_of: Indices
    """The player of each variable, from 0. One that f does not depend on may have any."""
    n_players: int
    value: float
    """What all the players together are worth, if f does not know the state."""

    def solve(self) -> tuple[float, Floats]:
        """v(∅), and the value of each player."""
        return self._exact() if self.n_players <= MAX_EXACT_PLAYERS else self._sampled()

    def _exact(self) -> tuple[float, Floats]:
        n = self.n_players
        coalitions = np.arange(1 << n)
        members = (coalitions[:, None] >> np.arange(max(n, 1))) & 1 == 1
        mixed = self._mixed(members[:, None, self.player_of], self.background)
        worth = known_mean(mixed)
        sizes = members.sum(axis=1)
        base = worth[0]
        # A coalition that no known state has is worth its even share of the whole.
        worth = np.where(np.isnan(worth), base + (self.value - base) * sizes / max(n, 1), worth)
        weights = np.array([1 / (n * math.comb(n - 1, size)) for size in range(n)])
        values = np.zeros(n)
        for player in range(n):
            without = coalitions[~members[:, player]]
            values[player] = weights[sizes[without]] @ (
                worth[without | 1 << player] - worth[without]
            )
        return float(base), values

    def _sampled(self) -> tuple[float, Floats]:
        """Walk from each background state to the state, one player at a time in a random order.

        As every background state is used equally, this is exact for an additive f.
        """
        n = self.n_players
        ordered = np.tile(np.arange(n), (len(self.background), 1))
        turns = np.random.default_rng(0).permuted(ordered, axis=1)
        turns = np.vstack([turns, n - 1 - turns][: _n_walks(n)])
        starts = np.tile(self.background, (_n_walks(n), 1))
        worth = np.empty((len(starts), n + 1))
        for walks in row_slices(len(starts), (n + 1) * len(self.state), 1 << 20):
            has_joined = turns[walks][:, None, self.player_of] < np.arange(n + 1)[:, None]
            worth[walks] = self._mixed(has_joined, starts[walks, None])
        worth[np.isnan(worth[:, -1]), -1] = self.value
        gains = np.take_along_axis(np.diff(_bridged(worth), axis=1), turns, axis=1)
        return float(worth[:, 0].mean()), gains.mean(axis=0)

    def _mixed(self, is_own: Mask, others: Floats) -> Floats:
        """The values of states with the own variables that are marked, and else the `others`."""
        states = np.where(is_own, self.state, others)
        shape = states.shape[:-1]
        return self.f(states.reshape(math.prod(shape), len(self.state))).reshape(shape)


def _n_walks(n_players: int) -> int:
    return 2 if n_players <= _MAX_PAIRED_PLAYERS else 1


def _bridged(worth: Floats) -> Floats:
    """`worth` with each row's NaNs interpolated, so that the players across a gap share it."""
    steps = np.arange(worth.shape[1])
    for row in np.flatnonzero(np.isnan(worth).any(axis=1)):
        is_known = ~np.isnan(worth[row])
        worth[row] = np.interp(steps, steps[is_known], worth[row, is_known])
    return worth
