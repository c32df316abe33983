"""From the linear basis to the dictionary that the data calls for.

The search has three tiers: the row's own columns, then the step, then the episode's history. A score
joins the tier of the richest variable that it uses.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.auto import Auto, Omissions
from sparsetd.bases.basis import Basis
from sparsetd.bases.building import number_repeats
from sparsetd.bases.history import Summary, summarise
from sparsetd.bases.terms import Factor, Score, Term, Variables
from sparsetd.data.transitions import Transitions
from sparsetd.dictionary.averaging import average_over_histories
from sparsetd.dictionary.factors import (
    COARSE_KNOTS,
    FINE_KNOTS,
    Charges,
    charged,
    count_factors,
    input_factors,
    number_factors,
)
from sparsetd.dictionary.labels import with_labels
from sparsetd.dictionary.pruning import without_unused
from sparsetd.dictionary.returns import Returns
from sparsetd.dictionary.sample import Sample
from sparsetd.dictionary.scores import find_scores
from sparsetd.dictionary.search import TermSearch
from sparsetd.dictionary.summaries import propose_summaries
from sparsetd.dictionary.tables import factor_tables

import os
_TRACES = eval(os.environ.get("TRACES", "(0.8, 0.0)"))
"""The search alternates between λ-returns, which show the shape of what is missing, and one-step
targets, which have the least noise."""
_MAX_CURVED_COLUMNS = 24
_MAX_TERMS = 60
_ROWS_PER_TERM = 30
_MAX_DEGREE = 3
_LAST_COUNT_QUANTILE = 0.9
"""Where episodes are cut off beyond it, a count of steps levels off at this quantile. The rows that
remain must tell what happens from there on."""


def grow_basis(
    basis: Basis, batches: Sequence[Transitions], gamma: float, history: bool, actions: Sequence[str]
) -> Basis:
    """The basis auto for the values at `gamma`. `actions` are the labels of the dataset's codes."""
    sample = Sample.of(batches, basis.inputs)
    traces = _TRACES if sample.are_linked and gamma else (0.0,)
    sample, columns = _screened(sample, gamma, traces[0])
    inputs = sample.inputs
    base = sample.linear_terms(columns)

    summaries: list[Summary] = []
    without_history: list[str] = []
    if history and sample.are_linked:
        summaries, without_history = propose_summaries(sample, columns, actions)
    before, after = summarise(summaries, sample.rows, inputs, actions)
    returns = Returns(sample.rows, *sample.variables(before, after), gamma)
    tiers = _tiers(sample, columns[:_MAX_CURVED_COLUMNS], summaries, returns.states)
    scores = _scores(sample, summaries, returns, tiers)

    free_terms = list(dict.fromkeys(_credibility_terms(scores, tiers, returns.states)))
    all_factors = _with_scores(tiers, scores, returns.states)
    max_terms = min(_MAX_TERMS, len(sample.rows) // _ROWS_PER_TERM)
    search = TermSearch([*base, *free_terms], max_terms=max_terms, max_degree=_MAX_DEGREE)
    search.grow(
        factor_tables(all_factors, returns.states, sample.cluster_starts),
        [functools.partial(returns.target, trace=trace) for trace in traces],
    )
    terms = [*free_terms, *search.terms]
    omissions = Omissions(
        curves=[inputs.used[j].name for j in columns[_MAX_CURVED_COLUMNS:]],
        history=without_history,
        n_rows=None if sample.is_whole else len(sample.rows),
        terms=len(search.terms) == _MAX_TERMS,
    )
    expansion = Auto(terms=terms, n_free=len(free_terms), history=summaries, scores=scores, omissions=omissions)
    expansion = without_unused(expansion, len(inputs.used))
    if expansion.history:
        weights, _, _ = returns.weights([*base, *terms], traces[0])
        average = average_over_histories(
            expansion,
            sample,
            history=before[:, [summaries.index(summary) for summary in expansion.history]],
            weights=weights[len(base) :],
            base=base,
            own_factors=tiers[0],
        )
        expansion = expansion.model_copy(update={"average": average})
    names = number_repeats(expansion.feature_names(inputs))
    return Basis(inputs=inputs, expansion=expansion, names=names)


def _screened(sample: Sample, gamma: float, trace: float) -> tuple[Sample, list[int]]:
    """The sample with its labels found, and its inputs by their promise."""
    no_history = np.empty((len(sample.rows), 0))
    returns = Returns(sample.rows, *sample.variables(no_history, no_history), gamma)
    columns = sample.by_promise(returns.target([], trace).values)
    base = sample.linear_terms(columns)
    inputs = with_labels(sample, base, returns.target(base, trace).values)
    if inputs.used != sample.inputs.used:
        sample = Sample(sample.rows, inputs)
        columns = sample.by_promise(returns.target([], trace).values)
    return sample, columns


def _tiers(
    sample: Sample, columns: Sequence[int], summaries: Sequence[Summary], states: Variables
) -> list[Charges]:
    """The factors of the `columns`, of the step, which is the first summary, and of the others."""
    own = [input_factors(j, sample.inputs.used[j], states[j]) for j in columns]
    past = [
        _summary_factors(j, summary, states[j], sample)
        for j, summary in enumerate(summaries, len(sample.inputs.used))
    ]
    return [charged(own), charged(past[:1]), charged(past[1:])]


def _summary_factors(
    variable: int, summary: Summary, x: Floats, sample: Sample
) -> list[list[Factor]]:
    if not summary.counts_steps:
        return number_factors(variable, x, x.min(), x.max(), COARSE_KNOTS)
    most = np.quantile(x, _LAST_COUNT_QUANTILE, method="lower")
    is_cut_off = sample.rows.is_last & ~sample.rows.terminated
    if not (x[is_cut_off] >= most).any():
        most = x.max()
    smooth, hinges, levels = count_factors(variable, float(most))
    return [smooth, hinges, levels] if summary.statistic == "step" else [smooth, hinges]


def _scores(
    sample: Sample, summaries: Sequence[Summary], returns: Returns, tiers: Sequence[Charges]
) -> list[Score]:
    """Fit the scores, and append them to the variables of `returns`."""
    inputs = sample.inputs
    names = [column.name for column in inputs.used]
    names += ["step" if summary.statistic == "step" else "history" for summary in summaries]
    tables = factor_tables(tiers, returns.states, sample.cluster_starts)
    scores = list(find_scores(tables, sample.rows, names)) if tables and not os.environ.get("NOSCORE") else []
    for score in scores:
        for variables in returns.states, returns.next_states:
            variables.append(score.values(variables))
    return scores


def _with_scores(
    tiers: Sequence[Charges], scores: Sequence[Score], states: Variables
) -> list[Charges]:
    extended = [dict(tier) for tier in tiers]
    for j, score in enumerate(scores, len(states) - len(scores)):
        used = {factor for term in score.terms for factor in term}
        tier = next(tier for tier in reversed(extended) if used & tier.keys())
        x = states[j]
        tier |= charged([number_factors(j, x, x.min(), x.max(), FINE_KNOTS)])
    return extended


def _credibility_terms(
    scores: Sequence[Score], tiers: Sequence[Charges], states: Variables
) -> Iterator[Term]:
    """Terms that give a score another weight in the first steps, if it rests on history.

    A short past deserves less belief (Bühlmann, 1967). Without these the many early rows would
    decide how long a score lasts, although predictions are made at the end of each episode.
    """
    _, step_factors, history_factors = tiers
    hinges = [factor for factor in step_factors if factor.shape == "below"]
    for j, score in enumerate(scores, len(states) - len(scores)):
        factors = {factor for term in score.terms for factor in term}
        if hinges and factors & history_factors.keys():
            first = next(iter(step_factors))
            early = hinges[len(hinges) // 2]
            line = Factor(variable=j, shape="line", low=states[j].min(), high=states[j].max())
            yield from [(line,), (first,), (early,), (early, line)]
