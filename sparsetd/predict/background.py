"""The typical states that effects and explanations are measured against."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Array, Floats


@dataclass(frozen=True)
class Background:
    """A summary of the logged states that a model keeps, so that it needs no dataset."""

    states: Floats
    """Equally likely states, a column for each variable (see `drivers`); 0 where it is unused.

    They are synthetic unless the basis is a table. With no rows, the value is taken to be linear
    in the features.
    """
    means: Floats
    """The mean of each feature."""
    deviations: Floats
    """The standard deviation of each feature."""

    def to_arrays(self) -> dict[str, Array]:
        """The arrays that the background adds to a model's file."""
        return {
            "background.states": self.states,
            "background.means": self.means,
            "background.deviations": self.deviations,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Background | None:
        """What `to_arrays` stored; None for a model that was saved without a background."""
        if "background.states" not in arrays:
            return None
        return cls(
            states=np.array(arrays["background.states"]),
            means=np.array(arrays["background.means"]),
            deviations=np.array(arrays["background.deviations"]),
        )
