"""Reading the tables of items and of users: an id in each row, with features and perhaps a name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from factorloom._items.data.columns import keeping_header, open_roles, require_given, required_ids
from factorloom._items.data.dataset import Side
from factorloom._items.data.features import FeatureCoder
from factorloom._items.params import ItemRoles
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, ReadOptions, Table, name_key, to_text
from factorloom.errors import InputError

_FEW_IDS = 5


def learn_side(
    role: str, source: Any, asked: ItemRoles, id_column: str, options: ReadOptions
) -> tuple[Side, Table]:
    """The users or items of a fit. `id_column` is that of the events."""
    batch, roles = _read(role, source, {**asked.columns, role: id_column}, {}, options)
    table = batch.table
    not_features = {roles[role], *map(table.find, asked.ignore)}
    if "name" in roles and roles["name"] not in map(table.find, asked.multi):
        not_features.add(roles["name"])
    coder = FeatureCoder.learn(
        batch, [column for column in table.columns if column not in not_features], asked
    )
    side = replace(Side.empty(coder), roles=roles, columns=tuple(table.columns))
    return _with_rows(side, batch, roles[role], roles.get("name")), table


def update_side(
    side: Side, role: str, source: Any, given: Mapping[str, str], options: ReadOptions
) -> tuple[Side, pl.Series]:
    """The side with the table's rows added or replaced, and their ids."""
    batch, roles = _read(role, source, given, side.roles, options)
    table = batch.table
    ids = required_ids(batch, roles[role])
    check_spelling(side, role, ids, table.name)

    expected = {
        name_key(column) for column in (*side.columns, *side.coder.columns, *roles.values())
    }
    new = [repr(column) for column in table.columns if name_key(column) not in expected]
    if new:
        warn(
            f"{table.name}: ignored {', '.join(new)}, which the model was fitted without; fit again to add features"
        )
    absent = [repr(column) for column in side.coder.columns if not table.find(column)]
    if absent:
        notice(
            f"{table.name} lacks {', '.join(absent)}: known {role}s keep their values, and new ones have none"
        )
    return _with_rows(side, batch, roles[role], roles.get("name")), ids


def check_overlap(side: Side, role: str, event_ids: pl.Series, name: str) -> None:
    """At a fit: the table must describe the users or items of the events."""
    unlisted = side.codes(event_ids) < 0
    if not unlisted.any():
        return
    example = event_ids[int(unlisted.argmax())]
    message = f"{name} lacks {unlisted.sum():,} of the events' {len(event_ids):,} {role}s, such as {example!r}"
    if unlisted.all():
        raise InputError(f"{message}; are the ids written alike in both?")
    check_spelling(side, role, event_ids, "the events")
    (warn if unlisted.mean() > 0.5 else notice)(f"{message}; they have no features")


def check_spelling(side: Side, role: str, ids: pl.Series, name: str) -> None:
    """Refuse new ids that are mostly known ones in another letter case, or with other leading zeros."""
    is_known = side.codes(ids) >= 0
    new = ids.filter(~is_known).drop_nulls()
    if new.is_empty():
        return
    folded_known = _folded(side.ids)
    respelled = new.filter(_folded(new).is_in(folded_known.implode()))
    if respelled.is_empty():
        return
    twin = side.ids.filter(folded_known == _folded(respelled)[0])[0]
    message = (
        f"{name}: {len(respelled):,} {role} id(s) differ from known ones only in letter case or leading zeros, "
        f"such as {respelled[0]!r} and {twin!r}"
    )
    # A few may well be ids of their own, if the known ids have such twins too, or if only their zeros differ.
    could_be_distinct = folded_known.n_unique() < len(side) or respelled[0].lower() != twin.lower()
    if len(respelled) > is_known.sum() and (len(respelled) >= _FEW_IDS or not could_be_distinct):
        raise InputError(f"{message}; are the ids written alike in both?")
    warn(f"{message}; they are taken to be other {role}s")


def _folded(ids: pl.Series) -> pl.Series:
    return ids.str.to_lowercase().str.strip_chars_start("0")


def _read(
    role: str, source: Any, given: Mapping[str, str], usual: Mapping[str, str], options: ReadOptions
) -> tuple[Batch, dict[str, str]]:
    """The table's rows, once each, and its roles."""
    optional = ["name"] if role == "item" else []
    source = keeping_header(source, options, {**usual, **given}, [role])
    table, roles = open_roles(source, options, given, [role], optional, usual)
    require_given(table, given, optional)
    notice(f"{table.name}: {', '.join(f'{role} = {column}' for role, column in roles.items())}")
    batch = table.read()
    ids = required_ids(batch, roles[role])
    if ids.n_unique() < len(ids):
        batch = batch.filter(
            batch.cells.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
        )
        repeated = ~required_ids(batch, roles[role]).is_first_distinct()
        if repeated.any():
            raise batch.refuse(
                repeated.arg_true()[0], roles[role], "is there twice, with different values"
            )
    return batch, roles


def _with_rows(side: Side, batch: Batch, id_column: str, name_column: str | None) -> Side:
    """For a column that the batch lacks, each id keeps the features that it has."""
    ids = required_ids(batch, id_column)
    side = side.including(ids)
    kept = side.coder.of_absent_columns(side.features[side.codes(ids)], batch.table)
    names = to_text(batch.cells.get_column(name_column)) if name_column else None
    return side.described(ids, side.coder.rows(batch) + kept, names)
