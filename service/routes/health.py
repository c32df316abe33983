"""Whether the service is up."""

from __future__ import annotations

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse

from schemas.common import Health
from service.context import Service

router = APIRouter(tags=["operation"])


@router.get("/health")
def health(request: Request, service: Service) -> Health:
    """Answers 200 if the database can be read."""
    service.store.check()
    return Health(status="ok", version=request.app.version)


@router.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("docs")
