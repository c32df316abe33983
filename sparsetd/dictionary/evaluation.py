"""Two nested dictionaries on which to measure policies, whatever features they were learned on.

The lean one has what a search finds that the values and the logged actions need, and a quadratic in
the main variables. The rich one adds hinges and the step, to notice what the search has missed.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, dense, reciprocal
from sparsetd.bases.auto import Auto
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.terms import Term, term_values
from sparsetd.dictionary.candidates import MIN_ROWS_PER_TERM, Candidates, Question, Targets
from sparsetd.dictionary.factors import number_factors, plainest
from sparsetd.dictionary.glm import Glm
from sparsetd.dictionary.pruning import without_unused
from sparsetd.dictionary.sample import Sample

_MODELLED_ACTIONS = 2
_KNOTS = (0.1, 0.5, 0.9)
_CURVED_VARIABLES = 8
_PAIRED_VARIABLES = 4
"""So many variables are squared, and bent at those quantiles, and so many are multiplied."""


@dataclass(frozen=True)
class EvaluationTerms:
    """The terms of both dictionaries. Within each, those that matter more come first."""

    inputs: Inputs
    expansion: Auto
    n_needed: int
    """The first so many terms are the linear basis and what the search has found."""
    n_lean: int
    """The first so many are the lean dictionary."""
    by_promise: list[int]
    """The inputs, from the one that says most about the returns."""
    main: list[int]
    """The positions of the plain terms of the most promising inputs."""
    means: Floats
    scales: Floats
    """These two standardize the terms."""
    has_all_labels: bool
    """Whether every label of every category has a term."""

    @classmethod
    def of(cls, sample: Sample, question: Question, chances: Floats) -> EvaluationTerms:
        """`chances` are the policy's probabilities of the logged actions, in all the rows."""
        candidates = Candidates.of(sample, question)
        sample = candidates.sample
        has_all_labels = candidates.has_all_labels
        if sample.inputs.are_one_category and not has_all_labels:  # A table will have them all.
            candidates = replace(candidates, base=[])
        returns = candidates.returns
        stages = [candidates.value_targets]
        of_sample = chances[sample.rows.rows]
        if of_sample.sum() >= MIN_ROWS_PER_TERM:
            trace = candidates.traces[0]
            stages.append([lambda terms: returns.policy_target(terms, of_sample, trace)])
        stages += _action_stages(candidates)
        found = candidates.search(stages) if len(sample.rows) >= MIN_ROWS_PER_TERM else []

        needed = dict.fromkeys([*candidates.score_terms, *found, *candidates.base])
        lean = needed | dict.fromkeys(_quadratic_terms(candidates))
        terms = list(lean | dict.fromkeys(_rich_terms(candidates)))
        values = term_values(terms, returns.states)
        means = values.mean(axis=1)
        values -= means[:, None]
        largest = np.abs(values).max(axis=1, initial=0)  # The squares may overflow.
        deviations = largest * (values * reciprocal(largest)[:, None]).std(axis=1)
        expansion = Auto(terms=terms, history=candidates.summaries, scores=candidates.scores)
        return cls(
            inputs=sample.inputs,
            expansion=without_unused(expansion, len(sample.inputs.used)),
            n_needed=len(needed),
            n_lean=len(lean),
            by_promise=candidates.columns,
            main=[terms.index(term) for term in candidates.base[:_PAIRED_VARIABLES]],
            means=means,
            scales=reciprocal(deviations),
            has_all_labels=has_all_labels,
        )

    @functools.cached_property
    def of_history(self) -> list[int]:
        """The positions of the terms that a row's own columns do not determine."""
        n_inputs = len(self.inputs.used)
        past = set(range(n_inputs, n_inputs + len(self.expansion.history)))
        for j, score in enumerate(self.expansion.scores, n_inputs + len(past)):
            if any(factor.variable in past for term in score.terms for factor in term):
                past.add(j)
        uses_past = [
            any(factor.variable in past for factor in term) for term in self.expansion.terms
        ]
        return list(itertools.compress(itertools.count(), uses_past))

    def values(self, inputs_and_history: Floats) -> Floats:
        """A row of standardized terms for each state."""
        variables = self.expansion.variables(inputs_and_history, self.inputs)
        return (term_values(self.expansion.terms, variables).T - self.means) * self.scales


def _action_stages(candidates: Candidates) -> list[Targets]:
    """Logistic models of the commonest actions, whose terms are what the logged policy heeded."""
    actions = candidates.sample.rows.actions
    counts = np.bincount(actions[actions >= 0])
    commonest = np.argsort(-counts, kind="stable")[: max(np.count_nonzero(counts) - 1, 0)]
    return [
        [Glm("logit", dense(actions == action), candidates.store.states).target]
        for action in commonest[:_MODELLED_ACTIONS]
    ]


def _quadratic_terms(candidates: Candidates) -> Iterator[Term]:
    plain = plainest(candidates.tiers.own)
    lines = [factor for factor in plain if factor.shape == "line"]
    yield from ((line, line) for line in lines[:_CURVED_VARIABLES])
    yield from itertools.combinations(plain[:_PAIRED_VARIABLES], 2)


def _rich_terms(candidates: Candidates) -> Iterator[Term]:
    """Curves of the step, the last action, and hinges of the scores and the main columns."""
    inputs = candidates.sample.inputs.used
    states = candidates.returns.states
    for factor in candidates.tiers.step:
        if factor.shape in ("line", "below") or (factor.shape, factor.origin) == ("level", 0):
            yield (factor,)

    for factor in plainest(candidates.tiers.history):
        summary = candidates.summaries[factor.variable - len(inputs)]
        if (summary.statistic, summary.signal.source) == ("last", "action"):
            yield (factor,)

    scores = range(len(states) - len(candidates.scores), len(states))
    numbers = [j for j in candidates.columns if not inputs[j].is_category]
    for j in [*scores, *numbers][:_CURVED_VARIABLES]:
        x = states[j]
        _, *hinges = number_factors(j, x, float(x.min()), float(x.max()), _KNOTS)
        yield from ((hinge,) for hinge in itertools.chain(*hinges) if hinge.shape == "below")
