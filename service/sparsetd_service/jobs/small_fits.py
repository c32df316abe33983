"""Finds the fit for the express lane in a queue that other servers may share."""

import contextlib
import math

from sparsetd_service.jobs.sizes import MAX_SMALL_CELLS, fit_cells
from sparsetd_storage.db.queue import Claim
from sparsetd_storage.errors import NotFoundError
from sparsetd_storage.store import Store


class SmallFits:
    """Sizes each queued fit once. It serves one thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._n_cells: dict[str, float] = {}

    def claim_smallest(self) -> Claim | None:
        """Start the smallest small fit that has had no attempt, and so has had no time slice."""
        self._n_cells = {
            model_id: self._n_cells.get(model_id) or self._measure(model_id)
            for model_id in self._store.queue.unattempted_ids()
        }
        for model_id, n_cells in sorted(self._n_cells.items(), key=lambda item: item[1]):
            if n_cells > MAX_SMALL_CELLS:
                break
            claim = self._store.queue.claim_unattempted(model_id)
            if claim:
                return claim
        return None

    def _measure(self, model_id: str) -> float:
        with contextlib.suppress(NotFoundError):
            model = self._store.models.get(model_id)
            return fit_cells(self._store.datasets.get(model.dataset_id), model.settings)
        return math.inf
