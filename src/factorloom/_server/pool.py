"""The supervisor's pool of workers: it starts, updates, replaces and stops them."""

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
    """The command to start answering requests. A `ModelCopy` is the command to serve that model."""


class SetHealth(NamedTuple):
    """The command to change what `/health` says."""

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
        # The lock ensures that a worker has one command at a time, and a new worker misses none.
        self._lock = threading.Lock()

    def spawn(self) -> None:
        """Start the processes. They import their modules while the models are loaded."""
        for _ in range(self._size):
            self._spawn_worker()

    def start_serving(self, copies: Sequence[ModelCopy]) -> None:
        for copy in copies:
            self._keep(copy)
        self._prepare(self._workers)

    def replace_model(self, copy: ModelCopy) -> None:
        """Have every worker serve `copy`, or raise the error of a worker that cannot.

        The pool takes over the copy, and will close it.
        """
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
        """Start a worker in place of each one that has ended.

        If no worker is left and none will start, raise an error, so that requests do not hang.
        """
        with self._lock:
            dead = [worker for worker in self._workers if worker.has_ended()]
            for worker in dead:
                self._workers.remove(worker)
                if not self._is_stopping:
                    _log.error("Starting another worker: %s", worker.describe_end())
            while len(self._workers) < self._size:
                if self._is_stopping or not self._restarts.is_due():
                    break
                self._start_replacement()

    def stop(self) -> None:
        """Refuse new connections, and give the requests in progress a little time to finish."""
        self._is_stopping = True
        self._listener.close()
        workers = list(self._workers)
        for worker in workers:
            worker.process.terminate()
        deadline = time.monotonic() + SECONDS_TO_FINISH
        late = []
        for worker in workers:
            seconds_left = max(0, deadline - time.monotonic())
            if not worker.has_ended(seconds_left):
                late.append(worker)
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
        """Give new workers every model and the server's health, and then let them listen."""
        for command in (*self._copies.values(), self._health, Listen()):
            for worker in workers:
                worker.send(command)
            for worker in workers:
                worker.result()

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

    def _tell_living_workers(self, command: object) -> None:
        """Send a command to all the workers, wait for all of them, and raise the first error."""
        for worker in self._workers:
            worker.send(command)
        errors = []
        for worker in self._workers:
            try:
                with contextlib.suppress(ChildEnded):  # Its replacement will be up to date.
                    worker.result()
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
