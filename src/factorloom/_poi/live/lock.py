"""Many queries at once, or one update."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    """A writer that waits holds back new readers, so a stream of queries cannot starve it."""

    def __init__(self) -> None:
        self._door, self._change, self._readers = threading.Lock(), threading.Condition(), 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._door, self._change:
            self._readers += 1
        try:
            yield
        finally:
            with self._change:
                self._readers -= 1
                self._change.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._door:
            with self._change:
                self._change.wait_for(lambda: not self._readers)
            yield
