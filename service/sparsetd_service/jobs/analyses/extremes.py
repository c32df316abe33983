"""The task that ranks a dataset's episodes. Only the two ends of the ranking leave the worker."""

from sparsetd.scoring.extremes import Extremes, find_extremes
from sparsetd.scoring.predictions import Predictions
from sparsetd_service.jobs.analyses.kinds import Kind, Subject
from sparsetd_service.jobs.messages import Progress


def run_extremes(subject: Subject, progress: Progress) -> Extremes:
    data = subject.dataset.open_verified()
    return find_extremes(Predictions(subject.function, data, progress=progress))


EXTREMES = Kind("extremes", run_extremes)
