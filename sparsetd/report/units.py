"""The user's units: what a value counts, and how long a step lasts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparsetd.data.scalars import casefolded, number
from sparsetd.data.step_durations import step_duration
from sparsetd.errors import quoted

if TYPE_CHECKING:
    from sparsetd.data.layout import Reading

_PLAIN_REWARD_NAMES = ("reward", "rewards")
"""A column of such a name says nothing of what it counts."""


@dataclass(frozen=True)
class Units:
    """What a model's values count, and how long its steps are."""

    reward: str | None = None
    """The column or formula that a value adds up; null if its name says nothing."""
    counts_steps: bool = False
    """Whether each step pays 1."""
    step_length: float = 1
    """How many of `time_unit` a step lasts."""
    time_unit: str | None = None
    """Such as `day`; null where the data does not name one."""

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
        length, unit = step_duration(
            column_of.get("time", ""), reading.dated, reading.gaps, reading.options.get("period")
        )
        return cls(reward, counts_steps, step_length=length, time_unit=unit)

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
