"""Scores: what models of the very next step expect.

The risk of ending is a discrete-time hazard model (Cox, 1972). A reward that keeps one sign has a
two-part model (Duan et al., 1983): the chance that there is one, times its size. A likelihood
finds, in one variable, what least squares on returns would need many terms and far more data for.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats, dense
from sparsetd.bases.terms import LinearModel, Link, Score
from sparsetd.data.trajectories import Trajectories
from sparsetd.dictionary.glm import Glm
from sparsetd.dictionary.search import TermSearch
from sparsetd.dictionary.states import DistinctStates
from sparsetd.dictionary.tables import FactorTable
from sparsetd.errors import listing

_EVENTS_PER_TERM = 10
"""The usual rule for a regression on events (Peduzzi et al., 1996)."""
_MAX_TERMS = 24
_MAX_DEGREE = 2
_NAMED_VARIABLES = 3

Tables = Callable[[], Sequence[FactorTable]]
"""Makes the tables of factors, which data with no endings and rewards of both signs never needs."""


def find_scores(
    tables: Tables, states: DistinctStates, rows: Trajectories, names: Sequence[str]
) -> Iterator[Score]:
    """The scores that depend on two variables or more. Curves serve as well for one."""
    for title, parts in _outcomes(rows).items():
        models = [_model(tables, states, link, outcome) for link, outcome in parts]
        used = {factor.variable for model in models for term in model.terms for factor in term}
        if len(used) > 1:
            sources = listing(dict.fromkeys(names[j] for j in sorted(used)), _NAMED_VARIABLES)
            yield Score(name=f"{title} (from {sources})", models=models)


def _outcomes(rows: Trajectories) -> dict[str, list[tuple[Link, Floats]]]:
    """For each score that the rows allow, the link and the outcome of each of its models."""
    outcomes: dict[str, list[tuple[Link, Floats]]] = {}
    if rows.terminated.any() and not rows.terminated.all():
        outcomes["risk of ending"] = [("logit", dense(rows.terminated))]
    rewards = rows.rewards
    if rewards.any() and (rewards.min() >= 0 or rewards.max() <= 0):
        parts = outcomes["expected reward" if rewards.min() >= 0 else "expected cost"] = []
        if not rewards.all():
            parts.append(("logit", dense(rewards != 0)))
        parts.append(("log", np.abs(rewards)))
    return outcomes


def _model(tables: Tables, states: DistinctStates, link: Link, outcome: Floats) -> LinearModel:
    glm = Glm(link, outcome, states)
    search = TermSearch(
        [], max_terms=min(glm.n_events // _EVENTS_PER_TERM, _MAX_TERMS), max_degree=_MAX_DEGREE
    )
    if glm.n_events >= _EVENTS_PER_TERM:
        search.grow(tables(), [glm.target])
    return glm.fit(search.terms)
