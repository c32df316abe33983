"""A dataset as it stood when each episode had taken only its first few steps.

A log comes out as its file would, had the later rows never been written: an episode that goes on
is cut off, and the state that followed its last reward is not seen. States are not copied, unless
they are sparse or of another type than float64.
"""

from dataclasses import fields, replace

import numpy as np

from sparsetd._utils.arrays import Array, Indices, Mask, Matrix
from sparsetd.data.episodes import Episodes
from sparsetd.data.layout import Data, Reading
from sparsetd.data.open_steps import count_open_steps
from sparsetd.data.panel import Panel, Places, log_reading
from sparsetd.data.renumbering import id_order
from sparsetd.data.transitions import Decisions, LastSteps, Transitions
from sparsetd.data.views import RowView


def cut(panel: Panel, n_steps: Indices, times: Array) -> Data:
    """The first `n_steps` of each episode, of which the last is at `times`. Ids are the panel's."""
    reading = log_reading(panel.data)
    batches = panel.data.batches
    kept_rows = [_is_known(batch, n_steps, reading) for batch in batches]
    has_rows = np.zeros(panel.n_episodes, bool)
    for batch, is_kept in zip(batches, kept_rows, strict=True):
        has_rows[batch.episodes.number[is_kept]] = True
    n_kept_before = np.append(0, np.cumsum(has_rows))

    parts = []
    for batch, is_kept, places in zip(batches, kept_rows, panel.places, strict=True):
        rows = np.flatnonzero(is_kept)
        part = Transitions(
            phi=_take(batch.phi, rows),
            phi_next=_take(batch.phi_next, rows),
            rewards=batch.rewards[rows],
            terminated=batch.terminated[rows],
            episodes=kept_episodes(batch.episodes, rows, n_kept_before, panel.ids),
            decisions=batch.decisions and kept_decisions(batch.decisions, rows),
        )
        if reading:
            last_steps = _newly_last(batch, is_kept, n_steps, times, panel.ids, reading)
            if batch.last_steps:
                still_last = _still_last(batch.last_steps, places, n_steps, panel.ids, reading)
                last_steps = _merged(still_last, last_steps)
            part = replace(part, last_steps=last_steps)
        if part.n or (part.last_steps and len(part.last_steps.ids)):
            parts.append(part)

    layout = panel.data.layout
    if reading and parts and not reading.arriving:
        n_open_steps, n_open_episodes = count_open_steps(parts[:-1], parts[-1])
        changes = {
            "n_open_steps": n_open_steps,
            "n_open_episodes": n_open_episodes,
            "lost_last_steps": False,
        }
        layout = layout.model_copy(update={"reading": reading.model_copy(update=changes)})
    return Data(parts, layout)


def _is_known(batch: Transitions, n_steps: Indices, reading: Reading | None) -> Mask:
    """A transition of a log also takes the next step to show where it led, unless it ends first."""
    needs_next_step = (reading.arriving | ~batch.terminated) if reading else False
    return np.asarray(batch.episodes.step + needs_next_step < n_steps[batch.episodes.number])


def _take(matrix: Matrix, rows: Indices) -> Matrix:
    if isinstance(matrix, RowView):
        return RowView(matrix.states, matrix.rows[rows])
    if isinstance(matrix, np.ndarray) and matrix.dtype == float:
        return RowView(matrix, rows)
    return matrix[rows]


def kept_episodes(
    episodes: Episodes, rows: Indices, n_kept_before: Indices, ids: Array
) -> Episodes:
    old_number = episodes.number[rows]
    step = episodes.step[rows]
    _, from_the_end = np.unique(old_number[::-1], return_index=True)
    ends = len(rows) - 1 - from_the_end
    return Episodes(
        number=n_kept_before[old_number],
        step=step,
        starts=np.flatnonzero(step == 0),
        ends=ends,
        ids=ids[old_number[ends]],
        total=int(n_kept_before[episodes.total]),
    )


def kept_decisions(decisions: Decisions, rows: Indices) -> Decisions:
    arrays = {field.name: getattr(decisions, field.name) for field in fields(decisions)}
    return Decisions(**{name: each[rows] for name, each in arrays.items() if each is not None})


def _newly_last(
    batch: Transitions, is_kept: Mask, n_steps: Indices, times: Array, ids: Array, reading: Reading
) -> LastSteps:
    """The steps from which the first transitions that are left out start."""
    number = batch.episodes.number
    rows = np.flatnonzero(~is_kept & (batch.episodes.step == n_steps[number] - 1))
    blanks = np.full(len(rows), np.nan)
    decisions = batch.decisions and kept_decisions(batch.decisions, rows)
    return LastSteps(
        ids=ids[number[rows]],
        times=times[number[rows]],
        states=batch.phi.rows[rows],
        latest=batch.phi.rows[rows],
        rewards=blanks if reading.arriving else batch.rewards[rows],
        actions=decisions.actions if decisions else np.full(len(rows), -1, np.int32),
        terminated=np.zeros(len(rows), bool),
        whole=np.ones(len(rows), bool),
        propensities=decisions.propensities if decisions else None,
    )


def _still_last(
    last: LastSteps, places: Places, n_steps: Indices, ids: Array, reading: Reading
) -> LastSteps:
    """The batch's own last steps that are known. One that release 0.2.0 lost stays closed."""
    last = replace(last, ids=ids[places.episode])
    if reading.lost_last_steps:
        last = replace(last, whole=last.whole & last.terminated)
    is_known = places.step < n_steps[places.episode]
    return LastSteps(*(array[is_known] for array in _arrays(last)))


def _merged(first: LastSteps, second: LastSteps) -> LastSteps:
    """Both in the order of their ids, as an upload has them."""
    arrays = [np.concatenate(pair) for pair in zip(_arrays(first), _arrays(second), strict=True)]
    order = id_order(arrays[0])
    return LastSteps(*(array[order] for array in arrays))


def _arrays(last: LastSteps) -> list[Array]:
    last = replace(last, propensities=last.propensities_or_blanks())
    return [getattr(last, field.name) for field in fields(last)]
