"""Features on which values can be carried beyond the data without blowing up. The rule is our own.

The features imply dynamics P = G⁻¹XᵀX′, with G = XᵀX, and G⁻¹A = I − γP. No true transition matrix
has an eigenvalue above 1, so none of G⁻¹A should lie below 1 − γ. One can where episodes are cut
off in states that few rows start from: a curve that only they reach then seems to grow for ever,
and LSTD divides by about 0. The feature that takes most part in such a mode is left out.
"""

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.inference.sandwich import SandwichEstimator

_MAX_COLUMNS = 128
"""Each feature that is left out takes an eigendecomposition of this order."""

_MAX_INFLATION = 2
"""A mode may last this many times as long as the discount allows, since some states do grow."""

NULL_EIGENVALUE = 1e-11
"""Eigenvalues of G below this share of the largest come of collinear columns."""


def stable_columns(sandwich: SandwichEstimator, columns: Indices) -> Indices:
    """`columns`, less those that make a mode grow. With a horizon, it may grow e-fold by then."""
    if len(columns) > _MAX_COLUMNS:
        return columns
    options = sandwich.problem.options
    floor = (1 - options.gamma) / _MAX_INFLATION - (1 / options.horizon if options.horizon else 0)
    system = sandwich.system
    while len(columns) > 1:
        gram = system.gram(columns)
        shares = _unstable_shares(system.block(columns, columns) - floor * gram, gram)
        if shares is None:
            break
        shares[np.isin(columns, system.standardizer.constants)] = -1
        columns = np.delete(columns, shares.argmax())
    return columns


def _unstable_shares(matrix: Floats, gram: Floats) -> Floats | None:
    """Each column's participation factor in the lowest mode of G⁺·matrix, if that is negative."""
    if _is_positive_definite(matrix + matrix.T + NULL_EIGENVALUE * np.eye(len(gram))):
        return None
    variances, axes = np.linalg.eigh(gram)
    kept = variances > NULL_EIGENVALUE * variances[-1]
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    rates, modes = np.linalg.eig(whitening.T @ matrix @ whitening)
    lowest = rates.real.argmin()
    if rates[lowest].real > -NULL_EIGENVALUE:
        return None
    right = whitening @ modes[:, lowest]
    left = gram @ whitening @ np.linalg.pinv(modes)[lowest]
    return np.asarray(np.abs(left * right))


def _is_positive_definite(matrix: Floats) -> bool:
    """A test that is much cheaper than the eigenvalues, and rules out a negative one."""
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True
