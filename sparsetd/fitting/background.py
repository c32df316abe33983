"""The background of a fit: synthetic states that are like the logged ones.

Each variable gets evenly spaced quantiles of its own, and the variables are paired so as to have
the data's rank correlations (Iman and Conover, 1982). So a model's file holds no row of its data.
A table knows no state but the real ones, and keeps some of those that it would answer for anyway.
"""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, dense, reciprocal
from sparsetd.bases.one_hot import NAMED_COLUMNS
from sparsetd.estimation.problem import Problem
from sparsetd.fitting.logged_states import LoggedStates
from sparsetd.fitting.quantiles import is_personal, masked_quantiles, run_bounds
from sparsetd.predict.background import Background
from sparsetd.predict.drivers import input_of, used_variables, values_of
from sparsetd.predict.value_function import ValueFunction

_SAMPLED_ROWS = 4096
_N_STATES_RANGE = (32, 256)
_MAX_CELLS = 8192
"""Many variables get fewer states, since an explanation's work grows with both."""
_MAX_GREEDY_FEATURES = 64
"""With more of the user's own features, a greedy value is explained by its regression on them."""
_MAX_WITHHELD_SHARE = 0.1
"""If a table must withhold more of its states, the rest no longer stand for the data."""
_BLOCK_WIDTH = 64
"""Correlations are kept within blocks of so many variables, which bounds the work."""
_PAIRING_ROUNDS = 4


def find_background(function: ValueFunction, problem: Problem) -> Background:
    """What `function` keeps of the states that it was fitted to."""
    features = problem.statistics.features
    states: Floats = np.empty((0, 0))
    if function.basis or _is_greedy_in_few_features(function):
        logged = LoggedStates.of(function, problem, _SAMPLED_ROWS)
        is_table = function.basis and function.basis.tabular
        choose = _real_states if is_table else _synthetic_states
        states = choose(function, dense(logged.states), logged.episodes)
    return Background(states=states, means=features.mean, deviations=features.deviation)


def _is_greedy_in_few_features(function: ValueFunction) -> bool:
    """The values of a table are linear in its indicators, greedy or not."""
    actions = function.actions
    if actions is None or actions.is_table:
        return False
    return actions.provenance.greedy and len(function.weights) <= _MAX_GREEDY_FEATURES


def _middles(n_rows: int, n_variables: int) -> Indices:
    """The middle rows of equally long stretches, one for each state that is kept."""
    n_states = int(np.clip(_MAX_CELLS // max(n_variables, 1), *_N_STATES_RANGE))
    return ((np.arange(n_states) + 0.5) * n_rows / n_states).astype(int)


def _real_states(function: ValueFunction, sample: Floats, episodes: Indices) -> Floats:
    """States at even quantiles of the value, with no personal number that their names lack."""
    is_withheld = is_personal(sample.T[NAMED_COLUMNS:], episodes).any(axis=0)
    if is_withheld.mean() > _MAX_WITHHELD_SHARE:
        return np.empty((0, 0))
    sample = sample[~is_withheld]
    order = np.argsort(values_of(function, sample), kind="stable")
    return sample[np.random.default_rng(0).permutation(order[_middles(*sample.shape)])]


def _synthetic_states(function: ValueFunction, sample: Floats, episodes: Indices) -> Floats:
    used = np.flatnonzero(used_variables(function))
    middles = _middles(len(sample), len(used))
    n_states = len(middles)
    values = values_of(function, sample)
    rng = np.random.default_rng(0)
    states = np.zeros((n_states, sample.shape[1]))
    for start in range(0, len(used), _BLOCK_WIDTH):
        block = used[start : start + _BLOCK_WIDTH]
        inputs = [input_of(function, variable) for variable in block.tolist()]
        cells = np.ascontiguousarray(sample.T[block])
        keys = cells.copy()
        for i in np.flatnonzero([bool(each and each.is_category) for each in inputs]):
            keys[i] = _label_keys(cells[i], values)
        order = np.argsort(keys)
        flat_order = order + len(sample) * np.arange(len(block))[:, None]
        ascending_ranks = _midranks(keys.take(flat_order))
        ranks = np.empty(cells.shape)
        ranks.put(flat_order, ascending_ranks)
        ascending = cells.take(flat_order)
        quantiles = ascending[:, middles]
        numeric = [not (each and (each.is_category or each.two_valued)) for each in inputs]
        quantiles[numeric] = masked_quantiles(ascending[numeric], episodes[order[numeric]], middles)
        pairing = _pairing(_correlations(ranks), ascending_ranks[:, middles], rng)
        states[:, block] = np.take_along_axis(quantiles, pairing, axis=1).T
    return states


def _label_keys(labels: Floats, values: Floats) -> Floats:
    """Labels have no order of their own, so they are ranked by the mean value of their states."""
    _, codes = np.unique(labels, return_inverse=True)
    means = np.bincount(codes, values) / np.bincount(codes)
    return dense(np.argsort(np.argsort(means))[codes])


def _midranks(ascending: Floats) -> Floats:
    """The ranks within each row. Ties share their mean rank. Blanks tie, above all numbers."""
    bounds = run_bounds(np.fmin(ascending, np.inf))
    places = np.repeat((bounds[:-1] + bounds[1:]) / 2, np.diff(bounds)).reshape(ascending.shape)
    return np.asarray(places - ascending.shape[1] * np.arange(len(ascending))[:, None])


def _correlations(rows: Floats) -> Floats:
    """The correlations between rows; 0 for one that is constant."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    unit = centred * reciprocal(np.linalg.norm(centred, axis=1))[:, None]
    return np.asarray(unit @ unit.T)


def _pairing(target: Floats, ranks: Floats, rng: np.random.Generator) -> Indices:
    """For each row of ascending `ranks`, an order that gives them the `target` correlations.

    The orders are those of correlated normal scores. Ties weaken a correlation, so each round
    adds to the scores' correlations what the last one missed.
    """
    noise = rng.standard_normal(ranks.shape)
    left, _, right = np.linalg.svd(noise - noise.mean(axis=1, keepdims=True), full_matrices=False)
    uncorrelated = left @ right
    latent = target.copy()
    for _ in range(_PAIRING_ROUNDS):
        eigenvalues, vectors = np.linalg.eigh(latent)
        root = (vectors * np.sqrt(eigenvalues.clip(0))) @ vectors.T
        pairing = np.argsort(np.argsort(root @ uncorrelated, axis=1), axis=1)
        latent += target - _correlations(np.take_along_axis(ranks, pairing, axis=1))
    return pairing
