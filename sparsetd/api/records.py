"""A local model and its data in the shapes of the service's JSON, which `report` reads.

What only a server gives, such as an id, is None.
"""

from dataclasses import asdict
from itertools import islice
from typing import Any

from sparsetd.data.diagnostics import diagnose_counts, diagnose_layout
from sparsetd.data.layout import Data
from sparsetd.data.settling import settled
from sparsetd.result.model import Feature, Model

Json = dict[str, Any]


def model_record(model: Model) -> Json:
    return {
        "id": None,
        "status": "succeeded",
        "settings": model.settings,
        "n_selected": model.n_selected,
        "kkt_residual": model.kkt_residual,
        "policy_value": asdict(model.policy_value),
        "diagnostics": [asdict(note) for note in model.diagnostics],
    }


def feature_records(model: Model, limit: int | None = None) -> list[Json]:
    """The selected features, most important first."""
    features = map(Feature, *model.selection, strict=True)
    return [feature._asdict() for feature in islice(features, limit)]


def path_records(model: Model) -> list[Json]:
    return [vars(point) | {"lambda": point.lambda_} for point in model.path]


def dataset_record(data: Data) -> Json:
    """The counts of a dataset, how it was read, and its diagnostics.

    `findings` are those diagnostics that do not follow from the counts.
    """
    data = settled(data)
    reading = data.layout.reading
    n_transitions = sum(batch.n for batch in data.batches)
    n_terminated = sum(int(batch.terminated.sum()) for batch in data.batches)
    n_episodes = data.batches[-1].episodes.total
    if reading:
        n_transitions += reading.n_open_steps
        n_episodes += reading.n_open_episodes
    findings = [asdict(note) for note in diagnose_layout(data.layout)]
    of_counts = map(asdict, diagnose_counts(n_transitions, n_episodes, n_terminated))
    return {
        "id": None,
        "name": None,
        "n_transitions": n_transitions,
        "n_episodes": n_episodes,
        "n_terminated": n_terminated,
        "n_batches": len(data.batches),
        "roles": reading.roles if reading else None,
        "rows": reading.rows.model_dump() if reading else None,
        "n_filled_periods": reading.n_filled if reading else None,
        "findings": findings,
        "diagnostics": [*of_counts, *findings],
    }
