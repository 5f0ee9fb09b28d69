"""The main process. It keeps the workers alive and their models current, and answers no request."""

import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from factorloom._server.metrics import Metrics
from factorloom._server.options import Access
from factorloom._server.pool import WorkerPool
from factorloom._server.reloading import Reloader

_SECONDS_BETWEEN_CHECKS = 0.5
_SECONDS_TO_NOTICE_A_SIGNAL = 0.05
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Supervisor:
    def __init__(
        self, paths: Mapping[str, Path], listener: socket.socket, access: Access, workers: int
    ) -> None:
        metrics = Metrics(workers)
        self._pool = WorkerPool(workers, listener, access, metrics)
        self._reloader = Reloader(paths, self._pool, metrics)
        self._stopped = threading.Event()
        self._signal: int | None = None
        self._error: Exception | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._pool.stop()
        if self._signal:
            signal.raise_signal(self._signal)

    def start(self) -> None:
        """Return once every worker has every model."""
        self._pool.spawn()
        self._pool.start_serving(self._reloader.load_all())

    def watch(self) -> None:
        """Watch the files and the workers until a signal comes.

        Each check has its own thread, so that a long load does not delay replacing a worker.
        """
        old_handlers = {
            number: signal.signal(number, self._note_signal) for number in _STOP_SIGNALS
        }
        for check in (self._reloader.reload_changed, self._pool.replace_dead_workers):
            threading.Thread(target=self._repeat, args=(check,), daemon=True).start()
        while not (self._signal or self._error):
            time.sleep(_SECONDS_TO_NOTICE_A_SIGNAL)
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
        if self._error:
            raise self._error

    def _note_signal(self, number: int, _frame: object) -> None:
        self._signal = number

    def _repeat(self, check: Callable[[], None]) -> None:
        try:
            while not self._stopped.wait(_SECONDS_BETWEEN_CHECKS):
                check()
        except Exception as error:
            self._error = error
