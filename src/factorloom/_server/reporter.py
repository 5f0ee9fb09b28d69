"""A worker's side of the metrics.

A request only notes what it did. The notes are sent to the supervisor in batches.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from factorloom._server.clicks import ServedClicks
from factorloom._server.metrics import Traffic, WorkerReport


class Reporter:
    def __init__(self, pipe: Any, models: Mapping[str, object]) -> None:
        self._pipe = pipe
        self._models = models
        self._requests: deque[tuple[tuple[str, str, int], float]] = deque()
        self._lock = threading.Lock()

    def note_request(self, route: str, model: str | None, status: int, seconds: float) -> None:
        # A name that is not a model's came from the caller, and must not become a label.
        label = model if model is not None and model in self._models else ""
        self._requests.append(((route, label, status), seconds))

    def report(self, wants_text: bool = False) -> bytes:
        """Send the notes so far. With `wants_text`, return the whole server's metrics as text."""
        with self._lock:
            report = WorkerReport(self._take_request_seconds(), self._take_traffic(), wants_text)
            self._pipe.send(report)
            text: bytes = self._pipe.recv()
        return text

    def _take_request_seconds(self) -> dict[tuple[str, str, int], list[float]]:
        by_labels = defaultdict(list)
        for _ in range(len(self._requests)):
            labels, seconds = self._requests.popleft()
            by_labels[labels].append(seconds)
        return by_labels

    def _take_traffic(self) -> dict[str, Traffic]:
        by_model = {}
        for name, model in list(self._models.items()):
            traffic = model.take_traffic() if isinstance(model, ServedClicks) else None
            if traffic:
                by_model[name] = traffic
        return by_model
