"""The states as the evaluator sees them: every recorded column, with the history before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Matrix, dense, row_slices
from sparsetd._utils.hashing import row_hashes
from sparsetd._utils.threads import map_spans, one_blas_thread
from sparsetd.bases.history import with_history
from sparsetd.bases.measuring import measure_inputs
from sparsetd.control.decision_data import DecisionData
from sparsetd.control.evaluation.fixed_effects import fixed_effects
from sparsetd.control.evaluation.recorded import Recorded
from sparsetd.control.policy import Policy
from sparsetd.data.episodes import equal_rows
from sparsetd.data.transitions import Transitions
from sparsetd.dictionary.evaluation import EvaluationTerms
from sparsetd.dictionary.sample import Sample
from sparsetd.estimation.preparation import question_of

_MIN_ROWS_PER_CELL = 5
"""States that recur so often on average may each get a value of their own."""


@dataclass(frozen=True)
class EvaluationStates:
    """State i is that of row i. After those come the next states that start no row."""

    terms: EvaluationTerms
    features: Floats
    """The standardized terms of each state, in single precision, stored term by term."""
    following: Indices
    """The state that each row leads to; its own if it is terminated."""
    cells: Indices | None
    """Where states recur, a number for each that those with equal columns share.

    If some policy depends on more than the columns, they must have the same step too.
    """
    local: Matrix | None
    """The sparse features of each state: the user's own, or indicators of labels."""
    generalises: bool
    """Whether the features say something of a state apart from its own rows."""

    @classmethod
    def of(cls, data: DecisionData, policies: Sequence[Policy]) -> EvaluationStates:
        """The states of `data`, with terms that suit the logged policy and these others."""
        problem = data.problem
        recorded = Recorded.of(data)
        batches = recorded.batches
        sample = Sample.of(batches, measure_inputs(batches, recorded.columns, recorded.used))
        is_linked = data.rows_are_linked
        question = question_of(problem.options, problem.layout)
        question = replace(question, step=is_linked, history=is_linked)
        # One search serves all the policies, since their mixture's values have the shapes of each.
        chances = sum((policy.chance_of_logged for policy in policies), np.zeros(data.n_rows))
        with one_blas_thread(True):
            terms = EvaluationTerms.of(sample, question, chances / max(len(policies), 1))

        batches = with_history(batches, terms.expansion.history, terms.inputs, question.actions)
        values, following = _distinct_states(data, batches, terms)
        features = _term_values(terms, values)

        is_table = recorded.is_local and data.states.tabular
        numbers: Indices = np.zeros(len(values), np.int64)
        if recorded.is_local:
            numbers = _of_states(data.states.current, data.states.next, following)
            local = sp.csr_array(data.states.features[numbers] * np.sqrt(data.n_rows))
        else:
            local = fixed_effects(terms, values, data.clusters.labels)
        max_cells = len(values) if is_table else data.n_rows // _MIN_ROWS_PER_CELL
        cells = _cells(values[:, : len(terms.inputs.used)], numbers, max_cells)
        if cells is None:
            return cls(terms, features, following, None, local, generalises=True)
        if is_linked and any(_varies_within(cells[: data.n_rows], each) for each in policies):
            steps = _of_states(data.steps, data.steps + 1, following)
            _, cells = np.unique(steps * (cells.max() + 1) + cells, return_inverse=True)
        generalises = not (is_table or terms.inputs.are_one_category)
        return cls(terms, features, following, cells, local if generalises else None, generalises)


def _term_values(terms: EvaluationTerms, values: Floats) -> Floats:
    features = np.empty((len(values), len(terms.means)), np.float32, order="F")

    def fill(span: slice) -> None:
        for rows in row_slices(span.stop - span.start, features.shape[1], 1 << 18):
            features[span][rows] = terms.values(values[span][rows])

    map_spans(fill, *features.shape)
    return features


def _cells(inputs: Floats, numbers: Indices, max_cells: int) -> Indices | None:
    """A number for each distinct row of `inputs` and `numbers`; None if there are too many."""
    # Where states do not recur, the first rows show it.
    for rows in slice(max_cells + max_cells // 4 + 1), slice(None):
        keys = row_hashes(inputs[rows]) + numbers[rows].astype(np.uint64)
        distinct, cells = np.unique(keys, return_inverse=True)
        if len(distinct) > max_cells:
            return None
        if len(cells) == len(inputs):
            break
    return cells


def _of_states(of_rows: Indices, of_next: Indices, following: Indices) -> Indices:
    """Numbers of the rows' states and of their next states, as one for each state."""
    numbers = np.empty(max(int(following.max()) + 1, len(of_rows)), np.int64)
    numbers[following] = of_next
    numbers[: len(of_rows)] = of_rows
    return numbers


def _distinct_states(
    data: DecisionData, batches: Sequence[Transitions], terms: EvaluationTerms
) -> tuple[Floats, Indices]:
    """The inputs and history of the rows' states and of the other next states, and `following`."""
    n_columns = len(terms.inputs.names)

    def blocks(matrices: Sequence[Matrix]) -> Iterator[tuple[slice, Floats]]:
        start = 0
        for matrix in matrices:
            for rows in row_slices(*matrix.shape):
                states = matrix[rows]
                parts = terms.inputs.of_states(states[:, :n_columns]), dense(states[:, n_columns:])
                yield slice(start + rows.start, start + rows.stop), np.hstack(parts)
            start += matrix.shape[0]

    # Room for every next state. The pages that stay unwritten take no memory.
    values = np.empty((2 * data.n_rows, len(terms.inputs.used) + batches[0].k - n_columns))
    for span, block in blocks([batch.phi for batch in batches]):
        values[span] = block
    following = np.where(data.terminated, np.arange(data.n_rows), data.next_row)
    n_states = data.n_rows
    for span, block in blocks([batch.phi_next for batch in batches]):
        is_known = data.terminated[span] | equal_rows(block, values.take(following[span], axis=0))
        new = np.arange(n_states, n_states + np.count_nonzero(~is_known))
        values[new] = block[~is_known]
        following[span][~is_known] = new
        n_states += len(new)
    return values[:n_states], following


def _varies_within(cells: Indices, policy: Policy) -> bool:
    """Whether a policy acts otherwise in rows with equal columns, so that it reads their past."""
    data = policy.data
    direction = np.random.default_rng(0).standard_normal(data.n_actions)
    keys = (policy.probabilities @ direction)[policy.points.current]
    key_of_cell = np.empty(cells.max() + 1)
    key_of_cell[cells] = keys
    return not np.allclose(keys, key_of_cell[cells])
