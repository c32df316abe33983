"""Signs that a dataset lacks something that its predictions rest on."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from sparsetd._utils.arrays import Indices, Matrix
from sparsetd.data.layout import Reading
from sparsetd.errors import Diagnostic, listing
from sparsetd.predict.profile import LONG_EPISODE_SHARE
from sparsetd.scoring.states import Scorer

_CHANCE = 0.001
"""A dataset is called short only if episodes like the model's would be so this seldom."""


def diagnose_history(
    steps: Indices, n_episodes: int, reading: Reading | None, long_episode: int
) -> Iterator[Diagnostic]:
    """Whether the episodes seem to lack their earlier rows, for a model that uses them.

    `steps` has the step of each row, and `long_episode` is as in the model's `Profile`.
    """
    longest = int(steps.max(initial=0)) + 1
    has_one_row_each = longest == 1 or bool(reading and reading.rows.total == n_episodes)
    if has_one_row_each and n_episodes > 1:
        sign = "Each episode has one row, so each is valued as if it began there."
    elif longest < long_episode and (1 - LONG_EPISODE_SHARE) ** n_episodes < _CHANCE:
        sign = (
            f"No episode has more than {longest:,} steps, though {LONG_EPISODE_SHARE:.0%} of the "
            f"model's had {long_episode:,} or more. Each is valued as if it began at its first row."
        )
    else:
        return
    advice = "The model uses an episode's earlier rows; if these have any more, include them."
    yield Diagnostic("no_history", f"{sign} {advice}")


def diagnose_all_terminated(reading: Reading | None) -> Diagnostic:
    """For a dataset in which no episode goes on."""
    message = "Every episode is terminated, so every value is 0."
    if reading and reading.options.get("ending") == "terminated":
        message += " For episodes that go on, read their table with ending=truncated."
    return Diagnostic("all_terminated", f"{message} rows=all values each step.")


def diagnose_actions(labels: list[str], known: list[str]) -> Iterator[Diagnostic]:
    """Whether a dataset has actions other than those `known` to a model that reads them."""
    unseen = sorted(set(labels) - set(known))
    if known and unseen:
        message = (
            f"The model uses an episode's earlier actions, and knows {listing(known)}. "
            f"It counts {listing(unseen)} as none of these."
        )
        yield Diagnostic("unseen_label", message)


class UnseenBlanks:
    """Counts the scored states' blanks in the columns that had none in the model's data."""

    def __init__(self, scorer: Scorer) -> None:
        basis = scorer.function.basis
        used = basis.inputs.within(scorer.columns).used if basis else []
        self._inputs = [each for each in used if not each.has_blanks]
        self._counts = Counter[str]()

    def count(self, states: Matrix) -> None:
        if not (self._inputs and isinstance(states, np.ndarray)):
            return
        n_blanks = np.isnan(states).sum(axis=0)
        self._counts += Counter({each.name: int(n_blanks[each.position]) for each in self._inputs})

    def diagnose(self) -> Iterator[Diagnostic]:
        if self._counts:
            columns = listing([f"{name} ({n:,})" for name, n in self._counts.most_common()])
            message = (
                f"Some states are blank where the model's data never was: {columns}. "
                "A blank counts as the column's average."
            )
            yield Diagnostic("unseen_blank", message)
