"""The tasks of a model's backtest and of its segments."""

from sparsetd import FitError, FitOptions
from sparsetd.analysis.backtest import Backtest, backtest
from sparsetd.analysis.segments import Segments, segments
from sparsetd_service.jobs.analyses.kinds import Json, Kind, Subject, as_json
from sparsetd_service.jobs.messages import Progress


def run_backtest(subject: Subject, progress: Progress) -> Backtest:
    # The data is already cut to the fit's batches.
    options = FitOptions.parse(**subject.function.require_profile().options | {"n_batches": None})
    cutoff = subject.parameters["cutoff"]
    return backtest(subject.fitted_data(), options, cutoff, subject.parameters["steps"], progress)


def run_segments(subject: Subject, progress: Progress) -> Segments:
    options = FitOptions.parse(**subject.settings)
    for policy in options.given_policies:
        if policy.model_id is not None and policy.model_id not in subject.policy_models:
            raise FitError(f"The model {policy.model_id}, which this one measures, is gone.")
    by = subject.parameters["by"]
    data = subject.fitted_data()
    return segments(data, options, subject.function, by, subject.policy_models, progress)


def _no_backtest(reason: str) -> Json:
    return as_json(Backtest(reason=reason))


def _no_segments(reason: str) -> Json:
    return as_json(Segments(by=None, reason=reason))


BACKTEST = Kind("backtest", run_backtest, unavailable=_no_backtest)
SEGMENTS = Kind("segments", run_segments, unavailable=_no_segments)
