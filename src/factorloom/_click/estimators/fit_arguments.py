"""From the arguments of `fit` to a source of rows, and the role of each of its columns.

`y`, `sample_weight` and `groups` become extra columns of the source. After that, training treats
arrays just as it treats a file that holds its own labels.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from factorloom._click.estimators.inputs import (
    as_cells,
    as_column,
    open_features,
    open_training_features,
    open_validation_features,
    unused_name,
)
from factorloom._click.estimators.labels import (
    classes_in_order,
    has_class_labels,
    read_labels,
)
from factorloom._click.estimators.state import EstimatorState
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_sources import SparseTable
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.params import COLUMN_LISTS, ClickColumns
from factorloom._runtime.inputs import names_files
from factorloom._runtime.messages import warn
from factorloom._tables import Table, to_text
from factorloom.errors import InputError


class LabelledData(NamedTuple):
    """Rows to train or to validate on, as the user passed them."""

    X: Any
    y: Any = None
    groups: Any = None
    sample_weight: Any = None


def validation_data(valid: Any, val_arguments: LabelledData) -> LabelledData | None:
    """Return the rows to validate on, which are given as `valid`, or as `X_val` and its fellows."""
    if val_arguments.X is not None:
        if valid is not None:
            raise InputError("give the rows to validate on once: as valid, or as X_val and y_val")
        return val_arguments
    if any(argument is not None for argument in val_arguments):
        raise InputError("y_val, groups_val and sample_weight_val go with X_val")
    if valid is None:
        return None
    return LabelledData(*valid[:3]) if isinstance(valid, tuple) else LabelledData(valid)


def require_labels(estimator: EstimatorState, data: LabelledData) -> None:
    """Only a file may leave it to us to find the label column."""
    is_file = names_files(data.X) or isinstance(data.X, Table)
    if data.y is None and not estimator.label and not is_file:
        raise InputError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None"
        )


def read_first_data(
    estimator: EstimatorState, data: LabelledData, classes: Any = None
) -> tuple[Source, ClickColumns]:
    """Read the rows for a new model. `classes` replaces those that are found in `y`."""
    table = open_training_features(estimator, data.X)
    extra = weights_and_groups(data)
    if data.y is not None:
        labels = read_labels(estimator, data.y)
        extra["label"] = labels.cells
        classes = labels.classes if classes is None else classes
    columns = _columns_for_first_fit(estimator, table)
    if classes is not None and has_class_labels(estimator):
        classes = classes_in_order(classes, estimator.positive)
        columns = dataclasses.replace(columns, classes=classes)
    return _attach(table, extra, columns, data.y, model=None)


def read_later_data(estimator: EstimatorState, data: LabelledData) -> tuple[Source, ClickColumns]:
    """Read more rows for a fitted estimator."""
    table = open_features(estimator, data.X)
    extra = weights_and_groups(data)
    if data.y is not None:
        extra["label"] = read_labels(estimator, data.y).cells
    columns = _columns_for_later_fit(estimator, table)
    return _attach(table, extra, columns, data.y, estimator._model)


def read_validation_data(
    estimator: EstimatorState, data: LabelledData, training: Table, columns: ClickColumns
) -> Source:
    """Read the rows to validate on, with the same column names as the training rows."""
    target_columns = [columns.label, columns.weight, columns.impressions, columns.group]
    table = open_validation_features(
        estimator, data.X, training, [name for name in target_columns if name]
    )
    extra = {}
    if data.y is not None and columns.label:
        extra[columns.label] = read_labels(estimator, data.y).cells
    if data.groups is not None and columns.group:
        extra[columns.group] = as_cells(as_column(data.groups, "groups"))
    if data.sample_weight is not None:
        if not columns.weight:
            raise InputError("sample_weight_val needs weights for the training rows too")
        extra[columns.weight] = as_cells(as_column(data.sample_weight, "sample_weight_val"))
    if isinstance(table, SparseTable):  # Sparse text always has its own labels.
        extra = {name: cells for name, cells in extra.items() if name not in table.columns}
    return Source(table, extra)


def weights_and_groups(data: LabelledData) -> dict[str, pl.Series]:
    """Return those that were passed, by their roles."""
    extra = {}
    if data.sample_weight is not None:
        extra["weight"] = as_cells(as_column(data.sample_weight, "weight"))
    if data.groups is not None:
        extra["group"] = as_cells(as_column(data.groups, "group"))
    return extra


def by_column_name(by_role: dict[str, pl.Series], columns: ClickColumns) -> dict[str, pl.Series]:
    return {getattr(columns, role): cells for role, cells in by_role.items()}


def _columns_for_first_fit(estimator: EstimatorState, table: Table) -> ClickColumns:
    """Return the roles that the parameters give. A parameter may name a column by its position."""

    def name_of(column: str | int) -> str:
        return str(column) if isinstance(column, str) else table.columns[column]

    given = _column_parameters(estimator)
    for role in COLUMN_LISTS:
        given[role] = [name_of(column) for column in given[role]]
    given["multi"] = {name_of(column): separator for column, separator in given["multi"].items()}
    return ClickColumns.of(given)


def _columns_for_later_fit(estimator: EstimatorState, table: Table) -> ClickColumns:
    """Return the roles of those columns that a later table has by name.

    The parameters still describe the first table, whose positions and hold-out no longer apply.
    """

    def is_in_table(column: str | int) -> bool:
        return isinstance(column, str) and bool(table.find(column))

    given = _column_parameters(estimator)
    for role in COLUMN_LISTS:
        given[role] = [column for column in given[role] if is_in_table(column)]
    given["multi"] = {
        column: separator for column, separator in given["multi"].items() if is_in_table(column)
    }
    given["holdout"] = None
    return ClickColumns.of(given)


def _column_parameters(estimator: EstimatorState) -> dict[str, Any]:
    given = estimator.get_params()
    for role in COLUMN_LISTS:
        given[role] = _as_list(given[role])
    # `fields` has already been given to the matrix that it describes.
    given |= {"multi": given["multi"] or {}, "fields": None}
    return given | {"task": estimator._task, "needs_classes": True}


def _as_list(columns: Any) -> Sequence[str | int]:
    if columns is None:
        return []
    return [columns] if isinstance(columns, str | int) else columns


def _attach(
    table: Table,
    extra: dict[str, pl.Series],
    columns: ClickColumns,
    y: Any,
    model: FittedModel | None,
) -> tuple[Source, ClickColumns]:
    """Add the extra columns, given by role, to the table under names that hide no feature."""
    names: dict[str, Any] = {}
    for role in extra:
        name = getattr(columns, role)
        if not name and model:
            name = getattr(model.target, role)
        wanted = name or _default_name(role, y)
        column = _replaceable_column(table, wanted, role, columns, model)
        if column and name:  # The argument takes the place of the column that has its role.
            names[role] = column
        elif column and role == "label" and _has_values(table, column, np.ravel(y)):
            warn(f"column {column!r} of X is y itself, so it is not used as a feature")
            names[role] = column
        else:
            names[role] = unused_name(wanted, table, list(names.values()))
    columns = dataclasses.replace(columns, **names)
    return Source(table, by_column_name(extra, columns)), columns


def _default_name(role: str, y: Any) -> str:
    series_name = getattr(y, "name", None)
    if role == "label" and isinstance(series_name, str) and series_name:
        return series_name
    return role


def _replaceable_column(
    table: Table, name: str, role: str, columns: ClickColumns, model: FittedModel | None
) -> str | None:
    """Return the table's column of this name, unless it is a feature."""
    if isinstance(table, SparseTable):
        return None
    column = table.find(name)
    if model and isinstance(model.encoder, TableEncoder) and column in model.encoder.columns:
        return None
    if role != "label" and column in map(table.find, columns.features):
        return None
    return column


def _has_values(table: Table, column: str, values: np.ndarray) -> bool:
    cells = table.read([column]).cells.get_column(column)
    return to_text(cells).equals(to_text(as_cells(values)))
