"""Gaussian radial basis functions, centred on a grid or by k-means (Moody and Darken, 1989).

The default numbers of centres and the default widths are our own heuristics.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, row_slices
from sparsetd.bases.expansion import Size
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.numeric import MAX_DEFAULT_FEATURES, NumericExpansion, feature_budget
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data.transitions import Transitions, sample_rows
from sparsetd.errors import InputError

_MAX_GRID_COLUMNS = 3
"""In more columns most points of a grid would lie far from any data."""
_MAX_DEFAULT_GRID_POINTS = 100
_MIN_DEFAULT_GRID_SIDE = 3
_MAX_DEFAULT_GRID_SIDE = 10
_MAX_WIDTHS_FROM_DATA = 1
"""The data sees only the tail of a bump further away. A weight that fits that tail is huge at the
centre: 7 times as large at two widths, and 90 times at three."""

# Centres need only be spread over the data, so k-means runs briefly and on a sample.
_K_MEANS_ROUNDS = 8
_SAMPLE_ROWS_PER_CENTER = 20
_MIN_SAMPLE_ROWS = 4000
_MAX_SAMPLE_ROWS = 20_000

_MAX_SPACING_PROBES = 200
"""The spacing is measured at no more centres than this, to avoid a quadratic cost."""
_SAME_POINT = 1e-12
"""A squared distance this small, in standard deviations, is rounding."""
_MIN_EXPONENT = -100
"""A feature below e⁻¹⁰⁰ could only underflow in later products."""
_MAX_NAMED_COLUMNS = 3


class Rbf(NumericExpansion):
    """hᵢ(x) = exp(−½ Σⱼ ((xⱼ − centers[i][j]) / widths[j])²)."""

    kind: Literal["rbf"] = "rbf"
    centers: list[list[float]]
    widths: list[float]

    parameter_names = ("centers", "width")
    how_to_shrink = "fewer centers"

    @classmethod
    def defaults(cls, parameters: BasisParameters, d: int, n: int) -> dict[str, int]:
        _require_one_value_per_column(parameters, d)
        if parameters.centers is not None:
            return {}
        budget = feature_budget(n)
        if d > _MAX_GRID_COLUMNS:
            return {"centers": min(max(budget, 2 * d), MAX_DEFAULT_FEATURES)}
        # The small addend keeps an exact root, such as 64^(1/3), from rounding down.
        side = int(min(budget, _MAX_DEFAULT_GRID_POINTS) ** (1 / d) + 1e-9)
        side = max(_MIN_DEFAULT_GRID_SIDE, min(side, _MAX_DEFAULT_GRID_SIDE))
        return {"centers": side**d}

    @classmethod
    def count_terms(cls, parameters: BasisParameters, d: int) -> Size:
        centers = parameters.centers
        assert centers
        n_centers = centers if isinstance(centers, int) else len(centers)
        return Size(n_features=n_centers, n_nonzero=n_centers)

    @classmethod
    def build_terms(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> Self:
        """Centres as given, or on a grid if their number allows one, or else by k-means."""
        assert parameters.centers
        # The user's points and widths also cover numeric columns that turn out to be constant.
        varies = [column.low < column.high for column in inputs.used if not column.is_category]
        if isinstance(parameters.centers, list):
            centers = np.array([np.ravel(point) for point in parameters.centers], float)[:, varies]
            widths = inputs.scales * _median_spacing(centers / inputs.scales)
        elif _fills_grid(parameters.centers, len(inputs.numeric)):
            centers, widths = _grid_centers(parameters.centers, inputs, batches)
        else:
            centers, widths = _cluster_centers(parameters.centers, inputs, batches)
        if parameters.width is not None:
            widths = np.resize(parameters.width, len(varies))[varies]
        return cls(centers=centers.tolist(), widths=widths.tolist())

    def name_terms(self, inputs: Inputs) -> list[str]:
        if len(inputs.numeric) > _MAX_NAMED_COLUMNS:
            return [f"rbf {number}" for number in range(1, len(self.centers) + 1)]
        names = []
        for center in self.centers:
            pairs = zip(inputs.numeric, center, strict=True)
            coordinates = ", ".join(f"{column.name}={value:.4g}" for column, value in pairs)
            names.append(f"rbf({coordinates})")
        return names

    def evaluate_terms(self, numbers: Floats, inputs: Inputs) -> Floats:
        points = (numbers - self._origin) / self._widths
        exponents = -0.5 * _squared_distances(points, self._scaled_centers)
        np.maximum(exponents, _MIN_EXPONENT, out=exponents)
        return np.asarray(np.exp(exponents, out=exponents))

    @functools.cached_property
    def _origin(self) -> Floats:
        """The mean centre. Distances worked out around it lose little to cancellation."""
        return np.asarray(np.array(self.centers).mean(axis=0))

    @functools.cached_property
    def _widths(self) -> Floats:
        return np.array(self.widths)

    @functools.cached_property
    def _scaled_centers(self) -> Floats:
        return np.asarray((np.array(self.centers) - self._origin) / self._widths)


def _require_one_value_per_column(parameters: BasisParameters, d: int) -> None:
    points = parameters.centers if isinstance(parameters.centers, list) else []
    lengths = {len(point) if isinstance(point, list) else 1 for point in points}
    if isinstance(parameters.width, list):
        lengths.add(len(parameters.width))
    if lengths - {d}:
        raise InputError(
            f"basis: each center, and a list of widths, needs {d} values, one for each numeric "
            "column."
        )


def _fills_grid(n_centers: int, d: int) -> bool:
    return d <= _MAX_GRID_COLUMNS and n_centers > 1 and _grid_side(n_centers, d) ** d == n_centers


def _grid_side(n_centers: int, d: int) -> int:
    return round(math.pow(n_centers, 1 / d))


def _grid_centers(
    n_centers: int, inputs: Inputs, batches: Sequence[Transitions]
) -> tuple[Floats, Floats]:
    """The points of a grid that lie near the data, and the grid's mean spacing as the widths."""
    side = _grid_side(n_centers, len(inputs.numeric))
    sample = _sample(n_centers, inputs, batches)
    columns = zip(sample.T, *inputs.usual_range, strict=True)
    axes = [_grid_axis(values, low, high, side) for values, low, high in columns]
    widths = np.array([np.ptp(axis) / (len(axis) - 1) if len(axis) > 1 else 1 for axis in axes])
    centers = np.array(list(itertools.product(*axes)))
    points = (sample - inputs.means) / widths
    scaled = (centers - inputs.means) / widths
    blocks = (scaled[rows] for rows in row_slices(len(scaled), len(points)))
    squares = np.concatenate([_squared_distances(block, points).min(axis=1) for block in blocks])
    return centers[squares <= max(_MAX_WIDTHS_FROM_DATA**2, squares.min()) + _SAME_POINT], widths


def _grid_axis(values: Floats, low: float, high: float, side: int) -> Floats:
    """`side` even points from `low` to `high`, or the column's own levels if it has fewer."""
    levels = np.unique(values.clip(low, high))
    return levels if 1 < len(levels) < side else np.unique(np.linspace(low, high, side))


def _sample(n_centers: int, inputs: Inputs, batches: Sequence[Transitions]) -> Floats:
    """The numeric inputs of enough rows to place `n_centers`."""
    n_rows = max(_MIN_SAMPLE_ROWS, min(_SAMPLE_ROWS_PER_CENTER * n_centers, _MAX_SAMPLE_ROWS))
    return inputs.numbers(inputs.of_states(sample_rows(batches, n_rows).phi))


def _cluster_centers(
    n_centers: int, inputs: Inputs, batches: Sequence[Transitions]
) -> tuple[Floats, Floats]:
    """The k-means centres of a standardized sample, and widths from their spacing."""
    z_scores = (_sample(n_centers, inputs, batches) - inputs.means) / inputs.scales
    centers = inputs.means + inputs.scales * _k_means(z_scores, n_centers)
    width = _median_spacing(centers / inputs.scales)
    d = len(inputs.numeric)
    if d > _MAX_GRID_COLUMNS:
        # Among many columns every state is about √d from every centre, so bumps must be broad.
        width = max(width, np.sqrt(d))
    return centers, inputs.scales * width


def _squared_distances(points: Floats, centers: Floats) -> Floats:
    """‖p − c‖² = ‖p‖² − 2pᵀc + ‖c‖² for each point p and centre c; infinite on overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        squares: Floats = points @ (-2 * centers.T)
        squares += np.vecdot(points, points)[:, None]
        squares += np.vecdot(centers, centers)
    if np.isnan(squares.min(initial=0)):  # A quick test for any NaN.
        np.nan_to_num(squares, copy=False, nan=np.inf)
    return squares


def _median_spacing(centers: Floats) -> float:
    """The median distance from a centre to its nearest neighbour; 1 if they all coincide."""
    probes = centers[:: len(centers) // _MAX_SPACING_PROBES + 1]
    squares = _squared_distances(probes - centers[0], centers - centers[0])
    nearest = np.where(squares > _SAME_POINT, squares, np.inf).min(axis=1)
    return float(np.sqrt(np.median(nearest))) if np.isfinite(nearest).all() else 1.0


def _k_means(points: Floats, n_centers: int) -> Floats:
    """A few rounds of Lloyd's algorithm (1982), from distinct points drawn with a fixed seed."""
    distinct = np.unique(points, axis=0)
    drawn = np.random.default_rng(0).permutation(len(distinct))[:n_centers]
    centers: Floats = distinct[np.sort(drawn)]
    if len(distinct) < 2 * n_centers:  # Most clusters would be a single point.
        return centers
    n = len(points)
    for _ in range(_K_MEANS_ROUNDS):
        nearest = _squared_distances(points, centers).argmin(axis=1)
        membership = sp.csr_array((np.ones(n), (nearest, np.arange(n))), (n_centers, n))
        sizes = membership.sum(axis=1)[:, None]
        centers = np.where(sizes > 0, membership @ points / np.maximum(sizes, 1), centers)
    return centers
