"""The models being served, each replaced when its file is."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from factorloom._server.metrics import Metrics
from factorloom._server.served import Served, open_served
from factorloom.errors import InputError

_SECONDS_BETWEEN_LOOKS = 0.5

_log = logging.getLogger("factorloom.server")


class ModelRegistry:
    """A request takes its model from `models` once, so a replacement never reaches one that has begun."""

    def __init__(self, paths: Sequence[Path], metrics: Metrics) -> None:
        self._paths, self._metrics = {path.stem: path for path in paths}, metrics
        if len(self._paths) < len(paths):
            raise InputError("a model is named after its file's stem, so each file needs a different one")
        self._seen = {name: _stamp(path) for name, path in self._paths.items()}
        self.models: dict[str, Served] = {name: open_served(path) for name, path in self._paths.items()}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(_SECONDS_BETWEEN_LOOKS):
                for name in self._paths:
                    self._refresh(name)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _refresh(self, name: str) -> None:
        if (stamp := _stamp(path := self._paths[name])) == self._seen[name]:
            return
        self._seen[name] = stamp
        try:
            if type(model := open_served(path)) is not type(self.models[name]):
                raise InputError(f"{path} now holds the other kind of model")
        except Exception as error:  # Whatever went wrong, the old model goes on serving.
            _log.error("Kept the old %s: %s", name, error)
            self._metrics.reloads.labels(name, "refused").inc()
        else:
            self.models[name] = model
            _log.info("Took up the new %s", name)
            self._metrics.reloads.labels(name, "loaded").inc()


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
