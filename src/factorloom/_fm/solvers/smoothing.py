"""Smoothing the weights of a numeric column's bins, since neighbouring values should act alike."""

from typing import NamedTuple

import numpy as np

from factorloom._fm.data.dataset import ExampleTotals
from factorloom._fm.encoding.fields import FIRST, NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import Encoder
from factorloom._fm.models.weights import Weights
from factorloom._fm.training_data import MIN_ROWS_FOR_HOLDOUT

_MAX_FEATURES = 500  # in a column that is smoothed
_MAX_STRENGTH = 400.0  # It takes about this many rows of evidence to keep two neighbours apart.


class _SmoothedColumn(NamedTuple):
    features: np.ndarray  # by rising value
    matrix: np.ndarray  # It maps their weights to the smoothed ones.


class Smoother:
    """Draws neighbouring weights together when it is called, which is after each epoch.

    It solves (counts + strength × Laplacian) new = counts × old, so frequent values hardly move.
    """

    def __init__(self, encoder: Encoder, rows: ExampleTotals) -> None:
        self._columns: list[_SmoothedColumn] = []
        if rows.size < MIN_ROWS_FOR_HOLDOUT or not isinstance(encoder, TableEncoder):
            return
        strength = min(_MAX_STRENGTH, rows.size / 8)
        for field, start in zip(encoder.fields, encoder.field_starts, strict=False):
            if not (isinstance(field, NumberField) and field.is_quantity):
                continue
            features = start + _features_by_value(field)
            features = features[rows.counts[features] > 0]
            if 2 < len(features) <= _MAX_FEATURES:
                matrix = _smoothing_matrix(rows.counts[features], strength)
                self._columns.append(_SmoothedColumn(features, matrix))

    def __call__(self, weights: Weights) -> None:
        for features, matrix in self._columns:
            weights.linear[features] = matrix @ weights.linear[features]
            if weights.shape.factors:
                weights.factors[features] = np.tensordot(matrix, weights.factors[features], 1)


def _smoothing_matrix(counts: np.ndarray, strength: float) -> np.ndarray:
    differences = np.diff(np.eye(len(counts)), axis=0)
    evidence = np.diag(counts)
    return np.linalg.solve(evidence + strength * differences.T @ differences, evidence)


def _features_by_value(field: NumberField) -> np.ndarray:
    """Return the features of a field's bins and of its frequent values, by rising value."""
    edges = field.edges
    if edges.size:
        # An outer bin is placed at its edge, since all values beyond that may be frequent ones.
        bins = np.concatenate([edges[:1], edges[:-1] / 2 + edges[1:] / 2, edges[-1:]])
    else:
        bins = np.array([-np.inf])
    return FIRST + np.argsort(np.concatenate([bins, field.frequent]), kind="stable")
