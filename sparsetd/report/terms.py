"""The user's terms: their units, and their word for an episode."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from sparsetd.data.step_durations import SECONDS_IN
from sparsetd.report.nouns import PLAIN_NOUN, noun_of, plural
from sparsetd.report.units import Units

if TYPE_CHECKING:
    from sparsetd.data.layout import Reading


@dataclass(frozen=True)
class Terms(Units):
    """What a model's values count, how long its steps are, and what its episodes are."""

    episode: str = PLAIN_NOUN
    """What an episode is, such as `customer`, going by the name of its column."""

    @classmethod
    def of(cls, reading: Reading | None) -> Terms:
        """The terms of a table that was read so. A key of several columns names nothing."""
        terms = cls(**vars(Units.of(reading)))
        roles = reading.roles if reading else {}
        keys = [column for column, role in roles.items() if role == "episode"]
        return replace(terms, episode=noun_of(keys[0])) if len(keys) == 1 else terms

    @property
    def episodes(self) -> str:
        return plural(self.episode)

    @property
    def steps_per_year(self) -> float | None:
        """None where the data names no unit of time."""
        if self.time_unit is None:
            return None
        return SECONDS_IN["year"] / (SECONDS_IN[self.time_unit] * self.step_length)

    def count(self, n_episodes: int) -> str:
        """So many episodes, as in "1,200 customers"."""
        return f"{n_episodes:,} {self.episode if n_episodes == 1 else self.episodes}"

    def of_value(self, discounted: bool = False) -> str:
        """The words that follow a value, as in "months" or "in paid"; empty if there are none."""
        return f"in {self.reward}" if self.reward else super().of_value(discounted)

    def measure(self, discounted: bool = False) -> str:
        """What heads a column of values, as in "in months" or "in paid"; empty if nothing does."""
        words = self.of_value(discounted)
        return f"in {words}" if self.counts_steps else words
