"""Exponential backoff, for retrying something that has failed."""

import time

_LONGEST_WAIT_SECONDS = 30


class Backoff:
    """Waits a second after one failure, and twice as long after each further one, up to a limit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.failures = 0
        self._retry_at = 0.0

    def record_failure(self) -> None:
        self._retry_at = time.monotonic() + min(2**self.failures, _LONGEST_WAIT_SECONDS)
        self.failures += 1

    def is_due(self) -> bool:
        return time.monotonic() >= self._retry_at
