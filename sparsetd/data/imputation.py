"""Filling in the next states that were not seen, so that every fit reads whole transitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, dense
from sparsetd._utils.hashing import row_hashes, scrambled
from sparsetd.data.batches import map_batches, replace_batches
from sparsetd.data.hot_deck import Rows, draw_next_states
from sparsetd.data.layout import Layout
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import Patched, RowView
from sparsetd.data.visits import departures, unseen_successors

_MIN_POOL = 100_000
_POOL_CELLS = 1 << 22
"""Donors are sampled if there are more than either of these, and than two for each recipient."""


@dataclass(frozen=True)
class Imputed:
    """Some rows of one batch, whose next states were taken from donors."""

    batch: int
    rows: Indices
    donors: Indices
    """The episode of each row's donor; its own if no row at all shows a next state."""


def blank_successors(batches: Sequence[Transitions]) -> dict[int, Indices]:
    """By batch, the last rows of cut-off episodes whose next state is blank in every column.

    Where rows also start from such states, a blank is a missing measurement like any other.
    """
    unseen = map_batches(batches, unseen_successors)
    found = {i: rows for i, rows in enumerate(unseen) if len(rows)}
    return {} if found and any(map_batches(batches, _has_blank_state)) else found


def _has_blank_state(batch: Transitions) -> bool:
    return any(np.isnan(piece).all(axis=1).any() for piece in departures(batch))


def impute(
    batches: Sequence[Transitions],
    unseen: Mapping[int, Indices],
    layout: Layout,
    used: Mask,
    verbatim: Mask,
    past: Sequence[Floats] | None = None,
) -> tuple[Sequence[Transitions], list[Imputed]]:
    """Give next states to the `unseen` rows of each batch, judging by the `used` columns.

    The `verbatim` columns only ever get a donor's own values. With no donor, states stay as they
    are. `past` has further columns to match on for each batch, such as summaries of history.
    """
    coding = _Coding(layout, used)
    own = _Gathered.of(batches, unseen, coding)
    pool = _donor_pool(batches, unseen, int(used.sum()))
    following = own.states
    lenders = own.episodes
    next_actions = own.next_actions
    if pool:
        donors = _Gathered.of(batches, pool, coding)
        next_states = np.vstack([coding.keyed(batches[i].phi_next[x]) for i, x in pool.items()])
        n_used = next_states.shape[1]
        if past:
            own = own.with_columns(past, unseen)
            donors = donors.with_columns(past, pool)
            next_states = np.hstack([next_states, donors.states[:, n_used:]])
        padding = (0, next_states.shape[1] - n_used)
        recipients, candidates = _comparable(own, donors, _ending_digests(batches, coding))
        following, drawn = draw_next_states(
            recipients,
            candidates,
            next_states,
            categorical=np.pad(coding.categorical, padding),
            verbatim=np.pad(verbatim[used], padding),
        )
        following = following[:, :n_used]
        lenders = donors.episodes[drawn]
        next_actions = donors.next_actions[drawn]

    filled: dict[int, Transitions] = {}
    records = []
    start = 0
    for index, rows in unseen.items():
        part = slice(start, start + len(rows))
        start = part.stop
        states = dense(batches[index].phi[rows])
        states[:, used] = coding.coded(following[part])
        filled[index] = _with_successors(batches[index], rows, states, next_actions[part])
        records.append(Imputed(index, rows, lenders[part]))
    return replace_batches(batches, filled), records


def donor_noise(td_errors: Floats, values: Floats, rewards: Floats) -> Floats:
    """The part of imputed rows' TD errors that is their donors' luck, not their own episodes'.

    A variance must count it with the donor's episode, where the same luck occurs again. It is what
    the rows' own values and rewards leave unexplained.
    """
    known = np.column_stack([values, rewards])
    known = known - known.mean(axis=0)
    centred = td_errors - td_errors.mean()
    return np.asarray(centred - known @ np.linalg.lstsq(known, centred, rcond=1e-9)[0])


class _Coding:
    """Labels by a hash of their text. Their codes depend on the order in which they came."""

    def __init__(self, layout: Layout, used: Mask) -> None:
        columns = [each for each, wanted in zip(layout.columns or (), used, strict=True) if wanted]
        self._used = slice(None) if used.all() else used
        self.categorical = np.array([column.kind == "category" for column in columns], bool)
        self._keys = {
            int(j): _label_keys(columns[j].categories) for j in np.flatnonzero(self.categorical)
        }
        self.action_keys = _label_keys(layout.actions or [])

    def keyed(self, states: Floats) -> Floats:
        """It may overwrite `states`."""
        states = dense(states)[:, self._used]
        for j, keys in self._keys.items():
            states[:, j] = keys[np.nan_to_num(states[:, j], nan=-1).astype(int)]
        return states

    def coded(self, states: Floats) -> Floats:
        states = states.copy()
        for j, keys in self._keys.items():
            order = np.argsort(keys)
            codes = order[np.searchsorted(keys[order], states[:, j])]
            states[:, j] = np.where(np.isnan(states[:, j]), np.nan, codes)
        return states


def _label_keys(labels: Sequence[str]) -> Floats:
    """A whole number that a float holds exactly for each label, and then NaN for a blank.

    Letter case counts only where it tells two labels apart.
    """
    folded = [text.casefold() for text in labels]
    texts = folded if len(set(folded)) == len(labels) else labels
    return np.array([*(xxhash.xxh3_64_intdigest(text.encode()) >> 12 for text in texts), np.nan])


@dataclass(frozen=True)
class _Gathered:
    """Some rows of several batches."""

    states: Floats
    actions: Floats
    rewards: Floats
    steps: Indices
    episodes: Indices
    next_actions: Indices

    @classmethod
    def of(
        cls, batches: Sequence[Transitions], picks: Mapping[int, Indices], coding: _Coding
    ) -> _Gathered:
        parts = []
        for index, rows in picks.items():
            batch = batches[index]
            blank = np.full(len(rows), -1)
            decisions = batch.decisions
            parts.append(
                (
                    coding.keyed(batch.phi[rows]),
                    coding.action_keys[decisions.actions[rows] if decisions else blank],
                    batch.rewards[rows],
                    batch.episodes.step[rows],
                    batch.episodes.number[rows],
                    decisions.next_actions[rows] if decisions else blank,
                )
            )
        states, actions, rewards, steps, episodes, next_actions = (
            each[0] if len(each) == 1 else np.concatenate(each) for each in zip(*parts, strict=True)
        )
        return cls(states, actions, rewards, steps, episodes, next_actions)

    def with_columns(self, columns: Sequence[Floats], picks: Mapping[int, Indices]) -> _Gathered:
        added = np.concatenate([columns[index][rows] for index, rows in picks.items()])
        return replace(self, states=np.hstack([self.states, added]))


def _comparable(own: _Gathered, donors: _Gathered, ending_digests: Array) -> list[Rows]:
    """Recipients and donors, with ties broken by what their episodes hold and not by their ids."""
    labels = np.union1d(own.actions, donors.actions)
    if np.isnan(own.actions).any():  # A blank action is like no donor's, so none are compared.
        labels = labels[:0]
    digests = ending_digests.copy()
    sides = []
    for side in own, donors:
        actions = np.searchsorted(labels, side.actions)
        steps = side.steps.astype(np.uint64)
        cells = row_hashes(side.states) + row_hashes(actions[:, None] + 0.5)
        contents = cells + row_hashes(side.rewards[:, None]) + steps
        np.add.at(digests, side.episodes, scrambled(contents))
        sides.append(
            Rows(
                states=RowView(np.ascontiguousarray(side.states), np.arange(len(steps))),
                actions=actions,
                rewards=side.rewards,
                episodes=side.episodes,
                cells=cells,
                tie_breakers=steps,
            )
        )
    return [
        replace(rows, tie_breakers=scrambled(digests[rows.episodes] + rows.tie_breakers))
        for rows in sides
    ]


def _ending_digests(batches: Sequence[Transitions], coding: _Coding) -> Array:
    """For each episode, a hash of its terminated row; 0 if it has none."""
    digests = np.zeros(batches[-1].episodes.total, np.uint64)
    for index, batch in enumerate(batches):
        endings = _Gathered.of(batches, {index: np.flatnonzero(batch.terminated)}, coding)
        contents = np.column_stack([endings.states, endings.actions, endings.rewards])
        digests[endings.episodes] = row_hashes(contents)
    return digests


def _donor_pool(
    batches: Sequence[Transitions], unseen: Mapping[int, Indices], width: int
) -> dict[int, Indices]:
    """By batch, rows whose next state was seen."""
    wanted = max(_MIN_POOL, _POOL_CELLS // max(width, 1), 2 * sum(map(len, unseen.values())))
    share = wanted / sum(batch.n for batch in batches)
    pool = dict[int, Indices]()
    for index, batch in enumerate(batches):
        seen = ~batch.terminated
        seen[unseen.get(index, [])] = False
        if share < 1:
            places = scrambled(batch.episodes.number.astype(np.uint64))
            places += batch.episodes.step.astype(np.uint64)
            seen &= scrambled(places) < np.uint64(share * 2.0**64)
        if seen.any():
            pool[index] = np.flatnonzero(seen)
    return pool


def _with_successors(
    batch: Transitions, rows: Indices, states: Floats, next_actions: Indices
) -> Transitions:
    following = states if len(rows) == batch.n else Patched(batch.phi_next, rows, states)
    if decisions := batch.decisions:
        known = decisions.next_actions.copy()
        known[rows] = next_actions
        decisions = replace(decisions, next_actions=known)
    return replace(batch, phi_next=following, decisions=decisions)
