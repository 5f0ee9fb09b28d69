"""The SQLite file that holds the events, catalogue changes and deletions that a server took.

It is one log, in which rows are only ever added. A deleted user's events are overwritten with
zeros where they lie, since SQLite may leave copies of the rows that it moves. Users and the ids of
events are indexed by keyed hashes, so no id outlasts its events.
"""

import contextlib
import hashlib
import json
import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from factorloom._runtime.files import OWNER_ONLY, PathLike
from factorloom.errors import InputError, StoreError

Row = dict[str, Any]

EVENT, CATALOG, DELETION = "event", "catalog", "deletion"

_APPLICATION_ID = int.from_bytes(b"FLst")
_FORMAT_VERSION = 1
_SECONDS_TO_WAIT = 20  # For another process that is writing.
_HASH_BYTES = 16
_SCHEMA = (
    "CREATE TABLE store (id TEXT NOT NULL)",
    "CREATE TABLE models (name TEXT PRIMARY KEY, kind TEXT NOT NULL)",
    """CREATE TABLE changes (
        position INTEGER PRIMARY KEY,
        model TEXT NOT NULL,
        kind TEXT NOT NULL,
        user BLOB,
        event_id BLOB,
        body BLOB NOT NULL
    )""",
    "CREATE INDEX by_user ON changes (model, user) WHERE user IS NOT NULL",
    "CREATE UNIQUE INDEX by_event_id ON changes (model, event_id) WHERE event_id IS NOT NULL",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_FORMAT_VERSION}",
)


class NewChange(NamedTuple):
    model: str
    kind: str
    body: Row
    user: str | None = None
    event_id: str | None = None


class StoredChange(NamedTuple):
    position: int
    kind: str
    user_hash: bytes | None
    body: Row | None  # None for the event of a user who has since been deleted.


class Store:
    """One connection, for one thread at a time. Any number may be open on a file."""

    def __init__(self, path: PathLike) -> None:
        """Open the store, which is made if there is no such file."""
        self.name = str(path)
        try:
            os.close(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, OWNER_ONLY))
        except FileExistsError:
            pass  # Closing the file now would drop the locks of this process's other connections.
        except OSError as error:
            raise InputError(f"cannot make the store {path}: {error.strerror}") from error
        with self._explaining_errors():
            self._database = sqlite3.connect(
                Path(path).absolute(),
                _SECONDS_TO_WAIT,
                isolation_level=None,
                check_same_thread=False,
            )
            try:
                self._prepare()
            except BaseException:
                self.close()
                raise
            (self.id,) = self._database.execute("SELECT id FROM store").fetchone()
        self._hasher = hashlib.blake2b(key=self.id.encode(), digest_size=_HASH_BYTES)

    def close(self) -> None:
        self._database.close()

    def hash_of(self, text: str) -> bytes:
        hasher = self._hasher.copy()
        hasher.update(text.encode())
        return hasher.digest()

    def models(self) -> dict[str, str]:
        """Return the kind of each model that has been served with this store, by name."""
        with self._explaining_errors():
            return dict(self._database.execute("SELECT name, kind FROM models"))

    def add_model(self, name: str, kind: str) -> None:
        known_kind = self.models().get(name)
        if known_kind is None:
            with self._writing():
                self._database.execute("INSERT OR IGNORE INTO models VALUES (?, ?)", (name, kind))
        elif known_kind != kind:
            raise InputError(
                f"{self.name} holds the events of another kind of model named {name!r}; "
                "rename the model's file, or use another store"
            )

    def append(self, requests: Sequence[Sequence[NewChange]]) -> list[int]:
        """Store the changes of some requests, all or none, and return once they are on disk.

        An event whose id is known is passed over. The result counts each request's other changes.
        """
        with self._writing():
            return [sum(map(self._insert, changes)) for changes in requests]

    def flush_log(self) -> None:
        """Empty SQLite's write-ahead log, which may hold the events of a user just deleted."""
        with self._explaining_errors():
            is_blocked, _, _ = self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_blocked:
            raise StoreError(f"another program keeps the store {self.name} busy; try again")

    def end(self) -> int:
        """Return the position of the latest change, or 0."""
        with self._explaining_errors():
            (position,) = self._database.execute("SELECT max(position) FROM changes").fetchone()
        return position or 0

    def read(self, model: str, after: int, until: int) -> list[StoredChange]:
        """Return a model's changes between two positions, of which only the second is included."""
        query = (
            "SELECT position, kind, user, body FROM changes NOT INDEXED "
            "WHERE position > ? AND position <= ? AND model = ? ORDER BY position"
        )
        with self._explaining_errors():
            rows = self._database.execute(query, (after, until, model)).fetchall()
        return [
            StoredChange(position, kind, user, json.loads(body) if body[0] else None)
            for position, kind, user, body in rows
        ]

    def _prepare(self) -> None:
        database = self._database
        is_new = not self._is_store()  # Anybody else's file is refused before it is changed.
        database.execute("PRAGMA journal_mode = WAL")  # A restored copy may have lost this.
        if is_new:
            with self._writing():
                if not self._is_store():  # Another process may have been quicker.
                    for statement in _SCHEMA:
                        database.execute(statement)
                    database.execute("INSERT INTO store VALUES (?)", (secrets.token_hex(16),))
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = ON")

    def _is_store(self) -> bool:
        """Return False for an empty database. Refuse one that is not a store that we can read."""
        application, version, n_tables = self._database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != _APPLICATION_ID and n_tables:
            raise InputError(f"{self.name} is a database of another program; name a new file")
        if version > _FORMAT_VERSION:
            raise InputError(f"{self.name} was written by a later Factorloom; upgrade this one")
        return bool(application == _APPLICATION_ID)

    def _insert(self, change: NewChange) -> int:
        user = None if change.user is None else self.hash_of(change.user)
        event_id = None if change.event_id is None else self.hash_of(change.event_id)
        if change.kind == DELETION:
            self._database.execute(
                "UPDATE changes SET body = zeroblob(length(body)) "
                "WHERE model = ? AND user = ? AND kind = ?",
                (change.model, user, EVENT),
            )
        body = json.dumps(change.body, separators=(",", ":")).encode()
        return self._database.execute(
            "INSERT OR IGNORE INTO changes VALUES (NULL, ?, ?, ?, ?, ?)",
            (change.model, change.kind, user, event_id, body),
        ).rowcount

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with self._explaining_errors():
            self._database.execute("BEGIN IMMEDIATE")
            with self._database:  # It commits, or on any error rolls back.
                yield

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise InputError(f"{self.name} is no store, or is damaged: {error}") from error
            is_full = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
            cause = f"its disk is full or failing ({error})" if is_full else str(error)
            raise StoreError(f"cannot use the store {self.name}: {cause}", is_full) from error
