"""A dataset and fit options joined: the columns in use, and the TD system that suits the data."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sparsetd._utils.arrays import Floats, Indices, Mask
from sparsetd.bases.auto import Auto
from sparsetd.bases.basis import Basis
from sparsetd.data.imputation import Imputed
from sparsetd.data.layout import Layout
from sparsetd.data.transitions import TdRows, Transitions, sample_rows
from sparsetd.errors import InputError
from sparsetd.estimation.unpenalized import unpenalized_features
from sparsetd.options import questions
from sparsetd.options.fit import FitOptions
from sparsetd.solvers.lstd import LstdSolution, solve_lstd
from sparsetd.statistics.moments import Moments
from sparsetd.statistics.sufficient import SufficientStatistics
from sparsetd.systems.base import System
from sparsetd.systems.dispatch import build_system
from sparsetd.systems.standardizer import Standardizer
from sparsetd.systems.tall import Products


@dataclass(frozen=True)
class _SampleSize:
    """As many rows as hold `entries` entries of Φ, within limits."""

    entries: int
    min_rows: int
    max_rows: int

    def rows(self, row_width: int) -> int:
        return max(self.min_rows, min(self.max_rows, self.entries // row_width))


_DIAGNOSTIC_SAMPLE = _SampleSize(entries=2_000_000, min_rows=20, max_rows=400)
"""Every fit draws this sample, so it must cost little beside the fit."""

_VARIANCE_SAMPLE = _SampleSize(entries=10_000_000, min_rows=50, max_rows=4000)
"""4,000 rows give the variance of the TD errors to a few per cent."""


@dataclass(frozen=True)
class Problem:
    """The TD equation of one dataset, with A = Φᵀ(Φ − γΦ′) and b = ΦᵀR.

    Systems and LSTD solutions are computed on first use and kept, since tuning and inference
    ask for the same ones.
    """

    batches: Sequence[Transitions]
    """The transitions, as features."""
    statistics: SufficientStatistics
    names: Sequence[str]
    """The name of each feature."""
    options: FitOptions
    basis: Basis | None = None
    """What built the features. `features` and `ignore` have then been applied to its inputs."""
    layout: Layout = field(default_factory=Layout)
    uploaded: Sequence[Transitions] = ()
    """The batches before any basis."""
    imputed: Sequence[Imputed] = ()
    """The rows whose next state was not seen."""
    n_open_steps: int = 0
    """How many of the last rows are a log's open steps, which are in no stored batch."""
    trace: float = 0
    """The trace that `batches` have been given; see `traces`."""
    _lstd_cache: dict[tuple[System, bytes], LstdSolution] = field(default_factory=dict, init=False)

    @functools.cached_property
    def used(self) -> Mask:
        """The features that the fit may give a weight."""
        if self.basis:
            return np.ones(len(self.names), bool)
        return used_columns(self.options, self.names)

    @functools.cached_property
    def standardizer(self) -> Standardizer:
        """The coordinates in which the penalty applies."""
        standardizer = Standardizer.of(self.statistics, self.options.standardize, self.used)
        inputs = self.basis.inputs if self.basis else None
        free = unpenalized_features(self.options, self.names, self.used, inputs)
        if self.auto and self.options.standardize and self.options.penalised:
            free |= self.auto.free(len(free))
        return standardizer.freeing(free)

    @functools.cached_property
    def system(self) -> System:
        """A and b in the coordinates of `standardizer`."""
        return self._build_system(self.standardizer, self.options.gamma)

    @functools.cached_property
    def centred_system(self) -> System:
        """A and b with centred columns wherever a constant feature can absorb their means.

        This is better conditioned than an unstandardized `system`, and gives the same LSTD values.
        """
        has_constant = (self.statistics.features.constant & self.used).any()
        if self.options.standardize or not has_constant:
            return self.system
        return self._build_system(
            Standardizer.of(self.statistics, True, self.used), self.options.gamma
        )

    def gram_system(self) -> System:
        """The system at γ = 0, whose matrix is the Gram matrix XᵀX."""
        return self._build_system(self.standardizer, 0)

    def lstd(self, system: System, columns: Indices | None = None) -> LstdSolution:
        """LSTD on `columns` of `system`, by default on all. The caller checks `certified`."""
        if columns is None:
            columns = system.standardizer.live
        key = (system, columns.tobytes())
        if key not in self._lstd_cache:
            self._lstd_cache[key] = solve_lstd(system, columns)
        return self._lstd_cache[key]

    def set_target(self, b: Floats) -> None:
        """Give `system` another right-hand side, as a regression on another target has."""
        self.system.b = b
        self._lstd_cache.clear()

    @property
    def auto(self) -> Auto | None:
        """The expansion, if the basis is auto."""
        expansion = self.basis.expansion if self.basis else None
        return expansion if isinstance(expansion, Auto) else None

    @property
    def value_range(self) -> tuple[float, float]:
        """The least and the greatest value that rewards like the observed ones could add up to."""
        return self.statistics.returns.value_range(self.options.gamma, self.options.horizon)

    @property
    def constant_value(self) -> float:
        """The constant value function whose TD errors sum to 0: mean r / (1 − γ·P(continuing))."""
        continuing_share = 1 - self.statistics.n_terminated / self.statistics.n
        gamma = self.options.equivalent_gamma * continuing_share
        return float(self.statistics.rewards.mean[0]) / (1 - gamma)

    @functools.cached_property
    def sample(self) -> TdRows:
        """A few hundred rows from all through the data, for rough estimates."""
        row_width = self.statistics.n_stored // self.statistics.n + 1
        return sample_rows(self.batches, _DIAGNOSTIC_SAMPLE.rows(row_width))

    def td_errors(self, weights: Floats) -> Iterator[Floats]:
        """The TD errors of each batch, after those of `sample` so that a check can fail early."""
        for batch in itertools.chain([self.sample], self.batches):
            yield batch.td_errors(weights, self.options.gamma)

    def sampled_td_errors(self, weights: Floats) -> Floats:
        """The TD errors of a sample that is large enough to estimate their variance."""
        return self._variance_sample.td_errors(weights, self.options.gamma)

    def reported_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weights as a model reports them, and their importance, |w_j|·sd(φ_j)."""
        return weights, np.abs(weights) * self._deviations

    @functools.cached_property
    def _deviations(self) -> Floats:
        return self.statistics.features.deviation

    @functools.cached_property
    def _variance_sample(self) -> TdRows:
        return sample_rows(self.batches, _VARIANCE_SAMPLE.rows(self.statistics.k))

    def _build_system(self, standardizer: Standardizer, gamma: float) -> System:
        return build_system(
            self.statistics.form,
            standardizer,
            gamma,
            products=lambda: self.products(self.statistics.moments, standardizer, gamma),
            rows=lambda: self.batches,
        )

    def products(
        self, moments: Moments | None, standardizer: Standardizer, gamma: float
    ) -> Products:
        """A and b from the `moments` of some or all of the rows of a tall problem."""
        assert moments is not None
        return Products.of_moments(moments, self.statistics.features.origin, standardizer, gamma)


def require_termination(gamma: float, n_terminated: int) -> None:
    """Raise `InputError` at γ = 1 if no episode terminates."""
    if gamma == 1 and not n_terminated:
        raise InputError(
            "gamma is 1 but no row is terminated, so the values are not defined; "
            "mark the rows that end an episode in terminated, or use a gamma below 1.",
            cause="No episode ends in this data, so without a discount the values have no limit.",
            questions=[questions.GAMMA],
        )


def used_columns(options: FitOptions, names: Sequence[str], may_be_empty: bool = False) -> Mask:
    """The columns in `features` (by default all), less those in `ignore` and a policy's."""
    used = np.full(len(names), options.features is None)
    if options.features is None and not options.ignore and not options.policy_columns:
        return used
    index_of = {name: j for j, name in enumerate(names)}

    def indices(option: str, columns: Sequence[str | int] | None) -> Iterator[int]:
        for column in columns or ():
            j = index_of.get(column, -1) if isinstance(column, str) else column
            if not 0 <= j < len(names):
                raise InputError(
                    f"{option} lists {str(column)[:80]!r}, which is not a column; use one of the "
                    f"dataset's feature_names or an index below {len(names)}."
                )
            yield j

    used[list(indices("features", options.features))] = True
    used[list(indices("ignore", options.ignore))] = False
    used[list(indices("policy", options.policy_columns))] = False
    if not (used.any() or may_be_empty):
        raise InputError("features and ignore leave no column to fit on; keep at least one.")
    return used


def count_batches(options: FitOptions, available: int) -> int:
    """How many of the dataset's batches the fit sees."""
    if options.n_batches and options.n_batches > available:
        raise InputError(f"n_batches is {options.n_batches} but the dataset has only {available}.")
    return options.n_batches or available
