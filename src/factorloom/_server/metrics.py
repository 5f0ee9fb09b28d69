"""Prometheus metrics. No label holds text from a request."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            "factorloom_request_seconds",
            "Time to answer.",
            ["route", "model", "status"],
            buckets=_BUCKETS,
            registry=registry,
        )
        self.reloads = Counter("factorloom_reloads", "Changed model files.", ["model", "outcome"], registry=registry)
