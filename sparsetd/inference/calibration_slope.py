"""Whether a model beats a constant on held-out states, by its calibration slope.

The slope β is that of the true values v on the model's centred predictions p (Mincer and Zarnowitz,
1969). For centred v,

    ‖v‖² − ‖v − p‖² = (2β − 1)·‖p‖²

so the model is closer to the truth than the best constant exactly if β > ½. The true values are not
observed, so β is estimated by LSTD on the held-out rows, with a constant and p as its two features.
The raw TD error could not tell: it often prefers the constant.
"""

import functools
import math
import operator

import numpy as np

from sparsetd._utils.arrays import Floats, times
from sparsetd.errors import FitError
from sparsetd.estimation.problem import Problem
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.selection.candidates import fit_on_folds
from sparsetd.selection.cross_validation import held_out_products
from sparsetd.selection.folds import Folds, HeldOutProducts
from sparsetd.selection.tuning import TuningResult

MIN_JUDGED_ROWS = 50
"""About ten held-out rows for each fold."""

_MAX_ENTRIES_TO_READ = 2_000_000
"""A fit at a given λ makes folds for this check alone, unless that means reading more of Φ."""

_BREAK_EVEN_SLOPE = 0.5

_SCORE_TEST_Z = 2
"""A one-sided test of β = 0 at about 2.5%."""

_ROUNDING = 1e-12
"""Predictions are flat if centring leaves only this share of their sum of squares."""

_CLEAR_SIGNAL_TO_NOISE = 3
_FEW_FEATURES_MARGIN = 12
"""On s features, a signal-to-noise ratio above 3 + 12/s needs no folds. Fewer features need more,
since their noise is a χ² with fewer degrees of freedom and so a longer tail."""


def beats_constant(sandwich: SandwichEstimator, tuning: TuningResult) -> bool | None:
    """Whether held-out episodes show the model to be better; None where that is not judged."""
    problem = sandwich.problem
    statistics = problem.statistics
    if statistics.n < MIN_JUDGED_ROWS:
        return None
    if tuning.held_out:
        return _slope_shows_skill(problem, tuning.held_out)
    if _signal_dwarfs_noise(sandwich, tuning.estimate.weights):
        return True
    if statistics.n_stored > _MAX_ENTRIES_TO_READ and not statistics.group_moments:
        return None
    folds = Folds(problem)
    models = fit_on_folds(problem, folds, tuning.hyperparameters)
    if not models.items:
        return None
    return _slope_shows_skill(problem, held_out_products(models, folds))


def _signal_dwarfs_noise(sandwich: SandwichEstimator, weights: Floats) -> bool:
    """Whether the values vary far more than noise and lucky selection could make them.

    This shortcut is our own. The noise is the sandwich variance of the values, summed over the
    rows and inflated by the degrees of freedom that selection uses up.
    """
    problem = sandwich.problem
    standardizer = sandwich.system.standardizer
    if sandwich.has_ample_rows or sandwich.has_local_features:
        columns = standardizer.live
    else:
        columns = standardizer.support(standardizer.from_weights(weights))
    try:
        influence = sandwich.influence(columns)
    except FitError:
        return False
    size = max(len(columns), 1)
    noise = np.trace(sandwich.system.value_inner_products(influence.covariance_factor))
    sampled_values = times(problem.sample.phi, weights) / standardizer.reward_norm
    signal = problem.statistics.n * np.var(sampled_values)
    required_ratio = _CLEAR_SIGNAL_TO_NOISE + _FEW_FEATURES_MARGIN / size
    return bool(signal > required_ratio * noise * sandwich.selection_dof(size) / size)


def _slope_shows_skill(problem: Problem, fold_products: list[HeldOutProducts]) -> bool:
    """Whether a score test rejects β = 0, and the estimate of β exceeds ½.

    `fold_products` are those of a constant and the model. With A and b the LSTD system of these
    two features, eliminating the constant gives β = (b₁ − A₁₀·b₀/A₀₀) / (A₁₁ − A₁₀·A₀₁/A₀₀).
    """
    pooled = functools.reduce(operator.add, map(_centre_predictions, fold_products))
    prediction_squares = pooled.gram[1, 1]
    uncentred_squares = sum(
        products.gram[1, 1] + _ROUNDING * products.gram[0, 0] * problem.constant_value**2
        for products in fold_products
    )
    if prediction_squares <= _ROUNDING * uncentred_squares:
        return False

    a = pooled.td_matrix
    b = pooled.target
    intercept = b[0] / a[0, 0]
    # The numerator of β is pᵀδ, for δ the TD errors of the best constant. Were that constant
    # right, they would be uncorrelated with any prediction.
    score = b[1] - a[1, 0] * intercept
    td_error_rms = _rms_td_error_of_constant(problem, problem.constant_value + intercept)
    if score < _SCORE_TEST_Z * math.sqrt(prediction_squares) * td_error_rms:
        return False
    denominator = a[1, 1] - a[1, 0] * a[0, 1] / a[0, 0]
    return bool(score > _BREAK_EVEN_SLOPE * denominator)


def _centre_predictions(products: HeldOutProducts) -> HeldOutProducts:
    """Each fold's model has a mean of its own, which is no sign of skill."""
    mean = products.gram[0, 1] / products.gram[0, 0]
    return products.transformed(np.array([[1, 0], [-mean, 1]]))


def _rms_td_error_of_constant(problem: Problem, value: float) -> float:
    sample = problem.sample
    td_errors = sample.rewards - value * (1 - problem.options.gamma * ~sample.terminated)
    return math.sqrt(np.mean(td_errors**2))
