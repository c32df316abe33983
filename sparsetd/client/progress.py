"""Progress bars, shown only to someone who is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[float], None]
"""Is told the fraction of a task that is done."""

Progress = bool | Report | None
"""True for a bar, False for none, or a function. None gives a bar in a terminal or notebook."""

_BAR_FORMAT = "{desc} {percentage:3.0f}% |{bar}| {elapsed}"


@contextmanager
def reporter(progress: Progress, label: str) -> Iterator[Report]:
    """The function to report one task's progress to, under the user's choice of `progress`."""
    if progress is None:
        progress = sys.stderr.isatty() or "ipykernel" in sys.modules
    if not isinstance(progress, bool):
        yield progress
    elif not progress:
        yield lambda fraction: None
    else:
        from tqdm import tqdm  # Imported here so that a client without a bar starts quickly.

        with tqdm(desc=label, total=1.0, bar_format=_BAR_FORMAT, leave=False) as bar:
            yield lambda fraction: bar.update(min(fraction, 1) - bar.n)
