"""The process that answers nothing. It has each model file loaded, hands it to the workers, and replaces dead ones.

Children are spawned, since Polars does not survive a fork. They import what they need, so this process stays small.
"""

import contextlib
import itertools
import logging
import multiprocessing
import pkgutil
import signal
import socket
import threading
from collections.abc import Mapping
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple, Self

from factorloom._server.options import Access
from factorloom.errors import FactorloomError, InputError

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_TO_FINISH = 30
_STOPPING = (signal.SIGINT, signal.SIGTERM)

_log = logging.getLogger("factorloom.server")


class SharedModel(NamedTuple):
    """A model in a file that never changes, which every worker maps."""

    path: Path
    kind: str
    version: str


class _Child:
    """It answers each order once: with a result, or with an error."""

    def __init__(self, function: str, *arguments: Any) -> None:
        self._line, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("spawn").Process(
            target=_run, args=(function, theirs, *arguments), daemon=True
        )
        self.process.start()
        theirs.close()
        self._owed, self._lock = 0, threading.Lock()

    def order(self, *words: Any) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._owed += 1
            self._line.send(words)

    def answer(self) -> Any:
        """Wait for every order, and give the last result."""
        result = None
        while self._owed:
            try:
                result = self._line.recv()
            except (EOFError, OSError):
                self.process.join()
                raise FactorloomError(f"a process of the server ended with status {self.process.exitcode}") from None
            with self._lock:
                self._owed -= 1
            if isinstance(result, Exception):
                raise result
        return result


def _run(function: str, *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to all, and the supervisor decides.
    with contextlib.suppress(EOFError, ConnectionError):  # The supervisor has gone.
        pkgutil.resolve_name(f"factorloom._server.{function}")(*arguments)


class Supervisor:
    def __init__(
        self, paths: Mapping[str, Path], listener: socket.socket, access: Access, folder: Path, workers: int
    ) -> None:
        self._paths, self._folder, self._worker_arguments = paths, folder, (listener, access, folder)
        self._stamps = {name: _stamp(path) for name, path in paths.items()}
        self._models: dict[str, SharedModel] = {}
        self._numbers, self._lock, self._stopped = itertools.count(), threading.Lock(), threading.Event()
        self._workers = [_Child("worker:work", *self._worker_arguments) for _ in range(workers)]
        self._signal = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """The workers finish the requests that they have begun."""
        self._stopped.set()
        for worker in self._workers:
            worker.process.terminate()
        for worker in self._workers:
            worker.process.join(_SECONDS_TO_FINISH)
            worker.process.kill()
        if self._signal:
            signal.raise_signal(self._signal)

    def start(self) -> None:
        self._models = self._loaded(self._paths, urgent=True)
        for worker in self._workers:
            self._brief(worker)
        for worker in self._workers:
            worker.answer()

    def watch(self) -> None:
        """Until a signal comes."""
        before = {number: signal.signal(number, self._note_signal) for number in _STOPPING}
        threading.Thread(target=self._watch_files, daemon=True).start()
        while not self._signal:
            wait([worker.process.sentinel for worker in self._workers], _SECONDS_BETWEEN_LOOKS)
            for at, worker in enumerate(self._workers):
                if not (self._signal or worker.process.is_alive()):
                    _log.error("A worker ended with status %s; starting another", worker.process.exitcode)
                    with self._lock:
                        self._workers[at] = self._brief(_Child("worker:work", *self._worker_arguments))
        for number, handler in before.items():
            signal.signal(number, handler)

    def _note_signal(self, number: int, _frame: object) -> None:
        self._signal = number

    def _brief(self, worker: _Child) -> _Child:
        for name, model in self._models.items():
            worker.order("take", name, model)
        worker.order("listen")
        return worker

    def _loaded(self, paths: Mapping[str, Path], urgent: bool) -> dict[str, SharedModel]:
        """By a process of its own, which holds up no request, and whose memory is all given back."""
        loader, models = _Child("sharing:load", urgent), {}
        try:
            for name, path in paths.items():
                loader.order(path, self._folder / f"{next(self._numbers)}.model")
                models[name] = loader.answer()
        finally:
            loader.process.kill()
            loader.process.join()
        return models

    def _watch_files(self) -> None:
        while not self._stopped.wait(_SECONDS_BETWEEN_LOOKS):
            for name, path in self._paths.items():
                if (stamp := _stamp(path)) != self._stamps[name]:
                    self._stamps[name] = stamp
                    self._swap(name, path)

    def _swap(self, name: str, path: Path) -> None:
        old = self._models[name]
        try:
            if (new := self._loaded({name: path}, urgent=False)[name]).kind != old.kind:
                new.path.unlink()
                raise InputError(f"{path} now holds the other kind of model")
        except Exception as error:  # Whatever went wrong, the old model goes on serving.
            self._tell(self._workers[:1], "count", name, "refused")
            _log.error("Kept the old %s: %s", name, error)
            return
        with self._lock:
            self._models[name], workers = new, list(self._workers)
        self._tell(workers, "take", name, new)
        self._tell(self._workers[:1], "count", name, "loaded")
        _log.info("Took up the new %s, version %s", name, new.version)
        with contextlib.suppress(OSError):
            old.path.unlink()

    @staticmethod
    def _tell(workers: list[_Child], *words: Any) -> None:
        """A worker that fails is replaced by one that is up to date."""
        for worker in workers:
            worker.order(*words)
        for worker in workers:
            try:
                worker.answer()
            except Exception:
                worker.process.terminate()


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
