"""The rows and episodes that a dataset holds already, as its batches' ledgers record them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, row_slices
from sparsetd.data.batches import batch_metadata
from sparsetd.data.entries import constant
from sparsetd.data.ledger import LoggedEpisodes, LoggedRows, Withdrawals, latest_entries
from sparsetd.data.transitions import Transitions
from sparsetd.data.visits import count_blanks


@dataclass(frozen=True)
class StoredLog:
    """The states of all batches are numbered through, as if they stood one above another."""

    batches: Sequence[Transitions]
    episodes: LoggedEpisodes
    """The latest entry of each, by serial."""
    n_numbered: int
    """How many episode numbers the stored transitions have used."""
    _metadata: list[Transitions]
    _rows: list[LoggedRows]
    _first_states: Indices
    _n_features: int

    @classmethod
    def of(cls, batches: Sequence[Transitions]) -> StoredLog | None:
        """None if there is no batch, or the dataset keeps no ledger. It reads no states."""
        if not batches or batch_metadata(batches, 0).ledger is None:
            return None
        metadata = [batch_metadata(batches, index) for index in range(len(batches))]
        ledgers = [batch.ledger for batch in metadata if batch.ledger]
        entries = LoggedEpisodes.concatenate([ledger.episodes for ledger in ledgers])
        return cls(
            batches=batches,
            episodes=entries[latest_entries(entries.serial, int(entries.serial.max()) + 1)],
            n_numbered=metadata[-1].episodes.total,
            _metadata=metadata,
            _rows=[ledger.rows for ledger in ledgers],
            _first_states=np.cumsum([0, *(len(batch.phi.states) for batch in metadata)]),
            _n_features=metadata[0].k,
        )

    @property
    def n_transitions(self) -> int:
        """How many are stored, withdrawn ones included."""
        return sum(batch.n for batch in self._metadata)

    def rows(self, serials: Indices) -> LoggedRows:
        """All rows of these episodes, in this order and then by position."""
        n_rows = self.episodes.n_rows[serials]
        first_row = np.full(len(self.episodes), -1)
        first_row[serials] = np.cumsum(n_rows) - n_rows
        parts: list[LoggedRows] = []
        for rows, first_state in zip(self._rows, self._first_states[:-1], strict=True):
            wanted = np.flatnonzero(first_row[rows.serial] >= 0)
            if len(wanted) or not parts:
                part = rows[wanted]
                parts.append(replace(part, state=part.state + first_state))
        rows = LoggedRows.concatenate(parts)
        return rows[latest_entries(first_row[rows.serial] + rows.position, int(n_rows.sum()))]

    def states(self, rows: LoggedRows, is_filled: Mask | None = None) -> Floats:
        """The states of `rows` as uploaded or, where `is_filled`, with values carried forward."""
        states = self._states_at(rows.state)
        was_blank = np.unpackbits(rows.blanks, axis=1, count=self._n_features) == 1
        if is_filled is not None:
            was_blank[is_filled] = False
        states[was_blank] = np.nan
        return states

    def blanks_of_steps(self, withdrawals: Withdrawals, ids: Array) -> Indices:
        """For each feature, the blanks where these transitions start and these episodes stand."""
        stride = int(self.episodes.n_steps.max()) + 1
        keys, departures, last_ids, last_states = [], [], [], []
        for batch, first_state in zip(self._metadata, self._first_states[:-1], strict=True):
            assert batch.last_steps is not None
            keys.append(batch.episodes.number * stride + batch.episodes.step)
            departures.append(batch.phi.rows + first_state)
            last_ids.append(batch.last_steps.ids)
            last_states.append(batch.last_steps.states + first_state)
        withdrawn_keys = withdrawals.number * stride + withdrawals.step
        pointers = np.append(
            np.concatenate(departures)[_last_matches(np.concatenate(keys), withdrawn_keys)],
            np.concatenate(last_states)[_last_matches(np.concatenate(last_ids), ids)],
        )
        blocks = row_slices(len(pointers), self._n_features)
        return count_blanks((self._states_at(pointers[each]) for each in blocks), self._n_features)

    def _states_at(self, pointers: Indices) -> Floats:
        """Only the batches that hold any of these states are opened."""
        states = np.empty((len(pointers), self._n_features))
        batch_of_row = np.searchsorted(self._first_states, pointers, "right") - 1
        for index in np.unique(batch_of_row).tolist():
            is_here = batch_of_row == index
            stored = self.batches[index].phi.states
            states[is_here] = stored[pointers[is_here] - self._first_states[index]]
        return states


def _last_matches(keys: Array, wanted: Array) -> Indices:
    """The last position in `keys` of each that is `wanted`."""
    matches = np.flatnonzero(np.isin(keys, wanted))[::-1]
    return matches[np.unique(keys[matches], return_index=True)[1]]


def entries_or_blanks(stored: StoredLog | None, serials: Indices) -> LoggedEpisodes:
    """The stored entry of each episode. One that is new has no rows, steps, times or number."""
    blanks = dict.fromkeys(("first_time", "last_time", "until"), np.nan) | {"number": -1, "id": ""}
    flags = ("terminated", "terminated_by_default", "ends", "whole", "is_open")
    blank = LoggedEpisodes(
        **{
            field.name: np.array([False if field.name in flags else blanks.get(field.name, 0)])
            for field in fields(LoggedEpisodes)
        }
    )
    if stored is None:
        repeated: dict[str, Array] = {
            name: constant(entry[0], len(serials)) for name, entry in blank.arrays().items()
        }
        repeated["serial"] = serials
        return LoggedEpisodes(**repeated)
    entries = LoggedEpisodes.concatenate([stored.episodes, blank])
    return replace(entries[np.minimum(serials, len(entries) - 1)], serial=serials)
