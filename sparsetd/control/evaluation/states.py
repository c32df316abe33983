"""The states as the evaluator sees them: every recorded column, with the history before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix, dense, row_slices
from sparsetd._utils.hashing import row_hashes
from sparsetd._utils.threads import one_blas_thread
from sparsetd.bases.history import with_history
from sparsetd.bases.measuring import measure_inputs
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.indexing import unique_inverse
from sparsetd.control.policy import Policy
from sparsetd.data.episodes import equal_rows
from sparsetd.data.layout import Column
from sparsetd.data.transitions import Transitions
from sparsetd.dictionary.evaluation import EvaluationTerms
from sparsetd.dictionary.sample import Sample
from sparsetd.estimation.preparation import question_of, recorded_columns

_MAX_SEARCHED_SPARSE_COLUMNS = 200
"""More sparse features than this are local ones, such as tiles, and are taken as they are."""

_MIN_ROWS_PER_CELL = 5
"""States that recur so often on average may each get a value of their own."""


@dataclass(frozen=True)
class EvaluationStates:
    """State i is that of row i. After those come the next states that start no row."""

    terms: EvaluationTerms
    features: Floats
    """The standardized terms of each state, in single precision."""
    following: Indices
    """The state that each row leads to; its own if it is terminated."""
    cells: Indices | None
    """Where states recur, a number for each that those with equal columns share.

    If some policy depends on more than the columns, they must have the same step too.
    """
    local: Matrix | None
    """The user's sparse features of each state, where they stand in for its columns."""

    @classmethod
    def of(cls, data: DecisionData, policies: Sequence[Policy]) -> EvaluationStates:
        """The states of `data`, with terms that suit the logged policy and these others."""
        problem = data.problem
        layout = problem.layout
        is_local = _has_local_features(data)
        batches: Sequence[Transitions]
        if is_local:
            batches, columns, used = _numbered(data), [Column(name="state")], np.zeros(1, bool)
        else:
            batches = problem.uploaded
            names = layout.names(batches[0].k)
            columns = layout.columns or [Column(name=name) for name in names]
            used = recorded_columns(problem.options, columns)
        sample = Sample.of(batches, measure_inputs(batches, columns, used))
        question = replace(question_of(problem.options, layout), step=True, history=True)
        # One search serves all the policies, since their mixture's values have the shapes of each.
        chances = sum((policy.chance_of_logged for policy in policies), np.zeros(data.n_rows))
        with one_blas_thread(True):
            terms = EvaluationTerms.of(sample, question, chances / max(len(policies), 1))

        batches = with_history(batches, terms.expansion.history, terms.inputs, question.actions)
        values, following = _distinct_states(data, batches, terms)
        features = np.empty((len(values), len(terms.means)), np.float32)
        for rows in row_slices(len(values), features.shape[1], 1 << 20):
            features[rows] = terms.values(values[rows])

        local = None
        if is_local:
            keys = np.empty(len(values), np.intp)
            keys[following] = data.states.next
            keys[: data.n_rows] = data.states.current
            if not data.states.tabular:
                local = sp.csr_array(data.states.features[keys] * np.sqrt(data.n_rows))
        else:
            keys = row_hashes(values[:, : len(terms.inputs.used)])
        distinct, cells = np.unique(keys, return_inverse=True)
        if data.n_rows < _MIN_ROWS_PER_CELL * len(distinct) and not (is_local and local is None):
            return cls(terms, features, following, None, local)
        if any(_varies_within(cells[: data.n_rows], policy) for policy in policies):
            steps = np.empty(len(cells), np.int64)
            steps[following] = data.steps + 1
            steps[: data.n_rows] = data.steps
            _, cells = np.unique(steps * len(distinct) + cells, return_inverse=True)
        return cls(terms, features, following, cells, local)

    @property
    def generalises(self) -> bool:
        """Whether the features say something of a state apart from its own rows."""
        has_columns = len(self.terms.inputs.used) > 0 or self.cells is None
        return self.local is not None or (has_columns and self.terms.has_all_labels)


def _has_local_features(data: DecisionData) -> bool:
    states = data.states
    is_wide = (
        sp.issparse(states.features) and len(data.problem.names) > _MAX_SEARCHED_SPARSE_COLUMNS
    )
    return data.problem.basis is None and (states.one_hot or is_wide)


def _numbered(data: DecisionData) -> list[Transitions]:
    """The batches with each state's number for its only column."""
    batches = data.problem.uploaded
    bounds = np.cumsum([batch.n for batch in batches])[:-1]
    now, following = (
        np.split(dense(numbers)[:, None], bounds)
        for numbers in (data.states.current, data.states.next)
    )
    return [
        replace(batch, phi=phi, phi_next=phi_next)
        for batch, phi, phi_next in zip(batches, now, following, strict=True)
    ]


def _distinct_states(
    data: DecisionData, batches: Sequence[Transitions], terms: EvaluationTerms
) -> tuple[Floats, Indices]:
    """The inputs and history of the rows' states and of the other next states, and `following`."""
    n_columns = len(terms.inputs.names)

    def read(states: Matrix) -> Floats:
        return np.hstack(
            [terms.inputs.of_states(states[:, :n_columns]), dense(states[:, n_columns:])]
        )

    def blocks(matrices: Sequence[Matrix]) -> list[Matrix]:
        return [(each, rows) for each in matrices for rows in row_slices(*each.shape)]

    current = np.vstack([read(phi[rows]) for phi, rows in blocks([b.phi for b in batches])])
    following = np.where(data.terminated, np.arange(data.n_rows), data.next_row)
    is_new: Mask = ~data.terminated
    new_states = []
    start = 0
    for phi_next, rows in blocks([batch.phi_next for batch in batches]):
        block = read(phi_next[rows])
        span = slice(start, start + len(block))
        start = span.stop
        is_new[span] &= ~equal_rows(block, current[following[span]])
        new_states.append(block[is_new[span]])
    following[is_new] = data.n_rows + np.arange(np.count_nonzero(is_new))
    return np.vstack([current, *new_states]), following


def _varies_within(cells: Indices, policy: Policy) -> bool:
    """Whether a policy acts otherwise in rows with equal columns, so that it reads their past."""
    data = policy.data
    direction = np.random.default_rng(0).standard_normal(data.n_actions)
    keys = (policy.probabilities @ direction)[policy.points.current]
    if data.allowed is not None:  # A mask is no part of the past.
        _, cells = unique_inverse(cells * data.n_rows * 2 + data.mask_numbers[: data.n_rows])
    key_of_cell = np.empty(cells.max() + 1)
    key_of_cell[cells] = keys
    return not np.allclose(keys, key_of_cell[cells])
