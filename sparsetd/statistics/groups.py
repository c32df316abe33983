"""The split of a dataset into a few dozen groups that are close to independent.

Folds are unions of groups, and sums are kept by group. Groups hold whole episodes. Where episodes
are too few, or one dominates, they are blocks of consecutive steps.
"""

import functools
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Indices, row_slices
from sparsetd._utils.hashing import scrambled

N_GROUPS = 40
MIN_GROUPS = 5
"""With fewer groups there is not one for each fold, and a variance would mean little."""

N_MERGED_GROUPS = 10
"""How many groups are left where fewer and larger ones serve better."""

_BLOCK_STRIDE = 11
"""Each episode's blocks start this many groups after the last one's, so a few fill them all."""


@dataclass(frozen=True)
class Grouping:
    """How the rows of a dataset are assigned to groups: by episode, or in contiguous blocks."""

    block: int = 0
    """The steps in a block; 0 where groups hold whole episodes."""

    @classmethod
    def of(cls, episode_rows: Indices) -> Grouping:
        """The grouping of a dataset whose groups of whole episodes would have these sizes.

        Episodes are used if they fill `MIN_GROUPS` groups and none has over a third of the rows.
        """
        n = int(episode_rows.sum())
        if np.count_nonzero(episode_rows) >= MIN_GROUPS and 3 * episode_rows.max() <= n:
            return cls()
        # A power of two changes seldom as batches arrive, so the sums of groups stay valid.
        return cls(block=1 << ((n - 1) // N_GROUPS).bit_length())

    def labels(self, episodes: Indices, steps: Indices) -> Indices:
        """The group of each row, from its episode's number and its step alone."""
        groups = episode_groups(episodes)
        if not self.block:
            return groups
        first_groups = _BLOCK_STRIDE * groups.astype(int)
        return np.asarray((first_groups + steps // self.block) % N_GROUPS, np.int8)


def episode_groups(numbers: Indices) -> Indices:
    """The group of each episode in `numbers`.

    The first `N_GROUPS` episodes get a group each, and the others one by a hash of their number.
    Dealing them in turn would make the groups more alike than chance does wherever episodes are
    ordered by their outcome, and the intervals too narrow.
    """
    n_episodes = 1 << int(numbers.max(initial=0)).bit_length()
    return _groups_of_first(n_episodes).take(numbers)


@functools.lru_cache(maxsize=4)
def _groups_of_first(n_episodes: int) -> Indices:
    """The groups of the first episodes, which are kept since every pass asks for them."""
    groups = np.empty(n_episodes, np.int8)
    for block in row_slices(n_episodes, 1):
        groups[block] = scrambled(np.arange(block.start, block.stop, dtype=np.uint64)) % N_GROUPS
    groups[:N_GROUPS] = np.arange(min(n_episodes, N_GROUPS))
    return groups


def merge_groups(sizes: Indices, max_count: int) -> Indices:
    """A new number for each group of these sizes, which joins neighbours and skips empty groups."""
    n_used = np.cumsum(sizes > 0)
    count = min(max_count, int(n_used[-1]))
    return np.asarray(np.maximum(n_used - 1, 0) * count // n_used[-1], np.int8)


def assign_folds(sizes: Indices, n_folds: int, seed: int) -> Indices:
    """A fold for each group, at random but so that the folds have about as many rows."""
    order = np.random.default_rng(seed).permutation(len(sizes))
    # Groups that are much larger than the rest are placed first.
    order = order[np.argsort(-(sizes[order] * N_GROUPS // (2 * sizes.sum())), kind="stable")]
    folds = np.zeros(len(sizes), int)
    fold_sizes = np.zeros(n_folds, int)
    for group in order:
        folds[group] = fold_sizes.argmin()
        fold_sizes[folds[group]] += sizes[group]
    return folds
