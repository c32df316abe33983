"""The candidate factors in tiers, from the plainest to the richest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.history import Summary
from sparsetd.bases.terms import Factor, Score, Term, Variables, term_values
from sparsetd.dictionary.factors import (
    COARSE_KNOTS,
    FINE_KNOTS,
    Charges,
    Families,
    charged,
    count_factors,
    input_factors,
    number_factors,
    plainest,
)
from sparsetd.dictionary.sample import Sample

_LAST_COUNT_QUANTILE = 0.9
"""Where episodes are cut off beyond it, a count of steps levels off at this quantile. The rows that
remain must tell what happens from there on."""
_FIRST_STEP_COLUMNS = 6
_HISTORY_SHARE = 0.05
"""Of the variance of a linear predictor, after the first step."""
_LOW_RISK_QUANTILE = 0.25
"""Risks well below this quantile are all about as good as none."""


@dataclass(frozen=True)
class Tiers:
    plain: Charges
    """The lines, logarithms and labels of the row's own columns, as a specialist would try them."""
    own: Charges
    """All the factors of those columns."""
    step: Charges
    history: Charges

    @classmethod
    def of(
        cls, sample: Sample, columns: Sequence[int], summaries: Sequence[Summary], states: Variables
    ) -> Tiers:
        """Those of the inputs `columns` and of `summaries`, of which the first is the step."""
        own = [input_factors(j, sample.inputs.used[j], states[j]) for j in columns]
        past = [
            _summary_factors(j, summary, states[j], sample)
            for j, summary in enumerate(summaries, len(sample.inputs.used))
        ]
        smooth = charged([families[:1] for families in own])
        return cls(
            plain={
                factor: charge for factor, charge in smooth.items() if factor.shape != "reciprocal"
            },
            own=charged(own),
            step=charged(past[:1]),
            history=charged(past[1:]),
        )

    def with_scores(self, scores: Sequence[Score], states: Variables) -> list[Charges]:
        """The tiers from `own` on. Each score joins that of the richest variable that it uses."""
        tiers = [dict(self.own), dict(self.step), dict(self.history)]
        for j, score in enumerate(scores, len(states) - len(scores)):
            tier = next(tier for tier in reversed(tiers) if _uses(score, tier))
            x = states[j]
            tier |= charged([number_factors(j, x, float(x.min()), float(x.max()), FINE_KNOTS)])
        return tiers

    def score_terms(self, scores: Sequence[Score], states: Variables) -> list[Term]:
        """The terms that a model has for its scores without a search, and does not shrink.

        Their likelihoods have shown more surely than returns could that they are needed. A risk
        enters by its logarithm, as in a Cox model. An expected reward that rests on history enters
        with another weight in the first steps, since a short past deserves less belief (Bühlmann,
        1967). Otherwise the many early rows would decide how long it lasts, although predictions
        are made at the end of each episode.
        """
        hinges = [factor for factor in self.step if factor.shape == "below"]
        terms: list[Term] = []
        for j, score in enumerate(scores, len(states) - len(scores)):
            x = states[j]
            if score.is_risk:
                low_risk = float(f"{np.quantile(x, _LOW_RISK_QUANTILE):.1e}")
                log = Factor(variable=j, shape="log", origin=-low_risk, low=x.min(), high=x.max())
                terms.append((log,))
            elif hinges and self._rests_on_history(score, states):
                line = Factor(variable=j, shape="line", low=x.min(), high=x.max())
                first = next(iter(self.step))
                early = hinges[len(hinges) // 2]
                terms += [(line,), (first,), (early,), (early, line)]
        return terms

    def first_step_terms(self, found: Sequence[Term], states: Variables) -> list[Term]:
        """Terms that give the main columns their own weights at step 0, if `found` use history.

        History takes over what a column such as a customer's size would say, and the first step
        has none. In long episodes that step is too rare for the search to care, yet it is the one
        that people ask about.
        """
        if not any(factor in self.history for term in found for factor in term):
            return []
        first = next(iter(self.step))
        main = plainest(self.own)[:_FIRST_STEP_COLUMNS]
        is_first = first.values(states) > 0
        varying = [factor for factor in main if np.ptp(factor.values(states)[is_first])]
        return [(first,), *((factor, first) for factor in varying)]

    def _rests_on_history(self, score: Score, states: Variables) -> bool:
        """Whether history does more in some model than patch a link that is not quite right."""
        later = states[next(iter(self.step)).variable] > 0
        for model in score.models:
            parts = np.array(model.weights)[:, None] * term_values(model.terms, states)[:, later]
            is_past = [any(factor in self.history for factor in term) for term in model.terms]
            if (
                any(is_past)
                and parts[is_past].sum(axis=0).var() > _HISTORY_SHARE * parts.sum(axis=0).var()
            ):
                return True
        return False


def _uses(score: Score, tier: Charges) -> bool:
    return any(factor in tier for term in score.terms for factor in term)


def _summary_factors(variable: int, summary: Summary, x: Floats, sample: Sample) -> Families:
    if not summary.counts_steps:
        return number_factors(variable, x, float(x.min()), float(x.max()), COARSE_KNOTS)
    most = np.quantile(x, _LAST_COUNT_QUANTILE, method="lower")
    is_cut_off = sample.rows.is_last & ~sample.rows.terminated
    if not (x[is_cut_off] >= most).any():
        most = x.max()
    smooth, hinges, levels = count_factors(variable, float(most))
    return [smooth, hinges, levels] if summary.statistic == "step" else [smooth, hinges]
