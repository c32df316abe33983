"""A model's calibration, which costs five more fits."""

from sparsetd import FitOptions
from sparsetd.inference.calibration import Calibration, calibrate, objection
from sparsetd_service.jobs.analyses.kinds import Json, Kind, Subject
from sparsetd_service.jobs.messages import Progress
from sparsetd_service.jobs.tasks import prepare_problem
from sparsetd_storage.db.results import calibration_json

_PREPARING_SHARE = 0.3
"""The share of the progress bar before the folds are fitted."""


def run_calibration(subject: Subject, progress: Progress) -> Json:
    """Compare held-out predictions at a model's settings with the returns that followed."""
    problem = prepare_problem(
        subject.dataset, subject.settings, lambda fraction: progress(_PREPARING_SHARE * fraction)
    )
    return calibration_json(calibrate(problem))


def _objection(settings: Json) -> str | None:
    return objection(FitOptions.parse(**settings))


def _unavailable(reason: str) -> Json:
    return calibration_json(Calibration(reason=reason))


CALIBRATION = Kind("calibration", run_calibration, objection=_objection, unavailable=_unavailable)
