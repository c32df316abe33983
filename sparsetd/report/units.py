"""The user's units: what a value counts, how long a step lasts, and what an episode is."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparsetd.data.scalars import casefolded, number
from sparsetd.data.step_durations import SECONDS_IN, step_duration
from sparsetd.report import nouns

if TYPE_CHECKING:
    from sparsetd.data.layout import Reading

_PLAIN_REWARD_NAMES = ("reward", "rewards")
"""A column of such a name says nothing of what it counts."""


@dataclass(frozen=True)
class Units:
    """What a model's values count, how long its steps are, and what its episodes are."""

    reward: str | None = None
    """The column or formula that a value adds up; null if its name says nothing."""
    counts_steps: bool = False
    """Whether each step pays 1."""
    step_length: float = 1
    """How many of `time_unit` a step lasts."""
    time_unit: str | None = None
    """Such as `day`; null where the data does not name one."""
    episode: str = nouns.PLAIN_NOUN
    """What an episode is, such as `customer`, going by the name of its column."""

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
        keys = [column for column, role in reading.roles.items() if role == "episode"]
        episode = nouns.noun_of(keys[0]) if len(keys) == 1 else nouns.PLAIN_NOUN
        return cls(reward, counts_steps, step_length=length, time_unit=unit, episode=episode)

    @property
    def episodes(self) -> str:
        return nouns.plural(self.episode)

    @property
    def steps_per_year(self) -> float | None:
        """None where the data names no unit of time."""
        if self.time_unit is None:
            return None
        return SECONDS_IN["year"] / (SECONDS_IN[self.time_unit] * self.step_length)

    def count(self, n_episodes: int) -> str:
        """So many episodes, as in "1,200 customers"."""
        return f"{n_episodes:,} {self.episode if n_episodes == 1 else self.episodes}"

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
        """The words that follow a value, as in "months" or "in paid"; empty if there are none."""
        if self.counts_steps:
            steps = self._step_noun(plural=True)
            return f"discounted {steps}" if discounted else steps
        return f"in {self.reward}" if self.reward else ""

    def measure(self, discounted: bool = False) -> str:
        """What heads a column of values, as in "in months" or "in paid"; empty if nothing does."""
        words = self.of_value(discounted)
        return f"in {words}" if self.counts_steps else words

    def _step_noun(self, plural: bool) -> str:
        ending = "s" if plural else ""
        if self.step_length == 1:
            return f"{self.time_unit or 'step'}{ending}"
        return f"period{ending} of {self.duration(f'{self.step_length:,g}')}"
