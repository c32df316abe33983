"""Open steps: last rows of cut-off episodes, with a known reward but no known next state.

Dropping them while keeping the last rows of episodes that ended would inflate the rate of ending.
A log's batches keep them among their last steps, because a later batch may show where they led.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Indices
from sparsetd.data.batches import batch_metadata
from sparsetd.data.episodes import Episodes, is_among, shared_ids
from sparsetd.data.layout import Reading
from sparsetd.data.renumbering import id_order
from sparsetd.data.transitions import Decisions, Transitions, unless_all_blank


def count_open_steps(earlier: Sequence[Transitions], batch: Transitions) -> tuple[int, int]:
    """How many there are once `batch` is added, and how many of them are an episode's only step."""
    metadata = [*(batch_metadata(earlier, index) for index in range(len(earlier))), batch]
    numbers = [
        episodes_of_last_steps(metadata, index, last_steps)[0]
        for index, last_steps in _open_last_steps(metadata)
    ]
    return sum(map(len, numbers)), sum(int(np.count_nonzero(each < 0)) for each in numbers)


def open_steps_of_log(
    batches: Sequence[Transitions], reading: Reading | None, with_action: bool
) -> Transitions | None:
    """`open_steps`, if the dataset is a log that has kept them."""
    if not reading or reading.kind != "log" or reading.arriving or reading.lost_last_steps:
        return None
    return open_steps(batches, with_action)


def open_steps(batches: Sequence[Transitions], with_action: bool) -> Transitions | None:
    """The open steps of a log as one more batch, whose next states are blank.

    `with_action` leaves out those whose action is blank, if no episode ends and so no bias comes
    of it. Otherwise they stay, and a fit that needs their actions refuses them.
    """
    metadata = [batch_metadata(batches, index) for index in range(len(batches))]
    with_action = with_action and not any(batch.terminated.any() for batch in metadata)
    parts = []
    for index, picks in reversed(list(_open_last_steps(metadata))):
        last_steps = metadata[index].last_steps
        assert last_steps is not None
        if with_action:
            picks = picks[last_steps.actions[picks] >= 0]
        states = batches[index].phi.states[last_steps.states[picks]]
        ids = last_steps.ids[picks] if len(last_steps.ids) else np.full(len(picks), "")
        numbers, steps = episodes_of_last_steps(metadata, index, picks)
        rewards = last_steps.rewards[picks]
        actions = last_steps.actions[picks]
        propensities = last_steps.propensities_or_blanks()[picks]
        parts.append((ids, states, rewards, actions, propensities, numbers, steps))
    if not sum(len(part[0]) for part in parts):
        return None
    ids, *columns = map(np.concatenate, zip(*parts, strict=True))
    # One batch has them in the order of their ids, and so must several.
    order = id_order(ids) if len(parts) > 1 else slice(None)
    ids = ids[order]
    states, rewards, actions, propensities, numbers, steps = (column[order] for column in columns)
    starts = np.flatnonzero(numbers < 0)
    total = metadata[-1].episodes.total + len(starts)
    numbers[starts] = np.arange(total - len(starts), total)
    n = len(rewards)
    decisions = Decisions(
        actions=actions,
        next_actions=np.full(n, -1, np.int32),
        propensities=unless_all_blank(propensities),
    )
    return Transitions(
        phi=states,
        phi_next=np.full(states.shape, np.nan),
        rewards=rewards,
        terminated=np.zeros(n, bool),
        episodes=Episodes(numbers, steps, starts, np.arange(n), ids, total),
        decisions=decisions if metadata[-1].decisions else None,
    )


def _open_last_steps(metadata: Sequence[Transitions]) -> Iterator[tuple[int, Indices]]:
    """Each batch that has any, with those of its open last steps that no later batch picked up."""
    continued = np.empty(0, str)
    for index in reversed(range(len(metadata))):
        if (last_steps := metadata[index].last_steps) is None:
            continue
        picks = np.flatnonzero(last_steps.is_open)
        if len(last_steps.ids) and len(continued):
            picks = picks[~is_among(last_steps.ids[picks], continued)]
        if index:
            continued = np.append(continued, last_steps.ids)
        if len(picks):
            yield index, picks


def episodes_of_last_steps(
    metadata: Sequence[Transitions], index: int, picks: Indices
) -> tuple[Indices, Indices]:
    """For some of a batch's last steps: the episode's number, or −1 for none, and the step."""
    batch = metadata[index]
    assert batch.last_steps is not None
    ends = batch.episodes.ends
    leads_to = np.full(len(batch.phi.states), -1)
    leads_to[batch.phi_next.rows[ends]] = ends
    rows = leads_to[batch.last_steps.states[picks]]
    numbers = np.full(len(picks), -1)
    steps = np.zeros(len(picks), int)
    numbers[rows >= 0] = batch.episodes.number[rows[rows >= 0]]
    steps[rows >= 0] = batch.episodes.step[rows[rows >= 0]] + 1
    # A batch may repeat the last step of an episode that it adds no step to, and a merged batch
    # may hold a state twice.
    for earlier in reversed(metadata[: index + 1] if len(batch.last_steps.ids) else ()):
        if not len(unknown := np.flatnonzero(numbers < 0)):
            break
        ours, theirs = shared_ids(batch.last_steps.ids[picks[unknown]], earlier.episodes.ids)
        rows = earlier.episodes.ends[theirs]
        numbers[unknown[ours]] = earlier.episodes.number[rows]
        steps[unknown[ours]] = earlier.episodes.step[rows] + 1
    return numbers, steps
