"""The interface that every kind of basis implements."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy.sparse as sp

from sparsetd._utils.arrays import Floats, Indices, Mask, Matrix
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data.layout import Column, Record
from sparsetd.data.transitions import Transitions


@dataclass(frozen=True)
class Size:
    """Upper bounds on the number of features, and on how many are nonzero in one state."""

    n_features: int
    n_nonzero: int


class Expansion(Record):
    """A basis expansion x ↦ φ(x) of a matrix of inputs. Its fields are what a model stores of it.

    A fit calls `plan` and `size` before it reads any row, and then `build`. Fits and queries call
    `features`. Most kinds derive from `NumericExpansion`, which does part of the work.
    """

    kind: str
    """A subclass makes this a Literal, whose default is the name that a user gives."""

    parameter_names: ClassVar[tuple[str, ...]] = ()
    """The fields of `BasisParameters` that this kind takes."""
    how_to_shrink: ClassVar[str | None] = None
    """What to use instead of a basis that is too large, such as "a lower degree"."""
    always_sparse: ClassVar[bool] = False
    """Whether φ is a CSR matrix however few features there are."""
    tabular: ClassVar[bool] = False
    """Whether each state of the data has a feature of its own, and any other state has none."""
    keeps_units: ClassVar[bool] = False
    """Whether numbers pass through unchanged, so that more rows leave the features as they are."""

    @classmethod
    def plan(cls, parameters: BasisParameters, columns: Sequence[Column], n: int) -> dict[str, int]:
        """The values of the parameters for `n` rows of `columns`, where those are to be chosen.

        It raises `InputError` if this kind cannot be built from such columns.
        """
        return {}

    @classmethod
    def size(cls, parameters: BasisParameters, columns: Sequence[Column]) -> Size | None:
        """The size under planned `parameters`; None if it needs no check before `build`."""
        return None

    @classmethod
    @abstractmethod
    def build(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> tuple[Expansion | None, list[str]]:
        """What to store as `Basis.expansion`, and the name of each feature."""

    @abstractmethod
    def features(self, values: Floats, inputs: Inputs) -> Matrix:
        """φ for a matrix of inputs."""

    def is_sparse(self, inputs: Inputs, k: int) -> bool:
        """Whether `features` gives its `k` columns as a CSR matrix."""
        return self.always_sparse

    def redundant(self, inputs: Inputs, k: int) -> Mask:
        """Which of the `k` features are collinear by design."""
        return np.zeros(k, bool)


def indicator_matrix(active: Indices, k: int) -> Matrix:
    """A CSR matrix of `k` columns whose row i has a 1 at each of `active[i]` that is not −1."""
    is_on = active >= 0
    row_starts = np.append(0, np.cumsum(is_on.sum(axis=1)))
    return sp.csr_array((np.ones(row_starts[-1]), active[is_on], row_starts), (len(active), k))
