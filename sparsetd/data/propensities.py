"""Whether logged propensities are what they should be: the chance of the action that was taken.

In medicine a propensity score is usually P(treated | x) on every row, treated or not. With two
actions each reading of the numbers implies a chance of the second action, and only the right one
is calibrated. With more, the chances of the actions that were not taken are unknown, and some may
be 0, so only inequalities can be tested.
"""

import numpy as np
from scipy.special import chdtrc, expit, logit, rel_entr

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.errors import Diagnostic, quoted

_CLEAR = 1e-3
"""The level at which one reading is given up for another that fits."""

_BEYOND_DOUBT = 1e-6
"""The level at which the numbers are given up altogether."""

_TOLERANCE = 1.25
"""Estimated propensities are never exact, so a chance or its odds may be off by this factor."""

_ROUNDING = 0.005
"""How far a chance may be off for having been written with two decimals."""

_BIN_EDGES = (expit(0.7 * np.arange(-5, 6) + 0.03), expit(0.85 * np.arange(-5, 6) - 0.03))
"""Two ways to bin chances, since rounding may put p and 1 − (1 − p) on either side of an edge."""

_ENOUGH_ROWS = 100
"""A label that none of so many rows took had no chance to speak of."""

_LIKELY = (0.5, 0.7, 0.9)
"""The chances above which an action counts as likely, each in a test of its own."""

_STAKES = (0.01, 0.05, 0.2, 0.5, 0.9)
"""The shares of its wealth that a betting test stakes on each row."""


def chances_of_taken(
    actions: Indices, logged: Floats, labels: list[str]
) -> tuple[Floats, list[Diagnostic]]:
    """The chance of each row's action, from the propensities that were `logged`; NaN if unknown.

    `actions` are positions in `labels`, or −1. Numbers that are clearly the chance of one fixed
    action out of two are converted. Numbers that fit no reading all become NaN. Either comes with
    a diagnostic, and otherwise the numbers are returned as they are.
    """
    has_action = actions >= 0
    is_known = has_action & ~np.isnan(logged)
    if not is_known.any():
        return logged, []
    taken = np.flatnonzero(np.bincount(actions[has_action]))
    known_actions = actions[is_known]
    chances = logged[is_known]
    is_pair = len(taken) == 2 and (len(labels) == 2 or len(chances) >= _ENOUGH_ROWS)

    fixed = _fixed_action(known_actions, chances, taken) if is_pair else None
    if fixed is not None:
        converted = np.where(actions == fixed, logged, 1 - logged)
        # A score that was rounded to 1 says too little of a row that took the other action.
        converted[~is_known | (converted <= 0)] = np.nan
        return converted, [_converted(labels[fixed])]

    is_selective = _blanks_depend_on_action(actions[has_action], is_known[has_action])
    if is_pair and not is_selective:
        is_second = known_actions == taken[1]
        implied = np.where(is_second, chances, 1 - chances)
        is_refuted = _miscalibration(is_second, implied, _TOLERANCE)[1] < _BEYOND_DOUBT
    else:
        n_hidden = int(np.count_nonzero(has_action & ~is_known)) if is_selective else 0
        is_refuted = _breaks_bounds(known_actions, chances, n_hidden)
    if is_refuted:
        return np.full(len(logged), np.nan), [_implausible()]
    return logged, []


def _fixed_action(actions: Indices, chances: Floats, pair: Indices) -> int | None:
    """The action of the `pair` whose chance every row clearly holds; None if there is none."""
    is_second = actions == pair[1]
    deviance, p_value = _miscalibration(is_second, np.where(is_second, chances, 1 - chances))
    if p_value >= _CLEAR:
        return None
    rival_deviance, rival = min(
        (_miscalibration(actions == action, chances)[0], action) for action in pair.tolist()
    )
    # In a long log every reading is a little off, so the rival must also remove most of the misfit.
    is_far_better = rival_deviance < min(deviance / 2, deviance + 2 * np.log(_CLEAR))
    fits = _miscalibration(actions == rival, chances, _TOLERANCE)[1] >= _CLEAR
    return int(rival) if is_far_better and fits else None


def _miscalibration(happened: Mask, chances: Floats, tolerance: float = 1.0) -> tuple[float, float]:
    """The deviance 2 Σ n KL(share ‖ chance) over bins of `chances`, and its χ² p-value.

    A bin's mean chance first moves towards the share of its rows where the event `happened`, by
    up to a factor of `tolerance` in the odds and then by `_ROUNDING`.
    """
    slack = np.log(tolerance)
    results = []
    for edges in _BIN_EDGES:
        bins = np.searchsorted(edges, chances)
        sizes = np.bincount(bins)
        is_used = sizes > 0
        sizes = sizes[is_used]
        shares = np.bincount(bins, happened)[is_used] / sizes
        log_odds = logit(np.bincount(bins, chances)[is_used] / sizes)
        lowest = expit(log_odds - slack) - _ROUNDING
        highest = expit(log_odds + slack) + _ROUNDING
        expected = np.clip(shares, lowest, highest)
        divergences = rel_entr(shares, expected) + rel_entr(1 - shares, 1 - expected)
        deviance = max(2 * float(sizes @ divergences), 0.0)
        results.append((deviance, float(chdtrc(len(sizes), deviance))))
    return min(results)


def _blanks_depend_on_action(actions: Indices, is_known: Mask) -> bool:
    """Whether some actions lack a propensity more often than others, by Pearson's χ² test."""
    share = is_known.mean()
    sizes = np.bincount(actions)
    is_taken = sizes > 0
    if share == 1 or np.count_nonzero(is_taken) < 2:
        return False
    excess = (np.bincount(actions, is_known) - share * sizes)[is_taken]
    statistic = np.sum(excess**2 / (share * (1 - share) * sizes[is_taken]))
    return bool(chdtrc(len(excess) - 1, statistic) < _CLEAR)


def _breaks_bounds(actions: Indices, chances: Floats, n_hidden: int) -> bool:
    """Whether the chances p are too small or too large for any policy, whatever it could choose.

    Too small: E[1[A = a] / p] ≤ 1 for each action a, with equality if a is always possible.
    Too large: where one action has a chance over t ≥ ½, the others share less than 1 − t, so
    E[1[p > t] (1 − p) / p] ≤ P(p < 1 − t). Rows with p = 1 were no choice and are left out.
    `n_hidden` more rows have no propensity, and count in the numbers' favour.
    """
    is_random = chances < 1
    actions = actions[is_random]
    chances = chances[is_random]
    n = len(chances) + n_hidden
    # Only a chance too small to matter is raised, so that its inverse cannot overflow.
    weights = 1 / (_TOLERANCE * np.maximum(chances, np.finfo(np.float32).tiny))
    evidence = []
    for action in np.flatnonzero(np.bincount(actions, weights) > n):
        payoffs = weights[actions == action] - 1
        evidence.append(_log_wealth(payoffs, n_losses=n - len(payoffs)))
    for threshold in _LIKELY:
        payoffs = ((1 - chances) * weights)[chances > threshold + _ROUNDING]
        n_unlikely = int(np.count_nonzero(chances < 1 - threshold + _ROUNDING))
        evidence.append(_log_wealth(payoffs, n_losses=n_unlikely + n_hidden))
    n_bets = (len(np.unique(actions)) + len(_LIKELY)) * len(_STAKES)
    return bool(max(evidence) > np.log(n_bets / _BEYOND_DOUBT))


def _log_wealth(payoffs: Floats, n_losses: int) -> float:
    """log Π(1 + λx) at the best stake λ, where x runs over `payoffs` and `n_losses` times −1.

    If E[x] ≤ 0, the product for one stake exceeds 1/α with probability at most α, by Markov's
    inequality. That holds however heavy the tail of x is.
    """
    return max(
        float(np.log1p(stake * payoffs).sum() + n_losses * np.log1p(-stake)) for stake in _STAKES
    )


def _converted(label: str) -> Diagnostic:
    return Diagnostic(
        "propensity_converted",
        f"The logged propensities are the chance of action {quoted(label)} on every row, not of "
        "the action that was taken. Rows that took the other action count with 1 minus theirs.",
    )


def _implausible() -> Diagnostic:
    return Diagnostic(
        "implausible_propensities",
        "The logged propensities do not match how often the actions were taken, so they are not "
        "used. Each should be the chance of its row's action; check that no rows were dropped "
        "by their action. If the column is a measurement, upload it with propensity=none.",
    )
