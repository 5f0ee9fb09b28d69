"""Prometheus metrics, which the supervisor keeps from the workers' reports.

No label holds text from a request, so callers cannot make the metrics grow.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily

_SECONDS_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)


class CellCounts(NamedTuple):
    """How many rows had an unseen value in a field, and how many had no value."""

    unseen: float
    empty: float


class Traffic(NamedTuple):
    """What a click model has predicted."""

    predictions: Sequence[float]
    buckets: Sequence[float]  # for their histogram
    fields: dict[str, CellCounts]


class WorkerReport(NamedTuple):
    """What a worker has done since its last report."""

    request_seconds: dict[tuple[str, str, int], list[float]]  # by route, model and status
    traffic: dict[str, Traffic]  # by model
    wants_text: bool  # whether to reply with all the metrics


class Metrics:
    def __init__(self, workers: int) -> None:
        disable_created_metrics()
        self._seconds = Histogram(
            "factorloom_request_seconds",
            "Time to answer.",
            ["route", "model", "status"],
            buckets=_SECONDS_BUCKETS,
            registry=None,
        )
        self._reloads = Counter(
            "factorloom_reloads", "Changed model files.", ["model", "outcome"], registry=None
        )
        self._stale = Gauge(
            "factorloom_model_stale", "1 while its file cannot be loaded.", ["model"], registry=None
        )
        self._unseen = _cell_counter("unseen")
        self._empty = _cell_counter("empty")
        self._predictions: dict[str, Histogram] = {}  # Each model has its own buckets.
        self._rows: dict[str, int] = defaultdict(int)
        self._versions: dict[str, str] = {}
        self._latest_worker: int | None = None
        self._lock = threading.Lock()
        self._registry = CollectorRegistry()
        self._registry.register(self)
        if workers == 1:  # These describe one process, and several workers have no single answer.
            ProcessCollector(pid=lambda: self._latest_worker or "self", registry=self._registry)

    def follow_worker(self, reports: Any, pid: int | None) -> None:
        """Start a thread that reads a worker's reports from its pipe until the worker ends."""
        self._latest_worker = pid
        threading.Thread(target=self._take_reports, args=(reports,), daemon=True).start()

    def set_version(self, model: str, version: str) -> None:
        with self._lock:
            self._versions[model] = version

    def set_stale(self, model: str, is_stale: bool) -> None:
        self._stale.labels(model).set(is_stale)

    def count_reload(self, model: str, outcome: str) -> None:
        self._reloads.labels(model, outcome).inc()

    def collect(self) -> Iterator[Any]:
        """Yield every metric. The registry calls this while the lock is held."""
        for metric in (self._seconds, self._reloads, self._stale, self._unseen, self._empty):
            yield from metric.collect()
        yield from self._prediction_family()
        yield self._unseen_shares()
        versions = GaugeMetricFamily(
            "factorloom_model_info", "The models in service.", labels=["model", "version"]
        )
        for model, version in self._versions.items():
            versions.add_metric([model, version], 1)
        yield versions

    def _take_reports(self, reports: Any) -> None:
        with reports, contextlib.suppress(EOFError, OSError):
            while True:
                report = reports.recv()
                with self._lock:
                    self._add(report)
                    text = generate_latest(self._registry) if report.wants_text else b""
                reports.send(text)

    def _add(self, report: WorkerReport) -> None:
        for labels, durations in report.request_seconds.items():
            _observe_all(self._seconds.labels(*labels), durations)
        for model, traffic in report.traffic.items():
            if model not in self._predictions:
                self._predictions[model] = Histogram(
                    "factorloom_prediction",
                    "What was predicted.",
                    ["model"],
                    buckets=traffic.buckets,
                    registry=None,
                )
            _observe_all(self._predictions[model].labels(model), traffic.predictions)
            self._rows[model] += len(traffic.predictions)
            for field, (unseen, empty) in traffic.fields.items():
                self._unseen.labels(model, field).inc(unseen)
                self._empty.labels(model, field).inc(empty)

    def _prediction_family(self) -> list[Any]:
        """Merge the models' histograms into one family, as a name may be declared only once."""
        families: list[Any] = []
        for histogram in self._predictions.values():
            families.extend(histogram.collect())
        for other in families[1:]:
            families[0].samples.extend(other.samples)
        return families[:1]

    def _unseen_shares(self) -> GaugeMetricFamily:
        shares = GaugeMetricFamily(
            "factorloom_unseen_share", "Since the server started.", labels=["model", "field"]
        )
        (unseen,) = self._unseen.collect()
        for sample in unseen.samples:
            model = sample.labels["model"]
            shares.add_metric([model, sample.labels["field"]], sample.value / self._rows[model])
        return shares


def _cell_counter(state: str) -> Counter:
    description = f"Predicted rows whose cell was {state}."
    return Counter(f"factorloom_{state}_cells", description, ["model", "field"], registry=None)


def _observe_all(histogram: Histogram, values: Sequence[float]) -> None:
    for value in values:
        histogram.observe(value)
