"""Room on disk for matrices of states that may not fit in memory."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.errors import TooLargeError

_MAX_BYTES_IN_MEMORY = 1 << 24


@dataclass(frozen=True)
class Scratch:
    """Where the temporary matrices of an upload go, and how many bytes each may take."""

    folder: Path | None = None
    """None for the system's temporary folder."""
    max_size: float = float("inf")

    def stack(self, blocks: Iterable[Floats]) -> Floats:
        """The blocks, one above another, as a writable matrix. A large one is mapped from disk."""
        n_bytes = 0
        width = 0
        folder = str(self.folder) if self.folder else None
        with tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY, dir=folder) as file:
            for block in blocks:
                n_bytes += block.nbytes
                width = block.shape[1]
                self.require_room(n_bytes)
                file.write(np.ascontiguousarray(block).reshape(-1).data)
            file.seek(0)
            if n_bytes <= _MAX_BYTES_IN_MEMORY:
                return np.frombuffer(bytearray(file.read())).reshape(-1 if width else 0, width)
            return np.asarray(np.memmap(file, float, "r+")).reshape(-1, width)

    def require_room(self, n_bytes: float) -> None:
        if n_bytes > self.max_size:
            raise TooLargeError(
                f"The table unpacks to more than the limit of {self.max_size:,.0f} bytes; send it "
                "in batches or with fewer columns, or raise SPARSETD_MAX_UPLOAD_SIZE."
            )
