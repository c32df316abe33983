"""The mistakes and weak spots that a fit would otherwise pass over in silence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from sparsetd.arrays import Indices
from sparsetd.errors import Diagnostic
from sparsetd.estimators import Estimate
from sparsetd.problem import Problem

_NAMES_SHOWN = 20


def diagnose_dataset(n: int, n_episodes: int, n_terminated: int) -> list[Diagnostic]:
    """What can be said of a dataset from its counts."""
    found = []
    if not n_terminated:
        found.append(
            Diagnostic(
                "no_termination",
                "No row is terminated, so every episode counts as cut off and its last state keeps "
                "its value. If episodes do end, mark their last rows in terminated.",
            )
        )
    if n_episodes == n > max(n_terminated, 1):
        found.append(
            Diagnostic(
                "loose_transitions",
                "Every row is an episode of its own. If rows share an episode, send its id in "
                "episode, so that they are not taken to be independent.",
            )
        )
    return found


def diagnose_fit(problem: Problem, estimate: Estimate, lam: float) -> Iterator[Diagnostic]:
    summary, names, frame = problem.summary, problem.names, estimate.system.frame
    unseen = (summary.features.largest == 0) & problem.used
    if len(columns := np.flatnonzero(unseen & summary.arrivals)):
        yield Diagnostic(
            "successor_only",
            f"Seen only in phi_next, never in phi: {listed(names, columns)}. Their weight is 0, so "
            "such states count as worth nothing, and so does reaching them. Add rows that leave "
            "them.",
        )
    if len(columns := np.flatnonzero(unseen & ~summary.arrivals)):
        yield Diagnostic(
            "zero_columns", f"Zero in every row, and given weight 0: {listed(names, columns)}."
        )
    dependent = estimate.lstd.dependent if estimate.lstd else np.empty(0, int)
    if len(frame.constants) > 1:
        dependent = np.union1d(dependent, frame.constants)
    if len(dependent):
        yield Diagnostic(
            "collinear_columns",
            f"The data does not determine separate weights for {listed(names, dependent)}. They "
            "are shared out as a vanishing ridge would share them, so do not read them one by "
            "one.",
        )
    if not lam and len(frame.live) > summary.n:
        yield Diagnostic(
            "more_features_than_rows",
            f"LSTD fits {len(frame.live)} features to {summary.n} rows, so it reproduces their "
            "noise. elastic_net_td predicts new states better.",
        )
    if not summary.rewards.largest[0]:
        yield Diagnostic("zero_rewards", "Every reward is 0, so every value is 0.")
    elif lam and frame.metric.any() and not (estimate.x * frame.metric).any():
        yield Diagnostic(
            "empty_model",
            f"lambda = {lam:g} selects no feature, so every state gets the same value.",
        )
    if estimate.folded:
        yield Diagnostic(
            "folded_path",
            "The curve of solutions turns back in lambda, so the equation has several solutions "
            "near this one. A larger lambda, or complete episodes, gives a steadier model.",
        )


def listed(names: Sequence[str], columns: Indices) -> str:
    shown = ", ".join(names[j][:80] for j in columns[:_NAMES_SHOWN].tolist())
    more = len(columns) - _NAMES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown
