"""The two ways a call can fail, and the notes that accompany a result."""

from __future__ import annotations

from dataclasses import dataclass


class InputError(ValueError):
    """Data or options that cannot be used. The message names the field and the remedy."""


class FitError(RuntimeError):
    """No certified solution was found. The message says why and what to try."""


@dataclass(frozen=True)
class Diagnostic:
    """Something about a dataset or a fit that its user should know."""

    code: str
    message: str
