"""The linear basis: a constant, the numeric columns, and indicators of labels and blanks."""

from collections.abc import Sequence
from typing import Literal, Self

from sparsetd._utils.arrays import Floats
from sparsetd.bases.expansion import Size
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.numeric import NumericExpansion
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data.transitions import Transitions


class Linear(NumericExpansion):
    """h(x) = x, in the columns' own units."""

    kind: Literal["linear"] = "linear"

    keeps_units = True
    needs_numbers = False

    @classmethod
    def count_terms(cls, parameters: BasisParameters, d: int) -> Size:
        return Size(n_features=d, n_nonzero=d)

    @classmethod
    def build_terms(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> Self:
        return cls()

    def name_terms(self, inputs: Inputs) -> list[str]:
        return [column.name for column in inputs.numeric]

    def evaluate_terms(self, numbers: Floats, inputs: Inputs) -> Floats:
        return numbers
