"""What the terms come to on average, for a query that gives a row's own columns and no history."""

import itertools
from collections.abc import Sequence

import numpy as np

from sparsetd._utils.arrays import Floats, Indices
from sparsetd.bases.auto import Auto, Average
from sparsetd.bases.terms import Term, Variables, term_values
from sparsetd.dictionary.design import Target
from sparsetd.dictionary.factors import Charges
from sparsetd.dictionary.sample import Sample
from sparsetd.dictionary.search import TermSearch
from sparsetd.dictionary.states import DistinctStates
from sparsetd.dictionary.stepwise import least_squares, ridged
from sparsetd.dictionary.tables import FactorStore
from sparsetd.statistics.groups import N_GROUPS

_MAX_TERMS = 20


def average_over_histories(
    expansion: Auto,
    sample: Sample,
    *,
    history: Floats,
    weights: Floats,
    base: Sequence[Term],
    own_factors: Charges,
) -> Average:
    """Regress the terms that need `history` on functions of the row's own columns.

    Those are the linear `base`, each term without its summaries, and whatever else of
    `own_factors` the value needs, as the terms' `weights` give it.
    """
    inputs = sample.inputs
    n_inputs = len(inputs.used)
    of_terms = [
        index
        for index, term in enumerate(expansion.terms)
        if any(factor.variable >= n_inputs for factor in term)
    ]
    actual = expansion.variables(np.hstack([sample.values, history]), inputs)
    targets = term_values([expansion.terms[index] for index in of_terms], actual).T

    typical = history.mean(axis=0)
    states = DistinctStates.of(Variables(sample.values, inputs), sample.cluster_starts)
    variables = states.variables
    for mean in typical:
        variables.append(np.full(len(states), mean))
    for score in expansion.scores:
        variables.append(score.values(variables))
    summaries = range(n_inputs, n_inputs + len(typical))
    own_parts = [
        tuple(factor for factor in term if factor.variable not in summaries)
        for term in expansion.terms
    ]
    regressors = list(dict.fromkeys([*base, *filter(None, own_parts)]))
    varies = np.ptp(term_values(regressors, variables), axis=1) > 0
    regressors = list(itertools.compress(regressors, varies))

    search = TermSearch(regressors, max_terms=_MAX_TERMS, max_degree=2)
    value = Target(targets @ weights[of_terms])
    search.grow(FactorStore(states).tables([own_factors]), [lambda _: value])
    regressors += search.terms

    design = term_values(regressors, variables).take(states.of_row, axis=1)
    means = design.mean(axis=1)
    design -= means[:, None]
    slopes = least_squares(design, targets - targets.mean(axis=0))
    intercepts = targets.mean(axis=0) - means @ slopes
    residuals = value.values - value.values.mean() - (slopes @ weights[of_terms]) @ design
    return Average(
        of_terms=of_terms,
        terms=regressors,
        weights=np.vstack([intercepts, slopes]).T.tolist(),
        typical=typical.tolist(),
        error_factor=_error_factor(design, means, residuals, sample.clusters).tolist(),
    )


def _error_factor(centred: Floats, means: Floats, residuals: Floats, clusters: Indices) -> Floats:
    """Each group's influence on the intercept and the slopes (Liang and Zeger, 1986)."""
    groups = clusters % N_GROUPS
    scores = np.array([np.bincount(groups, row * residuals, N_GROUPS) for row in centred])
    slopes = np.linalg.solve(ridged(centred @ centred.T), scores.reshape(-1, N_GROUPS))
    intercepts = np.bincount(groups, residuals, N_GROUPS) / len(residuals) - means @ slopes
    return np.vstack([intercepts, slopes]).T
