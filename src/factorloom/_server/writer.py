"""A worker's writes to the store. Requests that arrive together share one write to the disk."""

import asyncio
import queue
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from factorloom._recommend.live.store import DELETION, NewChange, Store

_MOST_CHANGES_A_WRITE = 5000

_Request = tuple[Sequence[NewChange], "Future[int]"]


class Writer:
    def __init__(self, path: Path) -> None:
        self._store = Store(path)
        self._waiting: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        threading.Thread(target=self._keep_writing, daemon=True).start()

    async def write(self, changes: Sequence[NewChange]) -> int:
        """Return once the changes are on disk, with the number that were not there before."""
        done: Future[int] = Future()
        done.set_running_or_notify_cancel()  # A caller who hangs up cannot stop the write.
        self._waiting.put((changes, done))
        return await asyncio.wrap_future(done)

    def _keep_writing(self) -> None:
        while True:
            requests = [self._waiting.get()]
            n_changes = len(requests[0][0])
            while n_changes < _MOST_CHANGES_A_WRITE and not self._waiting.empty():
                requests.append(self._waiting.get())
                n_changes += len(requests[-1][0])
            self._write(requests)

    def _write(self, requests: list[_Request]) -> None:
        try:
            counts = self._store.append([changes for changes, _ in requests])
        except Exception as error:
            for _, done in requests:
                done.set_exception(error)
            return
        deletions = []
        for (changes, done), count in zip(requests, counts, strict=True):
            if any(change.kind == DELETION for change in changes):
                deletions.append(done)
            else:
                done.set_result(count)
        if deletions:
            self._finish_deletions(deletions)

    def _finish_deletions(self, deletions: list["Future[int]"]) -> None:
        try:
            self._store.flush_log()
        except Exception as error:
            for done in deletions:
                done.set_exception(error)
        else:
            for done in deletions:
                done.set_result(1)
