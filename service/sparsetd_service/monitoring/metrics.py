"""What `GET /metrics` reports."""

import functools
from collections.abc import Mapping
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

_BUCKET_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


class Metrics:
    """One server's Prometheus metrics of requests, fits and its own process."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        common: dict[str, Any] = {"namespace": "sparsetd", "registry": self._registry}
        self._requests = Counter(
            "requests", "Requests answered.", ["method", "route", "status"], **common
        )
        self._request_seconds = Histogram(
            "request_seconds",
            "Time to answer.",
            ["method", "route"],
            buckets=_BUCKET_SECONDS,
            **common,
        )
        self._unfinished_fits = Gauge(
            "unfinished_fits", "Fits that wait or run.", ["status"], **common
        )
        self._fits = Counter("fits", "Attempts at fits that have ended.", ["outcome"], **common)
        self._fit_seconds = Histogram(
            "fit_seconds", "Time of an attempt.", buckets=_BUCKET_SECONDS, **common
        )
        # Every value query passes through here, so each series is looked up only once.
        self._request_series = functools.cache(self._find_request_series)

    def record_request(self, method: str, route: str, status: int, seconds: float) -> None:
        counter, histogram = self._request_series(method, route, status)
        counter.inc()
        histogram.observe(seconds)

    def record_fit(self, outcome: str, seconds: float) -> None:
        self._fits.labels(outcome).inc()
        self._fit_seconds.observe(seconds)

    def render(self, unfinished_fits: Mapping[str, int]) -> bytes:
        """The metrics in Prometheus's text format, given the queue's counts by status."""
        for status, count in unfinished_fits.items():
            self._unfinished_fits.labels(status).set(count)
        return generate_latest(self._registry)

    def _find_request_series(
        self, method: str, route: str, status: int
    ) -> tuple[Counter, Histogram]:
        counter = self._requests.labels(method, route, status)
        histogram = self._request_seconds.labels(method, route)
        return counter, histogram
