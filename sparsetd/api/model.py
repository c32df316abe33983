"""The model that `sparsetd.fit` returns."""

import functools
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from sparsetd.api import records
from sparsetd.api.saved_model import SavedModel
from sparsetd.data.layout import Data, Reading
from sparsetd.errors import FitError, InputError, quoted
from sparsetd.estimation.preparation import Cache, prepare
from sparsetd.inference.calibration import Calibration, calibrate
from sparsetd.options.fit import FitOptions
from sparsetd.report.display import Summary
from sparsetd.report.summary import N_PRINTED_FEATURES, model_summary
from sparsetd.report.units import Units
from sparsetd.result import model as result
from sparsetd.result.predictions import episode_values, step_values


@dataclass(frozen=True, repr=False)
class Model(SavedModel, result.Model):
    """A fitted value function with its data, how it was chosen, and how far it can be trusted."""

    data: Data = field(compare=False)
    """What `sparsetd.fit` was given."""
    options: FitOptions = field(compare=False)
    """The options as they were asked for. `settings` has them as they were resolved."""

    def predict(
        self, table: Any = None, *, rows: Literal["last", "all"] = "last", **options: Any
    ) -> Any:
        """Each episode's value as of the end of the data, with its own history, as an Arrow table.

        The value counts the rewards after the last one logged, so it is 0 for a terminated episode.
        With `rows="all"` each step has a row, whose value counts its own reward too. The episodes
        are those that were fitted, or those of `table`, which is read as the fitted one was but
        for any `options`, such as `until`.

        A policy adds `action`: what to do next, or with `rows="all"` at that step. It is null for
        a terminated episode, and for a state outside the data.
        """
        import pyarrow  # It is slow to import, and a fit of arrays never needs it.

        if rows not in ("last", "all"):
            raise InputError(f'rows is {quoted(rows)}; use "last" or "all".')
        if options and table is None:
            raise InputError(f"{next(iter(options))} says how to read a table; give one.")
        data = self.data if table is None else _read_like(table, self.data, options)
        if rows == "all":
            columns = step_values(self.function, data)
        else:
            columns = episode_values(self.function, data, training=self.data)
        # The type of the actions is stated, since a column of nothing but None would have none.
        types = {"action": pyarrow.array(self.actions).type}
        return pyarrow.table(
            {
                name: pyarrow.array(values, types.get(name), from_pandas=True)
                for name, values in columns.items()
            }
        )

    def calibration(self) -> Calibration:
        """Predicted values beside the returns that followed, on held-out episodes.

        The first call refits the model five times. If there are no `bins`, `reason` says why.
        """
        return self._calibration

    def report(
        self, path: str | os.PathLike[str] | None = None, *, title: str | None = None
    ) -> str:
        """The model's report as one HTML page with no script, which is written to any `path`."""
        from sparsetd.report import document  # Jinja is slow to import.

        values = document.model_values(
            model=records.model_record(self),
            dataset=records.dataset_record(self.data) | {"name": title},
            function=self.function,
            features=records.feature_records(self, document.N_FEATURES),
            path=records.path_records(self),
            bound=self.bound(),
        )
        html = document.render_report(values, asdict(self.calibration()))
        if path is not None:
            Path(path).write_text(html, "utf-8")
        return html

    @functools.cached_property
    def _calibration(self) -> Calibration:
        if self.options.policy or self.options.iterates_values:
            return Calibration(reason="It is for state values by LSTD, Lasso-TD or Elastic-Net-TD.")
        settings = FitOptions.parse(**self.settings)
        try:
            return calibrate(prepare(self.data, settings, Cache(), lambda done: None))
        except FitError as error:
            return Calibration(reason=str(error))

    @property
    def _reading(self) -> Reading | None:
        return self.data.layout.reading

    def _summary(self) -> Summary:
        features = records.feature_records(self, N_PRINTED_FEATURES)
        return model_summary(records.model_record(self), features, Units.of(self._reading))


def _read_like(table: Any, fitted: Data, options: dict[str, Any]) -> Data:
    from sparsetd.readers.tables.reading import read_like  # It imports Arrow.

    return table if isinstance(table, Data) else read_like(table, fitted.layout, options)
