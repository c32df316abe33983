"""A model's calibration, which costs five more fits."""

from typing import TYPE_CHECKING

from sparsetd import FitOptions
from sparsetd.inference.calibration import Calibration, calibrate, objection
from sparsetd_service.jobs.analyses.kinds import Json, Kind, Subject
from sparsetd_service.jobs.messages import Progress
from sparsetd_service.jobs.tasks import prepare_problem
from sparsetd_storage.db.results import calibration_json
from sparsetd_storage.errors import DiskFullError, QueueFullError

if TYPE_CHECKING:  # A worker imports this module, and should not load the database's libraries.
    from sparsetd_service.jobs.analyses.results import Results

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


class Calibrations:
    """Calibrations for pages and reports, which are still worth showing without one."""

    def __init__(self, results: Results) -> None:
        self._results = results

    async def get(self, model_id: str) -> Json:
        """A model's calibration as JSON. If none can be had, it has a reason and no bins."""
        try:
            return await self._results.get(CALIBRATION, model_id)
        except (DiskFullError, QueueFullError) as error:
            return _unavailable(str(error))
