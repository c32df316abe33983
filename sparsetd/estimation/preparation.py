"""From a dataset and fit options to a `Problem`.

The stages are: take the batches that the fit sees, number a log's episodes and append its open
steps, plan the basis, impute the next states that were not seen, build the features, and accumulate
their statistics.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xxhash

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd._utils.threads import one_blas_thread
from sparsetd.bases.auto import Auto
from sparsetd.bases.basis import Basis
from sparsetd.bases.building import build_basis, with_features
from sparsetd.bases.history import join_histories, summarise_batches
from sparsetd.bases.kinds import EXPANSIONS
from sparsetd.bases.options import BasisOptions, Kind
from sparsetd.bases.sizes import plan_basis
from sparsetd.data.batches import count_uploads, replace_batches, select_batches, shapes
from sparsetd.data.diagnostics import NO_TRANSITIONS
from sparsetd.data.episodes import equal_rows
from sparsetd.data.imputation import Imputed, blank_successors, impute
from sparsetd.data.layout import Column, Data, Layout
from sparsetd.data.open_steps import open_steps_of_log
from sparsetd.data.renumbering import numbers_by_id, renumbered
from sparsetd.data.settling import n_withdrawals, settled_batches
from sparsetd.data.transitions import Transitions
from sparsetd.dictionary.candidates import Question
from sparsetd.dictionary.growing import grow_basis
from sparsetd.errors import InputError
from sparsetd.estimation.problem import Problem, count_batches, used_columns
from sparsetd.estimation.requirements import require_actions
from sparsetd.options.fit import FitOptions
from sparsetd.statistics.sufficient import SufficientStatistics, accumulate_statistics


class Cache:
    """Keeps a dataset's bases and statistics between fits. This base class keeps nothing."""

    def basis(self, key: str, build: Callable[[], Basis]) -> Basis:
        """The basis kept under `key`, or else the result of `build`."""
        return build()

    def statistics(
        self, key: str, batches: Sequence[Transitions], progress: Callable[[float], None]
    ) -> SufficientStatistics:
        """The sufficient statistics of `batches`, whose features come from the basis `key`."""
        return accumulate_statistics(batches, None, progress)


class FittedBasis(Cache):
    """Supplies a model's basis, so that its terms are not searched for again."""

    def __init__(self, basis: Basis | None) -> None:
        self._basis = basis

    def basis(self, key: str, build: Callable[[], Basis]) -> Basis:
        return self._basis or build()


@dataclass(frozen=True)
class BasisPlan:
    """The basis of a fit and its input columns, settled from the dataset's shape alone."""

    options: FitOptions
    """The fit's options, with the basis resolved."""
    columns: list[Column] | None = None
    """The dataset's columns; None if the fit takes the user's features as they are."""
    used: Mask | None = None
    """Which of `columns` the basis reads."""

    @classmethod
    def of(cls, options: FitOptions, layout: Layout, n: int, k: int) -> BasisPlan:
        """Plan a fit on n rows and k columns, or raise `InputError` if it cannot be done."""
        require_actions(options, layout)
        basis = options.basis or BasisOptions(kind=_basis_kind(options, layout))
        options = _with_resolved_history(options, basis)
        if layout.columns is None and basis.kind == "identity":
            if options.features or options.ignore or options.policy_columns:
                used_columns(options, layout.names(k))  # Raises for a column that does not exist.
            return cls(options=options.model_copy(update={"basis": basis}))
        names = layout.names(k)
        columns = layout.columns or [Column(name=name) for name in names]
        used = used_columns(options, names, may_be_empty=True)
        if options.features is None:
            used &= np.array([not column.left_out for column in columns], bool)
        basis = plan_basis(basis, [columns[j] for j in np.flatnonzero(used)], n)
        return cls(options=options.model_copy(update={"basis": basis}), columns=columns, used=used)


@dataclass(frozen=True)
class _Features:
    """Batches of features and how they were made."""

    options: FitOptions
    batches: Sequence[Transitions]
    uploaded: Sequence[Transitions]
    basis: Basis | None = None
    imputed: Sequence[Imputed] = ()
    n_open_steps: int = 0
    numbering: Indices | None = None
    """The new number of each stored episode, if they were renumbered."""


@dataclass(frozen=True)
class RevisedProblem(Problem):
    """The problem of a log whose later batches withdrew transitions."""

    stored: Sequence[Transitions] = ()
    """The batches with their ledgers and withdrawn transitions."""


def prepare(
    data: Data, options: FitOptions, cache: Cache, progress: Callable[[float], None]
) -> Problem:
    """The TD problem that `options` pose on `data`."""
    layout = data.layout
    stored = first_batches(data.batches, options)
    options = options.model_copy(update={"n_batches": count_uploads(stored)})
    n_withdrawn = n_withdrawals(stored)
    batches = settled_batches(stored)
    if _stores_features(layout, options):
        features = _stored_features(batches, layout, options)
    else:
        features = _build_features(batches, layout, options, cache)
    if options.basis is None and not options.follows_log and _is_a_table(features.basis):
        tabular = {"basis": BasisOptions(kind="one_hot"), "history": False}
        features = _build_features(batches, layout, options.model_copy(update=tabular), cache)
    statistics = _sufficient_statistics(features, n_withdrawn, cache, progress)
    make_problem = partial(RevisedProblem, stored=stored) if n_withdrawn else Problem
    return make_problem(
        batches=features.batches,
        statistics=statistics,
        names=features.basis.names if features.basis else layout.names(statistics.k),
        options=features.options,
        basis=features.basis,
        layout=layout,
        uploaded=features.uploaded,
        imputed=features.imputed,
        n_open_steps=features.n_open_steps,
    )


def recorded_columns(options: FitOptions, columns: Sequence[Column]) -> Mask:
    """The columns that a logged decision may have depended on: all but the leaks and the ignored.

    A policy is measured on these, however few `features` it was learned on.
    """
    names = [column.name for column in columns]
    unrestricted = options.model_copy(
        update={"features": None, "policy": None, "baseline": "logged"}
    )
    is_plain = np.array([not column.left_out for column in columns], bool)
    recorded = used_columns(unrestricted, names, may_be_empty=True) & is_plain
    if options.features is not None:
        recorded |= used_columns(options, names, may_be_empty=True)
    return recorded


def _is_a_table(basis: Basis | None) -> bool:
    """Whether auto has found each state to be a label, and no need for the step."""
    if basis is None or not isinstance(basis.expansion, Auto):
        return False
    return basis.inputs.are_one_category and not basis.history


def first_batches(batches: Sequence[Transitions], options: FitOptions) -> Sequence[Transitions]:
    """The batches that a fit with these options sees."""
    n_uploads = count_uploads(batches)
    n_batches = count_batches(options, n_uploads)
    if n_batches == n_uploads:
        return batches
    assert n_uploads == len(batches), "Only their store can give a prefix of merged batches."
    return batches[:n_batches]


def _stores_features(layout: Layout, options: FitOptions) -> bool:
    """Whether the dataset holds Φ and Φ′ themselves, and the fit asks for no basis on top."""
    holds_phi = layout.columns is None and layout.reading is None
    return holds_phi and _basis_kind(options, layout) == "identity"


def _basis_kind(options: FitOptions, layout: Layout) -> Kind:
    if options.basis:
        return options.basis.kind
    if options.history:
        return "auto"
    if layout.columns is None:
        return "identity"
    if options.tunes_lambda and not options.iterates_values:
        return "auto"
    return "one_hot" if options.method == "q_learning" else "linear"


def _with_resolved_history(options: FitOptions, basis: BasisOptions) -> FitOptions:
    """Under auto it stays open for another policy than the logged, which then sees the step."""
    if options.history is not None or (basis.kind == "auto" and not options.follows_log):
        return options
    return options.model_copy(update={"history": basis.kind == "auto"})


def _stored_features(
    batches: Sequence[Transitions], layout: Layout, options: FitOptions
) -> _Features:
    """The batches as they are. None is opened, so a fit from cached statistics reads no rows."""
    require_actions(options, layout)
    options = options.model_copy(update={"basis": BasisOptions(kind="identity"), "history": False})
    return _Features(options=options, batches=batches, uploaded=batches)


def _build_features(
    batches: Sequence[Transitions], layout: Layout, options: FitOptions, cache: Cache
) -> _Features:
    """Complete the transitions, then expand their states in the basis."""
    numbering = None
    if layout.reading and layout.reading.kind == "log":
        numbering = numbers_by_id(batches)
    if numbering is not None:
        batches = renumbered(batches, numbering)
    fits_actions = bool(layout.actions and (options.policy or options.iterates_values))
    open_batch = open_steps_of_log(batches, layout.reading, with_action=fits_actions)
    batches = _without_empty_batches(batches)
    if not batches:
        raise InputError(NO_TRANSITIONS)
    n_open_steps = 0
    if open_batch:
        batches = replace_batches(batches, {len(batches): open_batch})
        n_open_steps = open_batch.n

    batch_shapes = shapes(batches)
    n_rows = sum(n for n, _ in batch_shapes)
    _, n_columns = batch_shapes[0]
    plan = BasisPlan.of(options, layout, n_rows, n_columns)

    uploaded, imputed = _impute_next_states(batches, layout, plan, n_open_steps)
    basis = _cached_basis(plan, uploaded, imputed, layout, cache)
    states = uploaded
    if basis and basis.history:
        history = (basis.history, basis.inputs, layout.actions or [])
        histories = summarise_batches(uploaded, *history)
        if _have_moved(uploaded, imputed):
            # The state is not Markov, so a donor must be alike in its history too.
            past = [each.before for each in histories]
            uploaded, imputed = _impute_next_states(batches, layout, plan, n_open_steps, past)
            if any(summary.signal.source == "change" for summary in basis.history):
                del histories, past  # They are large, and rest on the former next states.
                histories = summarise_batches(uploaded, *history)
        states = join_histories(uploaded, histories)
    return _Features(
        options=plan.options,
        batches=with_features(states, basis, n_rows),
        uploaded=uploaded,
        basis=basis,
        imputed=imputed,
        n_open_steps=n_open_steps,
        numbering=numbering,
    )


def _without_empty_batches(batches: Sequence[Transitions]) -> Sequence[Transitions]:
    """A batch of a log has no transition if it holds only the first steps of its episodes."""
    return select_batches(batches, [index for index, (n, _) in enumerate(shapes(batches)) if n])


def _impute_next_states(
    batches: Sequence[Transitions],
    layout: Layout,
    plan: BasisPlan,
    n_open_steps: int,
    past: Sequence[Floats] | None = None,
) -> tuple[Sequence[Transitions], list[Imputed]]:
    """The batches with missing next states filled by hot-deck imputation, and the rows filled."""
    if layout.columns is None or plan.used is None or plan.options.basis is None:
        return batches, []
    missing_rows: dict[int, Indices]
    if layout.reading and layout.reading.kind == "log":
        missing_rows = {len(batches) - 1: np.arange(n_open_steps)} if n_open_steps else {}
    else:
        missing_rows = blank_successors(batches)
    if not missing_rows:
        return batches, []
    is_policy = np.isin([column.name for column in layout.columns], plan.options.policy_columns)
    # A policy's probabilities must stay probabilities, and one-hot states must stay states.
    verbatim = is_policy | EXPANSIONS[plan.options.basis.kind].tabular
    used = plan.used | is_policy
    if plan.options.given_policies or not plan.options.follows_log:
        used |= recorded_columns(plan.options, layout.columns)
    return impute(batches, missing_rows, layout, used, verbatim, past)


def _have_moved(batches: Sequence[Transitions], imputed: Sequence[Imputed]) -> bool:
    """Whether any imputed next state differs from its row's state."""
    taken = (batches[each.batch].take(each.rows) for each in imputed)
    return not all(equal_rows(rows.phi, rows.phi_next).all() for rows in taken)


def _cached_basis(
    plan: BasisPlan,
    batches: Sequence[Transitions],
    imputed: Sequence[Imputed],
    layout: Layout,
    cache: Cache,
) -> Basis | None:
    """The planned basis, fitted to the batches; None if the user's features need none."""
    basis_options = plan.options.basis
    columns = plan.columns
    used = plan.used
    if basis_options is None or columns is None or used is None:
        return None
    question = question_of(plan.options, layout) if basis_options.kind == "auto" else None

    def build() -> Basis:
        basis = build_basis(basis_options, batches, columns, used)
        if question is None:
            return basis
        # The search makes many small products. A second thread gains nothing on them, and on a
        # busy machine its waiting makes them several times slower.
        with one_blas_thread(True):
            return grow_basis(basis, batches, question)

    depends_on = (
        question,
        plan.options.n_batches,
        basis_options.model_dump_json(),
        np.flatnonzero(used).tolist(),
        [len(imputation.rows) for imputation in imputed],
        plan.options.policy_columns,
    )
    key = xxhash.xxh3_64_hexdigest(repr(depends_on).encode())
    return cache.basis(key, build)


def question_of(options: FitOptions, layout: Layout) -> Question:
    # A silent period repeats the last row's columns and pays nothing. So if a column differs from
    # its past, the period has a row, which gives away that it pays.
    reading = layout.reading
    changes_show_reward = (
        reading is not None
        and reading.n_filled > 0
        and not reading.arriving
        and "reward" in reading.roles.values()
    )
    return Question(
        gamma=options.gamma,
        horizon=options.horizon,
        equivalent_gamma=options.equivalent_gamma,
        step=options.history is not False,
        history=bool(options.history),
        column_history=not changes_show_reward,
        contrasts=not options.follows_log,
        actions=layout.actions or [],
    )


def _sufficient_statistics(
    features: _Features, n_withdrawn: int, cache: Cache, progress: Callable[[float], None]
) -> SufficientStatistics:
    batches = features.batches
    # Imputed next states depend on later batches too, so only the batches before them are cached.
    n_cacheable = min((imputation.batch for imputation in features.imputed), default=len(batches))
    key = features.basis.fingerprint if features.basis else ""
    if features.numbering is not None:  # The groups depend on it.
        key += xxhash.xxh3_64_hexdigest(features.numbering.tobytes())
    if n_withdrawn:  # Earlier batches no longer hold what they did.
        key += xxhash.xxh3_64_hexdigest(str(n_withdrawn).encode())
    cached = cache.statistics(key, batches[:n_cacheable], progress) if n_cacheable else None
    if cached and not features.imputed:
        return cached
    return accumulate_statistics(batches, cached)
