"""The functions of one variable that the search may use, and what each is charged."""

import math
from collections.abc import Sequence

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.inputs import Input
from sparsetd.bases.terms import Factor

FINE_KNOTS = (0.03, 0.12, 0.25, 0.37, 0.5, 0.63, 0.75, 0.88, 0.97)
COARSE_KNOTS = (0.2, 0.5, 0.8, 0.95)
"""The quantiles at which a curve may bend."""

_MAX_LEVELS = 40
"""The most whole numbers that are each tried as a level of their own."""
_MAX_LABELS = 12
"""The commonest labels of a category that are tried in products."""
_MIN_SKEWNESS = 0.5
"""A logarithm and a reciprocal are tried only for a variable with a longer upper tail than this."""
_MAX_SPREAD = 1e15
"""Products of variables with a wider range, or a narrower than its reciprocal, could not be
held."""
_MIN_HINGE = 1e-12
"""As a share of the range. A risk of next to nothing would give hinges whose products underflow."""

Families = list[list[Factor]]
"""The factors of one variable, in groups of like ones. The first has the plainest."""
Charges = dict[Factor, float]
"""Factors, each with twice the logarithm of the number of its rivals."""


def input_factors(variable: int, column: Input, x: Floats) -> Families:
    blank = [Factor(variable=variable, shape="blank")] if column.has_blanks else []
    if column.is_category:
        return [label_levels(variable, column)[:_MAX_LABELS] + blank]
    plain, *others = number_factors(variable, x, column.low, column.high, FINE_KNOTS)
    return [plain + blank, *others, _levels(variable, x)]


def label_levels(variable: int, column: Input) -> list[Factor]:
    """An indicator for each label, the commonest first."""
    shares = column.shares[: len(column.labels)]
    return [
        Factor(variable=variable, shape="level", origin=position, share=shares[position])
        for position in np.argsort(np.negative(shares), kind="stable").tolist()
    ]


def number_factors(
    variable: int, x: Floats, low: float, high: float, quantiles: Sequence[float]
) -> Families:
    """The smooth curves of `x`, held between `low` and `high`, and then its hinges."""
    if not 1 / _MAX_SPREAD < high - low < _MAX_SPREAD or not np.ptp(x):
        return [[]]
    if ((x == low) | (x == high)).all():
        return [[Factor(variable=variable, shape="level", origin=end) for end in (high, low)]]

    def curve(shape: str, origin: float, start: float = low, stop: float = high) -> Factor:
        return Factor.model_validate(
            {"variable": variable, "shape": shape, "origin": origin, "low": start, "high": stop}
        )

    ordered = np.sort(x)
    median = _round_quantile(ordered, 0.5)
    deviation = float(x.std())
    is_amount = 0 <= low < deviation or -deviation < high <= 0
    smooth = [curve("line", 0 if is_amount else median)]
    if low >= 0 and _skewness(x, deviation) > _MIN_SKEWNESS:
        small = _round_quantile(ordered[ordered > 0], 0.25)
        smooth.append(curve("log", -small if low < small / 100 else 0))
        smooth.append(curve("reciprocal", -small))

    knots = {_round_quantile(ordered, quantile) for quantile in quantiles}
    knots = {knot for knot in knots if low + _MIN_HINGE * (high - low) < knot < high}
    hinges = [curve("above", knot, start=knot) for knot in sorted(knots) if knot >= median]
    # These vanish for large x, so their products stay bounded where a long tail has few rows.
    hinges += [curve("below", knot, stop=knot) for knot in sorted(knots)]
    return [smooth, hinges]


def count_factors(variable: int, most: float) -> Families:
    """Those of a number of steps, which all level off at `most` so that none runs away."""
    smooth = [
        Factor(variable=variable, shape="level", origin=0),
        Factor(variable=variable, shape="line", high=most),
        Factor(variable=variable, shape="reciprocal", origin=-1, high=most),
    ]
    knots = np.unique(np.geomspace(2, max(most, 2), len(FINE_KNOTS)).round()).tolist()
    hinges = [
        Factor(variable=variable, shape="below", origin=knot, high=knot)
        for knot in knots
        if knot < most
    ]
    levels = range(1, min(int(most), _MAX_LEVELS))
    return [smooth, hinges, [Factor(variable=variable, shape="level", origin=t) for t in levels]]


def charged(variables: Sequence[Families]) -> Charges:
    """The factors of like variables. Each one's rivals are its family in all of them."""
    return {
        factor: 2 * math.log(len(variables) * len(family) * (1 + rank))
        for families in variables
        for rank, family in enumerate(families)
        for factor in family
    }


def plainest(charges: Charges) -> list[Factor]:
    """The first factor of each variable."""
    firsts: dict[int, Factor] = {}
    for factor in charges:
        firsts.setdefault(factor.variable, factor)
    return list(firsts.values())


def _skewness(x: Floats, deviation: float) -> float:
    standardized = (x - x.mean()) / deviation
    return float(np.square(standardized) @ standardized / len(x))


def _levels(variable: int, x: Floats) -> list[Factor]:
    levels = np.unique(x) if (x == np.floor(x)).all() else x[:0]
    if not 2 < len(levels) <= _MAX_LEVELS:
        return []
    return [Factor(variable=variable, shape="level", origin=level) for level in levels.tolist()]


def _round_quantile(ordered: Floats, quantile: float) -> float:
    """A quantile, with only the digits that tell it from its neighbours. It is 0 for no values."""
    if not len(ordered):
        return 0
    shares = np.clip([quantile - 0.02, quantile, quantile + 0.02], 0, 1)
    below, value, above = ordered[(shares * (len(ordered) - 1)).astype(int)].tolist()
    # Equal summaries may differ in their last bits, which must not decide the digits.
    spacing = max(above - below, 1e-4 * min(abs(value), ordered[-1] - ordered[0]))
    rounded = round(value, -math.floor(math.log10(spacing) - 0.5)) if spacing else value
    return float(rounded or value)
