"""Dataset fingerprints, which detect that a policy would be evaluated on its own training rows.

A digest recognises the same rows in the same order. A bottom-k MinHash sketch (Broder, 1997) of the
episodes recognises some of them in any order, among others.
"""

import numpy as np
import xxhash

from sparsetd._utils.arrays import Array, times
from sparsetd._utils.hashing import row_hashes
from sparsetd.control.decision_data import DecisionData
from sparsetd.predict.provenance import DatasetFingerprint, MinHash

_SKETCH_SIZE = 256

_CHANCE_MATCHES = 3
_CHANCE_FACTOR = 2.5
"""Short discrete episodes also recur in fresh data. An overlap takes more matches than that many
plus this multiple of the number expected."""


def fingerprint_of(data: DecisionData) -> DatasetFingerprint:
    return DatasetFingerprint(
        n_rows=data.n_stored_rows,
        digest=_digest(data, data.n_stored_rows),
        sketches=[_min_hash(hashes) for hashes in _episode_hashes(data)],
    )


def begins_with(data: DecisionData, fingerprint: DatasetFingerprint) -> bool:
    """Whether the first rows of `data` are those of the fingerprint."""
    return fingerprint.digest == _digest(data, fingerprint.n_rows)


def overlaps(data: DecisionData, fingerprint: DatasetFingerprint, first_row: int = 0) -> bool:
    """Whether more of the fingerprint's episodes occur from `first_row` on than chance explains."""
    hashes = _episode_hashes(data, first_row)
    return any(map(_matches_beyond_chance, fingerprint.sketches, hashes, strict=True))


def _min_hash(hashes: Array) -> MinHash:
    """The smallest hashes that occur once, and the chance that a fresh episode equals a given one.

    That is the Good–Turing estimate (Good, 1953) 2·N₂/(N₁·n), where N_r of the n hashes occur r
    times. N₂ is raised by 1 so that the chance is never 0.
    """
    distinct, counts = np.unique(hashes, return_counts=True)
    singletons = distinct[counts == 1]
    n_doubletons = np.count_nonzero(counts == 2)
    recurrence = 2 * (n_doubletons + 1) / max(len(singletons), 1) / len(hashes)
    return MinHash(hashes=singletons[:_SKETCH_SIZE].tolist(), recurrence=recurrence)


def _matches_beyond_chance(sketch: MinHash, hashes: Array) -> bool:
    n_matches = np.count_nonzero(np.isin(np.array(sketch.hashes, np.uint64), hashes))
    allowance = _CHANCE_FACTOR * len(sketch.hashes) * sketch.recurrence * len(hashes)
    return bool(n_matches > _CHANCE_MATCHES + allowance)


def _digest(data: DecisionData, n_rows: int) -> str:
    """A hash of the actions and rewards of the first rows."""
    # Later rows may bring new actions, which must not renumber these.
    _, actions = np.unique(data.actions[:n_rows], return_inverse=True)
    with np.errstate(over="ignore"):
        rewards = data.rewards[:n_rows].astype(np.float32)
    return xxhash.xxh3_128_hexdigest(actions.astype(np.int64).tobytes() + rewards.tobytes())


def _episode_hashes(data: DecisionData, first_row: int = 0) -> list[Array]:
    """Two hashes of each episode's steps and actions: with its rewards, and with its states."""
    batches = data.problem.uploaded
    stored = slice(first_row, data.n_stored_rows)
    episodes = np.concatenate([batch.episodes.number for batch in batches])[stored]
    state_keys = np.concatenate([times(batch.phi, np.linspace(1, 2, batch.k)) for batch in batches])
    episode_hashes = []
    for values in data.rewards, state_keys:
        hashes = row_hashes(np.column_stack([values, data.actions, data.steps])[stored])
        sums = np.zeros(episodes.max() + 1, np.uint64)
        np.add.at(sums, episodes, hashes)
        episode_hashes.append(sums[np.bincount(episodes) > 0])
    return episode_hashes
