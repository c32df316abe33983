"""What drives a model's values and its actions, in the user's own columns."""

from fastapi import APIRouter, Response
from starlette.concurrency import run_in_threadpool

from sparsetd.predict.effects import find_effects
from sparsetd_schemas.queries import Effects, PolicyRule
from sparsetd_service.context import Service
from sparsetd_service.http.bodies import json_response

router = APIRouter(prefix="/models/{model_id}", tags=["queries"])


@router.get("/effects", response_model=Effects)
async def read_effects(model_id: str, service: Service) -> Response:
    """How the value changes with each column and with the history, most important first."""
    function = await service.profiled_function(model_id)
    effects = await run_in_threadpool(find_effects, function, function.require_background())
    return json_response({"effects": effects})


@router.get("/rule")
async def read_rule(model_id: str, service: Service) -> PolicyRule:
    """The policy in a few lines, and how often they agree with the model."""
    function = await service.functions.get(model_id)
    if function.labels:
        function = await service.profiled_function(model_id)
    rule = function.profile.rule if function.profile else None
    return PolicyRule.model_validate(rule) if rule else PolicyRule(rules=[], agreement=None)
