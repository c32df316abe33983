"""What a fit records of its dataset, so that the model can score and explain without it."""

from dataclasses import replace

import numpy as np

from sparsetd._utils.arrays import dense
from sparsetd.data.layout import Rows
from sparsetd.data.trajectories import Trajectories
from sparsetd.dictionary.stepwise import least_squares
from sparsetd.estimation.problem import Problem
from sparsetd.fitting.background import find_background
from sparsetd.fitting.rule import find_rule
from sparsetd.predict.profile import LONG_EPISODE_SHARE, Profile, Transit
from sparsetd.predict.value_function import ValueFunction
from sparsetd.scoring.states import Scorer, reads_actions

_LENGTH_ROWS = 100_000
_TRANSIT_ROWS = 20_000
_TRANSIT_CELLS = 1 << 22
_MAX_TRANSIT_FEATURES = 100
_ROWS_PER_TRANSIT_FEATURE = 20


def with_profile(function: ValueFunction, problem: Problem) -> ValueFunction:
    """`function` with all that it keeps of the data of `problem`."""
    reading = problem.layout.reading
    if reading:
        reading = reading.model_copy(update={"rows": Rows(), "spells": []})
    profile = Profile(
        options=problem.options.model_dump(),
        reading=reading,
        holds_phi=problem.layout.columns is None,
        transit=_fit_transit(function, problem),
        long_episode=_long_episode(function, problem),
        actions=(problem.layout.actions or []) if reads_actions(function) else [],
        rule=find_rule(function, problem),
    )
    return replace(function, profile=profile, background=find_background(function, problem))


def _long_episode(function: ValueFunction, problem: Problem) -> int:
    if not (function.basis and function.basis.history):
        return 0
    rows = Trajectories.of(problem.uploaded, _LENGTH_ROWS)
    lengths = rows.step[rows.is_last] + 1
    return int(np.quantile(lengths, 1 - LONG_EPISODE_SHARE, method="lower"))


def _fit_transit(function: ValueFunction, problem: Problem) -> Transit:
    """It is needed only where a next state can be unseen: for raw columns, rewarded on leaving."""
    layout = problem.layout
    if not layout.columns or (layout.reading and layout.reading.arriving):
        return Transit()
    scorer = Scorer(function, layout, len(layout.columns))
    width = max(function.entries_per_row, scorer.n_columns)
    rows = Trajectories.of(problem.uploaded, min(_TRANSIT_ROWS, _TRANSIT_CELLS // width + 1))
    imputed = [rows.offsets[each.batch] + each.rows for each in problem.imputed]
    is_seen = ~rows.terminated & ~np.isin(rows.rows, np.concatenate([[], *imputed]))
    n_seen = int(is_seen.sum())
    if not n_seen:
        return Transit()

    used = np.flatnonzero(function.weights)
    spans = np.abs(function.weights[used]) * (function.high - function.low)[used]
    n_columns = min(_MAX_TRANSIT_FEATURES, n_seen // _ROWS_PER_TRANSIT_FEATURE)
    columns = used[np.argsort(-spans, kind="stable")[:n_columns]]
    regressors = []
    changes = []
    for visits in scorer.visits(rows, is_seen):
        carried = scorer.features(scorer.carried_forward(visits))
        moved = scorer.features(visits.next_states())
        after, before = (function.evaluate([phi], False).values for phi in (moved, carried))
        changes.append(after - before)
        rewards = visits.rows.rewards * (n_columns > 0)
        regressors.append(np.column_stack([dense(carried[:, columns]), rewards]))
    design = np.vstack(regressors)
    targets = np.concatenate(changes)
    means = design.mean(axis=0)
    centred = np.where(np.ptp(design, axis=0) > 0, design - means, 0)
    return Transit(
        columns=columns.tolist(),
        slopes=least_squares(centred.T, targets).tolist(),
        means=means.tolist(),
        intercept=float(targets.mean()),
    )
