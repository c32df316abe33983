"""Which of a dataset's own columns count the steps of its episodes."""

import operator
from collections.abc import Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, dense
from sparsetd.data.batches import batch_metadata
from sparsetd.data.episodes import shared_ids
from sparsetd.data.layout import Layout
from sparsetd.data.scalars import casefolded
from sparsetd.data.trajectories import Trajectories
from sparsetd.data.transitions import Transitions
from sparsetd.predict.steps import STEP_TOLERANCE, StepColumn, Steps

_CHECKED_ROWS = 20_000


def find_steps(batches: Sequence[Transitions], layout: Layout) -> Steps:
    """The ways for a query to give the step, for the uploaded `batches` of raw observations."""
    metadata = [batch_metadata(batches, index) for index in range(len(batches))]
    names = [column.name for column in layout.columns or ()]
    names += layout.reading.roles if layout.reading else ()
    counters = [*_feature_called_step(batches, layout), *_time_column(metadata, layout)]
    last = max(int((batch.episodes.step + ~batch.terminated).max(initial=0)) for batch in metadata)
    return Steps.beside(names, counters, last)


def _feature_called_step(batches: Sequence[Transitions], layout: Layout) -> Iterator[StepColumn]:
    for position, column in enumerate(layout.columns or ()):
        if casefolded(column.name) == "step" and column.kind == "number":
            rows = Trajectories.of(batches, _CHECKED_ROWS)
            values = rows.states(operator.itemgetter(np.s_[:, [position]]))
            yield from _counter(column.name, dense(values)[:, 0], rows.step, gap=1)


def _time_column(metadata: Sequence[Transitions], layout: Layout) -> Iterator[StepColumn]:
    """A log keeps only each episode's last time, which with even gaps tells its first."""
    reading = layout.reading
    if not reading or not reading.gaps or reading.dated or reading.options.get("period"):
        return
    shortest, longest = reading.gaps
    name = next((name for name, role in reading.roles.items() if role == "time"), None)
    if name is None or longest - shortest > STEP_TOLERANCE * shortest:
        return
    times: list[Floats] = [np.empty(0)]
    steps: list[Indices] = [np.empty(0, int)]
    for batch in metadata:
        last = batch.last_steps
        if last is not None and len(last.ids):
            picks, episodes = shared_ids(last.ids, batch.episodes.ids)
            rows = batch.episodes.ends[episodes]
            is_next_state = batch.phi.rows[rows] != last.states[picks]
            times.append(last.times[picks])
            steps.append(batch.episodes.step[rows] + is_next_state)
    gap = float(f"{shortest:.12g}")
    yield from _counter(name, np.concatenate(times), np.concatenate(steps), gap)


def _counter(name: str, values: Floats, steps: Indices, gap: float) -> Iterator[StepColumn]:
    """The column, if its `values` at these `steps` imply one first value for all episodes."""
    firsts = values - gap * steps
    if len(firsts) and np.ptp(firsts) <= STEP_TOLERANCE * gap:
        yield StepColumn(name=name, first=round(float(firsts[0]), 9) + 0.0, gap=gap)
