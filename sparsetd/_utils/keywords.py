"""Functions that take their options as `**options`, yet show and check each by name."""

import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar, cast

from sparsetd.errors import InputError

_MAX_ECHO_LENGTH = 80

# Jedi, which many editors complete with, does not follow the newer syntax for type parameters.
Stub = TypeVar("Stub", bound=Callable[..., Any])


def with_signature(stub: Stub) -> Callable[[Callable[..., Any]], Stub]:  # noqa: UP047
    """Give a function the signature and docstring of `stub`, for `help` and for editors alike."""

    def decorate(function: Any) -> Stub:
        function.__signature__ = inspect.signature(stub)
        function.__doc__ = stub.__doc__
        return cast("Stub", function)

    return decorate


def require_known(names: Iterable[str], known: Collection[str]) -> None:
    """Raise `InputError` for a name that is not `known`, and suggest the nearest that is."""
    for name in names:
        if name not in known:
            import difflib  # Only a mistake needs it.

            nearest = difflib.get_close_matches(name.lower(), known, n=1)
            advice = f"did you mean {nearest[0]}?" if nearest else "help() lists the options."
            raise InputError(f"{name[:_MAX_ECHO_LENGTH]}: unknown field; {advice}")
