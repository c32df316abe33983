"""Recognising the rows of a table that the dataset holds already.

A row is known by its episode and time, and compared by its parsed values, so that neither the order
of rows and columns nor the spelling of numbers matters. Rows that share an episode and a time are
compared as multisets: two equal purchases on one day repeat two stored ones.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, row_slices
from sparsetd._utils.hashing import row_hashes, scrambled
from sparsetd.data.ledger import LoggedRows, ranks_among_equals
from sparsetd.errors import InputError, quoted
from sparsetd.readers.tables.parsing.times import describe_time
from sparsetd.readers.tables.rows.scan import Scan
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.transitions.stored_log import StoredLog

_PRINTED_PRECISION = 1e-14
"""Spreadsheets and databases write 15 digits of a number."""


@dataclass(frozen=True)
class Repeats:
    """The arrays have an entry for each step of the table's log."""

    position: Indices
    """The position in its episode of the stored row that it repeats; −1 for a new row."""
    completes: Mask
    """Whether it fills in a blank reward or action of its episode's last stored row."""


def find_repeats(log: Log, scan: Scan, serials: Indices, stored: StoredLog) -> Repeats:
    """Match rows with stored ones, given each episode's serial. A changed row is refused."""
    steps = log.steps
    serial = serials[steps.episode]
    returning = np.flatnonzero(serial < len(stored.episodes))
    ours = returning[steps.time[returning] <= stored.episodes.last_time[serial[returning]]]
    repeats = Repeats(np.full(len(steps), -1), np.zeros(len(steps), bool))
    if not len(ours):
        return repeats
    rows = stored.rows(np.unique(serial[ours]))
    rows = rows[rows.time >= steps.time[ours].min()]
    comparison = _Comparison(log, scan, stored, rows)
    partners = comparison.partners(ours, serial[ours])
    ours = ours[partners >= 0]
    partners = partners[partners >= 0]
    repeats.position[ours] = rows.position[partners]
    for block in row_slices(len(ours), len(scan.columns) + 1):
        repeats.completes[ours[block]] = comparison.completions(ours[block], partners[block])
    return repeats


@dataclass(frozen=True)
class _Comparison:
    """Steps of a table's log (ours) beside stored rows (theirs)."""

    log: Log
    scan: Scan

    stored: StoredLog
    rows: LoggedRows

    def partners(self, ours: Indices, serials: Indices) -> Indices:
        """For each of `ours`, a stored row of its episode and time, an equal one first; or −1."""
        our_keys = _moment_keys(serials, self.log.steps.time[ours])
        their_keys = _moment_keys(self.rows.serial, self.rows.time)
        keys = np.concatenate([our_keys, their_keys])
        ranks = np.concatenate([ranks_among_equals(our_keys), ranks_among_equals(their_keys)])
        our_ties = np.flatnonzero(np.isin(our_keys, keys[ranks > 0]))
        their_ties = np.flatnonzero(np.isin(their_keys, our_keys[our_ties]))
        our_contents = our_keys[our_ties]
        their_contents = their_keys[their_ties]
        for block in row_slices(len(our_ties), len(self.scan.columns) + 1):
            our_contents[block] += row_hashes(self._our_values(ours[our_ties[block]]))
        for block in row_slices(len(their_ties), len(self.scan.columns) + 1):
            their_contents[block] += row_hashes(self._their_values(their_ties[block]))

        partners = np.full(len(ours), -1)
        in_ours, in_theirs = _pairs(our_contents, their_contents)
        partners[our_ties[in_ours]] = their_ties[in_theirs]
        our_rest = np.flatnonzero(partners < 0)
        their_rest = np.delete(np.arange(len(their_keys)), their_ties[in_theirs])
        in_ours, in_theirs = _pairs(our_keys[our_rest], their_keys[their_rest])
        partners[our_rest[in_ours]] = their_rest[in_theirs]
        return partners

    def completions(self, ours: Indices, theirs: Indices) -> Mask:
        """Which of `ours` complete their partners. Any other difference is refused.

        An export may leave the outcome of each episode's last row blank, since it is yet to come.
        """
        steps = self.log.steps
        rows = self.rows[theirs]
        new = np.column_stack([self._our_values(ours), steps.propensity[ours]])
        old = np.column_stack([self._their_values(theirs), rows.propensity])
        differs = ~_are_same(new, old)
        differs[:, -1] &= ~np.isnan(new[:, -1] + old[:, -1])  # A batch need not have propensities.
        is_outcome = np.arange(new.shape[1]) >= len(self._compared)
        was_last = rows.time == self.stored.episodes.last_time[rows.serial]
        is_last = steps.time[ours] == steps.time[steps.is_last][steps.episode[ours]]
        is_filled_in = differs & is_outcome & np.isnan(old) & was_last[:, None]
        is_outdated = differs & is_outcome & np.isnan(new) & is_last[:, None]
        changes = np.argwhere(differs & ~is_filled_in & ~is_outdated)
        if len(changes):
            raise self._changed_error(int(ours[changes[0, 0]]), int(changes[0, 1]))
        return np.asarray(is_filled_in.any(axis=1))

    @property
    def _compared(self) -> list[int]:
        """The features but the leaks, which tell of later rows and so change with each export."""
        return [j for j, column in enumerate(self.scan.columns) if not column.left_out]

    def _our_values(self, ours: Indices) -> Floats:
        steps = self.log.steps[ours]
        return self._values(self.scan.states[steps.state_index], steps.reward, steps.action)

    def _their_values(self, theirs: Indices) -> Floats:
        rows = self.rows[theirs]
        return self._values(self.stored.states(rows), rows.reward, rows.action)

    def _values(self, states: Floats, rewards: Floats, actions: Indices) -> Floats:
        actions_or_blanks = np.where(actions < 0, np.nan, actions)
        return np.column_stack([states[:, self._compared], rewards, actions_or_blanks])

    def _changed_error(self, i: int, column: int) -> InputError:
        steps = self.log.steps
        names = [self.scan.columns[j].name for j in self._compared]
        for role in ("reward", "action", "propensity"):
            names.append(self.scan.cells[role].name if role in self.scan.cells else role)
        episode = self.log.describe_episode(steps.episode[i])
        return InputError(
            f"Row {steps.row_number[i]}: the dataset has {episode} at time "
            f"{describe_time(steps.time[i], self.log.dated)} with another value in column "
            f"{quoted(names[column])}. A stored row cannot change; restore it, or send the whole "
            "log as a new dataset. If this is one more row at that time, send it with the others."
        )


def _are_same(new: Floats, old: Floats) -> Mask:
    """Equality, but for printing and for a format that holds only float32."""
    same: Mask = (new == old) | (np.isnan(new) & np.isnan(old))
    x = new[~same]
    y = old[~same]
    with np.errstate(over="ignore"):
        is_rounded = (x.astype(np.float32) == y) | (y.astype(np.float32) == x)
    is_whole = (x % 1 == 0) & (y % 1 == 0)
    same[~same] = (is_rounded | np.isclose(x, y, rtol=_PRINTED_PRECISION, atol=0)) & ~is_whole
    return same


def _moment_keys(serials: Indices, times: Floats) -> Array:
    """A 64-bit hash of each episode and time."""
    return scrambled(
        scrambled(serials.astype(np.uint64)) + scrambled((times + 0.0).view(np.uint64))
    )


def _pairs(ours: Array, theirs: Array) -> tuple[Indices, Indices]:
    """The positions of equal hashes, where the nth of ours goes with the nth of theirs."""
    left, right = [
        scrambled(keys.copy()) + ranks_among_equals(keys).astype(np.uint64)
        for keys in (ours, theirs)
    ]
    _, in_ours, in_theirs = np.intersect1d(left, right, assume_unique=True, return_indices=True)
    return in_ours, in_theirs
