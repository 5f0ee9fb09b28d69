"""What is read back from a store: by a server as it comes, or all at once by a fit."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from factorloom._recommend.live.store import CATALOG, DELETION, EVENT, Row, Store
from factorloom._recommend.options import RecommenderKind
from factorloom._recommend.store_mark import StoreMark
from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import notice, warn
from factorloom._runtime.wording import Message
from factorloom._tables import name_key
from factorloom.errors import InputError

POSITIONS_A_READ = 50_000  # A deletion has to wait for each read, so none may be long.


@dataclass(eq=False)
class Changes:
    """A stretch of one model's changes. Deletions apply first, then the catalogue, then events.

    That order is safe, because a deletion erases its user's earlier events from the store, and
    comes with the catalogue rows that must outlast them.
    """

    mark: StoreMark  # Where the stretch ends.
    events: list[Row]
    catalog_rows: list[Row]
    _deleted: set[bytes | None]
    _hash_of: Callable[[str], bytes]

    @classmethod
    def read(cls, store: Store, after: StoreMark, until: int) -> Self:
        changes = cls(after._replace(position=until), [], [], set(), store.hash_of)
        for start in range(after.position, until, POSITIONS_A_READ):
            for change in store.read(after.model, start, min(start + POSITIONS_A_READ, until)):
                if change.kind == DELETION:
                    changes._deleted.add(change.user_hash)
                elif change.kind == CATALOG and change.body:
                    changes.catalog_rows.append(change.body)
                elif change.kind == EVENT and change.body:
                    changes.events.append(change.body)
        return changes

    @property
    def has_deletions(self) -> bool:
        return bool(self._deleted)

    def __bool__(self) -> bool:
        return bool(self.events or self.catalog_rows or self._deleted)

    def are_deleted(self, users: Iterable[str | None]) -> np.ndarray:
        deleted = self._deleted
        is_deleted = (bool(deleted and user and self._hash_of(user) in deleted) for user in users)
        return np.fromiter(is_deleted, bool)


def read_for_fit(path: PathLike, kind: RecommenderKind, name: str | None) -> Changes:
    """Return all that a store holds for the model `name`, or else for its only one of this kind."""
    if not Path(path).exists():
        warn(f"the store {path} did not exist, so it was made, and has no events")
    with contextlib.closing(Store(path)) as store:
        names = _names_in(store, kind)
        if name is None and len(names) <= 1:
            name = "".join(names)
        elif name is None or (names and name not in names):
            template = "{path} has the events of {names}; name one of them in `store_model`"
            raise InputError(Message(template, path=path, names=", ".join(map(repr, names))))
        changes = Changes.read(store, StoreMark(store.id, name, 0), store.end())
    notice(
        f"{path}: {len(changes.events):,} event(s), {len(changes.catalog_rows):,} catalogue "
        f"row(s) and {len(changes._deleted):,} deleted user(s)"
    )
    return changes


def name_if_served(path: PathLike | None, kind: RecommenderKind, model_file: Path) -> str | None:
    """Return the name that a server gives to this model file, if the store knows that name."""
    if path is None or not Path(path).exists():
        return None
    with contextlib.closing(Store(path)) as store:
        return model_file.stem if model_file.stem in _names_in(store, kind) else None


def refuse_until(until: object) -> None:
    """A server takes up where the fit stopped reading, so it would never see what was left out."""
    if until is not None:
        raise InputError(Message("`until` cannot go with `store`, all of whose events must count"))


def _names_in(store: Store, kind: RecommenderKind) -> list[str]:
    return sorted(name for name, its_kind in store.models().items() if its_kind == kind.name)


def as_tables(rows: Sequence[Row], id_key: str) -> list[list[Row]]:
    """Merge the catalogue rows of each id, and group those that then have the same keys.

    In a table, a key that a row lacks would clear that value. Here it leaves the value alone.
    """
    spellings: dict[str, str] = {}
    merged: dict[str, Row] = {}
    for row in rows:
        cells = {spellings.setdefault(name_key(key), key): value for key, value in row.items()}
        merged.setdefault(row[id_key], {}).update(cells)
    tables: dict[frozenset[str], list[Row]] = {}
    for row in merged.values():
        tables.setdefault(frozenset(row), []).append(row)
    return list(tables.values())
