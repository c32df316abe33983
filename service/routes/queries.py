"""What a fitted model consists of: weights, selected features, path and bounds."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Query, Response

from schemas.queries import Bound, BoundQuery, Features, Path, Weights
from service.bodies import json_response
from service.context import Service

router = APIRouter(prefix="/models/{model_id}", tags=["queries"])


@router.get("/weights", response_model=Weights)
async def read_weights(model_id: str, service: Service) -> Response:
    """One weight for each of the dataset's features, in the user's units."""
    return json_response({"weights": (await service.functions.get(model_id)).weights})


@router.get("/features", response_model=Features)
def read_features(model_id: str, service: Service) -> Response:
    """The selected features, most important first."""
    return json_response({"features": service.store.models.features(model_id)})


@router.get("/path", response_model=Path)
def read_path(model_id: str, service: Service) -> Response:
    """Every candidate that was tried, by falling alpha and lambda, with LSTD last."""
    return json_response({"path": service.store.models.path(model_id)})


@router.get("/bound")
def read_bound(model_id: str, query: Annotated[BoundQuery, Query()], service: Service) -> Bound:
    """Upper limits on the estimation error that hold with probability 1 − delta."""
    bounds, delta = service.store.models.bounds(model_id)
    return Bound.model_validate(bounds.report(query.delta or delta))
