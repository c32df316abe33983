"""A log as the next batch of a dataset that keeps a ledger.

However a log is cut into uploads, the transitions that stand are those of one upload of all its
rows. The table is joined to the dataset in outline, the episodes that change are replayed from
where they do, and the stored transitions that this replaces are withdrawn.
"""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import Indices, Mask
from sparsetd.data.layout import Reading
from sparsetd.data.ledger import Ledger
from sparsetd.data.visits import blanks_of_steps
from sparsetd.readers.tables.rows.steps import Log
from sparsetd.readers.tables.timing.extents import Extents, extents_of_rows
from sparsetd.readers.tables.transitions import recording
from sparsetd.readers.tables.transitions.conversion import Conversion, Counts
from sparsetd.readers.tables.transitions.outlines import Outline, join_outlines
from sparsetd.readers.tables.transitions.replay import Replay, changed_episodes, replay_changes
from sparsetd.readers.tables.transitions.stages import Stages
from sparsetd.readers.tables.transitions.step_pairs import pair_steps
from sparsetd.readers.tables.transitions.stored_log import StoredLog


def feed_transitions(
    log: Log, by_default: Mask, stages: Stages, stored: StoredLog | None
) -> Conversion:
    """Convert a log whose episodes later batches can find. `stored` is None for a first batch."""
    scan = stages.scan
    arriving = stages.options.arriving
    previous: Reading | None = stages.previous if stored else None
    if stored:
        outline = join_outlines(
            log, by_default, scan, stages.roles, stored, stages.period, stages.until_kind
        )
    else:
        outline = Outline.of_first_batch(log, by_default)
    n_earlier_steps = int(outline.before.n_steps.sum())
    if stages.period:
        extents, timing = stages.periods(
            outline.log, outline.news, outline.by_default, n_earlier_steps
        )
    else:
        extents = _extents_of_rows(outline)

    changed: Indices = np.arange(len(extents))
    if stored:
        changed = changed_episodes(outline, extents)
        if not len(changed):
            return Conversion.of_nothing_new(Counts.of(previous), outline.n_repeated)
        extents = extents[changed]
        replay = replay_changes(outline, changed, extents, stored, stages)
    else:
        replay = Replay.of_first_batch(log, scan.states, extents, stages.period)
    if not stages.period:
        timing = stages.timing_of_rows(replay.log)

    before = outline.before[changed] if stored else outline.before
    rows = recording.logged_rows(replay, before.serial, stages.carried_features)
    steps, states = stages.steps(
        replay.log, replay.states, extents, replay.first_step, replay.has_lead_in
    )
    if not stored:
        stages.require_steps(steps)
    batch = pair_steps(steps, states, stages.roles, arriving, (), is_resumable=True)
    n_numbered = stored.n_numbered if stored else 0
    batch, numbers = recording.number_episodes(batch, replay, before, extents, n_numbered, arriving)
    batch, rows = recording.with_row_states(batch, rows, replay.states, stages.scratch)
    assert batch.last_steps is not None
    is_open = np.zeros(len(changed), bool)
    is_open[extents.n_steps > 0] = batch.last_steps.is_open & (not arriving)
    after = recording.logged_episodes(
        replay, before, extents, outline.by_default[changed], numbers, is_open, arriving
    )
    n_stored = stored.n_transitions if stored else 0
    withdrawals, withdrawn = recording.withdrawals(before, replay.first_step, n_stored, arriving)
    counts = recording.dataset_counts(before, after, scan, outline.n_repeated, previous)

    n_blanks = np.zeros(batch.k, int)
    had_blanks = bool(previous and previous.blank_columns) or any(c.n_missing for c in scan.columns)
    if stored or scan.has_blanks.any():
        n_blanks = blanks_of_steps(batch, after.last_state_is_used[after.n_steps > 0])
    if stored and had_blanks:
        n_blanks -= stored.blanks_of_steps(withdrawals, before.id[before.last_state_is_used])
    return Conversion(
        batch=replace(batch, ledger=Ledger(rows, after, withdrawals)),
        counts=replace(counts, withdrawn=counts.withdrawn + withdrawn),
        timing=timing,
        n_blanks=n_blanks,
        has_whole_episodes=outline.has_whole_episodes,
        has_whole_transitions=not replay.first_step.any(),
    )


def _extents_of_rows(outline: Outline) -> Extents:
    new_rows = outline.news.episode[outline.replaced < 0]
    n_rows = outline.before.n_rows + np.bincount(new_rows, minlength=outline.log.n_episodes)
    return extents_of_rows(n_rows, outline.log.terminated | outline.by_default)
