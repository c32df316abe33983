"""Warnings about mistakes and weak spots that a fit would otherwise pass over in silence.

These are our own rules. The statistical tests are in `collinearity` and `calibration_slope`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, times
from sparsetd.bases.linear import Linear
from sparsetd.data.diagnostics import diagnose_leaks, diagnose_left_out, diagnose_lost_steps
from sparsetd.errors import Diagnostic, listing
from sparsetd.estimation.problem import Problem
from sparsetd.inference.calibration_slope import beats_constant
from sparsetd.inference.collinearity import dependent_columns, spans_constant
from sparsetd.inference.sandwich import SandwichEstimator
from sparsetd.predict.ranges import range_words
from sparsetd.selection.tuning import TuningResult
from sparsetd.solvers.lstd import LstdSolution

_MAX_NAMES_SHOWN = 20

_STATE_LABEL_NAMES = ("s", "state", "state_id")
"""A lone numeric column with one of these names probably holds labels."""

_RANGE_MARGIN = 0.02
_ROUNDING_MARGIN = 1e-6
_MAX_SHARE_OUT_OF_RANGE = 0.01
"""A sound linear fit overshoots the possible values a little, in a few states. The margins are
shares of the range and of the largest value; the second serves where the range is one point."""


def diagnose_fit(
    problem: Problem, sandwich: SandwichEstimator, tuning: TuningResult
) -> list[Diagnostic]:
    """All the diagnostics of a fit of state values. `sandwich` is of `problem` with no horizon."""
    lstd = None if tuning.hyperparameters.lam else tuning.estimate.lstd
    return [
        *tuning.diagnostics,
        *diagnose_features(sandwich.problem, lstd),
        *_diagnose_values(problem, sandwich, tuning),
    ]


def diagnose_features(problem: Problem, lstd: LstdSolution | None = None) -> Iterator[Diagnostic]:
    """The diagnostics of the data and its features. `lstd` is the fit, if that has no penalty."""
    yield from _diagnose_dataset(problem)
    yield from _diagnose_zero_columns(problem)
    yield from _diagnose_rank(problem, lstd)
    yield from _diagnose_numeric_state(problem)
    yield from _diagnose_dictionary(problem)
    if spans_constant(problem) is False:
        yield Diagnostic(
            "no_constant",
            "No column is constant and no combination of them is, so the values have no level of "
            "their own and may all be biased. Add a column of ones.",
        )


def _diagnose_dataset(problem: Problem) -> Iterator[Diagnostic]:
    statistics = problem.statistics
    columns = problem.layout.columns or ()
    used_names = {column.name for column in problem.basis.inputs.used} if problem.basis else set()
    yield from diagnose_leaks([column for column in columns if column.name in used_names])
    yield from diagnose_left_out([column for column in columns if column.name not in used_names])
    yield from diagnose_lost_steps(problem.layout.reading)
    n_imputed = sum(len(imputation.rows) for imputation in problem.imputed)
    if n_imputed and n_imputed + statistics.n_terminated == statistics.n:
        yield Diagnostic(
            "no_next_state",
            "No row shows where a step led, so every state is taken to stay as it is until its "
            "episode ends. Add later rows if states change.",
        )


def _diagnose_zero_columns(problem: Problem) -> Iterator[Diagnostic]:
    statistics = problem.statistics
    zero_in_phi = (statistics.features.largest == 0) & problem.used
    successor_only = np.flatnonzero(zero_in_phi & statistics.arrivals)
    if len(successor_only):
        consequence = "such states count as worth nothing, and so does reaching them"
        if problem.options.policy or problem.options.iterates_values:
            consequence = "the value of reaching such states is a guess"
        yield Diagnostic(
            "successor_only",
            f"Seen only in phi_next, never in phi: {_list_names(problem.names, successor_only)}. "
            f"Their weight is 0, so {consequence}. Add rows that leave them or, if episodes end "
            "there, mark those rows as terminated.",
        )
    always_zero = np.flatnonzero(zero_in_phi & ~statistics.arrivals)
    if len(always_zero):
        yield Diagnostic(
            "zero_columns",
            f"Zero in every row, and given weight 0: {_list_names(problem.names, always_zero)}.",
        )


def _diagnose_rank(problem: Problem, lstd: LstdSolution | None) -> Iterator[Diagnostic]:
    n = problem.statistics.n
    k = len(problem.centred_system.standardizer.live)
    if lstd and lstd.rank is not None and k <= n:
        dependent = lstd.dependent
    else:
        dependent = dependent_columns(problem)
    # The system has one column for all the constants, so it cannot show that they repeat.
    constants = np.flatnonzero(problem.statistics.features.constant & problem.used)
    if len(constants) > 1:
        dependent = np.union1d(dependent, constants)
    if problem.basis:
        dependent = dependent[~problem.basis.redundant[dependent]]
    # Terms that the basis auto added may repeat the columns, through no fault of the user's.
    n_terms = len(problem.auto.terms) if problem.auto else 0
    if len(dependent) and dependent.max() < len(problem.names) - n_terms:
        yield Diagnostic(
            "collinear_columns",
            "These columns are duplicates or combinations of one another: "
            f"{_list_names(problem.names, dependent)}. The data does not determine their separate "
            "weights, so do not read them one by one.",
        )
    if lstd and k > n:
        yield Diagnostic(
            "more_features_than_rows",
            f"LSTD fits {k} features to {n} rows, so it reproduces their "
            "noise. elastic_net_td predicts new states better.",
        )


def _diagnose_numeric_state(problem: Problem) -> Iterator[Diagnostic]:
    if not (problem.basis and isinstance(problem.basis.expansion, Linear)):
        return
    numeric = problem.basis.inputs.numeric
    if len(numeric) == 1 and numeric[0].name.lower() in _STATE_LABEL_NAMES:
        yield Diagnostic(
            "numeric_state",
            f"The value is fitted as a straight line in {numeric[0].name}. If its numbers are "
            'only labels, use the basis "one_hot".',
        )


def _diagnose_dictionary(problem: Problem) -> Iterator[Diagnostic]:
    if not (problem.basis and problem.auto):
        return
    numbered = [column.name for column in problem.basis.inputs.used if column.numbered]
    if numbered:
        yield Diagnostic(
            "numbers_as_labels",
            f"Neighbouring values are no more alike than distant ones in {listing(numbered)}, so "
            "the numbers are taken as labels and not as quantities.",
        )

    omissions = problem.auto.omissions
    limits = []
    if omissions.curves:
        limits.append(f"These columns get no curves or products: {listing(omissions.curves)}.")
    if omissions.history:
        limits.append(f"The past of these is not used: {listing(omissions.history)}.")
    if omissions.n_rows:
        limits.append(
            f"The terms were chosen on {omissions.n_rows:,} of the rows, and fitted on all."
        )
    if omissions.terms:
        limits.append("The search stopped at its largest number of terms.")
    if limits:
        yield Diagnostic("limited_dictionary", " ".join(["The basis auto is bounded.", *limits]))


def _diagnose_values(
    problem: Problem, sandwich: SandwichEstimator, tuning: TuningResult
) -> Iterator[Diagnostic]:
    statistics = problem.statistics
    estimate = tuning.estimate
    lam = tuning.hyperparameters.lam
    if not statistics.rewards.largest[0]:
        yield Diagnostic("zero_rewards", "Every reward is 0, so every value is 0.")
        return
    penalty_weights = estimate.system.standardizer.ridge_factors
    is_empty = lam > 0 and penalty_weights.any() and not (estimate.x * penalty_weights).any()
    is_empty = is_empty and not len(estimate.system.standardizer.free_features)
    if is_empty:
        yield Diagnostic(
            "empty_model",
            f"lambda = {lam:g} selects no feature, so every state gets the same value.",
        )
    states_differ = (statistics.features.deviation * problem.used).any()
    if is_empty or (states_differ and beats_constant(sandwich, tuning) is False):
        yield Diagnostic(
            "no_better_than_constant",
            "Held-out episodes do not show that this model tells states apart better than one "
            "value for all of them would. Do not rank states by it. More episodes, other "
            "features or another lambda may help.",
        )
    if not problem.auto:  # Its answers are held to the range.
        yield from diagnose_range(problem, times(problem.sample.phi, estimate.weights))
    if estimate.passed_turning_point:
        yield Diagnostic(
            "folded_path",
            "The curve of solutions turns back in lambda, so the equation has several solutions "
            "near this one. A larger lambda, or complete episodes, gives a steadier model.",
        )


def diagnose_range(problem: Problem, values: Floats) -> Iterator[Diagnostic]:
    """Warn if fitted `values` lie outside what the observed rewards could add up to."""
    low, high = problem.value_range
    largest = float(np.abs(values).max())
    margin = _RANGE_MARGIN * min(high - low, largest) + _ROUNDING_MARGIN * largest
    share = np.mean((values < low - margin) | (values > high + margin))
    if share > _MAX_SHARE_OUT_OF_RANGE:
        yield Diagnostic(
            "impossible_values",
            f"The rewards allow values of {range_words(low, high)}, but about {share:.0%} of the "
            f"visited states fall outside that; the values run from {values.min():.4g} to "
            f"{values.max():.4g}. The features cannot follow the value there, or the fit is noisy.",
        )


def _list_names(names: Sequence[str], columns: Indices) -> str:
    shown = ", ".join(names[j][:80] for j in columns[:_MAX_NAMES_SHOWN].tolist())
    n_hidden = len(columns) - _MAX_NAMES_SHOWN
    return f"{shown} and {n_hidden} more" if n_hidden > 0 else shown
