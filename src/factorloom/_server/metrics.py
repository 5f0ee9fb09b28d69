"""Prometheus metrics, summed over the workers. No label holds text from a request."""

import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from factorloom._server.clicks import ServedClicks

_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5)
_PROBABILITIES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_DEVIATIONS = np.arange(-3, 3.1, 0.5)


class Metrics:
    def __init__(self, models: Mapping[str, Any]) -> None:
        self._models, self._predictions, self._lock = models, dict[str, Any](), threading.Lock()
        labels = ["route", "model", "status"]
        self.seconds = Histogram(
            "factorloom_request_seconds", "Time to answer.", labels, buckets=_BUCKETS, registry=None
        )
        self.reloads = Counter("factorloom_reloads", "Changed model files.", ["model", "outcome"], registry=None)
        self._unseen, self._empty = (
            Counter(
                f"factorloom_{kind}_cells", f"Predicted rows whose cell was {kind}.", ["model", "field"], registry=None
            )
            for kind in ("unseen", "empty")
        )
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count_predictions(self) -> None:
        """Requests only note what they predicted, and it is counted here."""
        with self._lock:
            for name, model in list(self._models.items()):
                if isinstance(model, ServedClicks) and (traffic := model.take_traffic()):
                    observe = self._histogram(name, model).observe
                    for prediction in traffic.predictions:
                        observe(prediction)
                    for field, (unseen, empty) in traffic.fields.items():
                        self._unseen.labels(name, field).inc(unseen)
                        self._empty.labels(name, field).inc(empty)

    def text(self) -> bytes:
        self.count_predictions()
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Any]:
        families = list(MultiProcessCollector(None).collect())
        samples = [sample for family in families for sample in family.samples]
        rows = {each.labels["model"]: each.value for each in samples if each.name == "factorloom_prediction_count"}
        shares = GaugeMetricFamily("factorloom_unseen_share", "Since the server started.", labels=["model", "field"])
        for each in samples:
            if each.name == "factorloom_unseen_cells_total" and rows.get(each.labels["model"]):
                shares.add_metric([each.labels["model"], each.labels["field"]], each.value / rows[each.labels["model"]])
        versions = GaugeMetricFamily("factorloom_model_info", "The models in service.", labels=["model", "version"])
        for name, model in list(self._models.items()):
            versions.add_metric([name, model.version], 1)
        yield from (*families, shares, versions)

    def _histogram(self, name: str, served: ServedClicks) -> Any:
        if name not in self._predictions:
            target = served.model.target
            values = [float(f"{target.mean + each * target.deviation:.6g}") for each in _DEVIATIONS]
            buckets = _PROBABILITIES if target.is_classification else sorted(set(values))
            histogram = Histogram(
                "factorloom_prediction", "What was predicted.", ["model"], buckets=buckets, registry=None
            )
            self._predictions[name] = histogram.labels(name)
        return self._predictions[name]
