"""Batches that are opened only where needed, and sums over them that a cluster can take."""

import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

from sparsetd.data.transitions import Transitions

Source = Callable[[bool], Transitions]
"""Opens a batch. Given False it reads only the metadata, and φ and φ′ may hold anything."""


@dataclass(frozen=True)
class Cluster:
    """Workers that can share a pass over the batches."""

    executor: Executor
    n_tasks: int
    """Into how many runs of batches a pass is split. Each sends back one sum."""


class Span(NamedTuple):
    """How much of a dataset one batch holds. A store may merge several uploads into one."""

    n_uploads: int
    n_rows: int


class Batches(Sequence[Transitions]):
    """A dataset's batches, each opened on first use and then kept open."""

    def __init__(
        self, sources: list[Source], cluster: Cluster | None = None, spans: list[Span] | None = None
    ) -> None:
        self.sources = sources
        self.cluster = cluster
        self.spans = spans
        """One for each batch, if they are as a store gave them."""
        self._opened: dict[int, Transitions] = {}

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Batches(self.sources[index], self.cluster, self.spans and self.spans[index])
        if index not in self._opened:
            self._opened[index] = self.sources[index](True)
        return self._opened[index]

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's worker opens the batches that it needs, and reads them by itself."""
        return vars(self) | {"cluster": None, "_opened": {}}


def cluster_of(batches: Sequence[Transitions]) -> Cluster | None:
    """The workers that share the passes over these batches, if any do."""
    return batches.cluster if isinstance(batches, Batches) else None


def batch_metadata(batches: Sequence[Transitions], index: int, whole: bool = False) -> Transitions:
    """One batch, without keeping it open. Its φ and φ′ are valid only if `whole` is set."""
    return batches.sources[index](whole) if isinstance(batches, Batches) else batches[index]


def count_uploads(batches: Sequence[Transitions]) -> int:
    """The number of batches as the user sent them, which the option `n_batches` counts."""
    if isinstance(batches, Batches) and batches.spans:
        return sum(span.n_uploads for span in batches.spans)
    return len(batches)


def row_counts(batches: Sequence[Transitions]) -> list[int]:
    """The number of rows of each batch, without opening any if their store has told it."""
    if isinstance(batches, Batches) and batches.spans:
        return [span.n_rows for span in batches.spans]
    return [n for n, _ in shapes(batches)]


def select_batches(batches: Sequence[Transitions], indices: list[int]) -> Sequence[Transitions]:
    """The batches at `indices`, without opening any."""
    if isinstance(batches, Batches):
        return Batches([batches.sources[index] for index in indices], batches.cluster)
    return [batches[index] for index in indices]


def replace_batches(
    batches: Sequence[Transitions], changes: Mapping[int, Transitions]
) -> Sequence[Transitions]:
    """The batches with `changes` in place of some. The index just past the end appends one."""
    count = max(len(batches), max(changes) + 1)
    if isinstance(batches, Batches):
        sources: list[Source] = [
            functools.partial(already_open, changes[i]) if i in changes else batches.sources[i]
            for i in range(count)
        ]
        return Batches(sources, batches.cluster)
    return [changes[i] if i in changes else batches[i] for i in range(count)]


def converted(
    batches: Sequence[Transitions], convert: Callable[[Transitions], Transitions]
) -> Sequence[Transitions]:
    """The batches with `convert` applied to each as it is opened.

    `convert` is also given batches opened for their metadata, so it must not read φ or φ′ itself.
    """
    return converted_each(batches, [convert] * len(batches))


def converted_each(
    batches: Sequence[Transitions], conversions: Sequence[Callable[[Transitions], Transitions]]
) -> Sequence[Transitions]:
    """As `converted`, with a function for each batch."""
    if isinstance(batches, Batches):
        sources: list[Source] = [
            functools.partial(_open_converted, convert, source)
            for convert, source in zip(conversions, batches.sources, strict=True)
        ]
        return Batches(sources, batches.cluster)
    return [convert(batch) for convert, batch in zip(conversions, batches, strict=True)]


def shapes(batches: Sequence[Transitions]) -> list[tuple[int, int]]:
    """The numbers of rows and of columns of each batch."""
    return map_batches(batches, _shape, with_states=False)


def map_batches[Result](
    batches: Sequence[Transitions],
    function: Callable[[Transitions], Result],
    with_states: bool = True,
) -> list[Result]:
    """`function(batch)` for each batch, on the terms of `map_reduce`."""
    return map_reduce(batches, functools.partial(_listed, function), with_states=with_states)


def map_reduce[Sum: Any](
    batches: Sequence[Transitions],
    function: Callable[..., Sum],
    *,
    arguments: Sequence[Any] | None = None,
    progress: Callable[[float], None] = lambda done: None,
    with_states: bool = True,
) -> Sum:
    """The sum of `function(batch)` over the batches, in order.

    `arguments` has a second argument for each batch. `progress` is told the fraction done. Without
    states, `function` may read only metadata. On a cluster it runs in another process, so it must
    be picklable.
    """
    extras: list[tuple[Any, ...]]
    extras = [()] * len(batches) if arguments is None else [(each,) for each in arguments]
    n_terms = len(batches)
    terms: Iterator[Sum]
    if isinstance(batches, Batches) and batches.cluster and len(batches) > 1:
        runs = _even_runs(len(batches), batches.cluster.n_tasks)
        n_terms = len(runs)
        terms = batches.cluster.executor.map(
            functools.partial(_sum_of_run, function, with_states),
            [batches.sources[run] for run in runs],
            [extras[run] for run in runs],
        )
    else:
        opened = (batches[i] if with_states else batch_metadata(batches, i) for i in range(n_terms))
        terms = (function(batch, *extra) for batch, extra in zip(opened, extras, strict=True))
    return functools.reduce(operator.add, _with_progress(terms, n_terms, progress))


def _even_runs(n_batches: int, max_runs: int) -> list[slice]:
    n_runs = min(max_runs, n_batches)
    return [slice(i * n_batches // n_runs, (i + 1) * n_batches // n_runs) for i in range(n_runs)]


def _with_progress[Sum: Any](
    terms: Iterator[Sum], n_terms: int, progress: Callable[[float], None]
) -> Iterator[Sum]:
    for n_done, term in enumerate(terms, 1):
        yield term
        progress(n_done / n_terms)


def _sum_of_run[Sum: Any](
    function: Callable[..., Sum],
    with_states: bool,
    sources: list[Source],
    extras: Sequence[tuple[Any, ...]],
) -> Sum:
    run = zip(sources, extras, strict=True)
    terms = (function(source(with_states), *extra) for source, extra in run)
    return functools.reduce(operator.add, terms)


def already_open(batch: Transitions, whole: bool) -> Transitions:
    """With `batch` bound, a `Source` that has nothing to read."""
    return batch


def _open_converted(
    convert: Callable[[Transitions], Transitions], source: Source, whole: bool
) -> Transitions:
    return convert(source(whole))


def _listed[Result](function: Callable[[Transitions], Result], batch: Transitions) -> list[Result]:
    return [function(batch)]


def _shape(batch: Transitions) -> tuple[int, int]:
    return batch.n, batch.k
