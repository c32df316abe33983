"""The user's units: what a value counts, and how long a step lasts."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparsetd.data.scalars import casefolded, number
from sparsetd.errors import quoted

if TYPE_CHECKING:
    from sparsetd.data.layout import Reading

_DAY = 86_400.0
_YEAR = 365.25 * _DAY
_SECONDS_IN = {
    "year": _YEAR,
    "quarter": _YEAR / 4,
    "month": _YEAR / 12,
    "week": 7 * _DAY,
    "day": _DAY,
    "hour": 3600.0,
    "minute": 60.0,
    "second": 1.0,
}
"""The mean length of each unit of time, longest first."""

_PLAIN_REWARD_NAMES = ("reward", "rewards")
"""A column of such a name says nothing of what it counts."""


@dataclass(frozen=True)
class Units:
    """What a model's values count, and how long its steps are."""

    reward: str | None = None
    """The column or formula that a value adds up; None if its name says nothing."""
    counts_steps: bool = False
    """Whether each step pays 1."""
    step_length: float = 1
    """How many of `time_unit` a step lasts."""
    time_unit: str | None = None
    """Such as `day`; None where the data does not name one."""

    @classmethod
    def of(cls, reading: Reading | None) -> Units:
        """The units of a table that was read so. Arrays have no reading, and so no units."""
        if reading is None:
            return cls()
        column_of = {role: column for column, role in reading.roles.items()}
        reward = column_of.get("reward")
        formula = reading.options.get("reward", "")
        if reward and formula not in reading.roles and {"*", ":"} & set(formula):
            reward = formula
        counts_steps = reward is None and number(reading.options.get("reward", "")) == 1
        if reward and casefolded(reward) in _PLAIN_REWARD_NAMES:
            reward = None
        length, unit = _step_duration(reading, column_of.get("time", ""))
        return cls(reward, counts_steps, step_length=length if unit else 1, time_unit=unit)

    @property
    def step(self) -> str:
        """One step, as in "month" or "period of 30 days"."""
        return self._step_noun(plural=False)

    def steps(self, count: int) -> str:
        """So many steps, as in "12 months" or "12 periods of 30 days"."""
        return f"{count:,} {self._step_noun(plural=count != 1)}"

    def duration(self, amount: str) -> str:
        """An amount of the unit of time, as in "6.6 days"."""
        unit = self.time_unit or "step"
        return f"{amount} {unit}" if amount == "1" else f"{amount} {unit}s"

    def of_value(self, discounted: bool = False) -> str:
        """The words that follow a value, as in "months" or "in 'paid'"; empty if there are none."""
        if self.counts_steps:
            steps = self._step_noun(plural=True)
            return f"discounted {steps}" if discounted else steps
        return f"in {quoted(self.reward)}" if self.reward else ""

    def _step_noun(self, plural: bool) -> str:
        ending = "s" if plural else ""
        if self.step_length == 1:
            return f"{self.time_unit or 'step'}{ending}"
        return f"period{ending} of {self.duration(f'{self.step_length:,g}')}"


def _step_duration(reading: Reading, time_column: str) -> tuple[float, str | None]:
    """The length of a step and its unit. Times that are numbers take their column's name as it."""
    column_unit = _unit_named(time_column)
    period = reading.options.get("period")
    if period is not None:
        length = number(period)
        if length is None:
            return 1, _unit_named(period)
        return length, "day" if reading.dated else column_unit
    if reading.gaps is None:
        return 1, None
    if reading.dated:
        return _calendar_duration(*reading.gaps)
    return float(f"{sum(reading.gaps) / 2:.6g}"), column_unit  # Gaps carry rounding errors.


def _unit_named(text: str) -> str | None:
    word = casefolded(text).removesuffix("s")
    return word if word in _SECONDS_IN else None


def _calendar_duration(shortest: float, longest: float) -> tuple[float, str]:
    """A whole number of the longest unit that lies between two gaps, which are in seconds."""
    for unit, seconds in _SECONDS_IN.items():
        count = math.floor(longest / seconds)
        if count * seconds >= shortest:
            return count, unit
    return shortest, "second"
