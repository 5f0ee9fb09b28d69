"""Training with a higher `min_count`, without encoding the rows again.

All the members of a blend must share one encoder. So a member with a higher `min_count` keeps every
feature, but trains the rare ones through their field's single feature for rare values.
"""

import copy
import dataclasses

import numpy as np

from factorloom._fm.data.dataset import Dataset
from factorloom._fm.encoding.fields import FIRST, OTHER, CategoryField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.models.weights import Weights
from factorloom._fm.training_data import TrainingData


class Pooling:
    """A copy of the training data in which categories seen under `min_count` times are pooled."""

    def __init__(self, data: TrainingData, min_count: int) -> None:
        self.min_count = min_count
        split = data.encoded(True)
        counts = split.learned_rows.counts
        all_features = np.arange(split.encoder.n_features, dtype=np.uint32)
        self._replacements = all_features
        if isinstance(split.encoder, TableEncoder) and min_count > data.min_count:
            self._replacements = _pool_features(split.encoder, counts < min_count)
        self._pooled = np.flatnonzero(self._replacements != all_features)
        self.token_share = counts[self._pooled].sum() / counts.sum()  # that pooling changes

        self.data = data
        if self._pooled.size:
            train = self._replace_features(split.train)
            valid = self._replace_features(split.valid) if split.valid else None
            self.data = copy.copy(data)
            self.data.prepared = {True: dataclasses.replace(split, train=train, valid=valid)}

    def unpool(self, weights: Weights) -> None:
        """Copy the shared weights to each pooled value, so that they score the original rows."""
        weights.table[self._pooled] = weights.table[self._replacements[self._pooled]]

    def _replace_features(self, dataset: Dataset) -> Dataset:
        examples = dataset.whole()
        rows = examples.rows._replace(features=self._replacements[examples.rows.features])
        return Dataset.of(examples._replace(rows=rows), len(self._replacements))


def _pool_features(encoder: TableEncoder, is_rare: np.ndarray) -> np.ndarray:
    """Map each rare category to its field's feature for rare values, and the rest to themselves."""
    replacements = np.arange(encoder.n_features, dtype=np.uint32)
    for field, start in zip(encoder.fields, encoder.field_starts[:-1], strict=True):
        if isinstance(field, CategoryField):
            values = slice(start + FIRST, start + field.size)
            replacements[values][is_rare[values]] = start + OTHER
    return replacements
