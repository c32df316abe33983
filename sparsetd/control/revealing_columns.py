"""Naming the columns that give the logged action away, beside which no other action is seen."""

from collections.abc import Iterator

import numpy as np

from sparsetd._utils.arrays import dense
from sparsetd.control.decision_data import DecisionData
from sparsetd.data.action_leaks import revealing_columns
from sparsetd.data.layout import Column
from sparsetd.data.trajectories import Trajectories
from sparsetd.errors import Diagnostic, listing, quoted
from sparsetd.estimation.preparation import recorded_columns

_MAX_COLUMNS = 1000
_SAMPLE_CELLS = 1 << 21
_MAX_ROWS = 20_000


def diagnose_revealing_columns(data: DecisionData) -> Iterator[Diagnostic]:
    problem = data.problem
    k = problem.uploaded[0].k
    if data.n_actions < 2 or k > _MAX_COLUMNS:
        return
    columns = problem.layout.columns or [Column(name=name) for name in problem.layout.names(k)]
    is_policy = np.isin([column.name for column in columns], problem.options.policy_columns)
    used = np.flatnonzero(recorded_columns(problem.options, columns) & ~is_policy)
    rows = Trajectories.of(problem.uploaded, min(_MAX_ROWS, _SAMPLE_CELLS // max(k, 1)))
    found = revealing_columns(
        rows.states(lambda states: dense(states[:, used])),
        [columns[j].kind == "category" for j in used],
        data.actions[rows.rows],
    )
    if found:
        names = listing(quoted(columns[j].name) for j in used[found])
        yield Diagnostic(
            "action_revealed",
            f"A logged action can be read exactly from {names}, so the data never shows another "
            "action in a like state. If that is known only after the decision, as a cost is, list "
            "it under ignore. If the decision followed from it by rule, only a log with exceptions "
            "to that rule can measure another policy.",
        )
