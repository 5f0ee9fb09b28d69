"""A batch in a few sums and samples, gathered a part at a time and in bounded memory."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from factorloom._click.online.new_values import GrowingVocabulary
from factorloom._fm.data.counting import StreamSample
from factorloom._fm.data.rows import Examples
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.fields import OTHER, FieldFeatures, NumberField
from factorloom._fm.encoding.profile import N_STATES, Profile
from factorloom._fm.losses import get_loss
from factorloom._fm.model import FittedModel
from factorloom._fm.solvers.epochs import loss_sums
from factorloom._tables import Batch

_MOST_ROW_HASHES = 1_000_000
_NUMBERS_A_PART = 2000


class ScoredBatch(NamedTuple):
    """Some rows as the model saw them, before it learned from them."""

    batch: Batch
    examples: Examples
    scores: np.ndarray
    fields: list[FieldFeatures]
    profile: Profile


class LabelSums(NamedTuple):
    """Weighted sums over the rows, of the label `y` and the prediction `p`."""

    weight: float = 0.0
    weight_squared: float = 0.0
    y: float = 0.0
    p: float = 0.0
    yy: float = 0.0
    pp: float = 0.0
    yp: float = 0.0

    @property
    def calibration(self) -> float:
        """The labels' total over that of the predictions."""
        return self.y / self.p if self.p else 1.0


class ColumnEvidence:
    """The cells of a batch, in the terms of one model and the values that had joined it by then."""

    def __init__(self, model: FittedModel, vocabulary: GrowingVocabulary) -> None:
        self.model = model
        self.vocabulary = vocabulary
        self.feature_counts: dict[int, np.ndarray] = {}  # By field. The last counts joined values.
        self.numbers: dict[int, StreamSample] = defaultdict(StreamSample)  # By field.
        self.rows_before = 0  # Those of the other new files that come before this one.
        self._n_features = vocabulary.n_features

    def add(self, batch: Batch, fields: list[FieldFeatures]) -> None:
        encoder = self.vocabulary.encoder
        step = 1 + batch.cells.height // _NUMBERS_A_PART
        sample = batch.filter(np.arange(batch.cells.height) % step == 0)
        for index, field in encoder.column_fields.items():
            if field.is_multi_valued:
                continue
            features = fields[index].features
            came_with_batch = features >= self._n_features - encoder.field_starts[index]
            features = np.where(came_with_batch, OTHER, np.minimum(features, field.size))
            counts = np.bincount(features, minlength=field.size + 1)
            self.feature_counts[index] = self.feature_counts.get(index, 0) + counts
            if type(field) is NumberField:
                (column,) = batch.table.require([field.column])
                self.numbers[index].add(field.read_numbers(sample, column))


class Evidence:
    """All that the guard knows of one batch."""

    def __init__(self) -> None:
        self.profile = Profile(0, 0, 0, np.zeros((0, N_STATES)))
        self.label_sums = LabelSums()
        self.loss_sums = np.zeros(2)  # Of the weighted losses, and of their weights.
        self.class_weights = np.zeros(1)
        self.columns: ColumnEvidence | None = None
        self.row_hashes = np.zeros(0, np.uint64)
        self._highest_hash = np.iinfo(np.uint64).max

    @property
    def rows(self) -> int:
        return int(self.profile.rows)

    @property
    def mean_loss(self) -> float:
        loss, weight = self.loss_sums
        return float(loss / weight) if weight else 0.0

    def constant_loss(self, target: Target) -> float | None:
        """Return the shown loss of always predicting these rows' mean, if the sums give it."""
        sums = self.label_sums
        if target.is_multiclass:
            return float(entr(self.class_weights / self.class_weights.sum()).sum())
        if target.group or not (target.is_binary or target.is_standardised):
            return None
        mean = sums.y / sums.weight
        if target.is_binary:
            return float(entr(mean) + entr(1 - mean))
        return math.sqrt(max(sums.yy / sums.weight - mean**2, 0)) * target.deviation

    def add(self, part: ScoredBatch, target: Target) -> None:
        self.profile += part.profile
        self.loss_sums += batch_loss_sums(part.scores, part.examples, target)
        self._add_labels(part.examples, part.scores, target)

    def add_cells(
        self,
        batch: Batch,
        fields: list[FieldFeatures],
        model: FittedModel,
        vocabulary: GrowingVocabulary,
    ) -> None:
        """Count a part's cells. Once a small model has chosen new bins, they no longer compare."""
        self.columns = self.columns or ColumnEvidence(model, vocabulary)
        if vocabulary is self.columns.vocabulary:
            self.columns.add(batch, fields)
            self._add_row_hashes(batch)

    def _add_labels(self, examples: Examples, scores: np.ndarray, target: Target) -> None:
        weights = examples.row_weights().astype(np.float64)
        y = examples.labels.astype(np.float64)
        if target.is_multiclass:
            added = np.bincount(y.astype(np.intp), weights, target.n_heads)
            self.class_weights = self.class_weights + added
            return
        p = get_loss(target.loss).link.inverse(scores.astype(np.float64))
        terms = np.stack([np.ones(len(y)), weights, y, p, y * y, p * p, y * p])
        self.label_sums = LabelSums(*(np.array(self.label_sums) + terms @ weights).tolist())

    def _add_row_hashes(self, batch: Batch) -> None:
        """Keep the rows whose hashes are lowest, so that a row's copies are all kept or none is."""
        hashes = np.concatenate([self.row_hashes, batch.cells.hash_rows().to_numpy()])
        if len(hashes) > _MOST_ROW_HASHES:
            self._highest_hash //= 2
        self.row_hashes = hashes[hashes <= self._highest_hash]


def batch_loss_sums(scores: np.ndarray, examples: Examples, target: Target) -> tuple[float, float]:
    """Return `loss_sums` for examples whose groups need not be adjacent."""
    if not examples.groups.size:
        return loss_sums(scores, examples, target.loss)
    by_group = np.argsort(examples.groups, kind="stable")
    return loss_sums(scores[by_group], examples.take(by_group), target.loss)
