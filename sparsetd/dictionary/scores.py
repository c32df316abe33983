"""Scores: what models of the very next step expect.

The risk of ending is a discrete-time hazard model (Cox, 1972). A reward that keeps one sign has a
two-part model (Duan et al., 1983): the chance that there is one, times its size. A likelihood finds,
in one variable, what least squares on returns would need many terms and far more data for.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats, dense
from sparsetd.bases.terms import LinearModel, Link, Score
from sparsetd.data.trajectories import Trajectories
from sparsetd.dictionary.glm import Glm
from sparsetd.dictionary.search import TermSearch
from sparsetd.dictionary.tables import FactorTable
from sparsetd.errors import listing

_EVENTS_PER_TERM = 10
"""The usual rule for a regression on events (Peduzzi et al., 1996)."""
_MAX_TERMS = 24
_MAX_DEGREE = 2
_NAMED_VARIABLES = 3


def find_scores(
    tables: Sequence[FactorTable], rows: Trajectories, names: Sequence[str]
) -> Iterator[Score]:
    """The scores that depend on two variables or more. Curves serve as well for one."""
    outcomes: dict[str, list[tuple[Link, Floats]]] = {
        "risk of ending": [("logit", dense(rows.terminated))]
    }
    if rows.rewards.min() >= 0 or rows.rewards.max() <= 0:
        title = "expected reward" if rows.rewards.min() >= 0 else "expected cost"
        outcomes[title] = [("logit", dense(rows.rewards != 0)), ("log", np.abs(rows.rewards))]

    for title, parts in outcomes.items():
        models = [_model(tables, *part) for part in parts if part[1].any() and not (part[0] == "logit" and part[1].all())]
        terms = [term for model in models for term in model.terms]
        variables = dict.fromkeys(factor.variable for term in terms for factor in term)
        if len(variables) > 1:
            sources = listing(dict.fromkeys(names[j] for j in variables), _NAMED_VARIABLES)
            yield Score(name=f"{title} (from {sources})", models=models)


def _model(tables: Sequence[FactorTable], link: Link, outcome: Floats) -> LinearModel:
    glm = Glm(link, outcome, tables[0].variables)
    n_events = min(np.count_nonzero(outcome), np.count_nonzero(outcome))
    if link == "logit":
        n_events = min(n_events, len(outcome) - n_events)
    max_terms = min(n_events // _EVENTS_PER_TERM, _MAX_TERMS)
    search = TermSearch([], max_terms=max_terms, max_degree=_MAX_DEGREE)
    if max_terms > 1 and np.ptp(outcome[outcome > 0] if link == "log" else outcome):
        search.grow(tables, [glm.target])
    return glm.fit(search.terms)
