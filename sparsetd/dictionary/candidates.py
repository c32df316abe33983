"""What a search for terms starts from: the sample, its variables and the candidate factors."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.history import Summary, summarise
from sparsetd.bases.terms import Score, Term
from sparsetd.dictionary.design import Target
from sparsetd.dictionary.labels import with_labels
from sparsetd.dictionary.returns import Returns
from sparsetd.dictionary.sample import Sample
from sparsetd.dictionary.scores import find_scores
from sparsetd.dictionary.search import TermSearch
from sparsetd.dictionary.states import DistinctStates
from sparsetd.dictionary.summaries import propose_summaries
from sparsetd.dictionary.tables import FactorStore, FactorTable
from sparsetd.dictionary.tiers import Tiers

MAX_CURVED_COLUMNS = 24
MAX_TERMS = 60
MIN_ROWS_PER_TERM = 30
_MAX_DEGREE = 3
_MAX_CONTRASTS = 3
_MIN_CONTRAST_ROWS = 300
"""A search on fewer rows of an action fits their luck, and then extrapolates it."""
_TRACES = (0.8, 0.0)
"""The search alternates between λ-returns, which show the shape of what is missing, and one-step
targets, which have the least noise."""

type Targets = Sequence[Callable[[list[Term]], Target]]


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
    contrasts: bool
    """Whether the differences between actions matter, besides the values of states."""
    actions: Sequence[str]
    """The labels of the dataset's codes."""


@dataclass(frozen=True)
class Candidates:
    sample: Sample
    columns: list[int]
    """The inputs, by their promise."""
    base: list[Term]
    """The linear basis, or as much of it as the rows can bear."""
    summaries: list[Summary]
    without_history: list[str]
    """The names of what changes, but has no summaries."""
    history: Floats
    """The summaries before each row."""
    returns: Returns
    traces: Sequence[float]
    tiers: Tiers
    store: FactorStore
    scores: list[Score]

    @classmethod
    def of(cls, sample: Sample, question: Question) -> Candidates:
        gamma = question.equivalent_gamma
        traces = _TRACES if sample.are_linked and gamma else (0.0,)
        sample, columns = _screened(sample, gamma, traces[0])
        summaries: list[Summary] = []
        without_history: list[str] = []
        if question.history and sample.are_linked:
            with_past = columns if question.column_history else []
            summaries, without_history = propose_summaries(sample, with_past, question.actions)
        elif question.step and sample.are_linked:
            summaries = [Summary(statistic="step")]
        before, after = summarise(summaries, sample.rows, sample.inputs, question.actions)
        returns = Returns(sample.rows, *sample.variables(before, after), gamma)
        tiers = Tiers.of(sample, columns[:MAX_CURVED_COLUMNS], summaries, returns.states)
        store = FactorStore(DistinctStates.of(returns.states, sample.cluster_starts))
        return cls(
            sample=sample,
            columns=columns,
            base=sample.linear_terms(columns),
            summaries=summaries,
            without_history=without_history,
            history=before,
            returns=returns,
            traces=traces,
            tiers=tiers,
            store=store,
            scores=_append_scores(sample, summaries, returns, tiers, store),
        )

    @functools.cached_property
    def score_terms(self) -> list[Term]:
        return self.tiers.score_terms(self.scores, self.returns.states)

    @functools.cached_property
    def tables(self) -> list[FactorTable]:
        return self.store.tables(self.tiers.with_scores(self.scores, self.returns.states))

    @property
    def value_targets(self) -> Targets:
        """Those that show what the logged policy's values need."""
        return [functools.partial(self.returns.target, trace=trace) for trace in self.traces]

    @property
    def contrast_stages(self) -> list[Targets]:
        """For each of the commonest actions, the target that shows where it is the better one."""
        actions = self.sample.rows.actions
        counts = np.bincount(actions[actions >= 0])
        by_count = np.argsort(-counts, kind="stable")
        common = by_count[counts[by_count] >= _MIN_CONTRAST_ROWS]
        # One action's contrasts follow from those of all the others.
        return [
            [functools.partial(self.returns.contrast_target, is_taken=actions == action)]
            for action in common[1 : _MAX_CONTRASTS + 1]
        ]

    @property
    def has_all_labels(self) -> bool:
        """Whether the base has a term for every label of every category."""
        n_labels = sum(len(column.labels) for column in self.sample.inputs.used)
        return sum(term[0].shape == "level" for term in self.base) >= n_labels

    def search(self, stages: Sequence[Targets]) -> list[Term]:
        """The terms that each stage's targets need, beyond the base and those found before."""
        max_terms = min(MAX_TERMS, len(self.sample.rows) // MIN_ROWS_PER_TERM)
        found: list[Term] = []
        for targets in stages:
            search = TermSearch(
                [*self.base, *self.score_terms, *found],
                max_terms=max_terms - len(found),
                max_degree=_MAX_DEGREE,
            )
            search.grow(self.tables, targets)
            found += search.terms
        return found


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
    sample: Sample, summaries: Sequence[Summary], returns: Returns, tiers: Tiers, store: FactorStore
) -> list[Score]:
    """Fit the scores, and append them to the variables of `returns` and of `store`."""
    names = [column.name for column in sample.inputs.used]
    names += ["step" if summary.statistic == "step" else "history" for summary in summaries]
    tables = functools.cache(
        lambda: store.tables([tiers.own, tiers.step, tiers.history], additive=tiers.plain)
    )
    states = store.states
    scores = list(find_scores(tables, states, sample.rows, names))
    for score in scores:
        values = score.values(states.variables)
        states.variables.append(values)
        returns.states.append(values[states.of_row])
        returns.next_states.append(score.values(returns.next_states))
    return scores
