"""From the linear basis to the dictionary that the data calls for."""

import functools
from collections.abc import Sequence

from sparsetd.bases.auto import Auto, Omissions
from sparsetd.bases.basis import Basis
from sparsetd.bases.building import number_repeats
from sparsetd.data.induction import MAX_SEARCHED_HORIZON
from sparsetd.data.transitions import Transitions
from sparsetd.dictionary.averaging import average_over_histories
from sparsetd.dictionary.candidates import (
    MAX_CURVED_COLUMNS,
    MAX_TERMS,
    MIN_ROWS_PER_TERM,
    Candidates,
    Question,
)
from sparsetd.dictionary.pruning import without_unused
from sparsetd.dictionary.reward_origin import from_own_origin
from sparsetd.dictionary.sample import Sample


def grow_basis(basis: Basis, batches: Sequence[Transitions], question: Question) -> Basis:
    """The basis auto, from its linear part in `basis`."""
    if question.contrasts and not question.history:  # A summary must be of the real rewards.
        batches = from_own_origin(batches)
    sample = Sample.of(batches, basis.inputs)
    if len(sample.rows) < MIN_ROWS_PER_TERM:
        return basis
    candidates = Candidates.of(sample, question)
    sample = candidates.sample
    inputs = sample.inputs
    returns = candidates.returns
    if question.contrasts and inputs.are_one_category and not candidates.has_all_labels:
        # Any term would only stand in for the labels that the search lacks.
        return Basis(inputs=inputs, expansion=Auto(), names=Auto().feature_names(inputs))

    stages = [candidates.value_targets]
    horizon = question.horizon or 0
    if sample.are_linked and 1 < horizon <= MAX_SEARCHED_HORIZON:
        # A horizon has edges, such as a deadline just inside it, that no discount shows.
        stages.append(
            [functools.partial(returns.horizon_target, gamma=question.gamma, horizon=horizon)]
        )
    if question.contrasts:
        stages += candidates.contrast_stages
    found = candidates.search(stages)
    first_step_terms = candidates.tiers.first_step_terms(found, returns.states)
    terms = list(dict.fromkeys([*candidates.score_terms, *found, *first_step_terms]))
    omissions = Omissions(
        curves=[inputs.used[j].name for j in candidates.columns[MAX_CURVED_COLUMNS:]],
        history=candidates.without_history,
        n_rows=None if sample.is_whole else len(sample.rows),
        terms=len(found) == MAX_TERMS,
    )
    expansion = Auto(
        terms=terms,
        n_free=len(candidates.score_terms),
        history=candidates.summaries,
        scores=candidates.scores,
        omissions=omissions,
    )
    expansion = without_unused(expansion, len(inputs.used))

    if expansion.history:
        base = candidates.base
        weights = returns.weights([*base, *terms], candidates.traces[0])
        kept = [candidates.summaries.index(summary) for summary in expansion.history]
        average = average_over_histories(
            expansion,
            sample,
            history=candidates.history[:, kept],
            weights=weights[len(base) :],
            base=base,
            own_factors=candidates.tiers.own,
        )
        expansion = expansion.model_copy(update={"average": average})
    names = number_repeats(expansion.feature_names(inputs))
    return Basis(inputs=inputs, expansion=expansion, names=names)
