"""Warning when new rows are unlike those that the model has learned."""

from collections.abc import Sequence

from factorloom._fm.data.target import Target
from factorloom._fm.encoding.profile import EMPTY, UNSEEN, Drift, Profile
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom.errors import DriftError

_WINDOW_ROWS = 2000  # Small batches are judged together, until they add up to this many rows.
_MIN_HISTORY_ROWS = 50_000
_WINDOWS_IN_HISTORY = 10
_MAX_DRIFTS_SHOWN = 10


def warn_or_refuse(problem: str, strict: bool) -> None:
    if strict:
        raise DriftError(Message("{problem}. With `strict`, nothing was learned", problem=problem))
    warn(problem)


class DriftMonitor:
    """Compares a window of the latest rows with the history of the earlier ones."""

    def __init__(self, history: Profile) -> None:
        self._history = history
        self._window = history.within(0)
        self._reported: set[tuple[str, str]] = set()  # Each drift is reported once in a window.

    @property
    def history(self) -> Profile:
        """All the rows so far. The older ones are scaled down, so that the history can adapt."""
        max_rows = max(_MIN_HISTORY_ROWS, _WINDOWS_IN_HISTORY * self._window.rows)
        return self._history.within(max_rows) + self._window

    def check(
        self, batch: Profile, *, name: str, target: Target, columns: Sequence[str], strict: bool
    ) -> None:
        """Warn of drift in a batch, or with `strict` refuse it. Otherwise it joins the history."""
        window = self._window + batch
        drifts: dict[tuple[str, str], Drift] = {}
        for profile in [window, batch] if self._window.rows else [batch]:
            for drift in self._history.drifts(profile, target, columns, (EMPTY, UNSEEN)):
                key = (drift.column, drift.measure)
                if strict or key not in self._reported:
                    drifts[key] = drift
        if drifts:
            shown = [str(drift) for drift in drifts.values()][:_MAX_DRIFTS_SHOWN]
            warn_or_refuse(f"{name}: {'; '.join(shown)}", strict)
        self._window = window
        self._reported.update(drifts)
        if window.rows >= _WINDOW_ROWS:
            self._history = self.history
            self._window = window.within(0)
            self._reported.clear()
