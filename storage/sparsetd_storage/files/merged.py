"""Runs of small batches, merged into derived files so that readers open about log(n) of them.

As in a log-structured merge tree (O'Neil et al., 1996), four neighbouring runs of one length make
the next, and its file replaces theirs. The runs depend on the batches alone, so any prefix of a
dataset is always read in the same pieces. The batch files remain the record.
"""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sparsetd.data.batches import Batches, Cluster, Source, Span, already_open
from sparsetd.data.mergeable import can_merge
from sparsetd.data.merging import merge_batches
from sparsetd.data.transitions import Transitions
from sparsetd_storage.errors import DamagedError, StoreError
from sparsetd_storage.files.arrays import MERGED_SUFFIX, ArrayStore, BatchRecord
from sparsetd_storage.files.batches import batch_to_arrays

_NAME = re.compile(r"(\d+)-(\d+)-")
_VERSION = 1
"""Raise this whenever `merge_batches` or `can_merge` comes to give other results."""

_FAN_IN = 4
_MAX_BYTES = 64 << 20
"""Merging more would hold up an append, and beside reading so much, opening a file is nothing."""
_MAX_ROWS = 1 << 18
"""Longer runs are passed over without opening a file to learn their size."""
_MAX_KEPT_OPEN = 32
"""An open batch may hold a file descriptor."""


def merged_batches(
    store: ArrayStore,
    dataset_id: str,
    records: Sequence[BatchRecord],
    n_batches: int,
    cluster: Cluster | None = None,
) -> Batches:
    """The first `n_batches` of a dataset's `records`, with runs of small ones as one batch."""
    pieces = _Run(store, dataset_id, records).pieces(n_batches)
    sources = [piece.source for piece in pieces]
    sources[-_MAX_KEPT_OPEN:] = map(_KeptMetadata, sources[-_MAX_KEPT_OPEN:])
    return Batches(sources, cluster, [piece.span for piece in pieces])


class _KeptMetadata:
    """A source that reads its metadata once, for the several passes that a task makes over it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._metadata: Transitions | None = None

    def __call__(self, with_states: bool) -> Transitions:
        if with_states:
            return self._source(True)
        self._metadata = self._metadata or self._source(False)
        return self._metadata

    def __reduce__(self) -> tuple[type, tuple[Source]]:
        """A cluster's worker reads the file itself."""
        return _KeptMetadata, (self._source,)


class _Piece(NamedTuple):
    """What readers take for one batch."""

    source: Source
    span: Span


@dataclass(frozen=True)
class _Run:
    """Consecutive batches of a dataset, the first of which is at position `start`."""

    store: ArrayStore
    dataset_id: str
    records: Sequence[BatchRecord] = field(repr=False)
    start: int = 0

    def pieces(self, n_batches: int) -> list[_Piece]:
        """The first `n_batches` of a whole dataset, with any missing merged files written.

        The last batch stands alone. Readers take a dataset of one piece for a single upload.
        """
        length = 1
        while length < len(self.records):
            length *= _FAN_IN
        earlier = self._pieces_before(n_batches - 1, length, may_write=True)
        return [*earlier, self._slice(n_batches - 1, n_batches)._piece()]

    def open(self, with_states: bool) -> Transitions:
        """The run as one batch. A merged file that is damaged or has gone is made again."""
        if len(self.records) == 1:
            (record,) = self.records
            return self.store.open(f"{self.dataset_id}/{record.file}", record.digest, with_states)
        with contextlib.suppress(DamagedError, FileNotFoundError):
            return self.store.open(self._name, None, with_states)
        batch = merge_batches([part.open(True) for part in self._parts(1)])
        if self.store.exists(self._name):  # If it has gone, a longer run has replaced it.
            self._save(batch)
        return batch

    @property
    def _stop(self) -> int:
        return self.start + len(self.records)

    @property
    def _name(self) -> str:
        """A batch file has a random name, which stands for all the batches up to it."""
        last = self.records[-1].file.partition(".")[0]
        return f"{self.dataset_id}/{self.start}-{self._stop}-{last}-v{_VERSION}{MERGED_SUFFIX}"

    def _pieces_before(self, stop: int, length: int, may_write: bool) -> list[_Piece]:
        """The pieces of the batches before `stop`, in a run that has `length` once it is full."""
        if self.start >= stop:
            return []
        if length == 1:
            return [self._piece()]
        is_wanted = self.start + length <= stop
        is_small = len(self.records) == length and self._span().n_rows <= _MAX_ROWS
        if is_small and self.store.exists(self._name):
            if is_wanted:
                return [self._piece()]
            may_write = False  # The pieces of an old prefix would be a third copy of its rows.
        pieces = [
            piece
            for part in self._parts(length // _FAN_IN)
            for piece in part._pieces_before(stop, length // _FAN_IN, may_write)
        ]
        if not (is_wanted and is_small and len(pieces) == _FAN_IN and _are_mergeable(pieces)):
            return pieces
        try:
            batch = merge_batches([piece.source(True) for piece in pieces])
        except DamagedError:  # It is for those who need that batch to fail.
            return pieces
        if may_write and self._save(batch):
            return [self._piece()]
        return [_Piece(functools.partial(already_open, batch), self._span())]

    def _save(self, batch: Transitions) -> bool:
        """Write the run's file if the store has room, and remove those that it replaces."""
        try:
            self.store.write_sealed(self._name, batch)
            names = (f"{self.dataset_id}/{file}" for file in self._files_within())
            self.store.remove([name for name in names if name != self._name])
        except OSError, StoreError:
            return False
        return True

    def _files_within(self) -> Iterator[str]:
        for file in self.store.list_files(self.dataset_id):
            match = file.endswith(MERGED_SUFFIX) and _NAME.match(file)
            if match and self.start <= int(match[1]) and int(match[2]) <= self._stop:
                yield file

    def _parts(self, length: int) -> list[_Run]:
        starts = range(self.start, self._stop, length)
        return [self._slice(start, start + length) for start in starts]

    def _slice(self, start: int, stop: int) -> _Run:
        records = self.records[start - self.start : stop - self.start]
        return replace(self, records=records, start=start)

    def _span(self) -> Span:
        n_rows = sum(record.n_transitions for record in self.records)
        return Span(n_uploads=len(self.records), n_rows=n_rows)

    def _piece(self) -> _Piece:
        return _Piece(self.open, self._span())


def _are_mergeable(pieces: list[_Piece]) -> bool:
    metadata = []
    n_bytes = 0
    for piece in pieces:
        try:
            metadata.append(piece.source(False))
        except DamagedError:
            return False
        n_bytes += sum(array.nbytes for array in batch_to_arrays(metadata[-1]).values())
        if n_bytes > _MAX_BYTES:
            return False
    return can_merge(metadata)
