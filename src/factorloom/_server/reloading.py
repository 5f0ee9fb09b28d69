"""Keeping the served models up to date with their files."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from factorloom._server.backoff import Backoff
from factorloom._server.children import Child
from factorloom._server.copies import ModelCopy
from factorloom._server.metrics import Metrics
from factorloom._server.pool import WorkerPool
from factorloom.errors import InputError

_log = logging.getLogger("factorloom.server")

# A file's identity, size and times, which change when it is replaced. It is None for no file.
_Stamp = tuple[int, ...] | None


@dataclass
class _ModelFile:
    name: str
    path: Path
    stamp: _Stamp  # as it was before the last attempt to load it
    kind: str = ""
    failure: str | None = None  # why the model in service is older than the file
    retries: Backoff = field(default_factory=Backoff)


class Reloader:
    def __init__(self, paths: Mapping[str, Path], pool: WorkerPool, metrics: Metrics) -> None:
        self._files = [_ModelFile(name, path, _stamp(path)) for name, path in paths.items()]
        self._pool = pool
        self._metrics = metrics

    def load_all(self) -> list[ModelCopy]:
        """Load every model for the first time."""
        copies = _load(self._files, in_background=False)
        for file, copy in zip(self._files, copies, strict=True):
            file.kind = copy.kind
            self._metrics.set_stale(file.name, False)
        return copies

    def reload_changed(self) -> None:
        """Load each file that has changed, and retry each that failed."""
        for file in self._files:
            stamp = _stamp(file.path)
            if stamp != file.stamp:
                file.stamp = stamp
                file.retries.reset()
                self._reload(file)
            elif file.failure is not None and file.retries.is_due():
                self._reload(file)

    def _reload(self, file: _ModelFile) -> None:
        try:
            version = self._put_in_service(file)
        except Exception as error:  # Whatever went wrong, the old model goes on serving.
            self._record_failure(file, str(error))
        else:
            self._set_failure(file, None)
            self._metrics.count_reload(file.name, "loaded")
            _log.info("Took up the new %s, version %s", file.name, version)

    def _put_in_service(self, file: _ModelFile) -> str:
        """Load a file, give it to the workers, and return its version."""
        (copy,) = _load([file], in_background=True)
        if copy.kind != file.kind:
            copy.close()
            raise InputError(f"{file.path} now holds another kind of model")
        self._pool.replace_model(copy)
        return copy.version

    def _record_failure(self, file: _ModelFile, failure: str) -> None:
        """Count and log a failure, unless it is a retry that failed in the same way as before."""
        is_first_attempt = file.retries.failures == 0
        is_new_failure = failure != file.failure
        file.retries.record_failure()
        self._set_failure(file, failure)
        if is_first_attempt:
            self._metrics.count_reload(file.name, "refused")
        if is_first_attempt or is_new_failure:
            _log.error("Kept the old %s, and will try again: %s", file.name, failure)

    def _set_failure(self, file: _ModelFile, failure: str | None) -> None:
        file.failure = failure
        self._metrics.set_stale(file.name, failure is not None)
        is_stale = any(other.failure is not None for other in self._files)
        self._pool.set_health(is_stale)


def _load(files: list[_ModelFile], in_background: bool) -> list[ModelCopy]:
    """Load files in a new process, which delays no request and whose memory is then freed."""
    loader = Child("loader", "factorloom._server.sharing:run_loader", in_background)
    try:
        copies = []
        for file in files:
            loader.send((file.name, file.path))
            copies.append(loader.result())
        return copies
    finally:
        loader.process.kill()
        loader.process.join()


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
