"""A page of models, with what a list shows of each. No value function is loaded for it."""

from dataclasses import dataclass

from sparsetd.report.units import Units
from sparsetd_service.pages.questions import batches_seen, particulars, question
from sparsetd_storage.db.database import Page
from sparsetd_storage.db.models import ModelRecord
from sparsetd_storage.store import Store


@dataclass(frozen=True)
class ListedModel:
    model: ModelRecord
    question: str
    particulars: list[str]
    has_dataset: bool

    def batches_seen(self, n_batches: int) -> str:
        return batches_seen(self.model.settings, n_batches)


def list_models(
    store: Store, limit: int, cursor: int | None = None, dataset_id: str | None = None
) -> Page[ListedModel]:
    """What the macro `model_table` takes. A deleted dataset takes its units with it."""
    page = store.models.page(limit, cursor, dataset_id)
    readings = store.datasets.readings({model.dataset_id for model in page.items})
    items = []
    for model in page.items:
        units = Units.of(readings.get(model.dataset_id))
        listed = ListedModel(
            model=model,
            question=question(model.settings, units),
            particulars=particulars(model.settings, units),
            has_dataset=model.dataset_id in readings,
        )
        items.append(listed)
    return Page(items, page.next_cursor)
