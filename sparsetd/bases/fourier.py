"""The Fourier basis (Konidaris, Osentoski and Thomas, 2011). Its defaults are our own."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Matrix
from sparsetd.bases.expansion import Size
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.numeric import MAX_COUNTED_EXPONENT, NumericExpansion, feature_budget
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data.transitions import Transitions

_MAX_DEFAULT_INTERACTIONS = 5
"""At the default order, waves in more columns than this are over every feature budget."""


class Fourier(NumericExpansion):
    """h_c(x) = cos(π·cᵀu), where u is x mapped from its usual range to [0, 1]ᵈ.

    The frequencies c are the vectors of integers from 0 to `order` that have from 1 to
    `interactions` nonzero entries. A two-valued column gets no frequency above 1.
    """

    kind: Literal["fourier"] = "fourier"
    waves: list[list[tuple[int, int]]]
    """The nonzero entries of each c, as pairs of a column and its frequency."""

    parameter_names = ("order", "interactions")
    how_to_shrink = "a lower order or fewer interactions"

    @classmethod
    def defaults(cls, parameters: BasisParameters, d: int, n: int) -> dict[str, int]:
        """A given order gets the full basis; else as many interactions as the rows can afford."""
        order = parameters.order or {1: 7, 2: 5}.get(d, 3)
        if parameters.interactions:
            interactions = min(parameters.interactions, d)
        elif parameters.order:
            interactions = d
        else:
            candidates = range(1, min(d, _MAX_DEFAULT_INTERACTIONS) + 1)
            affordable = [m for m in candidates if _count_waves(order, d, m) <= feature_budget(n)]
            interactions = max(affordable, default=1)
        return {"order": order, "interactions": interactions}

    @classmethod
    def count_terms(cls, parameters: BasisParameters, d: int) -> Size:
        assert parameters.order
        assert parameters.interactions
        n_waves = _count_waves(parameters.order, d, parameters.interactions)
        return Size(n_features=n_waves, n_nonzero=n_waves)

    @classmethod
    def build_terms(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> Self:
        assert parameters.order
        assert parameters.interactions
        frequencies_of = {
            j: range(1, 2 if column.two_valued else parameters.order + 1)
            for j, column in enumerate(inputs.numeric)
            if column.deviation
        }
        waves = [
            list(zip(columns, frequencies, strict=True))
            for n_columns in range(1, parameters.interactions + 1)
            for columns in itertools.combinations(frequencies_of, n_columns)
            for frequencies in itertools.product(*(frequencies_of[j] for j in columns))
        ]
        return cls(waves=waves)

    def name_terms(self, inputs: Inputs) -> list[str]:
        names = [column.name for column in inputs.numeric]
        phases = (
            " + ".join(f"{c} {names[j]}" if c > 1 else names[j] for j, c in wave)
            for wave in self.waves
        )
        return [f"cos({phase})" for phase in phases]

    def evaluate_terms(self, numbers: Floats, inputs: Inputs) -> Floats:
        frequencies = self._angular_frequencies
        u = inputs.unit_scaled(numbers)[:, : frequencies.shape[1]]
        return np.asarray(np.cos((frequencies @ u.T).T))

    @functools.cached_property
    def _angular_frequencies(self) -> Matrix:
        """A sparse matrix with the row π·c for each wave, up to the last column that any uses."""
        entries = [(row, j, c) for row, wave in enumerate(self.waves) for j, c in wave]
        rows, columns, frequencies = np.array(entries, int).reshape(-1, 3).T
        shape = (len(self.waves), columns.max(initial=0) + 1)
        return sp.csr_array((np.pi * frequencies, (rows, columns)), shape)


def _count_waves(order: int, d: int, interactions: int) -> int:
    """Σ C(d, m)·orderᵐ over m = 1 … `interactions`. The full sum is (order + 1)ᵈ − 1."""
    if interactions == d:
        return int((order + 1) ** min(d, MAX_COUNTED_EXPONENT) - 1)
    n_columns = range(1, min(interactions, MAX_COUNTED_EXPONENT) + 1)
    return sum(math.comb(d, m) * int(order**m) for m in n_columns)
