"""A classification tree (Breiman et al., 1984) that predicts the logged action from the state.

A node is split only if the G-test, the likelihood-ratio test of independence between side and
action, rejects at a Bonferroni-corrected level, as in CHAID (Kass, 1980). So a behaviour policy
that ignores the state leaves a single leaf, and the tree needs no pruning. Splits along
combinations of features, and the degrees of freedom charged for them, are our own addition.
"""

import functools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtri, xlogy

from sparsetd._utils.arrays import (
    Array,
    Floats,
    Indices,
    Matrix,
    dense,
    reciprocal,
    row_slices,
    stored_width,
    times,
)
from sparsetd.control.indexing import unique_inverse
from sparsetd.predict.partition import BehaviourTree

_SIGNIFICANCE = 1e-3
"""The chance of splitting a node in which the action does not depend on the state."""

_MAX_LEAVES = 512
_LEAF_ROWS_PER_ACTION = 8
_MIN_LEAF_ROWS_RANGE = (20, 200)
"""A leaf needs some rows for each action, within this range, for the χ² approximation to hold."""

_N_BINS = 16
_BINNED_DEVIATIONS = 4
"""The candidate thresholds are the edges of bins that span this many standard deviations."""

_MAX_COLUMNS = 48
_MAX_PAIRS = 20_000
"""To bound its cost, the search for a split sees no more columns and pairs than this."""

_MAX_REGRESSIONS = 8
_MIN_REGRESSION_FEATURES = 3
_MIN_REGRESSION_ROWS_PER_FEATURE = 10
_REGRESSION_RIDGE = 1e-3
"""Oblique splits are tried where single columns may not do, and the rows can fit a direction."""


type GramSolver = Callable[[Floats, float], Floats]
"""Solves (XᵀX + ridge)·w = b for each row b of a matrix, where X has columns of length 1."""


@dataclass(frozen=True)
class Choices:
    """Pairs of a state and an action, with how often each was logged."""

    states: Indices
    actions: Indices
    counts: Floats
    n_actions: int


@dataclass(frozen=True)
class _SplitVariables:
    """The linear functions of x(s) that a node may compare with a threshold."""

    directions: Floats
    fitted_parameters: Floats
    """How many parameters of each were fitted to the actions. The G-test is charged for them."""
    columns: Indices
    """The first directions are the axes of these columns."""

    def scores(self, features: Matrix) -> Floats:
        """`features` times each direction."""
        oblique = self.directions[len(self.columns) :]
        scores = np.empty((len(self.directions), features.shape[0]))
        scores[: len(self.columns)] = dense(features[:, self.columns]).T
        scores[len(self.columns) :] = oblique @ features.T
        return scores.T


@dataclass(frozen=True)
class _Split:
    variable: int
    threshold: float


@dataclass(frozen=True)
class _Branch:
    """The pairs on one side of a node, whose subtree is yet to be grown."""

    pairs: Indices
    parent: int | None = None
    side: int = 0


def grow_tree(
    features: Matrix, choices: Choices, solve_gram: GramSolver | None = None
) -> tuple[BehaviourTree, Indices]:
    """A tree on the standardized `features` of the states, and the leaf of each state.

    By default the Gram matrix is formed from `features`, which must then be dense and centred.
    """
    solve = solve_gram or functools.partial(_solve_dense_gram, features, choices)
    variables = _split_variables(features, choices, solve)
    scores_of = functools.cache(lambda variable: times(features, variables.directions[variable]))
    splits: list[_Split] = []
    children: list[list[int]] = []
    n_leaves = 0
    queue = deque([_Branch(np.arange(len(choices.states)))])
    while queue:
        branch = queue.popleft()
        split = None
        if len(splits) < _MAX_LEAVES - 1 and len(variables.directions):
            split = _best_split(choices, branch.pairs, features, variables)
        if split is None:
            n_leaves += 1
            node = -n_leaves
        else:
            node = len(splits)
            splits.append(split)
            children.append([0, 0])
            above = scores_of(split.variable)[choices.states[branch.pairs]] > split.threshold
            queue.append(_Branch(branch.pairs[~above], parent=node, side=0))
            queue.append(_Branch(branch.pairs[above], parent=node, side=1))
        if branch.parent is not None:
            children[branch.parent][branch.side] = node
    split_variables = np.array([split.variable for split in splits], int)
    used, tests = np.unique(split_variables, return_inverse=True)
    tree_on_scores = BehaviourTree(
        directions=np.eye(len(used)),
        direction_of_node=tests,
        thresholds=np.array([split.threshold for split in splits]),
        children=np.array(children, int),
    )
    scores = np.reshape([scores_of(each) for each in used.tolist()], (len(used), features.shape[0]))
    leaves = tree_on_scores.find(scores.T)
    return replace(tree_on_scores, directions=variables.directions[used]), leaves


def _split_variables(features: Matrix, choices: Choices, solve_gram: GramSolver) -> _SplitVariables:
    """The columns that differ most between actions, and regressions of the commonest actions.

    Columns are ranked by their between-action sum of squares. Each regression is a linear
    probability model of one action on all columns.
    """
    n_states, k = features.shape
    action_counts = np.bincount(choices.actions, choices.counts, choices.n_actions)
    n_rows = action_counts.sum()
    entries = choices.counts, (choices.actions, choices.states)
    counts = sp.csc_array(entries, (choices.n_actions, n_states))
    tiles = row_slices(n_states, stored_width(features) + choices.n_actions, 1 << 18)
    sums = dense(sum(dense(counts[:, rows]) @ features[rows].astype(float) for rows in tiles))
    centred_sums = sums - np.outer(action_counts / n_rows, sums.sum(axis=0))
    between_squares = reciprocal(dense(action_counts)) @ centred_sums**2
    columns = np.argsort(-between_squares, kind="stable")[:_MAX_COLUMNS]
    axes = np.zeros((len(columns), k))
    axes[np.arange(len(columns)), columns] = 1

    has_few_rows = n_rows < _MIN_REGRESSION_ROWS_PER_FEATURE * k
    if k < _MIN_REGRESSION_FEATURES or has_few_rows or choices.n_actions == 1:
        return _SplitVariables(axes, np.zeros(len(axes)), columns)
    n_regressions = min(choices.n_actions - 1, _MAX_REGRESSIONS)
    commonest = np.argsort(-action_counts, kind="stable")[:n_regressions]
    return _SplitVariables(
        directions=np.vstack([axes, solve_gram(centred_sums[commonest], _REGRESSION_RIDGE)]),
        fitted_parameters=np.repeat([0.0, k], [len(axes), n_regressions]),
        columns=columns,
    )


def _solve_dense_gram(features: Floats, choices: Choices, sums: Floats, ridge: float) -> Floats:
    sample = dense(features[choices.states[:: math.ceil(len(choices.states) / _MAX_PAIRS)]])
    correlations = sample.T @ sample / len(sample)
    return np.linalg.solve(correlations + ridge * np.eye(len(correlations)), sums.T).T


def _best_split(
    choices: Choices, node_pairs: Indices, features: Matrix, variables: _SplitVariables
) -> _Split | None:
    """The split whose G statistic most exceeds its critical value; None if none does."""
    min_leaf_rows = int(np.clip(_LEAF_ROWS_PER_ACTION * choices.n_actions, *_MIN_LEAF_ROWS_RANGE))
    subsample = node_pairs[:: math.ceil(len(node_pairs) / _MAX_PAIRS)]
    counts = choices.counts[subsample]
    n_rows = counts.sum()
    if n_rows < 2 * min_leaf_rows:
        return None
    present, actions = unique_inverse(choices.actions[subsample])
    if len(present) == 1:
        return None

    scores = variables.scores(features[choices.states[subsample]])
    bins = _bin_scores(scores, counts)
    counts_below = np.cumsum(_histograms(bins, actions, counts, len(present)), axis=1)
    degrees_of_freedom = len(present) - 1 + variables.fitted_parameters
    critical_values = chdtri(degrees_of_freedom, _SIGNIFICANCE / (scores.shape[1] * _N_BINS))
    margins = _g_statistics(counts_below) - critical_values[:, None]
    rows_below = counts_below.sum(axis=2)
    margins[np.minimum(rows_below, n_rows - rows_below) < min_leaf_rows] = -1
    variable, last_bin = np.unravel_index(margins.argmax(), margins.shape)
    if margins[variable, last_bin] <= 0:
        return None
    below = bins[:, variable] <= last_bin
    midpoint = float(scores[below, variable].max() + scores[~below, variable].min()) / 2
    return _Split(int(variable), midpoint)


def _bin_scores(scores: Floats, counts: Floats) -> Indices:
    """The bin of each score, among equal bins about the mean of its column."""
    n_rows = counts.sum()
    centred = scores - counts @ scores / n_rows
    bin_widths = np.sqrt(counts @ centred**2 / n_rows) * (_BINNED_DEVIATIONS / _N_BINS)
    is_constant = bin_widths <= 1e-9 * np.abs(scores[0])  # Rounding must not pass for variation.
    centred /= np.where(is_constant, np.inf, bin_widths)
    # The edges are irrational, so that no round value lies on one.
    centred += _N_BINS / 2 + np.pi / 100
    bins: Indices = np.clip(centred, 0, _N_BINS - 1, out=centred).astype(np.uint8)
    return bins


def _histograms(bins: Indices, actions: Indices, counts: Floats, n_actions: int) -> Array:
    """The number of rows by split variable, bin and action."""
    offsets = actions * _N_BINS
    weights = None if (counts == 1).all() else counts
    histograms = [np.bincount(offsets + each, weights, n_actions * _N_BINS) for each in bins.T]
    return np.reshape(histograms, (-1, n_actions, _N_BINS)).mT


def _g_statistics(counts_below: Array) -> Array:
    """G = 2·(ℓ(below) + ℓ(above) − ℓ(node)) by variable and threshold, from cumulative counts."""
    counts_above = counts_below[:, -1:] - counts_below
    node_counts = counts_below[0, -1]
    split_likelihood = _log_likelihood(counts_below) + _log_likelihood(counts_above)
    return np.asarray(2 * (split_likelihood - _log_likelihood(node_counts)))


def _log_likelihood(counts: Array) -> Array:
    """The maximised multinomial log-likelihood ℓ = Σ_a n_a·log(n_a/n), over the last axis."""
    totals = counts.sum(axis=-1)
    return np.asarray(xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals))
