"""Reading `y`, and finding the classes of a classifier."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.utils.multiclass import type_of_target

from factorloom._click.estimators.inputs import as_cells, as_column
from factorloom._click.estimators.state import EstimatorState
from factorloom._fm.data.labels import MAX_CLASSES, ordered_classes, spelled_as
from factorloom._fm.data.target import Target
from factorloom._tables import Table
from factorloom._tables.parquet import ParquetTable
from factorloom._tables.typed import MemoryTable
from factorloom.errors import InputError


class Labels(NamedTuple):
    cells: pl.Series
    classes: np.ndarray | None = None


def has_class_labels(estimator: EstimatorState) -> bool:
    """With `impressions`, even a classifier's labels are counts."""
    return estimator._task == "classification" and not estimator.impressions


def read_labels(estimator: EstimatorState, y: Any) -> Labels:
    """Return `y` as a column, and for a classifier the classes in it."""
    return _read_flat_labels(estimator, as_column(y, "y"))


def read_later_labels(estimator: EstimatorState, y: Any) -> pl.Series:
    """Read `y` quickly for a model whose classes are known. Training refuses any other class."""
    labels = as_column(y, "y")
    if has_class_labels(estimator) and labels.dtype.kind in "iu":
        return pl.Series(labels)
    return _read_flat_labels(estimator, labels).cells


def _read_flat_labels(estimator: EstimatorState, labels: np.ndarray) -> Labels:
    if not has_class_labels(estimator):
        return Labels(as_cells(labels))
    target_type = type_of_target(labels, input_name="y", raise_unknown=True)
    if target_type not in ("binary", "multiclass"):
        raise InputError(f"Unknown label type: {target_type}. For a quantity, use a regressor.")
    classes, codes = np.unique(labels, return_inverse=True)
    names = pl.Series([str(label) for label in classes.tolist()], dtype=pl.String)
    return Labels(names.gather(codes), classes)


def classes_in_order(classes: Any, positive: Any) -> tuple[Any, ...]:
    classes = np.unique(classes).tolist()
    if len(classes) < 2:
        raise InputError(f"y must hold two classes or more, and not one class; found {classes}")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y holds {len(classes):,} classes, and the limit is {MAX_CLASSES}; "
            "for a quantity, use a regressor"
        )
    return tuple(ordered_classes(classes, positive))


def with_stored_classes(target: Target, table: Table) -> Target:
    """Return the target with its classes spelled as in a label column of text.

    Then a column of "0" and "1" is predicted as text. A CSV file cannot tell text from numbers.
    """
    if not isinstance(table, MemoryTable | ParquetTable):
        return target
    cells = table.read([target.label]).cells.get_column(target.label)
    texts = [cell for cell in cells.unique(maintain_order=True) if isinstance(cell, str)]
    return dataclasses.replace(target, classes=spelled_as(target.classes, texts))
