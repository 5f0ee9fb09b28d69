"""Keeping a worker's recommenders up to date with the store."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from factorloom._recommend.live.changes import Changes
from factorloom._recommend.live.store import Row, Store
from factorloom._recommend.recommender import fitted_of
from factorloom._recommend.store_mark import StoreMark
from factorloom._server.served_recommender import ServedRecommender
from factorloom.errors import InputError

_SECONDS_BETWEEN_READS = 0.1
_MOST_SECONDS_OF_REST = 0.4

_log = logging.getLogger("factorloom.server")


class Follower:
    """Every worker reads the whole log of changes, in order, from where its model's fit stopped."""

    def __init__(self, path: Path, models: Mapping[str, Any]) -> None:
        self._store = Store(path)
        self._models = models
        self._marks: dict[str, StoreMark] = {}  # Where each model in service has read to.
        self._lock = threading.Lock()
        self._path = path
        self._failures: dict[str, str] = {}

    @property
    def is_behind(self) -> bool:
        """Whether the latest attempt to read or apply the changes failed."""
        return bool(self._failures)

    def take_up(self, name: str, model: ServedRecommender, serve: Callable[[], None]) -> None:
        """Bring a newly loaded model up to date, and then call `serve`.

        The model that it replaces goes on following the store until the very last changes.
        """
        _ = model.live  # It is made now, so that no two threads can each make one.
        with contextlib.closing(Store(self._path)) as store:
            store.add_model(name, model.kind.name)
            mark = fitted_of(model.recommender).store_mark
            if mark and mark.store == store.id and mark.model not in ("", name):
                raise InputError(
                    f"{name} was fitted on the stored events of {mark.model!r}, and under another "
                    f"name it would lose those events and deletions; name its file after "
                    f"{mark.model!r}, or use another store"
                )
            if mark is None or mark[:2] != (store.id, name):
                mark = StoreMark(store.id, name, 0)
            elif mark.position > store.end():
                raise InputError(
                    f"{name} was fitted on a later state of the store {self._path} than this one; "
                    "restore the store, or fit the model again"
                )
            mark = _apply(model, Changes.read(store, mark, store.end()))
        with self._lock:
            self._marks[name] = _apply(model, Changes.read(self._store, mark, self._store.end()))
            serve()

    def keep_following(self) -> None:
        """Slow changes are followed by a longer rest, so that they leave time for the requests."""
        seconds_of_work = 0.0
        while True:
            time.sleep(min(max(_SECONDS_BETWEEN_READS, 2 * seconds_of_work), _MOST_SECONDS_OF_REST))
            began = time.monotonic()
            for name in list(self._marks):
                self._try_to_follow(name)
            seconds_of_work = time.monotonic() - began

    def _try_to_follow(self, name: str) -> None:
        """If this fails, the old state goes on answering, and the other models go on following."""
        try:
            with self._lock:
                mark, end = self._marks[name], self._store.end()
                if mark.position < end:
                    changes = Changes.read(self._store, mark, end)
                    self._marks[name] = _apply(self._models[name], changes)
        except Exception as error:
            if str(error) != self._failures.get(name):
                _log.error("Cannot update %s from the store, and will try again: %s", name, error)
            self._failures[name] = str(error)
        else:
            self._failures.pop(name, None)


def _apply(model: ServedRecommender, changes: Changes) -> StoreMark:
    """Events come last. A second attempt would repeat only the other two, which is harmless."""
    if changes.has_deletions:
        try:
            model.live.delete_users(changes)
        except InputError as error:
            _log.error("Could not delete a user from %s: %s", changes.mark.model, error)
        model.refresh()
    _apply_rows(model.live.change_catalog, changes.catalog_rows, changes.mark.model)
    _apply_rows(model.live.add_events, changes.events, changes.mark.model)
    if changes:
        model.refresh()
    return changes.mark


def _apply_rows(apply: Callable[[Sequence[Row]], None], rows: Sequence[Row], name: str) -> None:
    """An earlier model checked these rows. Pass over any that this one refuses, and no others."""
    if not rows:
        return
    try:
        apply(rows)
    except InputError as error:
        if len(rows) == 1:
            _log.error("Left a stored row out of %s, which cannot read it: %s", name, error)
            return
        middle = len(rows) // 2
        _apply_rows(apply, rows[:middle], name)
        _apply_rows(apply, rows[middle:], name)
