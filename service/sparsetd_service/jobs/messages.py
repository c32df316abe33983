"""What the server and a worker process send each other, pickled, through the worker's pipes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Progress = Callable[[float], None]
"""Is told the fraction of a task that is done."""


@dataclass(frozen=True)
class Call:
    """An order to run `task(*arguments, progress)`."""

    task: Callable[..., Any]
    arguments: tuple[Any, ...]
    n_busy_workers: int
    """How many workers divide the cores among them."""


@dataclass(frozen=True)
class Reply:
    """A call is answered by any number of progress reports, and then a result or an error."""

    kind: Literal["ready", "progress", "result", "error"]
    """A worker says once that it is ready, before its first call."""
    value: Any = None


def do_nothing(progress: Progress) -> None:
    """An empty task. Like any but a fit, it makes a worker close the files of its last fit."""
