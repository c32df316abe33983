"""What a model of action values records of its own fit. An alias is a field's name in its file."""

from pydantic import ConfigDict, Field

from sparsetd.data.layout import Record


class _Aliased(Record):
    """A record that is built by its field names and stored under their aliases."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class MinHash(Record):
    """A bottom-k sketch (Broder, 1997) of the episodes that occur just once in a dataset."""

    hashes: list[int]
    """The smallest of their hashes."""
    recurrence: float
    """The Good–Turing chance that one of them turns up for each episode of fresh data."""


class DatasetFingerprint(Record):
    """Enough to recognise a dataset's rows in another, in whatever order or company."""

    n_rows: int
    digest: str
    """A hash of the actions and rewards, in order."""
    sketches: list[MinHash]
    """One of the episodes' rewards and one of their states, so changing either hides nothing.
    A third, which release 0.2.0 lacks, is of the rewards in their order."""


class HeldOutValue(_Aliased):
    """The cross-fitted value of a learned policy."""

    estimate: float | None
    reason: str | None
    """Why there is no estimate, or no interval."""
    support: float | None
    """The share of the policy's decisions that the data has."""
    error_terms: list[float] = Field(alias="parts")
    """The influence of each group of episodes, and last a term that is independent of all."""
    n_clusters: float = Field(alias="n_groups")
    standard_error: float | None = None
    dof: float | None = None
    """These two are taken by episode. Where they are None, `error_terms` give them."""
    margin_above: float = Field(alias="above")
    """What the interval's upper end adds for errors that are not sampling noise."""
    margin_below: float = Field(alias="below")
    """What its lower end subtracts for such errors."""
    is_checked: bool = False
    """False for release 0.2.0, which measured a policy on the features that it was learned on."""


class Provenance(_Aliased):
    """What the values were fitted to, so that their policy is never measured on the same rows."""

    labels: list[str]
    """The actions that have values, in sorted order."""
    declared: list[str]
    """All the dataset's actions, which a mask has a column for."""
    greedy: bool
    """Whether the values are those of their own greedy policy, so that V(s) = max Q(s, a)."""
    fingerprint: DatasetFingerprint = Field(alias="imprint")
    gamma: float
    logged: list[float]
    """The share of the rows with each action."""
    chosen: list[float]
    """The share of the rows in whose state the policy takes each action."""
    agreement: float
    """The share of the rows in which the policy does what was done."""
    held_out: HeldOutValue | None = None
    n_imputed: int = 0
    """How many rows had an imputed next state."""
