"""The analyses in a local model's report, within a limit of time."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any, Protocol

from sparsetd.analysis.backtest import backtest
from sparsetd.analysis.segments import segments
from sparsetd.api.refitting import asked_options
from sparsetd.control.target_policies import PolicyModels
from sparsetd.data.batches import batch_metadata
from sparsetd.data.layout import Data
from sparsetd.errors import FitError, InputError
from sparsetd.inference.calibration import Calibration
from sparsetd.options.fit import FitOptions
from sparsetd.predict.effects import Effect
from sparsetd.predict.value_function import ValueFunction
from sparsetd.report import document
from sparsetd.report.segment_columns import N_TRIED, NO_COLUMNS, is_undivided, segment_columns
from sparsetd.scoring.extremes import find_extremes
from sparsetd.scoring.predictions import Predictions

Json = dict[str, Any]
Progress = Callable[[float], None]


class Model(Protocol):
    """What the analyses need of a model that was fitted in this process."""

    @property
    def data(self) -> Data: ...
    @property
    def function(self) -> ValueFunction: ...
    @property
    def settings(self) -> Json: ...
    @property
    def policy_models(self) -> PolicyModels: ...
    @property
    def effects(self) -> list[Effect]: ...
    def calibration(self) -> Calibration: ...


class _OutOfTimeError(Exception):
    pass


def report_sections(model: Model, wait: float) -> dict[str, Json]:
    """Each section or its reason, the cheapest first.

    After `wait` seconds none starts, and the one under way stops when it next reports progress.
    """
    deadline = time.monotonic() + wait

    def check_time(_done: float) -> None:
        if time.monotonic() >= deadline:
            raise _OutOfTimeError

    analyses = {
        "extremes": _extremes,
        "segments": _segments,
        "backtest": _backtest,
        "calibration": _calibration,
    }
    return {name: _attempt(analysis, model, check_time) for name, analysis in analyses.items()}


def _attempt(analysis: Callable[[Model, Progress], Json], model: Model, progress: Progress) -> Json:
    try:
        progress(0)
        return analysis(model, progress)
    except _OutOfTimeError:
        return {"reason": document.UNFINISHED}
    except (FitError, InputError) as error:
        return {"reason": str(error)}
    except Exception:  # The rest of the report is still worth having.
        logging.getLogger("sparsetd").exception("A section of the report failed.")
        return {"reason": document.FAILED}


def _extremes(model: Model, progress: Progress) -> Json:
    return asdict(find_extremes(Predictions(model.function, model.data, progress=progress)))


def _segments(model: Model, progress: Progress) -> Json:
    data = model.data
    options = FitOptions.parse(**model.settings)
    columns = segment_columns(data.layout, batch_metadata(data.batches, 0).k, model.effects)
    found: Json = {"reason": NO_COLUMNS}
    for by in columns[:N_TRIED]:
        found = asdict(segments(data, options, model.function, by, model.policy_models, progress))
        if not is_undivided(found):
            break
    return found


def _backtest(model: Model, progress: Progress) -> Json:
    options = asked_options(model.function.require_profile(), is_own_data=True)
    return asdict(backtest(model.data, options, progress=progress))


def _calibration(model: Model, _progress: Progress) -> Json:
    return asdict(model.calibration())
