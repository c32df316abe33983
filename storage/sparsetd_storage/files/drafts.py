"""Reading a large table straight into the file that will hold its batch.

The states are nearly all of that file. They are written once, and reach the disk while the rest of
the table is still being parsed.
"""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from sparsetd._utils.arrays import Floats
from sparsetd.readers.tables.scratch import Scratch
from sparsetd_storage.files.bundle import DRAFT_OFFSET, Draft

_SYNC_BYTES = 1 << 24
"""A sync has a fixed cost, so another starts only once so much more has been written."""


@dataclass
class DraftScratch(Scratch):
    """Its first large matrix becomes a `draft` in `folder`, which the caller removes afterwards."""

    draft: Draft | None = None

    def spill(self, blocks: Iterable[Floats]) -> Floats:
        if self.draft or self.folder is None:
            return super().spill(blocks)
        path = self.folder / "draft"
        with path.open("wb") as file, ThreadPoolExecutor(1) as pool:
            n_synced = file.seek(DRAFT_OFFSET)
            sync = None
            for block in blocks:
                file.write(block.data)
                if file.tell() - n_synced < _SYNC_BYTES or (sync and not sync.done()):
                    continue
                if sync:
                    sync.result()  # The system reports a failed write only once.
                sync = pool.submit(os.fsync, file.fileno())
                n_synced = file.tell()
            if sync:
                sync.result()
        self.draft = Draft(path, np.memmap(path, float, "r+", offset=DRAFT_OFFSET))
        return np.asarray(self.draft.values)
