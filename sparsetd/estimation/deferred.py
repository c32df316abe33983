"""Two matrices that are made together, from whole episodes, when a row of either is first read."""

import threading
from collections.abc import Callable

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.data.trajectories import Trajectories
from sparsetd.data.views import LazyMatrix

_PIECE_CELLS = 1 << 18
"""The matrices are made in pieces that stay in the processor's cache."""
_MAX_SAMPLED_SHARE = 0.25
"""Of the rows. Making more for one read would waste much if another read followed."""

type Maker = Callable[[slice | Indices], tuple[Floats, Floats]]
"""Gives those rows of both matrices. They are whole episodes."""


def deferred_pair(rows: Trajectories, k: int, make: Maker) -> tuple[LazyMatrix, LazyMatrix]:
    """The matrices of k columns that `make` gives for the `rows`."""
    pair = _Pair(rows, k, make)
    return _Side(pair, 0), _Side(pair, 1)


class _Pair:
    def __init__(self, rows: Trajectories, k: int, make: Maker) -> None:
        self.shape = (len(rows), k)
        self._rows = rows
        self._make = make
        self._held: Floats | None = None
        self._sample: tuple[Indices, tuple[Floats, Floats]] | None = None
        self._lock = threading.Lock()

    def read(self, side: int, picks: slice | Indices) -> Floats:
        with self._lock:
            if self._held is None:
                if not isinstance(picks, slice) and (sampled := self._sampled(picks)):
                    return sampled[side]
                self._held = self._whole()
        return np.asarray(self._held[side][picks])

    def _sampled(self, picks: Indices) -> tuple[Floats, Floats] | None:
        """A sample reads a few rows once. So the first rows asked for make only their episodes."""
        if self._sample is None and len(picks):
            episodes = self._rows.episode
            needed = np.flatnonzero(np.isin(episodes, episodes[picks]))
            if len(needed) < _MAX_SAMPLED_SHARE * len(episodes):
                first, second = self._make(needed)
                positions = np.searchsorted(needed, picks)
                self._sample = picks, (first[positions], second[positions])
        if self._sample and np.array_equal(self._sample[0], picks):
            return self._sample[1]
        return None

    def _whole(self) -> Floats:
        matrices = np.empty((2, *self.shape))
        for span in self._rows.spans(_PIECE_CELLS // self.shape[1]):
            matrices[0, span], matrices[1, span] = self._make(span)
        return matrices


class _Side(LazyMatrix):
    def __init__(self, pair: _Pair, side: int) -> None:
        super().__init__(*pair.shape)
        self._pair = pair
        self._side = side

    def __getitem__(self, rows: slice | Indices) -> Floats:
        return self._pair.read(self._side, rows)
