"""What a log held after earlier batches, though later ones have withdrawn some of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.data.batches import batch_metadata
from sparsetd.data.ledger import Withdrawals
from sparsetd.data.settling import standing_rows
from sparsetd.data.transitions import Transitions


class Revision(NamedTuple):
    """The transitions that stood after some batch, in the order in which a fit then saw them."""

    action_codes: Indices
    rewards: Floats
    has_step: Mask
    """For each transition that stands now, whether one of its episode and step stood then."""


@dataclass(frozen=True)
class Revisions:
    """Every transition that a log ever stored, and its withdrawals in the order they were made."""

    number: Indices
    step: Indices
    action_codes: Indices
    rewards: Floats
    withdrawals: Withdrawals

    @classmethod
    def of(cls, batches: Sequence[Transitions]) -> Revisions:
        """From batches with ledgers. It reads no states."""
        metadata = [batch_metadata(batches, index) for index in range(len(batches))]
        actions = [b.decisions.actions if b.decisions else np.full(b.n, -1) for b in metadata]
        return cls(
            number=np.concatenate([batch.episodes.number for batch in metadata]).astype(int),
            step=np.concatenate([batch.episodes.step for batch in metadata]),
            action_codes=np.concatenate(actions),
            rewards=np.concatenate([batch.rewards for batch in metadata]),
            withdrawals=Withdrawals.concatenate(
                [batch.ledger.withdrawals for batch in metadata if batch.ledger]
            ),
        )

    def of_size(self, n_standing: int) -> Iterator[Revision]:
        """The revisions with so many transitions, the latest first."""
        withdrawals = self.withdrawals
        starts, first_withdrawals = np.unique(withdrawals.n_stored_before, return_index=True)
        # Between two batches that withdraw, the log only grows.
        fewest_stored = np.append(0, starts)
        most_stored = np.append(starts, len(self.rewards))
        n_withdrawn = np.append(first_withdrawals, len(withdrawals))
        n_stored = n_standing + n_withdrawn
        keys = self.number * (int(self.step.max()) + 1) + self.step
        standing_keys = keys[standing_rows(self.number, self.step, withdrawals)]
        for i in np.flatnonzero((fewest_stored <= n_stored) & (n_stored <= most_stored))[::-1]:
            stored = slice(n_stored[i])
            made = withdrawals[np.arange(n_withdrawn[i])]
            stood = np.flatnonzero(standing_rows(self.number[stored], self.step[stored], made))
            has_step = np.isin(standing_keys, keys[stood])
            yield Revision(self.action_codes[stood], self.rewards[stood], has_step)
