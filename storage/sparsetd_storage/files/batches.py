"""A batch of transitions as named arrays.

The files of every release must stay readable, so a name may be added here but never changed.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Array, Matrix
from sparsetd.data.entries import Entries
from sparsetd.data.episodes import Episodes
from sparsetd.data.ledger import Ledger, LoggedEpisodes, LoggedRows, Withdrawals
from sparsetd.data.transitions import Decisions, LastSteps, Transitions
from sparsetd.data.views import RowView

STATE_ARRAYS = ("phi", "phi_next", "states")
"""The names of the dense arrays of states, which take up nearly all of a file."""


def batch_to_arrays(batch: Transitions) -> dict[str, Array]:
    """A batch's arrays under their stored names. An optional array that is None is left out."""
    arrays = {
        "rewards": batch.rewards,
        "terminated": batch.terminated,
        **_matrix_arrays("phi", batch.phi),
        **_matrix_arrays("phi_next", batch.phi_next),
        "episode_number": batch.episodes.number,
        "episode_step": batch.episodes.step,
        "episode_starts": batch.episodes.starts,
        "episode_ends": batch.episodes.ends,
        "episode_ids": batch.episodes.ids,
        "episode_total": batch.episodes.total,
    }
    decisions = batch.decisions
    if decisions:
        arrays |= {
            "decision_actions": decisions.actions,
            "decision_next_actions": decisions.next_actions,
            "decision_allowed": decisions.allowed,
            "decision_next_allowed": decisions.next_allowed,
            "decision_propensities": decisions.propensities,
        }
    last_steps = batch.last_steps
    if last_steps:
        arrays |= {
            "tail_ids": last_steps.ids,
            "tail_times": last_steps.times,
            "tail_states": last_steps.states,
            "tail_latest": last_steps.latest,
            "tail_rewards": last_steps.rewards,
            "tail_actions": last_steps.actions,
            "tail_terminated": last_steps.terminated,
            "tail_whole": last_steps.whole,
            "tail_propensities": last_steps.propensities,
        }
    if batch.ledger:
        arrays |= _entry_arrays("row", batch.ledger.rows)
        arrays |= _entry_arrays("episode", batch.ledger.episodes)
        arrays |= _entry_arrays("withdrawal", batch.ledger.withdrawals)
    return {name: np.asarray(array) for name, array in arrays.items() if array is not None}


def batch_from_arrays(arrays: Mapping[str, Array]) -> Transitions:
    """The inverse of `batch_to_arrays`, without copying."""
    return Transitions(
        phi=_read_matrix(arrays, "phi"),
        phi_next=_read_matrix(arrays, "phi_next"),
        rewards=arrays["rewards"],
        terminated=arrays["terminated"],
        episodes=Episodes(
            number=arrays["episode_number"],
            step=arrays["episode_step"],
            starts=arrays["episode_starts"],
            ends=arrays["episode_ends"],
            ids=arrays["episode_ids"],
            total=int(arrays["episode_total"]),
        ),
        decisions=_read_decisions(arrays) if "decision_actions" in arrays else None,
        last_steps=_read_last_steps(arrays) if "tail_times" in arrays else None,
        ledger=_read_ledger(arrays) if "ledger_row_serial" in arrays else None,
    )


def _entry_arrays(kind: str, entries: Entries) -> dict[str, Array]:
    return {f"ledger_{kind}_{name}": array for name, array in entries.arrays().items()}


def _read_ledger(arrays: Mapping[str, Array]) -> Ledger:
    def of_kind(kind: str) -> dict[str, Array]:
        prefix = f"ledger_{kind}_"
        return {
            name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)
        }

    return Ledger(
        rows=LoggedRows(**of_kind("row")),
        episodes=LoggedEpisodes(**of_kind("episode")),
        withdrawals=Withdrawals(**of_kind("withdrawal")),
    )


def _matrix_arrays(name: str, matrix: Matrix) -> dict[str, Any]:
    if isinstance(matrix, RowView):
        return {"states": matrix.states, f"{name}_rows": matrix.rows}
    if sp.issparse(matrix):
        return {
            f"{name}_data": matrix.data,
            f"{name}_indices": matrix.indices,
            f"{name}_indptr": matrix.indptr,
            f"{name}_shape": matrix.shape,
        }
    return {name: matrix}


def _read_matrix(arrays: Mapping[str, Array], name: str) -> Matrix:
    if name in arrays:
        return arrays[name]
    if "states" in arrays:
        return RowView(arrays["states"], arrays[f"{name}_rows"])
    return sp.csr_array(
        (arrays[f"{name}_data"], arrays[f"{name}_indices"], arrays[f"{name}_indptr"]),
        shape=tuple(arrays[f"{name}_shape"].tolist()),
    )


def _read_decisions(arrays: Mapping[str, Array]) -> Decisions:
    return Decisions(
        actions=arrays["decision_actions"],
        next_actions=arrays["decision_next_actions"],
        allowed=arrays.get("decision_allowed"),
        next_allowed=arrays.get("decision_next_allowed"),
        propensities=arrays.get("decision_propensities"),
    )


def _read_last_steps(arrays: Mapping[str, Array]) -> LastSteps:
    return LastSteps(
        ids=arrays["tail_ids"],
        times=arrays["tail_times"],
        states=arrays["tail_states"],
        latest=arrays["tail_latest"],
        rewards=arrays["tail_rewards"],
        actions=arrays["tail_actions"],
        terminated=arrays["tail_terminated"],
        # Release 0.2.0 did not record it. `Reading.lost_last_steps` says whether it held.
        whole=arrays.get("tail_whole", np.ones(len(arrays["tail_times"]), bool)),
        propensities=arrays.get("tail_propensities"),
    )
