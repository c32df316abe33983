"""From the linear basis to the dictionary that the data calls for."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd.bases.auto import Auto, Omissions
from sparsetd.bases.basis import Basis
from sparsetd.bases.building import number_repeats
from sparsetd.bases.history import Summary, summarise
from sparsetd.bases.terms import Score, Term
from sparsetd.data.induction import MAX_SEARCHED_HORIZON
from sparsetd.data.transitions import Transitions
from sparsetd.dictionary.averaging import average_over_histories
from sparsetd.dictionary.labels import with_labels
from sparsetd.dictionary.pruning import without_unused
from sparsetd.dictionary.returns import Returns
from sparsetd.dictionary.sample import Sample
from sparsetd.dictionary.scores import find_scores
from sparsetd.dictionary.search import TermSearch
from sparsetd.dictionary.summaries import propose_summaries
from sparsetd.dictionary.tables import factor_tables
from sparsetd.dictionary.tiers import Tiers

_TRACES = (0.8, 0.0)
"""The search alternates between λ-returns, which show the shape of what is missing, and one-step
targets, which have the least noise."""
_MIN_ROWS = 30
"""The rows that each term needs."""
_MAX_CURVED_COLUMNS = 24
_MAX_TERMS = 60
_MAX_DEGREE = 3


@dataclass(frozen=True)
class Question:
    """All that the dictionary depends on besides the rows."""

    gamma: float
    horizon: int | None
    equivalent_gamma: float
    step: bool
    """Whether the number of earlier rows may be used."""
    history: bool
    """Whether summaries of earlier rows may be used."""
    column_history: bool
    """Whether those may include the past of the columns, besides that of rewards and actions."""
    actions: Sequence[str]
    """The labels of the dataset's codes."""


def grow_basis(basis: Basis, batches: Sequence[Transitions], question: Question) -> Basis:
    """The basis auto, from its linear part in `basis`."""
    gamma = question.equivalent_gamma
    sample = Sample.of(batches, basis.inputs)
    max_terms = min(_MAX_TERMS, len(sample.rows) // _MIN_ROWS)
    if not max_terms:
        return basis
    traces = _TRACES if sample.are_linked and gamma else (0.0,)
    sample, columns = _screened(sample, gamma, traces[0])
    inputs = sample.inputs
    base = sample.linear_terms(columns)

    summaries: list[Summary] = []
    without_history: list[str] = []
    if question.history and sample.are_linked:
        with_past = columns if question.column_history else []
        summaries, without_history = propose_summaries(sample, with_past, question.actions)
    elif question.step and sample.are_linked:
        summaries = [Summary(statistic="step")]
    before, after = summarise(summaries, sample.rows, inputs, question.actions)
    returns = Returns(sample.rows, *sample.variables(before, after), gamma)
    states = returns.states
    tiers = Tiers.of(sample, columns[:_MAX_CURVED_COLUMNS], summaries, states)
    scores = _append_scores(sample, summaries, returns, tiers)

    free_terms = tiers.score_terms(scores, states)
    tables = factor_tables(tiers.with_scores(scores, states), states, sample.cluster_starts)
    stages = [[functools.partial(returns.target, trace=trace) for trace in traces]]
    horizon = question.horizon or 0
    if sample.are_linked and 1 < horizon <= MAX_SEARCHED_HORIZON:
        # A horizon has edges, such as a deadline just inside it, that no discount shows.
        stages.append(
            [functools.partial(returns.horizon_target, gamma=question.gamma, horizon=horizon)]
        )
    found: list[Term] = []
    for targets in stages:
        search = TermSearch(
            [*base, *free_terms, *found], max_terms=max_terms, max_degree=_MAX_DEGREE
        )
        search.grow(tables, targets)
        found += search.terms
        max_terms -= len(search.terms)
    terms = list(dict.fromkeys([*free_terms, *found, *tiers.first_step_terms(found, states)]))
    omissions = Omissions(
        curves=[inputs.used[j].name for j in columns[_MAX_CURVED_COLUMNS:]],
        history=without_history,
        n_rows=None if sample.is_whole else len(sample.rows),
        terms=len(found) == _MAX_TERMS,
    )
    expansion = Auto(
        terms=terms, n_free=len(free_terms), history=summaries, scores=scores, omissions=omissions
    )
    expansion = without_unused(expansion, len(inputs.used))

    if expansion.history:
        weights, _, _ = returns.weights([*base, *terms], traces[0])
        average = average_over_histories(
            expansion,
            sample,
            history=before[:, [summaries.index(summary) for summary in expansion.history]],
            weights=weights[len(base) :],
            base=base,
            own_factors=tiers.own,
        )
        expansion = expansion.model_copy(update={"average": average})
    names = number_repeats(expansion.feature_names(inputs))
    return Basis(inputs=inputs, expansion=expansion, names=names)


def _screened(sample: Sample, gamma: float, trace: float) -> tuple[Sample, list[int]]:
    """The sample with its labels found, and its inputs by their promise."""
    no_history = np.empty((len(sample.rows), 0))
    returns = Returns(sample.rows, *sample.variables(no_history, no_history), gamma)
    plain_returns = returns.target([], trace).values
    columns = sample.by_promise(plain_returns)
    base = sample.linear_terms(columns)
    inputs = with_labels(sample, base, lambda: returns.target(base, trace).values)
    if inputs.used == sample.inputs.used:
        return sample, columns
    sample = Sample(sample.rows, inputs)
    return sample, sample.by_promise(plain_returns)


def _append_scores(
    sample: Sample, summaries: Sequence[Summary], returns: Returns, tiers: Tiers
) -> list[Score]:
    """Fit the scores, and append them to the variables of `returns`."""
    names = [column.name for column in sample.inputs.used]
    names += ["step" if summary.statistic == "step" else "history" for summary in summaries]
    tables = functools.cache(
        lambda: factor_tables(
            [tiers.own, tiers.step, tiers.history],
            returns.states,
            sample.cluster_starts,
            additive=tiers.plain,
        )
    )
    scores = list(find_scores(tables, returns.states, sample.rows, names))
    for score in scores:
        for variables in returns.states, returns.next_states:
            variables.append(score.values(variables))
    return scores
