"""The identity basis: the columns as they are."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.bases.expansion import Expansion
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.parameters import BasisParameters
from sparsetd.data.layout import Column
from sparsetd.data.transitions import Transitions
from sparsetd.errors import InputError, quoted


class Identity(Expansion):
    """φ(x) = x, with no constant. A blank in a query counts as its column's mean."""

    kind: Literal["identity"] = "identity"

    keeps_units = True

    @classmethod
    def plan(cls, parameters: BasisParameters, columns: Sequence[Column], n: int) -> dict[str, int]:
        if not columns:
            raise InputError("The identity basis needs a column; use linear, which has a constant.")
        for column in columns:
            if column.kind == "category" or column.n_missing:
                obstacle = "blanks" if column.n_missing else "labels"
                raise InputError(
                    "The identity basis takes numbers as they are, but column "
                    f"{quoted(column.name)} has {obstacle}; use linear, or list it under ignore."
                )
        return {}

    @classmethod
    def build(
        cls, parameters: BasisParameters, inputs: Inputs, batches: Sequence[Transitions]
    ) -> tuple[None, list[str]]:
        """Model files store this basis as one with no expansion."""
        return None, [column.name for column in inputs.used]

    def features(self, values: Floats, inputs: Inputs) -> Floats:
        return np.where(np.isnan(values), [column.mean for column in inputs.used], values)
