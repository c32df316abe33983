"""A policy in a few readable lines."""

from pydantic import Field

from sparsetd.data.layout import Record


class RuleLine(Record):
    """One line of a rule."""

    when: str = Field(description="Conditions on the columns, or `otherwise` or `always`.")
    action: bool | int | float | str = Field(description="The label of the action to take.")
    share: float = Field(description="The share of the logged states that this line decides.")


class Rule(Record):
    """A decision list: take the action of the first line that holds and whose action is allowed."""

    rules: list[RuleLine]
    agreement: float = Field(
        description="The share of logged states in which the rule and the model take one action."
    )
