"""A log's ledger: what each batch added to it, row by row, and what it took back.

A stored batch never changes, but later rows may change an episode's last steps, as when a month is
completed. The later batch then *withdraws* the transitions concerned, and holds them anew.

The ledger of several batches is that of each, one after another. Only `LoggedRows.state` points
into another array. The names of the fields are a stored format.
"""

from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Array, Floats, Indices, Mask
from sparsetd.data.entries import Entries


@dataclass(frozen=True)
class LoggedRows(Entries):
    """Rows as they were uploaded. Of entries with one serial and position, the last stands."""

    serial: Indices
    """That of its episode."""
    position: Indices
    """How many rows of its episode come before it."""
    time: Floats
    state: Indices
    """Its row in the batch's stored states, where blanks may have been filled from earlier rows."""
    blanks: Array
    """Which cells of the state were filled so, packed by `numpy.packbits`."""
    reward: Floats
    action: Indices
    propensity: Floats


@dataclass(frozen=True)
class LoggedEpisodes(Entries):
    """Where episodes stood after a batch. Of entries with one serial, the last stands."""

    serial: Indices
    """Counts the episodes from 0 as they first appear, whether or not they have a transition."""
    id: Array
    first_time: Floats
    last_time: Floats
    until: Floats
    """The stated end of its observation; NaN if there is none."""
    terminated: Mask
    """Whether a column says so."""
    terminated_by_default: Mask
    """Whether the option `ending` says so."""
    n_steps: Indices
    ends: Mask
    """Whether it ends in its last step. One that ends after `until` does not."""
    whole: Mask
    """Whether its last step counts as observed to the end."""
    is_open: Mask
    """Whether its last step is an open step."""
    number: Indices
    """The episode number of its stored transitions; −1 if it has none."""
    n_rows: Indices
    n_unused: Indices
    """The rows of its last step, if that is neither an open step nor the start of a transition."""
    n_after_until: Indices
    n_filled: Indices

    @property
    def last_state_is_used(self) -> Mask:
        """Whether a fit reads its last state, other than as the start of a transition."""
        return np.asarray(self.is_open | ((self.n_steps > 1) & ~(self.ends & self.whole)))


@dataclass(frozen=True)
class Withdrawals(Entries):
    """Each cancels the earliest transition with this episode number and step that still stands."""

    number: Indices
    step: Indices
    n_stored_before: Indices
    """How many transitions, withdrawn ones included, the batches before its own hold."""


@dataclass(frozen=True)
class Ledger:
    """The entries of one batch."""

    rows: LoggedRows
    episodes: LoggedEpisodes
    withdrawals: Withdrawals


def latest_entries(keys: Indices, n_keys: int) -> Indices:
    """For each key from 0 up to `n_keys`, the last position at which `keys` has it; else −1."""
    latest = np.full(n_keys, -1)
    np.maximum.at(latest, keys, np.arange(len(keys)))
    return latest


def ranks_among_equals(keys: Array) -> Indices:
    """For each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), int)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
