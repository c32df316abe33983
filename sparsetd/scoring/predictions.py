"""The table of predictions, made in pieces so that it can be written as it is made."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, row_slices
from sparsetd.data.batches import batch_metadata
from sparsetd.data.layout import Data
from sparsetd.data.trajectories import Trajectories
from sparsetd.errors import Diagnostic, InputError, listing, quoted
from sparsetd.predict.value_function import ValueFunction
from sparsetd.readers.tables.like import require_same_steps
from sparsetd.readers.tables.parsing.dates import DAY
from sparsetd.scoring.cautions import (
    UnseenBlanks,
    diagnose_actions,
    diagnose_all_terminated,
    diagnose_history,
)
from sparsetd.scoring.roster import Roster
from sparsetd.scoring.states import Scorer, Scores, Visits

Rows = Literal["last", "all"]

_PIECE_ROWS = 1 << 16
_MAX_IDS_LISTED = 5
_INTEGER = r"^(0|-?[1-9][0-9]*)$"
"""Text that comes back unchanged from an integer."""


class Predictions:
    """A model's value for each episode of a dataset as of its end or, with `rows`, for each step.

    An episode's value counts the rewards after the last one logged. A step's counts its own too.
    """

    def __init__(
        self,
        function: ValueFunction,
        data: Data,
        rows: Rows = "last",
        progress: Callable[[float], None] = lambda done: None,
    ) -> None:
        if rows not in ("last", "all"):
            raise InputError(f'rows is {quoted(rows)}; use "last" or "all".')
        self._function = function
        self._profile = function.require_profile()
        self._progress = progress
        self._reading = data.layout.reading
        require_same_steps(self._reading, self._profile.reading)
        self._scorer = Scorer(function, data.layout, batch_metadata(data.batches, 0).k)
        self._scorer.stored  # noqa: B018  It raises if the dataset lacks a column.
        self._roster = Roster.of(data)
        self._by_step = rows == "all"
        self._blanks = UnseenBlanks(self._scorer)
        self._n_outside = 0
        self._first_outside: list[int] = []

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.pieces(), self.schema)

    @functools.cached_property
    def schema(self) -> pa.Schema:
        return self._piece(np.empty(0, int), np.empty(0, int), Scores.of_ended(0)).schema

    @property
    def n_episodes(self) -> int:
        return len(self._roster.is_over)

    @property
    def is_terminated(self) -> Mask:
        """Of each episode, in the order of the ids."""
        return self._roster.is_over

    @functools.cached_property
    def has_whole_times(self) -> bool:
        """Whether all times are whole numbers or, if they are dates, whole days."""
        last = self._roster.last_times
        if last is None:
            return False
        unit = DAY if self._is_dated else 1
        spacing = last.spacing
        has_whole_gaps = spacing is None or spacing.monthly or not spacing.length % unit
        is_exact = bool(np.abs(last.times).max() < 2**53)
        return has_whole_gaps and is_exact and not (last.times % unit).any()

    @property
    def is_ascii(self) -> bool:
        """Whether all ids and actions are."""
        ids = self._roster.ids
        has_ascii_ids = ids is None or pc.all(pc.string_is_ascii(ids)).as_py()
        return has_ascii_ids and all(str(label).isascii() for label in self._function.labels)

    def pieces(self) -> Iterator[pa.RecordBatch]:
        """The rows in the order of id and step."""
        self._blanks = UnseenBlanks(self._scorer)
        self._n_outside = 0
        self._first_outside = []
        for episodes, steps, scores in self._by_steps() if self._by_step else self._by_episodes():
            self._n_outside += int(scores.outside.sum())
            first = np.union1d(self._first_outside, episodes[scores.outside]).astype(int)
            self._first_outside = first[: _MAX_IDS_LISTED + 1].tolist()
            yield self._piece(episodes, steps, scores)

    def diagnostics(self) -> list[Diagnostic]:
        """What the reader of the table should know, once `pieces` has made all of it."""
        found = []
        roles = self._reading.roles.values() if self._reading else ()
        if self._roster.ids is None and self.n_episodes > 1:
            message = "The dataset holds no ids, so its episodes are numbered from 0 as uploaded."
            found.append(Diagnostic("no_ids", message))
        if self._roster.last_times is None and "time" in roles:
            message = "A dataset keeps times only if it is a log, so time is null."
            found.append(Diagnostic("no_times", message))
        if self._roster.is_over.all() and not self._by_step:
            found.append(diagnose_all_terminated(self._reading))
        elif self._scorer.history:
            long_episode = self._profile.long_episode
            found += diagnose_history(self._rows.step, self.n_episodes, self._reading, long_episode)
        found += diagnose_actions(self._scorer.layout.actions or [], self._profile.actions)
        found += self._blanks.diagnose()
        if self._n_outside:
            ids = listing(self._ids.take(self._first_outside).to_pylist(), _MAX_IDS_LISTED)
            message = (
                f"{self._n_outside:,} of the states, in episodes {ids}, lie far outside the "
                "model's data or have a label that it lacks. Their values are guesses, or null."
            )
            found.append(Diagnostic("outside_data", message))
        return found

    @functools.cached_property
    def _rows(self) -> Trajectories:
        return Trajectories.of(self._roster.batches)

    def _score(self, states: Matrix, allowed: Mask | None = None) -> Scores:
        self._blanks.count(states)
        return self._scorer.score(states, allowed)

    def _by_steps(self) -> Iterator[tuple[Indices, Indices, Scores]]:
        rows = self._rows
        has_reward = ~(rows.is_last & self._roster.is_pending[rows.episode])
        for visits in self._scorer.visits(rows, has_reward):
            allowed = self._scorer.allowed(visits.rows, of_next=False)
            scores = self._score(visits.states(), allowed)
            self._progress(float(visits.rows.episode[0] / self.n_episodes))
            yield visits.rows.episode, visits.rows.step, scores

    def _by_episodes(self) -> Iterator[tuple[Indices, Indices, Scores]]:
        scores = Scores.of_ended(self.n_episodes)
        rows = self._rows
        is_live = ~self._roster.is_over[rows.episode]
        if not is_live.all():
            rows = rows[np.flatnonzero(is_live)]
        if len(rows):
            for ends in self._scorer.visits(rows, rows.is_last):
                self._progress(float(ends.rows.episode[0] / self.n_episodes))
                self._score_ends(ends, scores)
        for piece in row_slices(self.n_episodes, 1, _PIECE_ROWS):
            episodes = np.arange(piece.start, piece.stop)
            yield episodes, episodes, Scores(*(array[piece] for array in vars(scores).values()))

    def _score_ends(self, ends: Visits, scores: Scores) -> None:
        """Enter the value of what follows each of these last rows."""
        scorer = self._scorer
        is_pending = self._roster.is_pending[ends.rows.episode]
        if is_pending.any():
            pending = ends[np.flatnonzero(is_pending)]
            scores.assign(pending.rows.episode, self._score(pending.states()))
        if is_pending.all():
            return
        ends = ends[np.flatnonzero(~is_pending)]
        states = ends.next_states()
        after = self._score(states, scorer.allowed(ends.rows, of_next=True))
        opens = np.flatnonzero(self._roster.is_open[ends.rows.episode])
        for block in row_slices(len(opens), self._function.entries_per_row, 1 << 18):
            picks = opens[block]
            phi = scorer.features(states[picks])
            gains = self._profile.transit.gain(phi, ends.rows.rewards[picks])
            after.values[picks] = self._function.clipped(after.values[picks] + gains)
        scores.assign(ends.rows.episode, after)

    def _piece(self, episodes: Indices, steps: Indices, scores: Scores) -> pa.RecordBatch:
        columns = {"episode": self._ids.take(episodes), "time": self._times(episodes, steps)}
        if self._by_step:
            columns["step"] = pa.array(steps, pa.int64())
        columns["value"] = _with_nulls(scores.values)
        columns["sampling_error"] = _with_nulls(scores.errors)
        if self._function.labels:
            positions = pa.array(scores.actions, mask=scores.actions < 0)
            columns["action"] = pa.array(self._function.labels).take(positions)
        return pa.record_batch(columns)

    @functools.cached_property
    def _ids(self) -> pa.Array:
        """Whole numbers if they were written so, for a join with the user's own table."""
        ids = self._roster.ids
        if ids is None:
            return pa.array(np.arange(self.n_episodes))
        is_text = self._reading and self._reading.text_ids
        if not is_text and pc.all(pc.match_substring_regex(ids, _INTEGER)).as_py():
            with contextlib.suppress(pa.ArrowInvalid):  # They may need more than 64 bits.
                return ids.cast(pa.int64())
        return ids

    @property
    def _is_dated(self) -> bool:
        return bool(self._reading and self._reading.dated)

    @functools.cached_property
    def _as_of(self) -> Floats:
        last = self._roster.last_times
        return np.full(self.n_episodes, np.nan) if last is None else last.as_of

    def _times(self, episodes: Indices, steps: Indices) -> pa.Array:
        last = self._roster.last_times
        times = last.at(episodes, steps) if last and self._by_step else self._as_of[episodes]
        if self._is_dated:
            milliseconds = _with_nulls((times * 1e3).round()).cast(pa.int64(), False)
            return milliseconds.cast(pa.timestamp("ms", "UTC" if last and last.is_utc else None))
        return _with_nulls(times).cast(pa.int64() if self.has_whole_times else pa.float64())


def _with_nulls(numbers: Floats) -> pa.Array:
    return pa.array(numbers, mask=~np.isfinite(numbers))
