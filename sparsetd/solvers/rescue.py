"""What to try when pivoting from the last solution fails, cheapest first.

The order of the attempts and their budgets are our own heuristics. Effort is counted in
arithmetic, not seconds, so the same input always gives the same result.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.solvers.homotopy import follow_homotopy
from sparsetd.solvers.pivoting import pivot, pivot_damped
from sparsetd.solvers.workspaces import WorkingSet
from sparsetd.systems.penalty import Penalty

FULL_EFFORT = 100_000
"""Homotopy pivots for one whole path, of the cost that they have on a few hundred columns."""

BRIEF_EFFORT = 1500
"""The effort for a solve that is one of many, where giving up costs little."""

_OPERATIONS_PER_EFFORT = 3.3e5
"""The multiplications that are charged as much as the fixed overhead of one pivot."""

_SETUP_PIVOTS = 20
"""Starting a homotopy is charged as this many pivots, so that every attempt uses up effort."""

_PATH_PIVOTS = 2000
_EARLY_RESTART_PIVOTS = 3000
_LATE_RESTART_PIVOTS = 8000
_N_EARLY_RESTARTS = 4
"""The most pivots on one curve. Several short tries come before the long ones."""

_LOCAL_SLOPE = 0.3
"""A restart from the last solution raises the thresholds by about this share."""

_GLOBAL_SLOPE = 6
"""A restart from x = 0 raises the thresholds by about this multiple of those that select nothing,
so that x = 0 solves the problem even where a random factor lowers them."""


@dataclass(frozen=True)
class _Attempt:
    """One curve for `follow_homotopy`."""

    start: Floats
    l1_slope: Floats
    max_pivots: int


class Rescue:
    """The fallback of a `PathSolver`, with the `effort` that is left for the rest of its path."""

    def __init__(self, effort: float = FULL_EFFORT) -> None:
        self.effort = effort
        self.passed_turning_point = False
        """Whether the curve of solutions was seen to turn back in λ."""

    def solve(
        self,
        working_set: WorkingSet,
        unit_penalty: Penalty,
        *,
        lam: float,
        last_x: Floats,
        last_lam: float,
        tolerance: float,
    ) -> Floats | None:
        """A solution at `lam`, given the solution `last_x` at the larger `last_lam`, or None.

        It tries the homotopy in λ, then damped pivoting, then other homotopies while effort lasts.
        """
        penalty = unit_penalty.times(lam)
        n_active = int(np.count_nonzero(last_x))
        pivot_cost = 1 + n_active * (len(last_x) + 4 * n_active) / _OPERATIONS_PER_EFFORT

        def solve_by_homotopy(attempt: _Attempt) -> Floats | None:
            max_pivots = int(min(attempt.max_pivots, self.effort / pivot_cost))
            end = follow_homotopy(working_set, penalty, attempt.start, attempt.l1_slope, max_pivots)
            self.effort -= (end.n_pivots + _SETUP_PIVOTS) * pivot_cost
            self.passed_turning_point |= end.passed_turning_point
            if end.x is None:
                return None
            return pivot(working_set, working_set.b, penalty, end.x, tolerance)

        l1_slope = unit_penalty.l1 * (last_lam - lam)
        x = solve_by_homotopy(_Attempt(start=last_x, l1_slope=l1_slope, max_pivots=_PATH_PIVOTS))
        if x is None:
            x = pivot_damped(working_set, penalty, last_x, tolerance)
        restarts = _restarts(working_set.b, penalty.l1, last_x)
        while x is None and self.effort > 0:
            x = solve_by_homotopy(next(restarts))
        return x


def _restarts(b: Floats, l1: Floats, last_x: Floats) -> Iterator[_Attempt]:
    """Curves without end, from x = 0 and from `last_x` in turn.

    After the first, each raises the thresholds `l1` by its own random factors, which gives it
    other turning points.
    """
    rng = np.random.default_rng(0)
    penalised = l1 > 0
    global_slope = _GLOBAL_SLOPE * np.abs(b[penalised] / l1[penalised]).max(initial=1)
    zeros = np.zeros(len(last_x))
    for number in itertools.count():
        direction = l1 * rng.uniform(0.2, 1.8, len(l1)) if number else l1
        max_pivots = _EARLY_RESTART_PIVOTS if number < _N_EARLY_RESTARTS else _LATE_RESTART_PIVOTS
        if number % 2 == 0:
            yield _Attempt(start=zeros, l1_slope=global_slope * direction, max_pivots=max_pivots)
        else:
            yield _Attempt(start=last_x, l1_slope=_LOCAL_SLOPE * direction, max_pivots=max_pivots)
