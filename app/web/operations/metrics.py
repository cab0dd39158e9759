"""Prometheus metrics, and the log of requests. Both name a route's template, and never its address."""

import hmac
import logging
import socket
import time
from collections.abc import Iterable, Iterator
from http import HTTPMethod

from fastapi import Request, Response
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy.exc import SQLAlchemyError
from starlette.routing import compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.clinic.clinic import Clinic
from app.clinic.operations.status import status_of
from app.ui.access import TheClinic
from app.ui.routing import Router

pages = Router()

_BUCKETS_S = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
_log = logging.getLogger("foredose.requests")


class Metrics:
    """One web process's counts of requests, and the installation's status as it is at each scrape."""

    def __init__(self, clinic: Clinic) -> None:
        self.clinic, self.registry = clinic, CollectorRegistry()
        self.replica = socket.gethostname()  # behind the proxy, each scrape may reach another
        labels = ["replica", "method", "route"]
        self.requests = Counter(
            "foredose_requests", "Requests answered.", [*labels, "status"], registry=self.registry
        )
        self.seconds = Histogram(
            "foredose_request_seconds", "Time to answer.", labels, buckets=_BUCKETS_S, registry=self.registry
        )
        self.registry.register(self)

    def note(self, method: str, route: str, status: int, seconds: float) -> None:
        self.requests.labels(self.replica, method, route, status).inc()
        self.seconds.labels(self.replica, method, route).observe(seconds)
        if self.clinic.settings.log_requests:
            fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
            _log.info("Answered a request.", extra={"fields": fields})

    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            status = status_of(self.clinic)
        except SQLAlchemyError:
            status = None
        yield GaugeMetricFamily("foredose_database_up", "1 if the database answers.", int(status is not None))
        if status is None:
            return
        backed_up = status.last_backup_at.timestamp() if status.last_backup_at else 0
        for name, about, value in (
            ("last_backup_timestamp_seconds", "When the last complete backup began, or 0.", backed_up),
            ("disk_free_bytes", "Free space in the data folder.", status.disk_free_bytes),
            ("workers", "Workers that are running.", status.workers),
            ("failed_jobs", "Jobs that failed in the last 7 days.", status.failed_jobs),
            ("failed_deliveries", "Deliveries that someone must retry.", len(status.failed_deliveries)),
        ):
            yield GaugeMetricFamily(f"foredose_{name}", about, value)


class Measuring:
    """Middleware that notes every request. It finds the template itself, since some never reach a route."""

    def __init__(self, app: ASGIApp, metrics: Metrics, templates: Iterable[str]) -> None:
        self.app, self.metrics = app, metrics
        # /records/search comes before /records/{record_id}.
        by_parameters = sorted(templates, key=lambda path: path.count("{"))
        self.templates = {path: compile_path(path)[0] for path in by_parameters}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = next((path for path, each in self.templates.items() if each.match(scope["path"])), "other")
        began, status = time.perf_counter(), 500

        async def send_and_note_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            await self.app(scope, receive, send_and_note_status)
        finally:
            self.metrics.note(method, route, status, time.perf_counter() - began)


@pages.get("/metrics")
def scrape(request: Request, clinic: TheClinic) -> Response:
    """For the holder of FOREDOSE_METRICS_TOKEN, which unlike a user's token opens nothing else."""
    token, given = clinic.settings.metrics_token, request.headers.get("authorization", "")
    if not (token and hmac.compare_digest(given.encode(), f"Bearer {token}".encode())):
        remedy = "Set FOREDOSE_METRICS_TOKEN, and send it as `Authorization: Bearer TOKEN`.\n"
        return Response(remedy, 401, {"WWW-Authenticate": "Bearer"}, "text/plain")
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
