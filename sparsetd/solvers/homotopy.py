"""Following the piecewise-linear curve of solutions through its turning points.

Where A + Aᵀ is indefinite the curve folds back, so no solution at the next λ lies near the last.
The curve is that of the problem with right-hand side b + t·tilt and thresholds l1 + t·slack,
from a known solution at t = 1 to the wanted one at t = 0. At each corner the column that just
changed must keep moving the way it came (Lemke's rule), which says whether t falls or rises.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sparsetd.arrays import Floats, Indices
from sparsetd.solvers.penalty import Penalty
from sparsetd.solvers.workspaces import WorkingSet

_REFRESH = 200
"""Pivots between fresh inverses, which keeps rounding errors from adding up."""

_FLAT = 1e-9


@dataclass
class Trace:
    """Where a curve ended: at a solution `x`, or nowhere."""

    x: Floats | None = None
    pivots: int = 0
    folded: bool = False


def follow(
    space: WorkingSet, penalty: Penalty, start: Floats, slack: Floats, max_pivots: int
) -> Trace:
    """Follow the curve that passes through `start` where the thresholds are raised by `slack`."""
    matrix, l1, trace = space.matrix, penalty.l1, Trace()
    free = l1 == 0
    signs = np.sign(start) * ~free
    pull = space.b - matrix @ start - penalty.l2 * start
    inside = 0.999 * (l1 + slack)
    tilt = np.where(start != 0, signs * (l1 + slack), np.clip(pull, -inside, inside)) - pull
    by_column = np.ascontiguousarray(matrix.T)
    members: Indices = np.flatnonzero((start != 0) | free)
    active_columns = np.empty_like(by_column)
    barred = np.zeros(len(l1), bool)
    t, direction, changed, side = 1.0, -1.0, -1, 0.0
    line = np.stack([space.b, tilt])
    thresholds = np.stack([l1, slack])

    while trace.pivots < max_pivots:
        if trace.pivots % _REFRESH == 0:
            inverse = space.new_inverse(penalty.l2)
            inverse.add(members)
            members = inverse.members
            active_columns[: len(members)] = by_column[members]
        trace.pivots += 1
        # On this piece the weights are x[0] + t·x[1], and the inactive pulls pulls[0] + t·pulls[1].
        x = (line[:, members] - thresholds[:, members] * signs[members]) @ inverse.inverse.T
        pulls = line - x @ active_columns[: len(members)]
        # Each margin is a line in t that must stay positive: a weight's size, or a pull's room.
        upper, lower = thresholds - pulls, thresholds + pulls
        upper[:, members] = x * signs[members]
        lower[1, members] = 0
        margins = np.concatenate([upper, lower], axis=1)
        if changed >= 0:
            direction = 1.0 if margins[1, changed + len(l1) * (side < 0)] > 0 else -1.0
            trace.folded |= direction > 0
        closing = -direction * margins[1]
        closing.reshape(2, -1)[:, barred] = 0
        room = np.maximum(margins[0] + t * margins[1], 1e-300)
        speed = np.where(closing > _FLAT * (l1.max() + np.abs(x[1]).max(initial=0)), closing, 0)
        with np.errstate(over="ignore"):
            speed /= room
        corner = int(speed.argmax())
        step = 1 / speed[corner] if speed[corner] > 0 else np.inf
        if direction < 0 and step >= t:
            trace.x = np.zeros(len(l1))
            trace.x[members] = x[0]
            break
        t += direction * step
        if not t < 1e6:
            break  # The curve leaves for infinity.

        column, sign = corner % len(l1), 1.0 if corner < len(l1) else -1.0
        if signs[column]:
            leaving = members == column
            active_columns[leaving.argmax()] = active_columns[len(members) - 1]
            try:
                inverse.remove(leaving)
            except np.linalg.LinAlgError:
                break
            changed, side, signs[column] = column, signs[column], 0
            barred[:] = False
        else:
            inverse.add(np.array([column]))
            if len(inverse.members) == len(members):  # It ties with columns already active.
                barred[column] = True
                continue
            active_columns[len(members)] = by_column[column]
            changed, side, signs[column] = column, 1.0, sign
        members = inverse.members
    return trace
