"""Every episode of a dataset in the order of its id, with where it stands at the data's end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsetd._utils.arrays import Array, Floats, Indices, Mask, dense
from sparsetd.data.batches import batch_metadata, replace_batches
from sparsetd.data.episodes import Episodes
from sparsetd.data.imputation import blank_successors
from sparsetd.data.layout import Data, Reading
from sparsetd.data.open_steps import episodes_of_last_steps
from sparsetd.data.renumbering import renumbered
from sparsetd.data.settling import settled
from sparsetd.data.transitions import Decisions, Transitions
from sparsetd.data.views import Patched, RowView
from sparsetd.readers.tables.options import TableOptions
from sparsetd.readers.tables.timing.periods import Period
from sparsetd.readers.tables.timing.step_spacing import Spacing


@dataclass(frozen=True)
class LastTimes:
    """Each episode's last step, which is all that a log keeps of its times."""

    times: Floats
    steps: Indices
    is_partial: Mask
    """Whether it is a period that was not observed to its end, in an episode that goes on."""
    spacing: Spacing | None
    is_utc: bool
    """Whether they are moments in UTC, and not readings of the rows' own clock."""

    @property
    def as_of(self) -> Floats:
        """The time of each episode's last row, or the start of its last whole period."""
        if self.spacing is None:
            return self.times
        return np.where(self.is_partial, self.spacing.shift(self.times, -1), self.times)

    def at(self, episodes: Indices, steps: Indices) -> Floats:
        """The times of these steps; NaN if the log is not evenly spaced."""
        if self.spacing is None:
            return np.full(len(steps), np.nan)
        return self.spacing.shift(self.times[episodes], steps - self.steps[episodes])


@dataclass(frozen=True)
class Roster:
    """The arrays have an entry for each episode, and `batches` number the episodes alike."""

    batches: Sequence[Transitions]
    """The dataset's. Where the state after an episode's last row was not seen, that row leads to
    its own state. A log's last steps, which are no transitions, are added as such rows."""
    ids: pa.Array | None
    """As text; None if the dataset has none."""
    last_times: LastTimes | None
    """None unless the dataset is a log that has times."""
    is_over: Mask
    is_open: Mask
    """Whether the last row has a reward, but does not show the state that followed."""
    is_pending: Mask
    """Whether the last row is a state whose reward is still to come."""

    @classmethod
    def of(cls, data: Data) -> Roster:
        data = settled(data)
        reading = data.layout.reading
        metadata = [batch_metadata(data.batches, index) for index in range(len(data.batches))]
        if reading and reading.kind == "log":
            return _of_log(data.batches, metadata, reading)
        return _of_transitions(data, metadata)


def _of_transitions(data: Data, metadata: list[Transitions]) -> Roster:
    batches = data.batches
    unseen = blank_successors(batches) if data.layout.columns else {}
    n = metadata[-1].episodes.total
    is_over, is_open, is_pending = np.zeros((3, n), bool)
    id_parts = [pa.array(np.arange(n)).cast(pa.large_string())]
    id_position = np.arange(n)
    for index, batch in enumerate(metadata):
        episodes = batch.episodes
        is_over[episodes.number[batch.terminated]] = True
        is_open[episodes.number[unseen.get(index, [])]] = True
        if len(episodes.ids):
            offset = sum(map(len, id_parts))
            id_position[episodes.number[episodes.ends]] = offset + np.arange(len(episodes.ids))
            id_parts.append(_texts(episodes.ids))
    if unseen:
        changes = {index: _staying(batches[index], rows) for index, rows in unseen.items()}
        batches = replace_batches(batches, changes)
    if len(id_parts) == 1:
        return Roster(batches, None, None, is_over, is_open, is_pending)
    ids = pa.concat_arrays(id_parts).take(id_position)
    order = _id_order(ids)
    batches = renumbered(batches, np.argsort(order))
    return Roster(batches, ids.take(order), None, is_over[order], is_open[order], is_pending)


def _of_log(
    batches: Sequence[Transitions], metadata: list[Transitions], reading: Reading
) -> Roster:
    lasts = [batch.last_steps for batch in metadata if batch.last_steps]
    offsets = np.cumsum([0, *(len(last.times) for last in lasts)])
    ids, latest = _latest_steps([last.ids for last in lasts], int(offsets[-1]))

    def of_latest(field: str) -> Array:
        return np.asarray(np.concatenate([getattr(last, field) for last in lasts])[latest])

    is_over = of_latest("terminated")
    is_whole = of_latest("whole")
    is_open = of_latest("is_open") & (not (reading.arriving or reading.lost_last_steps))

    ranks = np.full(metadata[-1].episodes.total, -1)
    last_rows = []
    last_steps = np.zeros(len(latest), int)
    batch_of_episode = np.searchsorted(offsets, latest, "right") - 1
    for index in np.unique(batch_of_episode).tolist():
        episodes = np.flatnonzero(batch_of_episode == index)
        picks = latest[episodes] - offsets[index]
        numbers, steps = episodes_of_last_steps(metadata, index, picks)
        ranks[numbers[numbers >= 0]] = episodes[numbers >= 0]
        last_steps[episodes] = steps
        live = ~is_over[episodes]
        if live.any():
            last_rows.append(_last_rows(batches[index], picks[live], episodes[live], steps[live]))
    assert (ranks >= 0).all()
    batches = renumbered(batches, ranks)
    if last_rows:
        batches = replace_batches(batches, dict(enumerate(last_rows, len(batches))))

    times = None
    if "time" in reading.roles.values() or reading.options.get("time") in reading.roles:
        if not reading.arriving:  # A terminal step is itself a transition, and follows none.
            last_steps -= is_over & is_whole & (last_steps > 0)
        is_partial = (~is_whole | bool(reading.lost_last_steps)) & ~is_over
        spacing = Spacing.of(reading)
        times = LastTimes(of_latest("times"), last_steps, is_partial, spacing, _is_utc(reading))
    return Roster(batches, ids, times, is_over, is_open, is_pending=~is_over & ~is_open)


def _is_utc(reading: Reading) -> bool:
    """Times with a zone are kept in UTC, but periods of whole days follow the local clock."""
    options = TableOptions.parse(period=reading.options.get("period"))
    if reading.zoned and options.period and options.resamples:
        return not Period.parse(options.period, reading.dated).whole_days
    return bool(reading.zoned)


def _latest_steps(ids_by_batch: list[Array], n_steps: int) -> tuple[pa.Array | None, Indices]:
    """The episodes' ids in order, and the position of each one's latest among all last steps."""
    ids = pa.concat_arrays([_texts(each) for each in ids_by_batch])
    if len(ids) < n_steps:  # No batch can continue an episode that has no id.
        return None, np.arange(n_steps)
    latest: Indices = np.arange(n_steps)
    if len(ids_by_batch) > 1:  # One batch has each episode once, and in order.
        order = _id_order(ids)
        ids = ids.take(order)
        is_latest = np.append(np.asarray(pc.not_equal(ids[:-1], ids[1:])), True)
        ids = ids.filter(is_latest)
        latest = order[is_latest]
    return (ids if ids[-1].as_py() else None), latest  # A lone trajectory has the id "".


def _last_rows(
    batch: Transitions, picks: Indices, episodes: Indices, steps: Indices
) -> Transitions:
    """Some of a batch's last steps as rows that lead to their own states."""
    last = batch.last_steps
    assert last is not None
    states = RowView(batch.phi.states, last.states[picks])
    return Transitions(
        phi=states,
        phi_next=states,
        rewards=np.nan_to_num(last.rewards[picks]),
        terminated=np.zeros(len(picks), bool),
        episodes=replace(Episodes.loose(len(picks)), number=episodes, step=steps),
        decisions=Decisions(last.actions[picks], np.full(len(picks), -1, np.int32)),
    )


def _staying(batch: Transitions, rows: Indices) -> Transitions:
    return replace(batch, phi_next=Patched(batch.phi_next, rows, dense(batch.phi[rows])))


def _texts(ids: Array) -> pa.Array:
    texts = pa.array(ids.astype(str), pa.string())
    texts = texts.cast(pa.large_string())
    return texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts


def _id_order(ids: pa.Array) -> Indices:
    """`renumbering.id_order` for Arrow's compact strings. Equal ids keep their order."""
    keys = pa.table({"length": pc.utf8_length(ids), "id": ids})
    order = pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")])
    return np.asarray(order).astype(int)
