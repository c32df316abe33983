"""Room on disk for matrices of states that may not fit in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.errors import TooLargeError

_MAX_BYTES_IN_MEMORY = 1 << 24


@dataclass
class Scratch:
    """Where the temporary matrices of an upload go, and how many bytes each may take."""

    folder: Path | None = None
    """None for the system's temporary folder."""
    max_size: float = float("inf")

    def stack(self, blocks: Iterable[Floats]) -> Floats:
        """The blocks, one above another, as a writable matrix. A large one is mapped from disk."""
        remaining = self._within_limit(blocks)
        held = []
        n_bytes = 0
        for block in remaining:
            held.append(block)
            n_bytes += block.nbytes
            if n_bytes > _MAX_BYTES_IN_MEMORY:
                return self.spill(chain(held, remaining)).reshape(-1, block.shape[1])
        return np.concatenate(held) if held else np.empty((0, 0))

    def spill(self, blocks: Iterable[Floats]) -> Floats:
        """The entries of row-major blocks as one writable vector, mapped from a file."""
        with tempfile.TemporaryFile(dir=self.folder) as file:
            for block in blocks:
                file.write(block.data)
            file.flush()
            return np.asarray(np.memmap(file, float, "r+"))

    def require_room(self, n_bytes: float) -> None:
        if n_bytes > self.max_size:
            raise TooLargeError(
                f"The table unpacks to more than the limit of {self.max_size:,.0f} bytes; send it "
                "in batches or with fewer columns, or raise SPARSETD_MAX_UPLOAD_SIZE."
            )

    def _within_limit(self, blocks: Iterable[Floats]) -> Iterator[Floats]:
        """The blocks in row-major order, until together they are too large."""
        n_bytes = 0
        for block in blocks:
            n_bytes += block.nbytes
            self.require_room(n_bytes)
            yield np.ascontiguousarray(block)
