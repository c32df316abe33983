"""The page of several models side by side, and its part that says which predicts better."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from starlette.concurrency import run_in_threadpool

from sparsetd import InputError
from sparsetd.predict.value_function import ValueFunction
from sparsetd.report.units import Units
from sparsetd.report.wording import feature_title
from sparsetd_service.context import Service
from sparsetd_service.jobs.analyses.ranking import RANKING, common_options
from sparsetd_service.pages.questions import Fact, asked_facts, headings, method_facts, question
from sparsetd_service.pages.render import render_page
from sparsetd_storage.db.models import ModelRecord
from sparsetd_storage.errors import NotFoundError
from sparsetd_storage.store import Store

router = APIRouter(include_in_schema=False)
ModelIds = Annotated[list[str] | None, Query()]
_MAX_COMPARED_MODELS = 6
_N_COMPARED_FEATURES = 8
"""How many of each model's most important features get a row in a comparison."""


@dataclass(frozen=True, eq=False)
class _Column:
    """One model of a comparison."""

    model: ModelRecord
    function: ValueFunction
    options: dict[str, Any]
    """As they were asked for, without what the fit tuned."""
    heading: str
    question: str
    facts: dict[str, Fact]


@router.get("/ui/compare")
def compare_page(service: Service, model: ModelIds = None) -> Response:
    columns, _ = _read_columns(service.store, model)
    features = {
        feature_title(feature): feature
        for column in columns
        for feature in service.store.models.features(column.model.id, _N_COMPARED_FEATURES)
    }
    weights = [_weights_of(list(features.values()), column.function) for column in columns]
    values = {
        "columns": columns,
        "differences": _differences(columns),
        "weights": dict(zip(features, zip(*weights, strict=True), strict=True)),
        "scale": _interval_scale([column.model for column in columns]),
    }
    return render_page("compare", values)


@router.get("/ui/compare/ranking")
async def ranking_fragment(service: Service, model: ModelIds = None) -> Response:
    """The part of a comparison that its script fetches later, since it refits each model."""
    columns, units = await run_in_threadpool(_read_columns, service.store, model)
    options = common_options([column.options for column in columns])
    contenders = [each for i, each in enumerate(options) if each and each not in options[:i]]
    rivals = [column for column, each in zip(columns, options, strict=True) if each]
    values: dict[str, Any] = {"columns": columns, "rivals": rivals, "units": units}
    if len(contenders) > 1:
        # The others saw at least these batches, so this model's data is common to them all.
        host = min(rivals, key=lambda column: column.model.settings.get("n_batches") or 1)
        ranking = await service.results.get(RANKING, host.model.id, {"contenders": contenders})
        values |= {"ranking": ranking, "host": host}
        if ranking["entries"]:
            entries = [ranking["entries"][contenders.index(each)] for each in options if each]
            pairs = zip(rivals, entries, strict=True)
            values["entries"] = entries
            values["leaders"] = [column for column, entry in pairs if not entry["is_beaten"]]
    return render_page("ranking", values)


def _read_columns(store: Store, model_ids: list[str] | None) -> tuple[list[_Column], Units]:
    model_ids = list(dict.fromkeys(model_ids or ()))
    if not 2 <= len(model_ids) <= _MAX_COMPARED_MODELS:
        raise InputError(f"Tick from 2 to {_MAX_COMPARED_MODELS} models to compare.")
    models = [store.models.get(model_id) for model_id in model_ids]
    if len({model.dataset_id for model in models}) > 1:
        raise InputError("These models are of different datasets; compare those of one.")
    functions = [store.models.function(model_id) for model_id in model_ids]
    try:
        dataset = store.datasets.get(models[0].dataset_id)
        reading = dataset.layout.reading
        n_batches = dataset.n_batches
    except NotFoundError:
        reading = functions[0].profile.reading if functions[0].profile else None
        n_batches = max(model.settings.get("n_batches") or 1 for model in models)
    units = Units.of(reading)

    # A model of release 0.2.0 keeps only its settings, which include what it tuned.
    options = [
        function.profile.options if function.profile else model.settings
        for model, function in zip(models, functions, strict=True)
    ]
    # The way of fitting comes first in a heading, since that is what the ranking judges.
    facts = [
        method_facts(asked) + asked_facts(model.settings, units, n_batches)
        for model, asked in zip(models, options, strict=True)
    ]
    titles = headings([model.name for model in models], facts)
    columns = [
        _Column(
            model=model,
            function=functions[i],
            options=options[i],
            heading=titles[i],
            question=question(model.settings, units),
            facts={fact.title: fact for fact in facts[i]},
        )
        for i, model in enumerate(models)
    ]
    return columns, units


def _differences(columns: list[_Column]) -> list[Fact]:
    """One model's fact for each setting in which the models differ."""
    facts = {title: fact for column in columns for title, fact in column.facts.items()}
    return [
        fact
        for title, fact in facts.items()
        if any(column.facts.get(title) != fact for column in columns)
    ]


def _weights_of(features: list[dict[str, Any]], function: ValueFunction) -> list[float | None]:
    """A model's weight for each feature, or None for a feature that it does not have."""
    column_of = {name: column for column, name in enumerate(function.names)}
    actions = function.labels or [None]
    matrix = function.reported_weights.reshape(len(actions), -1)
    weights: list[float | None] = []
    for feature in features:
        if matrix.size and feature["action"] in actions and feature["name"] in column_of:
            row = actions.index(feature["action"])
            weights.append(float(matrix[row, column_of[feature["name"]]]))
        else:
            weights.append(None)
    return weights


def _interval_scale(models: list[ModelRecord]) -> dict[str, float] | None:
    """The start and the width of a scale that holds all the models' intervals, if any has one."""
    ends: list[float] = []
    for model in models:
        if model.policy_value:
            ends += model.policy_value["interval"] or ()
    if not ends:
        return None
    return {"start": min(ends), "width": max(ends) - min(ends) or 1}
