"""Comparing new rows with those that a model has learned."""

from collections.abc import Sequence

from factorloom._fm.data.target import Target
from factorloom._fm.encoding.profile import EMPTY, UNSEEN, Profile
from factorloom._runtime.messages import warn
from factorloom.errors import DriftError

_WINDOW_ROWS = 2000  # Small batches are judged together, up to this many rows.
_LEAST_MEMORY, _WINDOWS_REMEMBERED = 50_000, 10


def object_to(message: str, strict: bool) -> None:
    if strict:
        raise DriftError(f"{message}. With `strict`, nothing was learned")
    warn(message)


class Guard:
    def __init__(self, history: Profile) -> None:
        self._history, self._window = history, history.within(0)
        self._named: set[tuple[str, str]] = set()  # in this window

    @property
    def history(self) -> Profile:
        """With the rows that are still in the window."""
        return (
            self._history.within(max(_LEAST_MEMORY, _WINDOWS_REMEMBERED * self._window.rows))
            + self._window
        )

    def check(
        self, rows: Profile, name: str, target: Target, columns: Sequence[str], strict: bool
    ) -> None:
        """Rows that are let through join the history."""
        window = self._window + rows
        found = {
            drift[:2]: drift
            for each in ((window, rows) if self._window.rows else (rows,))
            for drift in self._history.drifts(each, target, columns, (EMPTY, UNSEEN))
            if strict or drift[:2] not in self._named
        }
        if found:
            object_to(f"{name}: {'; '.join(map(str, list(found.values())[:10]))}", strict)
        self._window, self._named = window, self._named | found.keys()
        if window.rows >= _WINDOW_ROWS:
            self._history, self._window, self._named = self.history, window.within(0), set()
