"""Leaving out the summaries and scores that no term uses, so that no fit or query computes them."""

from collections.abc import Iterable, Mapping

from sparsetd.bases.auto import Auto
from sparsetd.bases.terms import Score, Term


def without_unused(expansion: Auto, n_inputs: int) -> Auto:
    first_score = n_inputs + len(expansion.history)
    used = _variables(expansion.terms)
    scores = {j: score for j, score in enumerate(expansion.scores, first_score) if j in used}
    used |= _variables(term for score in scores.values() for term in score.terms)
    history = {j: each for j, each in enumerate(expansion.history, n_inputs) if j in used}
    new_number = {j: new for new, j in enumerate([*range(n_inputs), *history, *scores])}
    return Auto(
        terms=_renumbered(expansion.terms, new_number),
        n_free=expansion.n_free,
        history=list(history.values()),
        scores=[_renumbered_score(score, new_number) for score in scores.values()],
        omissions=expansion.omissions,
    )


def _variables(terms: Iterable[Term]) -> set[int]:
    return {factor.variable for term in terms for factor in term}


def _renumbered_score(score: Score, new_number: Mapping[int, int]) -> Score:
    models = [
        model.model_copy(update={"terms": _renumbered(model.terms, new_number)})
        for model in score.models
    ]
    return Score(name=score.name, models=models)


def _renumbered(terms: Iterable[Term], new_number: Mapping[int, int]) -> list[Term]:
    return [
        tuple(
            factor.model_copy(update={"variable": new_number[factor.variable]}) for factor in term
        )
        for term in terms
    ]
