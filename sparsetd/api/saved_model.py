"""A model that answers with no server and no data, and `load`, which reads one."""

import functools
import io
import os
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from sparsetd._utils.frames import like
from sparsetd.api.outputs import output_format, replacing, require_table, warn_of
from sparsetd.data.layout import Data
from sparsetd.errors import InputError, MalformedError
from sparsetd.predict import model_file
from sparsetd.predict.effects import Effect, find_effects
from sparsetd.predict.predictor import File, Predictor
from sparsetd.predict.rule import Rule
from sparsetd.report.display import Summary
from sparsetd.report.summary import function_summary
from sparsetd.report.units import Units

if TYPE_CHECKING:
    from sparsetd.analysis.backtest import Backtest
    from sparsetd.analysis.segments import Segments
    from sparsetd.options.fit import FitOptions


@dataclass(frozen=True, repr=False)
class SavedModel(Predictor):
    """All that a model's file holds: the value function, without the record of its fit."""

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()

    def predict(
        self,
        table: Any = None,
        *,
        rows: Literal["last", "all"] = "last",
        to: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Any:
        """Each episode's value as of the end of the data, with its own history.

        The value counts the rewards after the last one logged, so it is 0 for a terminated episode.
        With `rows="all"` each step has a row, whose value counts its own reward too. A policy adds
        `action`: what to do next, or at that step.

        The episodes are those that were fitted, or those of `table`, a frame or a file. It is read
        as the fitted one was, but for any `options` of a table, such as `until`. The result is a
        frame of the kind given, or else an Arrow table; or it is streamed `to` a CSV or Parquet
        file. Diagnostics are warnings.
        """
        # Arrow is slow to import.
        from sparsetd.scoring.files import write_predictions
        from sparsetd.scoring.predictions import Predictions
        from sparsetd.scoring.tables import read_for

        table_format = None if to is None else output_format(to, table)
        data = self._data_at_hand(table, options) or read_for(self.function, table, options)
        predictions = Predictions(self.function, data, rows)
        scores = None
        if to and table_format:
            with replacing(to) as file:
                write_predictions(predictions, file, table_format)
        else:
            scores = like(predictions.table(), table)
        warn_of(predictions.diagnostics())
        return scores

    @functools.cached_property
    def effects(self) -> list[Effect]:
        """How the value changes with each column and with the history, most important first."""
        return find_effects(self.function, self.function.require_background())

    @property
    def rule(self) -> Rule | None:
        """The policy in a few lines, and how often they agree with it; None for state values."""
        return self.function.require_profile().rule if self.actions else None

    def segments(self, by: str, table: Any = None, **options: Any) -> Segments:
        """The policy's value for the episodes that start in each segment of the column `by`.

        The episodes are those that were fitted. Given a `table`, and any `options` in which its
        reading differs, they are its own, and the model is fitted to them afresh.
        """
        from sparsetd.api.refitting import refitted_segments  # Loading needs no training code.

        return refitted_segments(*self._data_to_refit(table, options), by)

    def backtest(
        self,
        table: Any = None,
        *,
        cutoff: str | float | date | None = None,
        steps: int | None = None,
        **options: Any,
    ) -> Backtest:
        """Refit on what was known at `cutoff`, and compare with the `steps` steps that followed.

        The data is what was fitted, or a `table` with any `options` in which its reading differs.
        """
        from sparsetd.analysis.backtest import backtest  # Loading needs no training code.

        cutoff = cutoff.isoformat() if isinstance(cutoff, date) else cutoff
        return backtest(*self._data_to_refit(table, options), cutoff, steps)

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        wait: float | None = None,
    ) -> str:
        """The model's report as one HTML page with no script, which is written to any `path`.

        It leaves out the analyses that it does not reach in `wait` seconds, by default 60. A saved
        model has no data to analyse, so its report has only the effects and any rule.
        """
        html = self._report(title, wait)
        if path is not None:
            Path(path).write_text(html, "utf-8")
        return html

    def _report(self, title: str | None, wait: float | None) -> str:
        from sparsetd.report import document  # Jinja is slow to import.

        return document.render_saved_report(self.function, self._units, title)

    def _data_to_refit(self, table: Any, options: dict[str, Any]) -> tuple[Data, FitOptions]:
        from sparsetd.api import refitting  # Loading needs no training code.

        profile = self.function.require_profile()
        data = self._data_at_hand(table, options) or refitting.read_whole(profile, table, options)
        return data, refitting.asked_options(profile, is_own_data=table is None)

    def _data_at_hand(self, table: Any, options: dict[str, Any]) -> Data | None:
        """The dataset that `table` stands for, unless it is yet to be read."""
        if table is not None and not isinstance(table, Data):
            return None
        require_table(None, options)
        return table or self._fitted_data()

    def _fitted_data(self) -> Data:
        raise InputError("A saved model holds no data; give it a table.")

    @property
    def _units(self) -> Units:
        return Units.of(self.function.profile.reading if self.function.profile else None)

    def _summary(self) -> Summary:
        return function_summary(self.function, self._units)


def load(file: File) -> SavedModel:
    """A model that was saved, or downloaded from `GET /models/{id}/download`."""
    content = Path(file).read_bytes() if isinstance(file, str | os.PathLike) else file.read()
    if not content.startswith(b"PK"):  # NumPy would suggest that it is a pickle, and to load that.
        raise MalformedError("This is not a saved sparsetd model, which is an npz file.")
    try:
        with np.load(io.BytesIO(content)) as arrays:
            return SavedModel(model_file.from_arrays(arrays))
    except Exception as error:  # A damaged archive fails in a dozen ways.
        raise MalformedError(f"This is not a saved sparsetd model: {str(error)[:200]}.") from None
