"""Read the tables of items and of users. Each row has an id, features and perhaps a name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._items.data.dataset import Side
from factorloom._items.data.features import FeatureCoder
from factorloom._items.data.schemas import SIDE_TABLES
from factorloom._items.data.words import is_short_text
from factorloom._items.params import ItemRoles
from factorloom._recommend.columns import AVAILABLE, CatalogColumns
from factorloom._recommend.reading.cells import required_ids
from factorloom._runtime.messages import notice, warn
from factorloom._tables import Batch, ReadOptions, name_key, to_text
from factorloom._tables.roles import ColumnRoles, describe_roles, require_given, unused_columns
from factorloom.errors import InputError

_MANY_RESPELLED_IDS = 5


def side_options(options: ReadOptions) -> ReadOptions:
    """Return the events' options as they apply to a side table. `header=False` reaches it too."""
    return replace(options.for_side_files(), header=False if options.header is False else None)


class SideRows(NamedTuple):
    """A table of users or items, with each id once."""

    batch: Batch
    roles: ColumnRoles
    ids: pl.Series


def read_side(
    role: str, source: Any, given: Mapping[str, str], fitted: ColumnRoles, options: ReadOptions
) -> SideRows:
    """Read a table of users or items. `fitted` has its columns at the fit, if it is a later one."""
    schema = SIDE_TABLES[role]
    source = schema.open_if_it_has_header(source, options, {**fitted, **given})
    table, roles = schema.open_roles(source, options, given, fitted)
    if "name" in schema.names:
        require_given(table, given, ["name"])
    notice(describe_roles(table, roles))
    batch = _without_repeated_rows(table.read(), roles[role])
    return SideRows(batch, roles, required_ids(batch, roles[role]))


def learn_side(role: str, rows: SideRows, asked: ItemRoles) -> Side:
    """Learn the features of a fit's users or items. Whether an item is available is none."""
    batch, roles, _ = rows
    table = batch.table
    ignored = {table.find(name) or roles.get(name) for name in asked.ignore}
    ignored |= {roles[role], table.find(AVAILABLE) if role == "item" else None}
    columns = [name for name in table.columns if name not in ignored]
    texts = _text_columns(batch, columns, roles, asked) if role == "item" else []
    coder = FeatureCoder.learn(batch, columns, asked, texts=texts)
    return _with_rows(replace(Side.empty(coder), roles=roles, columns=tuple(table.columns)), rows)


def update_side(side: Side, role: str, rows: SideRows) -> tuple[Side, np.ndarray]:
    """Add or replace the rows of a later table. Also return the codes whose features it sets."""
    table = rows.batch.table
    known_keys = {name_key(column) for column in (*side.columns, *side.coder.columns, AVAILABLE)}
    others = unused_columns(table, rows.roles.values())
    new = [repr(column) for column in others if name_key(column) not in known_keys]
    if new:
        rules = ". Rules can use any column at once" if role == "item" else ""
        warn(
            f"{table.name}: the scores ignored {', '.join(new)}, which the model was fitted "
            f"without; fit again to add features{rules}"
        )
    absent = [repr(column) for column in side.coder.columns if not table.find(column)]
    if absent:
        notice(
            f"{table.name} lacks {', '.join(absent)}: known {role}s keep their values, "
            "and new ones have none"
        )
    updated = _with_rows(side, rows)
    codes = updated.codes(rows.ids)
    has_features = len(absent) < len(side.coder.columns) or "name" in rows.roles
    return updated, codes if has_features else codes[codes >= len(side)]


def catalog_columns(side: Side, rows: SideRows) -> CatalogColumns:
    """Return a table of items as the rules will see it."""
    find = rows.batch.table.find
    fields = side.coder.encoder.fields
    separators = {find(field.column) or "": field.separator for field in fields if field.separator}
    return CatalogColumns.read(rows.batch, rows.roles["item"], separators)


def check_overlap(side: Side, role: str, event_ids: pl.Series, table_name: str) -> None:
    """At a fit, check that a side table describes the users or items of the events."""
    is_unlisted = side.codes(event_ids) < 0
    if not is_unlisted.any():
        return
    example = event_ids[int(is_unlisted.argmax())]
    problem = (
        f"{table_name} lacks {is_unlisted.sum():,} of the events' {len(event_ids):,} {role}s, "
        f"such as {example!r}"
    )
    if is_unlisted.all():
        raise InputError(f"{problem}; are the ids written alike in both?")
    check_spelling(side, role, event_ids, "the events")
    report = warn if is_unlisted.mean() > 0.5 else notice
    report(f"{problem}; they have no features")


def check_spelling(side: Side, role: str, ids: pl.Series, table_name: str) -> None:
    """Refuse new ids that are mostly known ones in another case or with other leading zeros."""
    is_known = side.codes(ids) >= 0
    new_ids = ids.filter(~is_known).drop_nulls()
    if new_ids.is_empty():
        return
    known_folded = fold_ids(side.ids)
    respelled = new_ids.filter(fold_ids(new_ids).is_in(known_folded.implode()))
    if respelled.is_empty():
        return
    example = respelled[0]
    twin = side.ids.filter(known_folded == fold_ids(respelled)[0])[0]
    problem = (
        f"{table_name}: {len(respelled):,} {role} id(s) differ from known ones only in letter "
        f"case or leading zeros, such as {example!r} and {twin!r}"
    )
    only_zeros_differ = example.lower() != twin.lower()
    could_be_distinct = (
        only_zeros_differ or _mixes_cases(side.ids) or known_folded.n_unique() < len(side)
    )
    is_mistake = len(respelled) >= _MANY_RESPELLED_IDS or not could_be_distinct
    if is_mistake and len(respelled) > is_known.sum():
        raise InputError(f"{problem}; are the ids written alike in both?")
    warn(f"{problem}; they are taken to be other {role}s")


def fold_ids(ids: pl.Series) -> pl.Series:
    """Return ids without the differences of case and leading zeros."""
    return ids.str.to_lowercase().str.strip_chars_start("0")


def _mixes_cases(ids: pl.Series) -> bool:
    """Return whether the ids use letters of both cases, which suggests that case matters."""
    return bool(ids.str.contains(r"\p{Lu}").any() and ids.str.contains(r"\p{Ll}").any())


def _text_columns(
    batch: Batch, columns: list[str], roles: ColumnRoles, asked: ItemRoles
) -> list[str]:
    """Return the columns that are used as words: the name, and any other short free text."""
    declared = {batch.table.find(name) for name in (*asked.multi, *asked.categorical)}
    undeclared = [column for column in columns if column not in declared]
    return [
        column
        for column in undeclared
        if column == roles.get("name") or is_short_text(batch.cells[column])
    ]


def _without_repeated_rows(batch: Batch, id_column: str) -> Batch:
    """Drop exact copies of a row, and refuse an id that has two different rows."""
    ids = required_ids(batch, id_column)
    if ids.n_unique() == len(ids):
        return batch
    is_first_copy = batch.cells.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    batch = batch.filter(is_first_copy.to_numpy())
    is_repeated = ~required_ids(batch, id_column).is_first_distinct()
    if is_repeated.any():
        row = is_repeated.arg_true()[0]
        raise batch.refuse(row, id_column, "is there twice, with different values")
    return batch


def _with_rows(side: Side, rows: SideRows) -> Side:
    """Add or replace rows. Each id keeps its features from any column that the batch lacks."""
    batch, roles, ids = rows
    side = side.including(ids)
    codes = side.codes(ids)
    kept_features = side.coder.of_absent_columns(side.features[codes], batch.table)
    side = side.with_features(codes, side.coder.rows(batch) + kept_features)
    if "name" not in roles:
        return side
    return side.with_names(codes, to_text(batch.cells.get_column(roles["name"])))
