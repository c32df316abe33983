"""All that the log records of each state, as the columns that the evaluator reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Mask, dense
from sparsetd.control.decision_data import DecisionData
from sparsetd.data.layout import Column
from sparsetd.data.transitions import Transitions
from sparsetd.data.views import Joined
from sparsetd.dictionary.reward_origin import from_own_origin
from sparsetd.estimation.preparation import recorded_columns

_MAX_SPARSE_COLUMNS = 200
"""More sparse features than this are mostly local ones, such as tiles."""
_MAX_FILLED_COLUMNS = 50
_MIN_FILLED_SHARE = 0.05
"""Of those, so many that are not 0 in this share of the states are read as columns."""

_MAX_MASK_COLUMNS = 32


@dataclass(frozen=True)
class Recorded:
    batches: Sequence[Transitions]
    columns: list[Column]
    used: Mask
    is_local: bool
    """Whether the user's features are sparse, so that the columns are only a few of them."""

    @classmethod
    def of(cls, data: DecisionData) -> Recorded:
        """The uploaded columns, and then which actions were allowed."""
        problem = data.problem
        states = data.states
        batches = from_own_origin(problem.uploaded)
        is_wide = sp.issparse(states.features) and len(problem.names) > _MAX_SPARSE_COLUMNS
        is_local = problem.basis is None and (states.one_hot or is_wide)
        if is_local:
            # The state's number goes unused, but shows which rows follow on from each other.
            values = np.column_stack([np.arange(len(states)), _filled_columns(data)])
            halves = _by_batch(batches, values[np.append(states.current, states.next)])
            batches = [replace(batch, phi=phi, phi_next=ahead) for batch, phi, ahead in halves]
            columns = [Column(name=f"column {j}") for j in range(values.shape[1])]
            used = np.arange(len(columns)) > 0
        else:
            names = problem.layout.names(batches[0].k)
            columns = problem.layout.columns or [Column(name=name) for name in names]
            used = recorded_columns(problem.options, columns)

        masks = _varying_masks(data)
        if masks.shape[1]:
            batches = [
                replace(batch, phi=Joined(batch.phi, now), phi_next=Joined(batch.phi_next, ahead))
                for batch, now, ahead in _by_batch(batches, masks)
            ]
            columns = [*columns, *(Column(name=f"allowed {j}") for j in range(masks.shape[1]))]
            used = np.append(used, np.ones(masks.shape[1], bool))
        return cls(batches, columns, used, is_local)


def _filled_columns(data: DecisionData) -> Floats:
    features = data.states.features
    shares = dense((features != 0).mean(axis=0)).ravel()
    fullest = np.argsort(-shares, kind="stable")[
        : 0 if data.states.tabular else _MAX_FILLED_COLUMNS
    ]
    return dense(features[:, fullest[shares[fullest] >= _MIN_FILLED_SHARE]])


def _varying_masks(data: DecisionData) -> Floats:
    """For each row's state and then each next state, the masks of the actions that vary most."""
    if data.allowed is None:
        return np.empty((2 * data.n_rows, 0))
    variances = data.allowed[: data.n_rows].var(axis=0)
    widest = np.argsort(-variances, kind="stable")[:_MAX_MASK_COLUMNS]
    return dense(data.allowed[:, widest[variances[widest] > 0]])


def _by_batch(
    batches: Sequence[Transitions], values: Floats
) -> list[tuple[Transitions, Floats, Floats]]:
    """Each batch with its part of `values`, which has all states and then all next ones."""
    bounds = np.cumsum([batch.n for batch in batches])[:-1]
    now, ahead = (np.split(half, bounds) for half in np.split(values, 2))
    return list(zip(batches, now, ahead, strict=True))
