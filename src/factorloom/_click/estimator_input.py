"""What scikit-learn passes to an estimator, as a source of rows."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from factorloom._click.encoding.sparse_encoder import SparseEncoder
from factorloom._click.encoding.sparse_sources import SparseMatrix
from factorloom._click.sources import Source, is_sparse_matrix
from factorloom._tables import Table, open_table
from factorloom.errors import InputError


def open_features(estimator: Any, features: Any, fitting: bool) -> Table:
    """Files and tables are matched by column name. Arrays are matched by position, with scikit-learn's checks."""
    if _has_names(features):
        table = Source.open(features).table
        if fitting and not isinstance(features, str | os.PathLike):
            estimator.n_features_in_, estimator.feature_names_in_ = len(table.columns), np.array(table.columns, object)
        return table
    if isinstance(features, list | tuple):
        mixed = any(isinstance(cell, str) for row in features if isinstance(row, list | tuple) for cell in row)
        features = np.array(features, object if mixed else None)
    array = check_array(features, accept_sparse="csr", dtype=None, ensure_all_finite=False, estimator=estimator)
    validate_data(estimator, array, reset=fitting, skip_check_array=True)
    model = None if fitting else vars(estimator).get("_model")
    if isinstance(model.encoder, SparseEncoder) if model else is_sparse_matrix(array):
        return SparseMatrix(csr_array(array), estimator.fields)
    array = array.toarray() if is_sparse_matrix(array) else array
    names = getattr(estimator, "feature_names_in_", None)
    return open_table(array if names is None else dict(zip(names, array.T, strict=True)))


def as_column(values: Any, name: str) -> np.ndarray:
    """Labels, weights or groups as a flat array."""
    if name != "y" and np.ndim(np.asarray(values)) != 1:
        raise InputError(f"{name} must have one value for each row")
    return column_or_1d(values, warn=True)


def with_columns(table: Table, columns: Mapping[str, np.ndarray | None]) -> tuple[Source, dict[str, str]]:
    """The table with further columns beside it, and the names that they got."""
    names, beside = {}, {}
    for wanted, values in columns.items():
        if values is not None:
            name = wanted
            while table.find(name) or name in beside:
                name += "'"
            names[wanted], beside[name] = name, open_table({name: values}).read().cells.to_series()
    return Source(table, beside), names


def _has_names(features: Any) -> bool:
    if isinstance(features, str | os.PathLike | Mapping | pl.LazyFrame) or hasattr(features, "column_names"):
        return True
    if isinstance(features, list | tuple):
        return bool(features) and isinstance(features[0], Mapping)
    return hasattr(features, "columns") and all(isinstance(name, str) for name in features.columns)
