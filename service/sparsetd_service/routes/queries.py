"""What a fitted model consists of: weights, selected features, path and bounds."""

import csv
import io
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from sparsetd import Predictor
from sparsetd._utils.spreadsheets import escape_cells
from sparsetd.readers.formats import CSV, NPZ
from sparsetd.report.document import action_shares
from sparsetd_schemas.queries import (
    Actions,
    Bound,
    BoundQuery,
    Feature,
    Features,
    FeaturesQuery,
    Path,
    Weights,
)
from sparsetd_service.context import Service
from sparsetd_service.http.bodies import attachment_header, json_response
from sparsetd_service.http.openapi import documented_file

router = APIRouter(prefix="/models/{model_id}", tags=["queries"])


@router.get("/weights", response_model=Weights)
async def read_weights(model_id: str, service: Service) -> Response:
    """One weight for each feature, in the user's units; a row of them for each action."""
    function = await service.functions.get(model_id)
    content: dict[str, Any] = {"weights": function.reported_weights}
    if function.basis:
        content["names"] = function.names
    if function.labels:
        content["actions"] = function.labels
    return json_response(content)


@router.get("/download", **documented_file(NPZ))
def download_model(model_id: str, service: Service) -> Response:
    """The value function as an npz, which `sparsetd.load` reads to answer with no server."""
    file = io.BytesIO()
    Predictor(service.store.models.function(model_id)).save(file)
    return Response(file.getvalue(), media_type=NPZ)


@router.get("/features", response_model=Features)
def read_features(
    model_id: str, query: Annotated[FeaturesQuery, Query()], service: Service
) -> Response:
    """The selected features, most important first."""
    return json_response({"features": service.store.models.features(model_id, query.limit)})


@router.get("/features.csv", **documented_file(CSV))
def download_features(model_id: str, service: Service) -> Response:
    """The selected features as CSV. Text that could pass for a formula gets an apostrophe."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(Feature.model_fields)
    features = service.store.models.features(model_id)
    columns = [escape_cells([each[name] for each in features]) for name in Feature.model_fields]
    writer.writerows(zip(*columns, strict=True))
    return Response(
        file.getvalue().encode("utf-8-sig"),  # Excel needs the byte-order mark to read UTF-8.
        headers=attachment_header(f"{model_id}-features.csv"),
        media_type=CSV,
    )


@router.get("/actions")
async def read_actions(model_id: str, service: Service) -> Actions:
    """How often the policy takes each action in the logged states, and how often it was taken."""
    return Actions.model_validate(action_shares(await service.functions.get(model_id)))


@router.get("/path", response_model=Path)
def read_path(model_id: str, service: Service) -> Response:
    """Every candidate that was tried, by falling alpha and lambda, with LSTD last."""
    return json_response({"path": service.store.models.path(model_id)})


@router.get("/bound")
def read_bound(model_id: str, query: Annotated[BoundQuery, Query()], service: Service) -> Bound:
    """Upper limits on the estimation error that hold with probability 1 − delta."""
    bounds, delta = service.store.models.bounds(model_id)
    return Bound.model_validate(bounds.report(query.delta or delta))
