"""Tile coding (Albus, 1975; Sutton and Barto, 2018, section 9.5.4). Its defaults are our own."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix
from sparsetd.bases.expansion import Size, indicator_matrix
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.measuring import visited_inputs
from sparsetd.bases.numeric import MAX_COUNTED_EXPONENT, ROWS_PER_FEATURE, NumericExpansion
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data.transitions import Transitions

_MAX_JOINT_COLUMNS = 3
"""By default more columns than this are tiled one by one, or most tiles would have no rows."""
_MIN_DEFAULT_TILES = 3
_MAX_DEFAULT_TILES = 10
_MAX_SIZED_INTERACTIONS = 20
"""No data fills tiles of more columns than this, and counting their groups could overflow."""


class Tiles(NumericExpansion):
    """An indicator for each tile that the data visits, in several shifted grids (tilings).

    Each group of columns has `tilings` grids. A grid cuts each column's usual range into `tiles`
    intervals, and needs one more interval because it is shifted by a part of one.
    """

    kind: Literal["tiles"] = "tiles"
    groups: list[tuple[int, ...]]
    """The sets of columns that are tiled together, all of one size."""
    tilings: int
    tiles: int
    visited: list[int]
    """Each feature's tile, as a flat index over (group, tiling, interval of each column)."""

    parameter_names = ("tilings", "tiles", "interactions")
    how_to_shrink = "fewer tiles, tilings or interactions"
    always_sparse = True

    @classmethod
    def defaults(cls, parameters: BasisParameters, d: int, n: int) -> dict[str, int]:
        if parameters.interactions:
            interactions = min(parameters.interactions, d)
        elif parameters.tiles or d <= _MAX_JOINT_COLUMNS:
            interactions = d
        else:
            interactions = 1
        tilings = parameters.tilings or (8 if interactions == d else 2)
        tiles = parameters.tiles or _affordable_tiles(n, d, tilings, interactions)
        return {"tilings": tilings, "tiles": tiles, "interactions": interactions}

    @classmethod
    def count_terms(cls, parameters: BasisParameters, d: int) -> Size:
        assert parameters.tilings
        assert parameters.tiles
        assert parameters.interactions
        n_grids = parameters.tilings * math.comb(d, parameters.interactions)
        grid_size = (parameters.tiles + 1) ** min(parameters.interactions, MAX_COUNTED_EXPONENT)
        return Size(n_features=n_grids * grid_size, n_nonzero=n_grids)

    @classmethod
    def build_terms(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> Self:
        assert parameters.interactions
        d = len(inputs.numeric)
        groups = list(itertools.combinations(range(d), min(parameters.interactions, d)))
        grids = cls(groups=groups, tilings=parameters.tilings, tiles=parameters.tiles, visited=[])
        is_visited = np.zeros(math.prod(grids._shape), bool)
        for values in visited_inputs(batches, inputs):
            is_visited[grids._active_tiles(inputs.numbers(values), inputs)] = True
        visited = np.flatnonzero(is_visited).tolist()
        return cls(groups=groups, tilings=grids.tilings, tiles=grids.tiles, visited=visited)

    def name_terms(self, inputs: Inputs) -> list[str]:
        low, high = inputs.usual_range
        group, tiling, *intervals = np.unravel_index(self.visited, self._shape)
        columns = np.array(self.groups)[group]
        widths = (high - low)[columns] / self.tiles
        starts = low[columns] + (np.column_stack(intervals) - self._offsets[tiling]) * widths
        names = [column.name for column in inputs.numeric]
        return [
            ", ".join(
                f"{start:.4g}≤{names[j]}<{start + width:.4g}"
                for j, start, width in zip(*tile, strict=True)
            )
            for tile in zip(columns.tolist(), starts.tolist(), widths.tolist(), strict=True)
        ]

    def evaluate_terms(self, numbers: Floats, inputs: Inputs) -> Matrix:
        active_features = self._feature_of_tile[self._active_tiles(numbers, inputs)]
        return indicator_matrix(active_features, len(self.visited))

    def redundant(self, inputs: Inputs, k: int) -> Mask:
        """All the features, since the tiles of each grid add up to the constant."""
        return np.ones(k, bool)

    def _active_tiles(self, numbers: Floats, inputs: Inputs) -> Indices:
        """For each state, the flat index of its tile in each grid."""
        # By state, group and column of the group, in units of a tile's width.
        coordinates = (inputs.unit_scaled(numbers) * self.tiles)[:, np.array(self.groups)]
        flat_index = np.arange(len(self.groups) * self.tilings).reshape(1, -1, self.tilings)
        for axis, offsets in enumerate(self._offsets.T):
            intervals = (coordinates[:, :, axis, None] + offsets).astype(int)
            flat_index = flat_index * (self.tiles + 1) + intervals
        return flat_index.reshape(len(numbers), -1)

    @property
    def _shape(self) -> tuple[int, ...]:
        return (len(self.groups), self.tilings, *[self.tiles + 1] * len(self.groups[0]))

    @functools.cached_property
    def _offsets(self) -> Floats:
        """The shift of each tiling along each column of a group, as a part of a tile's width.

        The displacement (1, 3, 5, …) keeps the grids from lining up along the diagonal (Miller
        and Glanz, 1996).
        """
        displacement = 2 * np.arange(len(self.groups[0])) + 1
        steps = np.outer(np.arange(self.tilings), displacement) % self.tilings
        return np.asarray((steps + 0.5) / self.tilings)

    @functools.cached_property
    def _feature_of_tile(self) -> Indices:
        """−1 for a tile that the data never visited."""
        table = np.full(math.prod(self._shape), -1, np.int32)
        table[self.visited] = np.arange(len(self.visited))
        return table


def _affordable_tiles(n: int, d: int, tilings: int, interactions: int) -> int:
    """The number of tiles along a column that leaves about `ROWS_PER_FEATURE` rows for each."""
    if interactions > _MAX_SIZED_INTERACTIONS:
        return _MIN_DEFAULT_TILES
    grid_size = n / (ROWS_PER_FEATURE * tilings * math.comb(d, interactions))
    tiles = int(grid_size ** (1 / interactions))
    return min(max(tiles, _MIN_DEFAULT_TILES), _MAX_DEFAULT_TILES)
