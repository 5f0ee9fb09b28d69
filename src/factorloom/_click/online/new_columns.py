"""Columns that a later table has, but the first one did not.

A new column is used only if the user gives it a role, since every later prediction will need it.
"""

import dataclasses

from factorloom._click.online.changing_fields import infer_fields, replace_fields
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.fields import CategoryField, Field, is_scalar_number
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.params import ClickColumns
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables import Table, name_key
from factorloom.errors import InputError

_LEFT_OUT_REASON = "new since the first fit"


def add_new_columns(
    model: FittedModel, source: Source, declared: ClickColumns, target_columns: list[str]
) -> FittedModel:
    """Return the model with fields for the new columns that have a role, and warn of the others.

    `target_columns` are those of the labels, the weights and the groups.
    """
    encoder = model.encoder
    if not isinstance(encoder, TableEncoder) or not model.training.columns:
        return model
    _refuse_ignoring_features(encoder, declared)
    table = source.table
    in_use = {table.find(column) for column in encoder.columns} | set(target_columns)
    wanted = {table.find(name) for name in declared.features} - in_use
    new_columns = [column for column in table.columns if column in wanted]

    model = _leave_out_unknown(model, source, [*declared.ignore, *target_columns, *new_columns])
    fields = _new_fields(table, new_columns, declared, model.training.settings["min_count"])
    if not fields:
        return model
    model = replace_fields(model, encoder.fields + fields)
    model.backlog = model.backlog.copy()
    for field in fields:
        if is_scalar_number(field):  # Its bins are refitted as more cells arrive.
            model.backlog.open_columns[field.column] = {}
    return model


def _refuse_ignoring_features(encoder: TableEncoder, declared: ClickColumns) -> None:
    feature_keys = {name_key(column) for column in encoder.columns}
    for name in declared.ignore:
        if name_key(name) in feature_keys:
            raise InputError(
                Message(
                    "the model learns from column {name!r}, which `ignore` cannot change; "
                    "fit a new model",
                    name=name,
                )
            )


def _leave_out_unknown(model: FittedModel, source: Source, expected: list[str]) -> FittedModel:
    """Warn of columns that nothing accounts for. They are recorded, so that it happens once."""
    record = model.training
    known = {name_key(name) for name in [*(record.columns or []), *record.left_out, *expected]}
    unknown = [column for column in source.table.columns if name_key(column) not in known]
    if not unknown:
        return model
    warn(
        Message(
            "{source}: the model has no column {columns}. To add one, name it in "
            "`categorical`, `numeric`, `dates`, `text`, `vectors` or `multi`",
            source=source.name,
            columns=", ".join(map(repr, unknown[:20])),
        )
    )
    left_out = record.left_out | dict.fromkeys(unknown, _LEFT_OUT_REASON)
    return dataclasses.replace(model, training=dataclasses.replace(record, left_out=left_out))


def _new_fields(
    table: Table, columns: list[str], declared: ClickColumns, min_count: int
) -> list[Field]:
    """Infer the fields of these columns from the table's first batch."""
    first_batch = next(table.batches(columns), None) if columns else None
    if not first_batch:
        return []

    def is_new(name: str) -> bool:
        return table.find(name) in columns

    roles = ClickColumns(
        categorical=list(filter(is_new, declared.categorical)),
        numeric=list(filter(is_new, declared.numeric)),
        dates=list(filter(is_new, declared.dates)),
        text=list(filter(is_new, declared.text)),
        vectors=list(filter(is_new, declared.vectors)),
        multi={name: separator for name, separator in declared.multi.items() if is_new(name)},
    )
    return [
        _without_values(field) for field in infer_fields(first_batch, columns, roles, min_count)
    ]


def _without_values(field: Field) -> Field:
    """A category field starts empty. Its values are then added like any other new values."""
    if isinstance(field, CategoryField):
        return type(field)(field.column, separator=field.separator)
    return field
