"""The options of `read_table`, which the service takes as query parameters."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from sparsetd._utils.validation import Options
from sparsetd.data.scalars import Decimal, casefolded


def _as_text(value: Any) -> Any:
    """A number or a date as text, so that Python callers may write `period=30`."""
    is_scalar = isinstance(value, int | float | datetime.date) and not isinstance(value, bool)
    return str(value) if is_scalar else value


def _as_key(value: Any) -> Any:
    """Python callers may list the columns of a key."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1, max_length=500), BeforeValidator(_as_text)]
Names = Annotated[list[Annotated[str, BeforeValidator(_as_text)]], BeforeValidator(_as_list)]


class TableOptions(Options):
    """How to read a table. A role goes by default to the column of its name, in any letter case."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    episode: Annotated[Text, BeforeValidator(_as_key)] | None = Field(
        None,
        description="The column of episode ids, or several with commas; `row` if each row is an "
        "episode; `none` for one trajectory; `endings` if a new episode follows each terminated or "
        "truncated row.",
    )
    time: Text | None = Field(None, description="Numbers or dates; `none` for the rows' order.")
    stop: Text | None = Field(
        None,
        description="For start/stop rows, the column where each row's interval ends, exclusive. "
        "`time` is its start.",
    )
    reward: Text | None = Field(
        None,
        description="A column; a product such as `quantity*price`; an event such as "
        "`choice:brand`, which pays 1; or a number to pay at every step.",
    )
    action: Text | None = Field(None, description="The column of action labels.")
    propensity: Text | None = Field(
        None,
        description="The column with the logged chance of the action that was taken, above 0 and "
        "at most 1. It is never a feature; `none` makes a column of this name one.",
    )
    terminated: Text | None = Field(
        None,
        description="True where nothing follows. `status:2` reads a value on each episode's "
        "last row; `none` makes a column of this name a feature.",
    )
    truncated: Text | None = Field(
        None,
        description="True where the record merely stops; `none` makes a column of this name a "
        "feature.",
    )
    features: Names | None = Field(None, description="By default every column without a role.")
    ignore: Names | None = Field(None, description="Columns to leave out.")
    categorical: Names | None = Field(None, description="Columns whose values are labels.")
    ending: Literal["terminated", "truncated"] | None = Field(
        None, description="How episodes end where no column says."
    )
    reward_timing: Literal["leaving", "arriving"] = Field(
        "leaving",
        description="Whether a row's reward follows its state, as by default, or came with it.",
    )
    period: Text | None = Field(
        None,
        description="For uneven times: `row`, a length (days, for dates), or `minute`, `hour`, "
        "`day`, `week`, `month`, `quarter` or `year`.",
    )
    until: Text | None = Field(
        None,
        description="The end of observation: a time, a column, `end` for the last time in the "
        "file, or `last_row` for each episode's own.",
    )
    summed: Names | None = Field(
        None,
        description="With a period, the columns that are added up in each one, and are 0 in a "
        "silent one.",
    )
    drop_incomplete: bool = Field(
        False, description="Leave out, and count, the rows that have no episode id or no time."
    )
    timezone: Text | None = Field(
        None,
        description="The zone, such as America/New_York, in which periods start. By default a "
        "time that carries a zone counts as it is written.",
    )
    decimal: Decimal | None = Field(None, description="Needed only if a CSV does not tell.")
    dates: Literal["day_first", "month_first", "year_first"] | None = Field(
        None, description="Needed only if dates such as 01/02/2024 or 24/01/15 do not tell."
    )
    encoding: Text | None = Field(None, description="Of a CSV, if it is not UTF-8.")
    separator: Text | None = Field(None, description="Needed only if a CSV does not tell.")
    header_row: int | None = Field(
        None, ge=1, description="The row, from 1, that names the columns, if that is not found."
    )
    sheet: Text | None = Field(None, description="Of a workbook that has several tables.")

    @property
    def arriving(self) -> bool:
        """Whether a row's reward was paid on arriving in its state, and not on leaving it."""
        return self.reward_timing == "arriving"

    @property
    def resamples(self) -> bool:
        """Whether `period` is a length of time, so that a step is a period and not a row."""
        return self.period is not None and casefolded(self.period) != "row"

    @property
    def splits_at_endings(self) -> bool:
        """Whether `episode` says that a new episode follows each terminated or truncated row."""
        return self.episode is not None and casefolded(self.episode) == "endings"

    @property
    def splits_every_row(self) -> bool:
        """Whether `episode` says that each row is one, unless a column has that name."""
        return self.episode is not None and casefolded(self.episode) == "row"

    def given(self) -> dict[str, Any]:
        """The options that the user set, by name."""
        return self.model_dump(exclude_unset=True, exclude_none=True)
