"""All that a fit needs to know of a dataset before it solves, gathered batch by batch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, dense, row_slices, stored_width
from sparsetd.data.batches import map_reduce
from sparsetd.data.later_rows import rows_after
from sparsetd.data.shape import Form, form_of
from sparsetd.data.transitions import Transitions
from sparsetd.statistics.columns import ColumnStatistics, typical_row
from sparsetd.statistics.groups import N_GROUPS, Grouping, assign_folds, episode_groups
from sparsetd.statistics.moments import Moments, group_moments_of, moments_of
from sparsetd.statistics.returns import ReturnStatistics

N_KEPT_FOLDS = 5
KEPT_FOLD_SEED = 0
"""The folds whose moments are kept: those of cross-validation with the default options."""

MAX_FOLD_MOMENT_FEATURES = 1500
"""With more columns, the moments of every fold would take too much memory."""

_MAX_GROUP_MOMENT_FEATURES = 500
"""The moments of all groups take 160 MB at this many features, and grow with its square."""

_MIN_LONG_ROWS = 20_000
"""With fewer rows than this, another pass over them is cheap however few the features are."""


@dataclass(frozen=True)
class SufficientStatistics:
    """The sums of a dataset's first `n` rows. Appending a batch adds to them."""

    n_episodes: int
    n_terminated: int
    """The number of rows that end their episode."""
    n_stored: int
    """The entries of Φ held in memory: all of a dense batch, the nonzeros of a sparse one."""
    episode_rows: Indices
    """The number of rows in each group of whole episodes, even if `grouping` uses blocks."""
    group_rows: Indices
    """The number of rows in each group of `grouping`."""
    features: ColumnStatistics
    rewards: ColumnStatistics
    returns: ReturnStatistics
    arrivals: Mask
    """The columns that are zero throughout some batch's Φ but not throughout its Φ′."""
    moments: Moments | None
    """Kept for dense data with few enough columns."""
    group_moments: Moments | None
    """The moments of each group, kept where they are much smaller than the rows."""
    fold_moments: Moments | None = None
    """Failing those, the moments of each fold. Kept for one batch only, as more rows move folds."""

    @property
    def n(self) -> int:
        return self.features.n

    @property
    def k(self) -> int:
        return len(self.features.origin)

    @property
    def sparse(self) -> bool:
        return self.form == "sparse"

    @property
    def form(self) -> Form:
        """The form of the TD system. A tall one has `moments`."""
        return form_of(self.n, self.k, self.n_stored)

    @property
    def grouping(self) -> Grouping:
        return Grouping.of(self.episode_rows)

    def __add__(self, later: SufficientStatistics) -> SufficientStatistics:
        """The statistics of these batches followed by the `later` ones."""
        return SufficientStatistics(
            n_episodes=later.n_episodes,  # A batch's count includes the episodes before it.
            n_terminated=self.n_terminated + later.n_terminated,
            n_stored=self.n_stored + later.n_stored,
            episode_rows=self.episode_rows + later.episode_rows,
            group_rows=self.group_rows + later.group_rows,
            features=self.features + later.features,
            rewards=self.rewards + later.rewards,
            returns=self.returns + later.returns,
            arrivals=self.arrivals | later.arrivals,
            moments=_add_moments(self.moments, later.moments),
            group_moments=_add_moments(self.group_moments, later.group_moments),
        )


def accumulate_statistics(
    batches: Sequence[Transitions],
    known: SufficientStatistics | None = None,
    progress: Callable[[float], None] = lambda done: None,
) -> SufficientStatistics:
    """The statistics of `batches`, given those that are `known` of their first rows.

    Only the other rows are read, unless they change the dataset's moments or its groups.
    """
    new_batches = rows_after(batches, known.n) if known else batches
    if known and not new_batches:
        return known
    shapes = map_reduce(new_batches, _batch_shape, with_states=False)
    if known:
        known_shape = _Shape(
            n=known.n, k=known.k, n_stored=known.n_stored, episode_rows=known.episode_rows
        )
        plan = _MomentPlan.of([known_shape, *shapes])
        if plan != _MomentPlan.of([known_shape]):
            return accumulate_statistics(batches, known=None, progress=progress)
        feature_origin = known.features.origin
        reward_origin = known.rewards.origin
    else:
        plan = _MomentPlan.of(shapes)
        feature_origin = typical_row(batches[0].phi)
        reward_origin = typical_row(batches[0].rewards[:, None])
    of_batch = functools.partial(
        _batch_statistics,
        plan=plan,
        feature_origin=feature_origin,
        reward_origin=reward_origin,
        is_only_batch=not known and len(shapes) == 1,
    )
    added = map_reduce(new_batches, of_batch, progress=progress)
    return known + added if known else added


@dataclass(frozen=True)
class _Shape:
    """The sizes of some batches, which are known without reading their features."""

    n: int
    k: int
    n_stored: int
    episode_rows: Indices


@dataclass(frozen=True)
class _MomentPlan:
    """Which moments are kept for a dataset, and how its rows are grouped."""

    moments: bool
    group_moments: bool
    grouping: Grouping

    @classmethod
    def of(cls, shapes: Sequence[_Shape]) -> _MomentPlan:
        """The plan for the dataset that batches of these `shapes` make up."""
        episode_rows = sum((shape.episode_rows for shape in shapes), np.zeros(N_GROUPS, int))
        n = int(episode_rows.sum())
        k = shapes[0].k
        n_stored = sum(shape.n_stored for shape in shapes)
        tall = form_of(n, k, n_stored) == "tall"
        grouped = tall and k <= _MAX_GROUP_MOMENT_FEATURES and _is_long(n, k)
        return cls(moments=tall, group_moments=grouped, grouping=Grouping.of(episode_rows))


def _is_long(n: int, k: int) -> bool:
    """Whether there are many rows, and the moments of all groups are at most a quarter of them."""
    return n >= max(4 * N_GROUPS * k, _MIN_LONG_ROWS)


def _has_small_fold_moments(batch: Transitions) -> bool:
    """Whether the moments of all folds fit in memory and are at most a quarter of the rows."""
    return batch.k <= min(batch.n / (4 * N_KEPT_FOLDS), MAX_FOLD_MOMENT_FEATURES)


def _add_moments(earlier: Moments | None, later: Moments | None) -> Moments | None:
    if earlier is None or later is None:
        return None
    return earlier + later


def _batch_shape(batch: Transitions) -> list[_Shape]:
    """A batch's shape in a list, so that `map_reduce`, in adding them, lists those of all."""
    n_stored = int(batch.phi.size)
    return [_Shape(n=batch.n, k=batch.k, n_stored=n_stored, episode_rows=_episode_rows(batch))]


def _episode_rows(batch: Transitions) -> Indices:
    return np.bincount(episode_groups(batch.episodes.number), minlength=N_GROUPS)


def _batch_statistics(
    batch: Transitions,
    *,
    plan: _MomentPlan,
    feature_origin: Floats,
    reward_origin: Floats,
    is_only_batch: bool,
) -> SufficientStatistics:
    moments = None
    group_moments = None
    fold_moments = None
    labels = plan.grouping.labels(batch.episodes.number, batch.episodes.step)
    group_rows = np.bincount(labels, minlength=N_GROUPS)
    if plan.group_moments:
        group_moments, features = group_moments_of(batch, feature_origin, labels, N_GROUPS)
        moments = group_moments.combined(np.ones(N_GROUPS))
    elif plan.moments and _has_small_fold_moments(batch):
        # Also beside other batches, so that its sums round alike whenever they were appended.
        folds = assign_folds(group_rows, N_KEPT_FOLDS, KEPT_FOLD_SEED).astype(np.int8)[labels]
        fold_moments, features = group_moments_of(batch, feature_origin, folds, N_KEPT_FOLDS)
        moments = fold_moments.combined(np.ones(N_KEPT_FOLDS))
    elif plan.moments:
        moments, features = moments_of(batch, feature_origin)
    else:
        features = ColumnStatistics.of(batch.phi, feature_origin)
    return SufficientStatistics(
        n_episodes=batch.episodes.total,
        n_terminated=int(np.count_nonzero(batch.terminated)),
        n_stored=int(batch.phi.size),
        episode_rows=_episode_rows(batch),
        group_rows=group_rows,
        features=features,
        rewards=ColumnStatistics.of(batch.rewards[:, None], reward_origin),
        returns=ReturnStatistics.of(batch),
        arrivals=_successor_only_columns(batch, zero_in_phi=features.largest == 0),
        moments=moments,
        group_moments=group_moments,
        fold_moments=fold_moments if is_only_batch else None,
    )


def _successor_only_columns(batch: Transitions, zero_in_phi: Mask) -> Mask:
    """Of the columns `zero_in_phi`, those that are nonzero in the Φ′ of some continuing row."""
    in_phi_next = np.zeros(batch.k, bool)
    if not zero_in_phi.any():
        return in_phi_next
    if sp.issparse(batch.phi_next):
        continuing = np.repeat(~batch.terminated, np.diff(batch.phi_next.indptr))
        in_phi_next[batch.phi_next.indices[continuing]] = True
    else:
        for rows in row_slices(batch.n, stored_width(batch.phi_next)):
            phi_next = dense(batch.phi_next[rows][:, zero_in_phi])
            in_phi_next[zero_in_phi] |= phi_next[~batch.terminated[rows]].any(axis=0)
    return in_phi_next & zero_in_phi
