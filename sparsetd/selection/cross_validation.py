"""Two cross-validation scores for value functions, both on held-out episodes.

The squared TD error will not do: it also pays for the variance of the next state (the
double-sampling problem; Baird, 1995), so it favours flat value functions.

`projected_td_errors` is the root of the mean squared projected Bellman error (MSPBE; Sutton et al.,
2009), which is a GMM criterion. The choice of its instruments is our own.

`distances_to_returns` compares predictions with λ-returns (Sutton and Barto, 2018, chapter 12).
One-step errors say little about features that change slowly, so this score has the last word.
"""

import functools
import operator

import numpy as np
import scipy.linalg

from sparsetd._utils.arrays import Floats, dense
from sparsetd._utils.threads import one_blas_thread
from sparsetd.selection.candidates import Candidates
from sparsetd.selection.folds import N_FOLDS, Folds, HeldOutProducts

_N_COMPONENTS = (14, 8)
"""The instruments of each round. More would let the noise of the next states back in."""

_HALF_WEIGHT_RANK = 10
"""In the second round, the candidate of this rank counts half as much as the best."""

_RANK_TOLERANCE = 1e-6
"""Scores this close share a rank, so that rounding does not order equal candidates."""

_EIGENVALUE_TOLERANCE = 1e-11
_CENTRING_TOLERANCE = 1e-13
"""A component is rounding noise below these shares of the largest eigenvalue, and of the largest
sum of squares before centring."""

_TRACE_DECAY = 0.8
"""The λ of the λ-returns. Nearer 1 they lean less on the pilot model, and are noisier."""


def stored_products(candidates: Candidates, folds: Folds) -> list[HeldOutProducts]:
    """For each fold, the held-out products of a constant and then of each stored solution."""
    return [folds.held_out(fold, candidates.weights(fold)) for fold in range(N_FOLDS)]


def held_out_products(candidates: Candidates, folds: Folds) -> list[HeldOutProducts]:
    """For each fold, the held-out products of a constant and then of each candidate."""
    mixing = candidates.mixing_matrix()
    return [products.mixed(mixing) for products in stored_products(candidates, folds)]


def projected_td_errors(candidates: Candidates, products: list[HeldOutProducts]) -> Floats:
    """Each candidate's ‖Πδ‖/√n, for δ its held-out TD errors, given `stored_products`.

    Π projects on a constant and the leading principal components of all candidates' held-out
    predictions. That keeps what tells the candidates apart and drops nearly all the noise. A second
    round takes the components again, with more weight on the candidates that did well in the first.
    """
    pooled = functools.reduce(operator.add, products).mixed(candidates.mixing_matrix())
    gram = pooled.gram
    n = gram[0, 0]
    # Column c holds Pᵀδ of candidate c, so the first row holds the sums of the TD errors.
    moments = pooled.target[:, None] - pooled.td_matrix[:, 1:]
    error_sums = moments[0]
    means = gram[0, 1:] / n
    centred_gram = gram[1:, 1:] - n * np.outer(means, means)
    centred_moments = moments[1:] - np.outer(means, error_sums)
    noise_floor = _CENTRING_TOLERANCE * float(gram.diagonal()[1:].max())

    candidate_weights = np.ones(len(means))
    for n_components in _N_COMPONENTS:
        loadings = _whitened_components(centred_gram, candidate_weights, n_components, noise_floor)
        projected = loadings.T @ centred_moments
        squared_norms = error_sums**2 / n + (projected**2).sum(axis=0)
        ranks = np.searchsorted(np.sort(squared_norms), squared_norms * (1 - _RANK_TOLERANCE))
        candidate_weights = 1 / (1 + ranks / _HALF_WEIGHT_RANK)
    return np.asarray(np.sqrt(squared_norms / n))


def _whitened_components(
    gram: Floats, column_weights: Floats, n_components: int, noise_floor: float
) -> Floats:
    """Weighted PCA of centred columns P, given PᵀP: loadings L such that PL is orthonormal."""
    weighted_gram = gram * column_weights * column_weights[:, None]
    eigenvalues, eigenvectors = _leading_eigenpairs(weighted_gram, n_components)
    cutoff = max(_EIGENVALUE_TOLERANCE * eigenvalues[-1], noise_floor * column_weights.min() ** 2)
    leading = eigenvalues > cutoff
    loadings = eigenvectors[:, leading] * column_weights[:, None] / np.sqrt(eigenvalues[leading])
    return np.asarray(loadings)


def _leading_eigenpairs(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues of a symmetric matrix, ascending, and their eigenvectors."""
    size = len(matrix)
    # Only SciPy can skip the others. Its BLAS is not NumPy's, so its threads are left asleep.
    with one_blas_thread(True):
        eigenvalues, eigenvectors = scipy.linalg.eigh(
            matrix, subset_by_index=(max(size - count, 0), size - 1), check_finite=False
        )
    return eigenvalues, eigenvectors


def distances_to_returns(
    candidates: Candidates, folds: Folds, products: list[HeldOutProducts], pilot: int
) -> Floats:
    """Each candidate's ‖G − p‖/√n, for p its held-out predictions.

    G holds the held-out λ-returns, bootstrapped from the candidate `pilot`. The square is expanded
    as GᵀG − 2pᵀG + pᵀp, so that one pass over the rows serves all candidates. G and p are both
    taken less `Problem.constant_value`.
    """
    mixing = candidates.mixing_matrix()
    fold_weights = [candidates.weights(fold) for fold in range(N_FOLDS)]
    pilot_weights = dense([mixing[pilot] @ weights for weights in fold_weights])
    # The TD errors of traced rows look ahead already.
    returns = folds.return_sums(pilot_weights, max(_TRACE_DECAY - candidates.problem.trace, 0))

    fold_cross_products = [
        weights @ sums[:-1] for weights, sums in zip(fold_weights, returns.by_fold, strict=True)
    ]
    cross_products = mixing @ np.sum(fold_cross_products, axis=0)
    cross_products -= candidates.problem.constant_value * returns.by_fold[:, -1].sum()
    gram = np.sum([fold_products.gram for fold_products in products], axis=0)
    n = gram[0, 0]
    prediction_squares = np.vecdot(mixing @ gram[1:, 1:], mixing)
    squared_distances = returns.squares - 2 * cross_products + prediction_squares
    return np.asarray(np.sqrt(np.maximum(squared_distances, 0) / n))
