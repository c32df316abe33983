"""Dataset fingerprints, which detect that a policy would be evaluated on its own training rows.

A digest recognises the same rows in the same order. A bottom-k MinHash sketch (Broder, 1997) of the
episodes recognises some of them in any order, among others, and also where they have since grown.
"""

import numpy as np
import xxhash

from sparsetd._utils.arrays import Array, Indices, times
from sparsetd._utils.hashing import row_hashes, scrambled
from sparsetd.control.decision_data import DecisionData
from sparsetd.predict.provenance import DatasetFingerprint, MinHash

_SKETCH_SIZE = 256

_CHANCE_MATCHES = 3
_CHANCE_FACTOR = 2.5
"""Short discrete episodes also recur in fresh data. An overlap takes more matches than that many
plus this multiple of the number expected."""
_MAX_RECURRENCE = 0.05
"""An episode's beginning identifies it only at a length where at most this share of them recur."""


def fingerprint_of(data: DecisionData) -> DatasetFingerprint:
    episodes, _, hashes_by_kind = _row_hashes(data)
    return DatasetFingerprint(
        n_rows=data.n_stored_rows,
        digest=_digest(data, data.n_stored_rows),
        sketches=[_min_hash(_episode_sums(hashes, episodes)) for hashes in hashes_by_kind],
    )


def begins_with(data: DecisionData, fingerprint: DatasetFingerprint) -> bool:
    """Whether the first rows of `data` are those of the fingerprint."""
    return fingerprint.digest == _digest(data, fingerprint.n_rows)


def overlaps(data: DecisionData, fingerprint: DatasetFingerprint, first_row: int = 0) -> bool:
    """Whether more of the fingerprint's episodes occur from `first_row` on than chance explains."""
    episodes, steps, hashes_by_kind = _row_hashes(data, first_row)
    return any(
        _matches_beyond_chance(sketch, _episode_sums(hashes, episodes))
        or _begins_episodes(sketch, hashes, episodes, steps)
        for sketch, hashes in zip(fingerprint.sketches, hashes_by_kind, strict=False)
    )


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


def _begins_episodes(sketch: MinHash, hashes: Array, episodes: Indices, steps: Indices) -> bool:
    """Whether the sketch's episodes are the beginnings of these, as in an export that has grown.

    By Good–Turing, a fresh beginning of some length equals one of these about as often as they
    recur among themselves.
    """
    order = np.argsort(episodes, kind="stable")
    totals = np.cumsum(hashes[order])
    first_rows = np.searchsorted(episodes[order], episodes[order])
    beginnings = totals - (totals - hashes[order])[first_rows]
    lengths = steps[order]
    _, kind, counts = np.unique(beginnings, return_inverse=True, return_counts=True)
    n_recurring = np.bincount(lengths, counts[kind] > 1) + 1
    is_telling = n_recurring <= _MAX_RECURRENCE * np.bincount(lengths)
    matches = np.isin(np.array(sketch.hashes, np.uint64), beginnings[is_telling[lengths]])
    allowance = _CHANCE_FACTOR * len(sketch.hashes) * _MAX_RECURRENCE
    return bool(np.count_nonzero(matches) > _CHANCE_MATCHES + allowance)


def _digest(data: DecisionData, n_rows: int) -> str:
    """A hash of the actions and rewards of the first rows."""
    # Later rows may bring new actions, which must not renumber these.
    _, actions = np.unique(data.actions[:n_rows], return_inverse=True)
    with np.errstate(over="ignore"):
        rewards = data.rewards[:n_rows].astype(np.float32)
    return xxhash.xxh3_128_hexdigest(actions.astype(np.int64).tobytes() + rewards.tobytes())


def _row_hashes(data: DecisionData, first_row: int = 0) -> tuple[Indices, Indices, list[Array]]:
    """Each row's episode and step, and hashes of its step and action: with r, and with s.

    Those add up over columns, so their sum does not see the order of an episode's rows. A third,
    which is the first one scrambled, does.
    """
    batches = data.problem.uploaded
    stored = slice(first_row, data.n_stored_rows)
    episodes = np.concatenate([batch.episodes.number for batch in batches])[stored]
    state_keys = np.concatenate([times(batch.phi, np.linspace(1, 2, batch.k)) for batch in batches])
    hashes = [
        row_hashes(np.column_stack([values, data.actions, data.steps])[stored])
        for values in (data.rewards, state_keys)
    ]
    return episodes, data.steps[stored], [*hashes, scrambled(hashes[0].copy())]


def _episode_sums(hashes: Array, episodes: Indices) -> Array:
    """The hash of each episode, which is the sum of its rows'."""
    sums = np.zeros(episodes.max() + 1, np.uint64)
    np.add.at(sums, episodes, hashes)
    return np.asarray(sums[np.bincount(episodes) > 0])
