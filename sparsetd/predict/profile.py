"""What a model keeps of its dataset, so that it can score other episodes without it."""

from typing import Any

import numpy as np
from pydantic import Field

from sparsetd._utils.arrays import Floats, Matrix, dense
from sparsetd.data.layout import Reading, Record
from sparsetd.predict.rule import Rule

LONG_EPISODE_SHARE = 0.1
"""Small enough to show a table of recent rows, and too large to describe any one episode."""


class Transit(Record):
    """How much a step adds to the value of a state that is merely carried forward.

    A log's last row shows a reward, but not the state that followed. This regresses
    V(s′) − V(s carried forward) on the main features of the latter and on the reward, among the
    rows that show where they led. It is 0 where no column ever changes.
    """

    columns: list[int] = Field([])
    slopes: list[float] = Field([0.0])
    """One for each of the features in `columns`, and the last for the reward."""
    means: list[float] = Field([0.0])
    intercept: float = 0

    def gain(self, phi: Matrix, rewards: Floats) -> Floats:
        design = np.column_stack([dense(phi[:, self.columns]), rewards])
        return np.asarray(self.intercept + (design - self.means) @ np.array(self.slopes))


class Profile(Record):
    """It holds no row of the data."""

    options: dict[str, Any] = Field({})
    """The fit's options with their defaults, but without what it tuned."""
    reading: Reading | None = None
    """How the dataset's tables were read; None for arrays."""
    holds_phi: bool = False
    """Whether the dataset holds features, and not raw columns."""
    transit: Transit = Transit()
    long_episode: int = 0
    """The number of steps that `LONG_EPISODE_SHARE` of the episodes reach; 0 without history."""
    actions: list[str] = Field([])
    """The labels of the logged actions, if the history reads them."""
    rule: Rule | None = None
    """None for state values."""
