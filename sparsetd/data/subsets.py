"""Some whole episodes of a dataset, as a dataset of their own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense
from sparsetd.data.episodes import Episodes
from sparsetd.data.imputation import Imputed
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import LazyMatrix


@dataclass(frozen=True)
class Subset:
    """The states and rewards of the chosen episodes, which are numbered from 0 in their order."""

    batches: Sequence[Transitions]
    """None is empty, and dense states are not copied."""
    imputed: Sequence[Imputed]
    """A row whose donor was not chosen counts as its own donor."""

    @classmethod
    def of(
        cls, batches: Sequence[Transitions], imputed: Sequence[Imputed], is_chosen: Mask
    ) -> Subset:
        """`is_chosen` has an entry for each episode of `batches`."""
        new_numbers = np.cumsum(is_chosen) - 1
        imputed_in = {each.batch: each for each in imputed}
        kept: list[Transitions] = []
        kept_imputed = []
        for index, batch in enumerate(batches):
            numbers = batch.episodes.number
            rows = np.flatnonzero(is_chosen[numbers])
            if not len(rows):
                continue
            if each := imputed_in.get(index):
                owners = numbers[each.rows]
                donors = np.where(is_chosen[each.donors], each.donors, owners)
                is_kept = is_chosen[owners]
                if is_kept.any():
                    places = _places(each.rows, rows)
                    kept_imputed.append(Imputed(len(kept), places, new_numbers[donors[is_kept]]))
            kept.append(_take(batch, rows, new_numbers))
        return cls(kept, kept_imputed)


def _take(batch: Transitions, rows: Indices, new_numbers: Indices) -> Transitions:
    episodes = batch.episodes
    return Transitions(
        phi=_view(batch.phi, rows),
        phi_next=_view(batch.phi_next, rows),
        rewards=batch.rewards[rows],
        terminated=batch.terminated[rows],
        episodes=Episodes(
            number=new_numbers[episodes.number[rows]],
            step=episodes.step[rows],
            starts=_places(episodes.starts, rows),
            ends=_places(episodes.ends, rows),
            ids=episodes.ids[:0],
            total=int(new_numbers[-1]) + 1,
        ),
    )


def _places(some: Indices, rows: Indices) -> Indices:
    """The positions in the ascending `rows` of those of `some` that are among them."""
    places = np.searchsorted(rows, some).clip(max=len(rows) - 1)
    return np.asarray(places[rows[places] == some])


def _view(states: Matrix, rows: Indices) -> Matrix:
    return states[rows] if sp.issparse(states) else _Selected(states, rows)


class _Selected(LazyMatrix):
    """`source[rows]`, uncopied, of a matrix that may itself be made on demand."""

    def __init__(self, source: Matrix, rows: Indices) -> None:
        super().__init__(len(rows), source.shape[1])
        self._source = source
        self._rows = rows

    def __getitem__(self, rows: slice | Indices) -> Floats:
        return dense(self._source[self._rows[rows]])
