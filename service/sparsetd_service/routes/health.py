"""How the service is doing."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from sparsetd_schemas.common import Health
from sparsetd_service.context import Service

router = APIRouter(tags=["operation"])


@router.get("/health")
def health(request: Request, service: Service) -> Health:
    """Answers 200 if the database can be read, and else 503."""
    service.store.check_health()
    return Health(status="ok", version=request.app.version)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: Service) -> Response:
    """Requests, queue and fits, for Prometheus."""
    text = service.metrics.render(service.store.queue.counts())
    return Response(text, media_type=CONTENT_TYPE_LATEST)
