"""A basis: the map from raw observations to features, built from the data and kept with a model."""

import functools

import numpy as np
import xxhash
from pydantic import Field

from sparsetd._utils.arrays import Floats, Mask, Matrix
from sparsetd.bases.auto import Auto
from sparsetd.bases.expansion import Expansion
from sparsetd.bases.history import Summary
from sparsetd.bases.identity import Identity
from sparsetd.bases.inputs import Inputs
from sparsetd.bases.kinds import AnyExpansion
from sparsetd.data.layout import Record


class Basis(Record):
    """The feature map φ(s): the columns that it reads, their expansion, and the features' names."""

    inputs: Inputs
    expansion: AnyExpansion | None = Field(discriminator="kind")
    """None is how the identity is stored."""
    names: list[str]

    @functools.cached_property
    def sparse(self) -> bool:
        """Whether the features come as a CSR matrix."""
        return self._expansion.is_sparse(self.inputs, len(self.names))

    @property
    def tabular(self) -> bool:
        """Whether each state of the data has a feature of its own, and any other has none."""
        return self._expansion.tabular

    @property
    def history(self) -> list[Summary]:
        """The summaries of earlier rows that the features depend on."""
        return self.expansion.history if isinstance(self.expansion, Auto) else []

    @property
    def history_is_step(self) -> bool:
        """Whether the features depend on earlier rows through their number, and on nothing else."""
        return [summary.statistic for summary in self.history] == ["step"]

    @property
    def redundant(self) -> Mask:
        """The features that are collinear by design, because they add up to the constant."""
        return self._expansion.redundant(self.inputs, len(self.names))

    @property
    def fingerprint(self) -> str:
        """A hash under which to cache sums of the features. Other features have another."""
        if self._expansion.keeps_units:
            # Without the columns' moments, the cached sums stay valid when rows are appended.
            blank_values = [column.mean for column in self.inputs.used if column.has_blanks]
            description = repr((self.names, blank_values))
        else:
            description = self.model_dump_json()
        return xxhash.xxh3_64_hexdigest(description.encode())

    def features(self, values: Floats) -> Matrix:
        """φ for a matrix of inputs."""
        return self._expansion.features(values, self.inputs)

    def of_states(self, states: Matrix) -> Matrix:
        """φ for states as the dataset stores them, which the `history` may follow."""
        n_columns = len(self.inputs.names)
        if states.shape[1] == n_columns:
            return self.features(self.inputs.of_states(states))
        n_used = len(self.inputs.used)
        values = np.empty((len(states), n_used + states.shape[1] - n_columns), order="F")
        values[:, :n_used] = self.inputs.of_states(states[:, :n_columns])
        values[:, n_used:] = states[:, n_columns:]
        return self.features(values)

    @functools.cached_property
    def _expansion(self) -> Expansion:
        return self.expansion or Identity()
