"""What a user is told about an error that ended a job."""

from sparsetd import FitError, InputError
from sparsetd_service.jobs.process import TimeLimitError, WorkerDiedError
from sparsetd_service.monitoring import logs
from sparsetd_service.settings import Settings
from sparsetd_storage.errors import DamagedError, DiskFullError

DISK_FULL_MESSAGE = str(DiskFullError())
_RETRY_HINT = "and ask again with retry=true"


def explain_fit_failure(error: Exception, settings: Settings) -> str | None:
    """The user's message for an error that ended a fit, or None if the error is a bug."""
    if isinstance(error, FitError | InputError | DamagedError):
        return str(error)
    if isinstance(error, DiskFullError):
        return DISK_FULL_MESSAGE
    if isinstance(error, MemoryError):
        return (
            f"The fit needs more than {settings.max_fit_memory.human_readable()} of memory; "
            "use fewer features or a larger lambda, or raise SPARSETD_MAX_FIT_MEMORY."
        )
    if isinstance(error, TimeLimitError):
        return (
            f"The fit took more than {settings.max_fit_seconds:g} seconds; give lambda, use "
            "fewer features, or raise SPARSETD_MAX_FIT_SECONDS."
        )
    return None


def explain_analysis_failure(error: Exception, settings: Settings) -> str:
    """The user's message for an error that ended an analysis. A bug is also logged."""
    if isinstance(error, FitError | DamagedError):
        return str(error)
    if isinstance(error, MemoryError):
        return (
            f"It needs more than {settings.max_fit_memory.human_readable()} of memory; raise "
            f"SPARSETD_MAX_FIT_MEMORY, {_RETRY_HINT}."
        )
    if isinstance(error, TimeLimitError):
        return (
            f"It took more than {settings.max_fit_seconds:g} seconds; raise "
            f"SPARSETD_MAX_FIT_SECONDS, {_RETRY_HINT}."
        )
    if isinstance(error, WorkerDiedError):
        return f"Its worker was killed, probably for lack of memory; free some, {_RETRY_HINT}."
    logs.failure("analysis met an error", error)
    return "It met an internal error; the server's log has the place."
