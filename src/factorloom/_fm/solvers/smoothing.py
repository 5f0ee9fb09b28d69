"""Smoothing the weights of numbers and dates, since neighbouring bins should act alike."""

from typing import NamedTuple

import numpy as np

from factorloom._fm.data.dataset import ExampleTotals
from factorloom._fm.encoding.fields import NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import Encoder
from factorloom._fm.models.weights import Weights
from factorloom._fm.training_data import MIN_ROWS_FOR_HOLDOUT

_MAX_FEATURES = 1100  # in a column that is smoothed
_MAX_STRENGTH = 400.0  # It takes about this many rows of evidence to keep two neighbours apart.


class _SmoothedColumn(NamedTuple):
    features: np.ndarray  # by rising value
    matrix: np.ndarray  # It maps their weights to the smoothed ones.


class Smoother:
    """Draws neighbouring weights together when it is called, which is after each epoch.

    It solves (counts + strength × Laplacian) new = counts × old, so frequent values hardly move.
    A bin with no rows, such as that of the dates after training, takes its neighbours' weights.
    """

    def __init__(self, encoder: Encoder, rows: ExampleTotals) -> None:
        self._columns: list[_SmoothedColumn] = []
        if rows.size < MIN_ROWS_FOR_HOLDOUT or not isinstance(encoder, TableEncoder):
            return
        strength = min(_MAX_STRENGTH, rows.size / 8)
        for field, start in zip(encoder.fields, encoder.field_starts, strict=False):
            ordering = field.ordering()
            may_hold_ids = isinstance(field, NumberField) and not field.is_quantity
            if ordering is None or may_hold_ids:
                continue
            features = start + ordering.features
            if not rows.counts[features].any():
                continue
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
