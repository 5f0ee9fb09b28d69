"""Events that the second stage has counted, and that the first stage has yet to take in.

Taking events into the first stage passes over the whole log. So small updates wait here, where
each costs the same whatever the size of the model, until enough have gathered to be worth a pass.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.data.event_rows import EventRows
from factorloom._items.data.events import EventLog, fill_missing_times
from factorloom._items.data.feedback import SignedWeights, net_weights
from factorloom._items.data.repeats import already_held, find_new_events, is_live_activity
from factorloom._items.data.side_tables import check_spelling, fold_ids
from factorloom._items.ranker.counts import EVENT
from factorloom._items.ranker.model import ItemRanker
from factorloom._recommend.catalog import Catalog
from factorloom._recommend.ids import UNKNOWN, IdMap
from factorloom._recommend.reading.cells import CodedIds
from factorloom._storage import Contents, TakenBatches, pack_texts, unpack_texts

# The most events that may wait are a share of the log's size, but no fewer than a fixed number.
_MOST_SHARE = 0.01
_ALWAYS_ROOM_FOR = 10_000
_CLOCK_SLACK = 1.0  # In seconds.


class PendingEvents:
    """Its users and items extend the catalogue's. The caller holds the write lock for changes."""

    def __init__(self, ranker: ItemRanker, catalog: Catalog) -> None:
        self._ranker = ranker
        self._catalog = catalog
        self._data = ranker.first.data
        self._digests = set(self._data.batches.digests)
        self._latest_time = min(self._data.log.latest_time, self._horizon())

    def __len__(self) -> int:
        return self._ranker.counts.n_events - len(self._data.log)

    @property
    def events(self) -> np.ndarray:
        """The EVENT records, in the order in which they came."""
        counts = self._ranker.counts
        return counts.tables.events[len(self._data.log) : counts.n_events]

    def has_room_for(self, rows: EventRows) -> bool:
        needs_whole_log = rows.order_ranks is not None
        room = max(_MOST_SHARE * len(self._data.log), _ALWAYS_ROOM_FOR)
        return not needs_whole_log and len(self) + len(rows) <= room

    def take(self, rows: EventRows, source: Any) -> None:
        """Count those of the events from `source` that are new. On an error nothing changes."""
        later = self._in_known_codes(rows)
        stored = self._events_of(later.user)
        is_new = find_new_events(stored, TakenBatches(self._digests), rows, later, source)
        for role, ids, codes in (
            ("user", rows.users, later.user),
            ("item", rows.items, later.item),
        ):
            self._check_spelling(role, _unknown_ids(ids, is_new & (codes == UNKNOWN)), ids, rows)
        if not is_live_activity(rows, source):
            self._digests.add(rows.digest)
        self._add(rows, later, is_new)

    def take_stored(self, rows: EventRows) -> None:
        """Count events from a server's store, but for those that the first stage already has."""
        later = self._in_known_codes(rows)
        self._add(rows, later, ~already_held(self._data.log, later))

    def take_over(self, earlier: "PendingEvents", without_users: np.ndarray) -> None:
        """Count the events that waited beside an earlier first stage, whose codes may differ."""
        kept = earlier.events[~np.isin(earlier.events["user"], without_users)]
        events = np.zeros(len(kept), EVENT)
        for name in ("time", "signed_weight", "is_purchase"):
            events[name] = kept[name]
        users = _coded_ids(earlier._catalog.users, kept["user"])
        items = _coded_ids(earlier._catalog.items, kept["item"])
        catalog = self._catalog
        self._add_ids(
            _unknown_ids(users, _codes(catalog.users, users) == UNKNOWN),
            _unknown_ids(items, _codes(catalog.items, items) == UNKNOWN),
        )
        events["user"] = _codes(catalog.users, users)
        events["item"] = _codes(catalog.items, items)
        self._digests |= earlier._digests
        self._count(events)

    def _in_known_codes(self, rows: EventRows) -> EventLog:
        catalog = self._catalog
        return EventLog(
            shape=(len(catalog.users), catalog.n_items),
            user=_codes(catalog.users, rows.users),
            item=_codes(catalog.items, rows.items),
            weight=rows.weights.weight,
            time=rows.time,
            has_had=rows.weights.has_had,
        )

    def _add(self, rows: EventRows, later: EventLog, is_new: np.ndarray) -> None:
        catalog = self._catalog
        new_users = _unknown_ids(rows.users, is_new & (later.user == UNKNOWN))
        new_items = _unknown_ids(rows.items, is_new & (later.item == UNKNOWN))
        self._add_ids(new_users, new_items)
        events = np.zeros(len(rows), EVENT)
        events["user"] = _codes(catalog.users, rows.users) if new_users else later.user
        events["item"] = _codes(catalog.items, rows.items) if new_items else later.item
        events["time"] = np.nan if later.time is None else later.time
        events["signed_weight"] = later.weight
        events["is_purchase"] = True if later.has_had is None else later.has_had
        events = events[is_new]
        events["time"] = fill_missing_times(events["time"], self._latest_time)
        # The order of a table's rows must not matter.
        self._count(events[np.lexsort((events["item"], events["user"], events["time"]))])

    def merged_data(self) -> ItemData:
        """Return the first stage's data with these events, in the catalogue's codes."""
        data = self._data
        users = data.users.appended(pl.Series(self._catalog.users.added, dtype=pl.String))
        items = data.items.appended(pl.Series(self._catalog.items.added, dtype=pl.String))
        later = _as_log(self.events, (len(users), len(items)))
        later = replace(later, weight=later.weights_as_read, signed_weight=None)
        return replace(
            data,
            users=users,
            items=items,
            log=data.log.followed_by(later).netted(),
            returns=data.returns + SignedWeights(later.weight, later.has_had).count_returns(),
            batches=TakenBatches(frozenset(self._digests)),
        )

    def to_contents(self) -> Contents:
        events = self.events
        arrays = {name: events[name].copy() for name in ("user", "item", "time", "signed_weight")}
        arrays["is_purchase"] = events["is_purchase"].astype(np.uint8)
        arrays["user_ids"] = pack_texts(self._catalog.users.added)
        arrays["item_ids"] = pack_texts(self._catalog.items.added)
        contents = Contents({}, arrays)
        TakenBatches(self._digests - self._data.batches.digests).add_to(contents)
        return contents

    def restore(self, contents: Contents) -> None:
        """Count the events that `to_contents` gave."""
        catalog = self._catalog
        self._digests |= TakenBatches.from_contents(contents).digests
        self._add_ids(*[unpack_texts(contents.arrays[name]) for name in ("user_ids", "item_ids")])
        for ids in (catalog.users, catalog.items):
            if len(ids.codes) < len(ids) or None in ids.codes:
                raise ValueError("an id is missing or repeated")

        users = contents.indices("user", np.int32, None, below=len(catalog.users))
        events = np.zeros(len(users), EVENT)
        events["user"] = users
        events["item"] = contents.indices("item", np.int32, len(users), below=catalog.n_items)
        events["time"] = contents.array("time", np.float64, len(users))
        events["signed_weight"] = contents.array("signed_weight", np.float32, len(users))
        events["is_purchase"] = contents.array("is_purchase", np.uint8, len(users))
        if not (np.isfinite(events["time"]).all() and (events["signed_weight"] < np.inf).all()):
            raise ValueError("a later event's time or weight is not finite")
        self._count(events)

    def _add_ids(self, users: list[str], items: list[str]) -> None:
        self._catalog.users.extend(users)
        self._catalog.items.extend(items)
        self._catalog.names.extend([None] * len(items))

    def _count(self, events: np.ndarray) -> None:
        events["weight"] = events["signed_weight"]
        self._ranker.add(events, len(self._catalog.users), self._catalog.n_items)
        is_plausible = events["time"] <= self._horizon()
        self._latest_time = events["time"][is_plausible].max(initial=self._latest_time)
        for user in set(events["user"][events["weight"] < 0].tolist()):
            self._settle_returns(user)

    def _horizon(self) -> float:
        """Return the time after which a date may be wrong. Undated events do not follow those."""
        counts = self._ranker.counts
        return counts.clock + _CLOCK_SLACK if counts.time_unit else np.inf

    def _settle_returns(self, user: int) -> None:
        """Take returns and low ratings off a user's history. The items' counts wait for a merge."""
        tables = self._ranker.counts.tables
        history = self._ranker.counts.history(user)
        rows = np.append(tables.latest[user], history["earlier"][:-1])[::-1]
        log = _as_log(history[::-1], (0, 0))
        weights = net_weights(log.user, log.item, log.weight, log.time, log.has_had)
        tables.events["weight"][rows] = weights

    def _events_of(self, users: np.ndarray) -> EventLog:
        """Return all the events of these users, sorted by user."""
        events = self._ranker.counts.histories(np.unique(users[users != UNKNOWN]))
        return _as_log(events, (len(self._catalog.users), self._catalog.n_items))

    def _check_spelling(self, role: str, new: list[str], ids: CodedIds, rows: EventRows) -> None:
        """The check passes over all the known ids, so it is made only where it will find a twin."""
        side: Side = self._data.users if role == "user" else self._data.items
        if new and not self._folded_ids[role].isdisjoint(fold_ids(pl.Series(new))):
            check_spelling(side, role, ids.ids, rows.batch.table.name)

    @cached_property
    def _folded_ids(self) -> dict[str, set[str]]:
        return {
            "user": set(fold_ids(self._data.users.ids)),
            "item": set(fold_ids(self._data.items.ids)),
        }


def _codes(known: IdMap, ids: CodedIds) -> np.ndarray:
    return known.encode(ids.ids.to_list())[ids.codes]


def _coded_ids(known: IdMap, codes: np.ndarray) -> CodedIds:
    distinct, positions = np.unique(codes, return_inverse=True)
    return CodedIds(positions, known.at(distinct))


def _unknown_ids(ids: CodedIds, is_unknown: np.ndarray) -> list[str]:
    return sorted({ids.ids[code] for code in ids.codes[is_unknown].tolist()})


def _as_log(events: np.ndarray, shape: tuple[int, int]) -> EventLog:
    return EventLog(
        shape=shape,
        user=events["user"].copy(),
        item=events["item"].copy(),
        weight=events["weight"].copy(),
        time=events["time"].copy(),
        has_had=None if events["is_purchase"].all() else events["is_purchase"].copy(),
        signed_weight=events["signed_weight"].copy(),
    )
