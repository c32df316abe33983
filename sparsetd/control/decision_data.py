"""A dataset as logged decisions: the tuple (s, a, r, s′, a′) of each row."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.control.allowed_actions import action_masks
from sparsetd.control.decision_points import DecisionPoints
from sparsetd.control.indexing import unique_inverse
from sparsetd.control.state_space import StateSpace
from sparsetd.data.labels import sorted_order
from sparsetd.data.propensities import chances_of_taken
from sparsetd.data.shape import ACTION_BLOCKS, Form, is_tall
from sparsetd.data.trajectories import Trajectories
from sparsetd.data.transitions import Transitions
from sparsetd.errors import Diagnostic, InputError
from sparsetd.estimation.problem import Problem
from sparsetd.inference.policy_value import has_first_states
from sparsetd.statistics.clusters import RowClusters
from sparsetd.statistics.group_sums import group_labels

_LINKED_SAMPLE_ROWS = 20_000
_MAX_LONE_SHARE = 0.5
"""Transitions count as shuffled if this share of them are each an episode of their own."""

_MAX_Q_VALUES = 200_000_000
"""Q is held in memory for every state and action."""


@dataclass(frozen=True)
class DecisionData:
    """All rows of a problem, with states and actions as indices."""

    problem: Problem
    states: StateSpace
    labels: list[str]
    """The actions that were taken, in sorted order; empty if the dataset has no actions."""
    actions: Indices
    """The action of each row, as a position in `labels`."""
    next_actions: Indices
    """The action taken in each row's next state; −1 where it is not known."""
    allowed: Mask | None
    """The allowed actions in each row's state, and then in each row's next state."""
    propensities: Floats
    """The logged chance of each row's action; NaN where there is none."""
    rewards: Floats
    terminated: Mask
    next_row: Indices
    """The next row of each row's episode; the row itself if there is none."""
    steps: Indices
    """The number of earlier rows in each row's episode."""
    is_initial: Mask
    """The rows whose states are the initial distribution. Without episodes, all rows are."""
    groups: Indices
    """The group of each row, for folds: a set of episodes, or a block of rows."""
    clusters: RowClusters
    """The independent units of a variance."""
    weights: Floats | None = None
    """What each row counts for in a fit of Q, if logged propensities make them differ."""
    diagnostics: Sequence[Diagnostic] = ()
    """About the logged propensities."""

    @classmethod
    def of(cls, problem: Problem) -> DecisionData:
        batches = list(problem.batches)
        terminated = np.concatenate([batch.terminated for batch in batches])
        episode_numbers = np.concatenate([batch.episodes.number for batch in batches])
        next_row = replace(batches[0].episodes, number=episode_numbers).successors()
        steps = np.concatenate([batch.episodes.step for batch in batches])
        states = StateSpace.of(problem, terminated, next_row)
        logged = _logged_actions(batches, problem.layout.actions, next_row)
        if len(states) * len(logged.labels) > _MAX_Q_VALUES:
            raise InputError(
                f"{len(states):,} distinct states with {len(logged.labels):,} actions make over "
                f"{_MAX_Q_VALUES:,} action values; merge actions, or fit on fewer batches."
            )
        propensities, diagnostics = chances_of_taken(
            logged.actions,
            np.concatenate([_propensities(batch) for batch in batches]),
            logged.labels,
        )
        return cls(
            problem=problem,
            states=states,
            labels=logged.labels,
            actions=logged.actions,
            next_actions=np.where(terminated, logged.actions, logged.next_actions),
            allowed=action_masks(batches, states, next_row, terminated, logged.codes),
            propensities=propensities,
            diagnostics=diagnostics,
            rewards=np.concatenate([batch.rewards for batch in batches]),
            terminated=terminated,
            next_row=next_row,
            steps=steps,
            is_initial=(steps == 0) | (not has_first_states(problem.statistics)),
            groups=np.concatenate(list(group_labels(batches, problem.statistics))),
            clusters=RowClusters.of(batches, problem.statistics, problem.imputed),
        )

    @property
    def n_rows(self) -> int:
        return len(self.rewards)

    @property
    def n_stored_rows(self) -> int:
        """The number of rows before a log's open steps. Later batches leave these as they are."""
        return self.n_rows - self.problem.n_open_steps

    @property
    def n_imputed(self) -> int:
        """The number of rows whose next state is imputed, open steps included."""
        return int(np.count_nonzero(self.clusters.donors >= 0))

    @property
    def n_actions(self) -> int:
        return max(len(self.labels), 1)

    @property
    def n_weights(self) -> int:
        """Those of Q: a block that all actions share, and one for each."""
        return (self.n_actions + 1) * self.states.n_features

    @property
    def form(self) -> Form:
        """The form of the LSTDQ system."""
        if sp.issparse(self.states.features):
            return "sparse"
        return "tall" if is_tall(self.n_rows, self.n_weights, ACTION_BLOCKS) else "wide"

    @property
    def gamma(self) -> float:
        return self.problem.options.gamma

    @functools.cached_property
    def rows_are_linked(self) -> bool:
        """Whether the rows before each one in its episode are really its past."""
        reading = self.problem.layout.reading
        if (reading and reading.kind == "log") or self.terminated.all():
            return True
        rows = Trajectories.of(self.problem.uploaded, _LINKED_SAMPLE_ROWS)
        # Among shuffled transitions a few follow on by chance, and the rest stand alone.
        is_lone = rows.is_first & rows.is_last & ~rows.terminated
        return rows.are_linked and bool(np.mean(is_lone) < _MAX_LONE_SHARE)

    @functools.cached_property
    def points(self) -> DecisionPoints:
        """A decision point for each distinct state and action mask."""
        states = self.states
        if self.allowed is None:
            return DecisionPoints(np.arange(len(states)), states.current, states.next)
        packed = np.ascontiguousarray(np.packbits(self.allowed, axis=1))
        _, mask_numbers = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)
        return DecisionPoints.of(states, mask_numbers, self.allowed)[0]

    def points_by(self, contexts: Indices) -> tuple[DecisionPoints, Indices]:
        """`DecisionPoints.of` for each distinct state, action mask and entry of `contexts`."""
        if self.allowed is not None:
            masked_points = np.append(self.points.current, self.points.next)
            _, contexts = unique_inverse(contexts * len(self.points) + masked_points)
        return DecisionPoints.of(self.states, contexts, self.allowed)


@dataclass(frozen=True)
class _LoggedActions:
    labels: list[str]
    codes: list[int]
    """The dataset's code for each of `labels`."""
    actions: Indices
    next_actions: Indices


def _propensities(batch: Transitions) -> Floats:
    logged = batch.decisions.propensities if batch.decisions else None
    return np.full(batch.n, np.nan) if logged is None else logged


def _logged_actions(
    batches: Sequence[Transitions], declared: list[str] | None, next_row: Indices
) -> _LoggedActions:
    """Renumber the `declared` actions that were ever taken, in the sorted order of their labels."""
    n_rows = len(next_row)
    decisions = [batch.decisions for batch in batches if batch.decisions]
    if not declared or len(decisions) < len(batches):
        only_action = np.zeros(n_rows, np.intp)
        return _LoggedActions(labels=[], codes=[], actions=only_action, next_actions=only_action)
    row_codes = np.concatenate([batch.actions for batch in decisions])
    n_blank = np.count_nonzero(row_codes < 0)
    if n_blank:
        raise InputError(
            f"The action is blank in {n_blank:,} of the {n_rows:,} transitions; give those rows a "
            'label of their own, such as "none".'
        )
    is_taken = np.bincount(row_codes, minlength=len(declared)) > 0
    codes = [code for code in sorted_order(declared) if is_taken[code]]
    position = np.full(len(declared) + 1, -1)  # The last entry maps the code −1 to itself.
    position[codes] = np.arange(len(codes))
    actions = position[row_codes]
    uploaded_next_actions = position[np.concatenate([batch.next_actions for batch in decisions])]
    has_next_row = next_row != np.arange(n_rows)
    return _LoggedActions(
        labels=[declared[code] for code in codes],
        codes=codes,
        actions=actions,
        next_actions=np.where(has_next_row, actions[next_row], uploaded_next_actions),
    )
