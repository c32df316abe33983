"""The page of several models side by side."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from sparsetd import InputError
from sparsetd.predict.value_function import ValueFunction
from sparsetd.report.wording import feature_title
from sparsetd_service.context import Service
from sparsetd_service.pages.render import render_page
from sparsetd_storage.db.models import ModelRecord

router = APIRouter()
_MAX_COMPARED_MODELS = 6
_N_COMPARED_FEATURES = 8
"""How many of each model's most important features get a row in a comparison."""


@router.get("/ui/compare", include_in_schema=False)
def compare_page(service: Service, model: Annotated[list[str] | None, Query()] = None) -> Response:
    stored_models = service.store.models
    model_ids = list(dict.fromkeys(model or ()))
    if not 2 <= len(model_ids) <= _MAX_COMPARED_MODELS:
        raise InputError(f"Tick from 2 to {_MAX_COMPARED_MODELS} models to compare.")
    records = [stored_models.get(model_id) for model_id in model_ids]
    if len({record.dataset_id for record in records}) > 1:
        raise InputError("These models are of different datasets; compare those of one.")
    features_by_title = {
        feature_title(feature): feature
        for model_id in model_ids
        for feature in stored_models.features(model_id, _N_COMPARED_FEATURES)
    }
    features = list(features_by_title.values())
    weights_by_model = [
        _weights_of(features, stored_models.function(model_id)) for model_id in model_ids
    ]
    weights_by_feature = zip(*weights_by_model, strict=True)
    values = {
        "models": records,
        "weights": dict(zip(features_by_title, weights_by_feature, strict=True)),
        "scale": _interval_scale(records),
    }
    return render_page("compare", values)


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
