"""Two nested dictionaries on which to measure policies, whatever features they were learned on.

The lean one has what a search finds that the values need. The rich one adds curves, products and
the step without asking, so that it notices what the search has missed.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparsetd._utils.arrays import Floats, reciprocal
from sparsetd.bases.auto import Auto
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.terms import Term, term_values
from sparsetd.dictionary.candidates import MIN_ROWS_PER_TERM, Candidates, Question
from sparsetd.dictionary.factors import number_factors, plainest
from sparsetd.dictionary.pruning import without_unused
from sparsetd.dictionary.sample import Sample

_KNOTS = (0.1, 0.5, 0.9)
_CURVED_VARIABLES = 8
_PAIRED_VARIABLES = 4
"""The rich dictionary bends so many variables at those quantiles, and multiplies so many."""


@dataclass(frozen=True)
class EvaluationTerms:
    """The terms of both dictionaries. Within each, those that matter more come first."""

    inputs: Inputs
    expansion: Auto
    n_lean: int
    """The first so many terms are the lean dictionary."""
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
        found = candidates.search(stages) if len(sample.rows) >= MIN_ROWS_PER_TERM else []

        lean = dict.fromkeys([*candidates.score_terms, *found, *candidates.base])
        terms = list(lean | dict.fromkeys(_unasked_terms(candidates)))
        values = term_values(terms, returns.states)
        means = values.mean(axis=1)
        values -= means[:, None]
        largest = np.abs(values).max(axis=1, initial=0)  # The squares may overflow.
        deviations = largest * (values * reciprocal(largest)[:, None]).std(axis=1)
        expansion = Auto(terms=terms, history=candidates.summaries, scores=candidates.scores)
        return cls(
            inputs=sample.inputs,
            expansion=without_unused(expansion, len(sample.inputs.used)),
            n_lean=len(lean),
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


def _unasked_terms(candidates: Candidates) -> Iterator[Term]:
    """Curves of the step, the last action, curves of the main variables, and their products."""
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

    yield from itertools.combinations(plainest(candidates.tiers.own)[:_PAIRED_VARIABLES], 2)
