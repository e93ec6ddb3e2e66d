"""Prometheus metrics. No label value contains client-supplied text."""

import time
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tonewise import Span


class ServerMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.response_seconds = Histogram(
            "tonewise_reply_seconds",
            "Latency of the response to an HTTP request or a WebSocket handshake.",
            ["route", "status"],
            buckets=[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100],
            registry=registry,
        )
        self.audio_seconds = Counter(
            "tonewise_audio_seconds", "Duration of processed audio.", ["source"], registry=registry
        )
        self.final_spans = Counter("tonewise_spans", "Final spans.", ["emotion"], registry=registry)
        self.active_uploads = Gauge(
            "tonewise_requests", "Uploads being received, queued or processed.", registry=registry
        )
        self.active_streams = Gauge("tonewise_streams", "Open WebSocket streams.", registry=registry)

    def count_spans(self, spans: Iterable[Span]) -> None:
        for span in spans:
            if span.emotion:
                self.final_spans.labels(span.emotion).inc()

    def instrument_app(self, app: ASGIApp) -> ASGIApp:
        """Wrap `app` in middleware that records response latency."""

        async def measure_latency(scope: Scope, receive: Receive, send: Send) -> None:
            start_time = time.monotonic()

            async def send_and_record(message: Message) -> None:
                if status_code := 101 if message["type"] == "websocket.accept" else message.get("status"):
                    route = getattr(scope.get("route"), "path", "other")
                    self.response_seconds.labels(route, status_code).observe(time.monotonic() - start_time)
                await send(message)

            await app(scope, receive, send_and_record)

        return measure_latency
