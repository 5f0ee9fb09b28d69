"""From the tables of events, items and users to `ItemData`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from factorloom._items.data.columns import coded_ids, open_roles, require_given, required_ids, times_in
from factorloom._items.data.dataset import ItemData, Side
from factorloom._items.data.events import EventLog
from factorloom._items.data.features import FeatureCoder
from factorloom._items.params import ItemRoles
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, ReadOptions, to_numbers, to_text
from factorloom.errors import InputError

_OPTIONAL = ("time", "weight", "rating")
_HEAVIEST = 1e30


@dataclass(frozen=True, eq=False)
class EventRows:
    """The usable rows of a table of events. Users and items are as `coded_ids` gives them."""

    batch: Batch
    roles: dict[str, str]
    users: tuple[np.ndarray, pl.Series]
    items: tuple[np.ndarray, pl.Series]
    weight: np.ndarray
    time: np.ndarray | None
    dropped: dict[str, int]

    def log(self, users: Side, items: Side) -> EventLog:
        """In the rows' order. An id that is not known has the code -1."""
        user, item = (side.codes(ids)[codes] for side, (codes, ids) in ((users, self.users), (items, self.items)))
        return EventLog((len(users), len(items)), user, item, self.weight, self.time)


def read_events(
    source: Any,
    options: ReadOptions,
    given: Mapping[str, str],
    min_rating: float | None,
    context: Sequence[str] = (),
    usual: Mapping[str, str] | None = None,
) -> EventRows:
    """For a fitted model, `usual` holds the columns at the fit, which are tried where `given` names none."""
    table, roles = open_roles(source, options, {**(usual or {}), **given}, ("user", "item"), _OPTIONAL)
    require_given(table, given, ("user", "item", *_OPTIONAL))
    if min_rating is not None and "rating" not in roles and not usual:
        raise InputError(f"{table.name} has no ratings for `min_rating`; name them with `columns={{'rating': 'NAME'}}`")
    if min_rating is None:
        roles.pop("rating", None)
    batch = table.read([*roles.values(), *table.require(context)])
    ids = [coded_ids(batch, roles[role]) for role in ("user", "item")]
    whole = np.logical_and(*(texts.is_not_null().to_numpy()[codes] for codes, texts in ids))
    dropped = {} if whole.all() else {"no user or item": int((~whole).sum())}
    if dropped:
        notice(f"Dropped {(~whole).sum():,} row(s) with no user or no item, the first at {batch.where(whole.argmin())}")
        batch = batch.filter(whole)
        ids = [coded_ids(batch, roles[role]) for role in ("user", "item")]
    time = times_in(batch, roles["time"]) if "time" in roles and batch.cells.height else None
    time = None if time is None or np.isnan(time).all() else time
    return EventRows(batch, roles, ids[0], ids[1], weights_in(batch, roles, min_rating), time, dropped)


def weights_in(batch: Batch, roles: Mapping[str, str], min_rating: float | None) -> np.ndarray:
    weights = np.ones(batch.cells.height)
    if "weight" in roles:
        weights = to_numbers(batch, roles["weight"])
        if (wrong := ~(weights >= 0)).any():
            raise batch.refuse(int(wrong.argmax()), roles["weight"], "must be a weight of 0 or more")
    if "rating" in roles and min_rating is not None:
        weights = weights * (to_numbers(batch, roles["rating"]) >= min_rating - 1e-7 * abs(min_rating))
    return np.minimum(weights, _HEAVIEST).astype(np.float32)


def read_data(events: Any, items: Any, users: Any, asked: ItemRoles, options: ReadOptions) -> ItemData:
    """`options` are for the events, and as far as they can be for the other two."""
    rows = read_events(events, options, asked.columns, asked.min_rating, asked.context)
    table = rows.batch.table
    if not rows.weight.any():
        why = "has no event with a user and an item" if not len(rows.weight) else "has no event that counts as liked"
        raise InputError(f"{table.name} {why}" + "; lower `min_rating`" * (asked.min_rating is not None))
    sides, tables = {}, [table]
    for role, source, (_, ids) in (("user", users, rows.users), ("item", items, rows.items)):
        side = Side.empty(FeatureCoder.empty())
        if source is not None:
            side, batch = _learn_side(role, source, asked, rows.roles[role], options.for_side_files())
            tables.append(batch.table)
            _check_overlap(role, side, ids, batch.table.name)
        sides[role] = side.including(ids)
    for name in (*asked.multi, *asked.categorical, *asked.ignore):
        if not any(each.find(name) for each in tables):
            raise InputError(f"no table has a column {name!r}; in {tables[-1].name}, {tables[-1].describe_columns()}")
    columns = table.require(asked.context)
    if unused := [repr(column) for column in table.columns if column not in rows.batch.cells.columns][:10]:
        notice(f"{table.name}: no use is made of {', '.join(unused)}; see `columns`, `min_rating` and `context`")
    if taken := [column for column in columns if column in (rows.roles["user"], rows.roles["item"])]:
        raise InputError(f"column {taken[0]!r} holds ids, so it cannot be in `context` too")
    context = FeatureCoder.learn(
        rows.batch, columns, asked, [name for name in columns if name == rows.roles.get("time")]
    )
    log = replace(rows.log(sides["user"], sides["item"]), context=context.rows(rows.batch) if context.size else None)
    return ItemData(sides["user"], sides["item"], log.ordered(), context, rows.roles, asked.min_rating, rows.dropped)


def extended(
    data: ItemData, events: Any, items: Any, users: Any, given: Mapping[str, str], options: ReadOptions
) -> tuple[ItemData, np.ndarray]:
    """The data with more events and new or replaced features; and the codes of the items that these touch."""
    sides, touched = {"user": data.users, "item": data.items}, [pl.Series(dtype=pl.String)]
    for role, source in (("user", users), ("item", items)):
        if source is not None:
            reading = options if events is None else options.for_side_files()
            batch, roles = _open_side(role, source, {role: data.roles[role], **given}, reading)
            sides[role] = _described(sides[role], batch, roles[role], roles.get("name"))
            touched += [required_ids(batch, roles[role])] * (role == "item")
    log = replace(data.log, shape=(len(sides["user"]), len(sides["item"])))
    if events is not None:
        rows = read_events(events, options, given, data.min_rating, usual=data.roles)
        sides = {"user": sides["user"].including(rows.users[1]), "item": sides["item"].including(rows.items[1])}
        log = log.followed_by(rows.log(sides["user"], sides["item"]))
        touched.append(rows.items[1])
    grown = replace(data, users=sides["user"], items=sides["item"], log=log)
    return grown, np.unique(grown.items.codes(pl.concat(touched)))


def _open_side(role: str, source: Any, given: Mapping[str, str], options: ReadOptions) -> tuple[Batch, dict[str, str]]:
    """The table's rows, once each."""
    table, roles = open_roles(source, options, given, [role], ["name"] * (role == "item"))
    batch = table.read()
    ids = required_ids(batch, roles[role])
    if ids.n_unique() < len(ids):
        batch = batch.filter(batch.cells.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy())
        if (again := ~required_ids(batch, roles[role]).is_first_distinct()).any():
            raise batch.refuse(again.arg_true()[0], roles[role], "is there twice, with different values")
    return batch, roles


def _learn_side(role: str, source: Any, asked: ItemRoles, usual: str, options: ReadOptions) -> tuple[Side, Batch]:
    batch, roles = _open_side(role, source, {**asked.columns, role: usual}, options)
    table = batch.table
    require_given(table, asked.columns, ["name"] * (role == "item"))
    split = {table.find(name) for name in asked.multi}
    unused = {roles[role], *map(table.find, asked.ignore)} | ({roles.get("name")} - split)
    coder = FeatureCoder.learn(batch, [column for column in table.columns if column not in unused], asked)
    return _described(Side.empty(coder), batch, roles[role], roles.get("name")), batch


def _described(side: Side, batch: Batch, ids: str, names: str | None) -> Side:
    shown = to_text(batch.cells.get_column(names)) if names else None
    return side.described(required_ids(batch, ids), side.coder.rows(batch), shown)


def _check_overlap(role: str, side: Side, ids: pl.Series, name: str) -> None:
    if (unlisted := side.codes(ids) < 0).any():
        example = ids[int(unlisted.argmax())]
        message = f"{name} lacks {unlisted.sum():,} of the events' {len(ids):,} {role}s, such as {example!r}"
        if unlisted.all():
            raise InputError(f"{message}; are the ids written alike in both?")
        (warn if unlisted.mean() > 0.5 else notice)(f"{message}; they have no features")
