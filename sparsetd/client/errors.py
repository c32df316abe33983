"""The service's errors as exceptions, each with the server's own message."""

from collections.abc import Sequence

from sparsetd.errors import FitError, InputError, Question


class ServiceError(RuntimeError):
    """The server refused a request, or could not be reached.

    `status` is the HTTP status, or None if there was no answer. `cause` and `questions` are as
    in `InputError`.
    """

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        model_id: str | None = None,
        *,
        cause: str | None = None,
        questions: Sequence[Question] = (),
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.status = status
        self.model_id = model_id
        self.cause = cause
        self.questions = list(questions)


class RefusedError(ServiceError, InputError):
    """The data or options cannot be used."""


class FailedFitError(ServiceError, FitError):
    """The fit failed or was cancelled; `model_id` names it."""
