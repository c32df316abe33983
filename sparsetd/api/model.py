"""The model that `sparsetd.fit` returns."""

import functools
from dataclasses import asdict, dataclass, field
from typing import Any

from sparsetd.analysis.segments import Segments, segments
from sparsetd.api import records
from sparsetd.api.saved_model import SavedModel
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data.layout import Data
from sparsetd.errors import FitError
from sparsetd.estimation.preparation import FittedBasis, prepare
from sparsetd.inference.calibration import Calibration, calibrate, objection
from sparsetd.options.fit import FitOptions
from sparsetd.report.display import Summary
from sparsetd.report.summary import N_PRINTED_FEATURES, model_summary
from sparsetd.result import model as result


@dataclass(frozen=True, repr=False)
class Model(SavedModel, result.Model):
    """A fitted value function with its data, how it was chosen, and how far it can be trusted."""

    data: Data = field(compare=False)
    """What `sparsetd.fit` was given."""
    policy_models: PolicyModels = field(compare=False)
    """Any models that it was given as `policy` and `baseline`."""

    def segments(self, by: str, table: Any = None, **options: Any) -> Segments:
        if table is not None or options:
            return super().segments(by, table, **options)
        settings = FitOptions.parse(**self.settings)
        return segments(self.data, settings, self.function, by, self.policy_models)

    def calibration(self) -> Calibration:
        """Predicted values beside the returns that followed, on held-out episodes.

        The first call refits the model five times. If there are no `bins`, `reason` says why.
        """
        return self._calibration

    def _report(self, title: str | None, wait: float | None) -> str:
        from sparsetd.api.report_sections import report_sections
        from sparsetd.report import document  # Jinja is slow to import.

        values = document.model_values(
            model=records.model_record(self),
            dataset=records.dataset_record(self.data) | {"name": title},
            function=self.function,
            features=records.feature_records(self, document.N_FEATURES),
            path=records.path_records(self),
            bound=self.bound(),
            units=self._units,
        )
        seconds = document.REPORT_WAIT_SECONDS if wait is None else wait
        return document.render_report(values, report_sections(self, seconds))

    @functools.cached_property
    def _calibration(self) -> Calibration:
        settings = FitOptions.parse(**self.settings)
        if reason := objection(settings):
            return Calibration(reason=reason)
        basis = FittedBasis(self.function.basis)
        try:
            return calibrate(prepare(self.data, settings, basis, lambda done: None))
        except FitError as error:
            return Calibration(reason=str(error))

    def _fitted_data(self) -> Data:
        return self.data

    def _summary(self) -> Summary:
        features = records.feature_records(self, N_PRINTED_FEATURES)
        effects = map(asdict, self.effects)
        return model_summary(records.model_record(self), features, self._units, effects)
