"""Opening the arrays, data frames and files that are passed to an estimator as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from factorloom._click.estimators.state import EstimatorState, are_array_columns, feature_columns
from factorloom._fm.data.sources import Source, is_sparse_matrix
from factorloom._fm.data.sparse_sources import SparseMatrix, SparseTable
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._runtime.inputs import names_files
from factorloom._tables import Table, open_table
from factorloom.errors import InputError


def open_training_features(estimator: EstimatorState, X: Any) -> Table:
    """Open `X` for a new fit."""
    if _has_column_names(X):
        return Source.open(X).table
    array = _as_array(estimator, X)
    validate_data(estimator, array, reset=True, skip_check_array=True)
    if is_sparse_matrix(array):
        return SparseMatrix(csr_array(array), estimator.fields)
    return open_table(array)


def open_features(estimator: EstimatorState, X: Any) -> Table:
    """Open `X` for a fitted estimator. Tables are matched by column name, and arrays by position.

    An array may hold the features alone, or all the columns of the training table.
    """
    if _has_column_names(X):
        return Source.open(X).table
    array = _as_array(estimator, X)
    model = estimator._model_schema()
    assert model
    all_columns = model.training.columns or []
    features = feature_columns(model)
    has_extra_columns = 0 < len(features) < len(all_columns) == array.shape[1]
    if not has_extra_columns:
        validate_data(estimator, array, reset=False, skip_check_array=True)
    if isinstance(model.encoder, SparseEncoder):
        # A loaded model takes a matrix of any width, which `fields` then does not describe.
        fields = estimator.fields if np.size(estimator.fields) == array.shape[1] else None
        return SparseMatrix(csr_array(array), fields)
    return _name_columns(array, all_columns if has_extra_columns else features)


def open_validation_features(
    estimator: EstimatorState, X: Any, training: Table, target_columns: Sequence[str]
) -> Table:
    """Open validation rows. An array may or may not have the training table's `target_columns`."""
    if _has_column_names(X):
        return Source.open(X).table
    array = _as_array(estimator, X)
    if isinstance(training, SparseTable):
        validate_data(estimator, array, reset=False, skip_check_array=True)
        return SparseMatrix(csr_array(array), estimator.fields)
    not_features = {training.find(column) for column in target_columns}
    features = [column for column in training.columns if column not in not_features]
    for names in (training.columns, features):
        if array.shape[1] == len(names):
            return _name_columns(array, names)
    raise InputError(f"valid has {array.shape[1]:,} features, but X has {len(features):,}")


def as_column(values: Any, name: str) -> np.ndarray:
    """Return labels, weights or groups as a flat array."""
    # The first two cases avoid scikit-learn's checks, which are slow beside a small batch.
    if isinstance(values, pl.Series) and values.dtype.is_integer() and not values.has_nulls():
        return values.to_numpy()
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iuf":
        return values
    if name != "y" and np.ndim(np.asarray(values)) != 1:
        raise InputError(f"{name} must have one value for each row")
    return column_or_1d(values, warn=True)


def as_cells(values: np.ndarray) -> pl.Series:
    """Return an array as it would be read from a column of a table."""
    return open_table({"values": values}).read().cells.to_series()


def unused_name(wanted: str, table: Table, taken: Sequence[str]) -> str:
    """Return `wanted`, with as many apostrophes as it needs to be a new column name."""
    while table.find(wanted) or wanted in taken:
        wanted += "'"
    return wanted


def _has_column_names(X: Any) -> bool:
    if names_files(X) or isinstance(X, Table | Mapping | pl.LazyFrame):
        return True
    if hasattr(X, "column_names"):  # an Arrow table
        return True
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], Mapping)
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def _as_array(estimator: EstimatorState, X: Any) -> Any:
    if isinstance(X, list | tuple):
        # NumPy would turn the numbers into text too, unless it is asked for objects.
        X = np.array(X, object if any(map(_has_text, X)) else None)
    return check_array(
        X, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator
    )


def _has_text(row: Any) -> bool:
    return isinstance(row, list | tuple) and any(isinstance(cell, str) for cell in row)


def _name_columns(array: Any, names: Sequence[str]) -> Table:
    if is_sparse_matrix(array):
        array = array.toarray()
    if are_array_columns(names):
        return open_table(array)
    return open_table(dict(zip(names, array.T, strict=True)))
