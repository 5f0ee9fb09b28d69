"""What scikit-learn passes to an estimator, as a source of rows."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from factorloom._click.estimators.locks import lock_of
from factorloom._fm.data.sources import Source, is_sparse_matrix
from factorloom._fm.data.sparse_sources import SparseMatrix, SparseTable
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._tables import Table, open_table, to_text
from factorloom._tables.parquet import ParquetTable
from factorloom._tables.typed import MemoryTable
from factorloom.errors import InputError


class Validation(NamedTuple):
    """The rows to validate on, as they were passed."""

    X: Any
    y: Any = None
    groups: Any = None
    sample_weight: Any = None

    @classmethod
    def of(
        cls, valid: Any, X_val: Any, y_val: Any, groups_val: Any, sample_weight_val: Any
    ) -> "Validation | None":
        """From either of the two ways to pass them."""
        if X_val is not None:
            if valid is not None:
                raise InputError(
                    "give the rows to validate on once: as valid, or as X_val and y_val"
                )
            return cls(X_val, y_val, groups_val, sample_weight_val)
        if any(part is not None for part in (y_val, groups_val, sample_weight_val)):
            raise InputError("y_val, groups_val and sample_weight_val go with X_val")
        if valid is None:
            return None
        return cls(*valid[:3]) if isinstance(valid, tuple) else cls(valid)


def open_features(estimator: Any, features: Any, fitting: bool) -> Table:
    """Files and tables are matched by column name. Arrays are matched by position, with scikit-learn's checks."""
    if _has_names(features):
        return Source.open(features).table
    array = _as_array(estimator, features)
    model = None if fitting else outline_of(estimator)
    columns, names = (model.training.columns or [], feature_columns(model)) if model else ([], [])
    if (
        not names or array.shape[1] != len(columns) or columns == names
    ):  # The whole training table will do too.
        validate_data(estimator, array, reset=fitting, skip_check_array=True)
    if isinstance(model.encoder, SparseEncoder) if model else is_sparse_matrix(array):
        fits = (
            fitting or np.size(estimator.fields) == array.shape[1]
        )  # A loaded model takes a matrix of any width.
        return SparseMatrix(csr_array(array), estimator.fields if fits else None)
    return _by_position(array, names, columns)


def outline_of(estimator: Any) -> FittedModel | None:
    """An estimator's model, for its columns and classes alone: during `partial_fit` its weights may be out of date."""
    state = vars(estimator)
    model = state.get("_model")
    if model is not None:
        return model
    with lock_of(estimator):
        return (
            state["_continuation"].stream.learner.start
            if "_continuation" in state
            else state.get("_model")
        )


def open_validation(
    estimator: Any, features: Any, training: Table, sides: Sequence[str | None]
) -> Table:
    """An array is matched with the table being trained on, with or without its `sides`, such as the label."""
    if _has_names(features):
        return Source.open(features).table
    array = _as_array(estimator, features)
    if isinstance(training, SparseTable):
        validate_data(estimator, array, reset=False, skip_check_array=True)
        return SparseMatrix(csr_array(array), estimator.fields)
    hidden = {training.find(side) for side in sides if side}
    names = [column for column in training.columns if column not in hidden]
    if array.shape[1] not in (len(names), len(training.columns)):
        raise InputError(f"valid has {array.shape[1]:,} features, but X has {len(names):,}")
    return _by_position(array, names, training.columns)


def _as_array(estimator: Any, features: Any) -> Any:
    if isinstance(features, list | tuple):
        mixed = any(
            isinstance(cell, str)
            for row in features
            if isinstance(row, list | tuple)
            for cell in row
        )
        features = np.array(features, object if mixed else None)
    return check_array(
        features, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator
    )


def _by_position(array: Any, features: Sequence[str], columns: Sequence[str]) -> Table:
    array = array.toarray() if is_sparse_matrix(array) else array
    names = columns if features and array.shape[1] == len(columns) else features
    return open_table(array if are_positions(names) else dict(zip(names, array.T, strict=True)))


def feature_columns(model: FittedModel) -> list[str]:
    """The columns of the training table in order, less the label, weights, impressions and groups."""
    if not isinstance(model.encoder, TableEncoder):
        return []
    target = model.target
    sides = {target.label, target.weight, target.impressions, target.group} - set(
        model.encoder.columns
    )
    return [column for column in model.training.columns or () if column not in sides]


def are_positions(columns: Sequence[str]) -> bool:
    """Whether these are the names that the columns of an array get."""
    return all(column == f"x{position}" for position, column in enumerate(columns))


def as_column(values: Any, name: str) -> np.ndarray:
    """Labels, weights or groups as a flat array."""
    if isinstance(values, pl.Series) and values.dtype.is_integer() and not values.has_nulls():
        return values.to_numpy()
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iuf":
        return values
    if name != "y" and np.ndim(np.asarray(values)) != 1:
        raise InputError(f"{name} must have one value for each row")
    return column_or_1d(values, warn=True)


def as_cells(values: np.ndarray) -> pl.Series:
    return open_table({"values": values}).read().cells.to_series()


def unused_name(wanted: str, table: Table, taken: Sequence[str]) -> str:
    while table.find(wanted) or wanted in taken:
        wanted += "'"
    return wanted


def holds(table: Table, column: str, values: np.ndarray) -> bool:
    """Whether a column has just these values."""
    return to_text(table.read([column]).cells.get_column(column)).equals(to_text(as_cells(values)))


def texts_in(table: Table, column: str) -> list[str]:
    """The distinct values of a column that is stored as text. In a CSV file, nothing tells text from numbers."""
    if not isinstance(table, MemoryTable | ParquetTable):
        return []
    cells = table.read([column]).cells.get_column(column)
    return [cell for cell in cells.unique(maintain_order=True) if isinstance(cell, str)]


def is_file(table: Table) -> bool:
    return not isinstance(table, MemoryTable | SparseMatrix)


def _has_names(features: Any) -> bool:
    if isinstance(features, str | os.PathLike | Table | Mapping | pl.LazyFrame) or hasattr(
        features, "column_names"
    ):
        return True
    if isinstance(features, list | tuple):
        return bool(features) and isinstance(features[0], Mapping)
    return hasattr(features, "columns") and all(isinstance(name, str) for name in features.columns)
