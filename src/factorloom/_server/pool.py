"""The workers, as the supervisor sees them: starting them, giving them models, replacing them and stopping them."""

import contextlib
import logging
import multiprocessing
import socket
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

from factorloom._server.backoff import Backoff
from factorloom._server.children import SECONDS_TO_FINISH, Child, ChildEnded
from factorloom._server.copies import ModelCopy
from factorloom._server.metrics import Metrics
from factorloom._server.options import Access
from factorloom.errors import FactorloomError

_ATTEMPTS_WITH_NO_WORKER = 3

_log = logging.getLogger("factorloom.server")


class Listen(NamedTuple):
    """The order to start answering requests. A `ModelCopy` is the order to serve that model."""


class SetHealth(NamedTuple):
    """The order to change what `/health` says."""

    is_stale: bool


class WorkerPool:
    def __init__(
        self, size: int, listener: socket.socket, access: Access, metrics: Metrics
    ) -> None:
        self._size = size
        self._listener = listener
        self._access = access
        self._metrics = metrics
        self._workers: list[Child] = []
        self._copies: dict[str, ModelCopy] = {}  # They stay open, for any worker that starts later.
        self._health = SetHealth(is_stale=False)
        self._restarts = Backoff()
        self._is_stopping = False
        self._lock = (
            threading.Lock()
        )  # A worker has one order at a time, and a new worker misses none.

    def spawn(self) -> None:
        """Start the processes. They import their modules while the models are loaded."""
        for _ in range(self._size):
            self._spawn_worker()

    def start_serving(self, copies: Sequence[ModelCopy]) -> None:
        for copy in copies:
            self._keep(copy)
        self._prepare(self._workers)

    def replace_model(self, copy: ModelCopy) -> None:
        """Have every worker serve `copy`, or raise the error of one that cannot. The pool closes the copy."""
        with self._lock:
            try:
                self._tell_living_workers(copy)
            except Exception:
                copy.close()
                raise
            self._keep(copy)

    def set_health(self, is_stale: bool) -> None:
        with self._lock:
            self._health = SetHealth(is_stale)
            self._tell_living_workers(self._health)

    def replace_dead_workers(self) -> None:
        """Raise an error if none is left and none will start, since requests would otherwise wait for ever."""
        with self._lock:
            for worker in [worker for worker in self._workers if worker.has_ended()]:
                self._workers.remove(worker)
                if not self._is_stopping:
                    _log.error("Starting another worker: %s", worker.describe_end())
            while (
                len(self._workers) < self._size
                and self._restarts.is_due()
                and not self._is_stopping
            ):
                self._start_replacement()

    def stop(self) -> None:
        """Refuse new connections, and give the requests that have begun a little time to finish."""
        self._is_stopping = True
        self._listener.close()
        workers = list(self._workers)
        for worker in workers:
            worker.process.terminate()
        deadline = time.monotonic() + SECONDS_TO_FINISH
        late = [
            worker
            for worker in workers
            if not worker.has_ended(max(0, deadline - time.monotonic()))
        ]
        if late:
            _log.warning("Dropped the requests that were unfinished after %s s", SECONDS_TO_FINISH)
        for worker in late:
            worker.process.kill()

    def _spawn_worker(self) -> Child:
        reports, worker_end = multiprocessing.Pipe()
        with worker_end:
            worker = Child(
                "worker",
                "factorloom._server.worker:run_worker",
                worker_end,
                self._listener,
                self._access,
            )
        self._workers.append(worker)
        self._metrics.follow_worker(reports, worker.process.pid)
        return worker

    def _prepare(self, workers: Sequence[Child]) -> None:
        for order in (*self._copies.values(), self._health, Listen()):
            for worker in workers:
                worker.order(order)
            for worker in workers:
                worker.answer()

    def _start_replacement(self) -> None:
        worker = None
        try:
            worker = self._spawn_worker()
            self._prepare([worker])
        except (FactorloomError, OSError) as error:
            if self._is_stopping:
                return
            if worker:
                worker.process.kill()
                self._workers.remove(worker)
            self._restarts.record_failure()
            _log.error("A new worker could not start: %s", error)
            if not self._workers and self._restarts.failures >= _ATTEMPTS_WITH_NO_WORKER:
                raise FactorloomError(
                    f"no worker is left, and a new one cannot start: {error}"
                ) from error
        else:
            self._restarts.reset()

    def _tell_living_workers(self, order: object) -> None:
        for worker in self._workers:
            worker.order(order)
        errors = []
        for worker in self._workers:
            try:
                with contextlib.suppress(ChildEnded):  # Its replacement will be up to date.
                    worker.answer()
            except FactorloomError as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _keep(self, copy: ModelCopy) -> None:
        replaced = self._copies.get(copy.name)
        self._copies[copy.name] = copy
        self._metrics.set_version(copy.name, copy.version)
        if replaced:
            replaced.close()
