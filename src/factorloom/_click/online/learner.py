"""A model in the middle of continued training.

A batch goes through `encode`, `observe` and `train`. Their cost depends on the size of the batch,
and not on the size of the model.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from factorloom._click.online.ageing import decay_accumulators, evict_features
from factorloom._click.online.growing_weights import GrowingWeights
from factorloom._click.online.guard.evidence import Evidence, ScoredBatch, batch_loss_sums
from factorloom._click.online.guard.monitor import Guard
from factorloom._click.online.new_values import GrowingVocabulary, OutOfVocabulary
from factorloom._click.online.proximal import train_proximally
from factorloom._click.record import sampling_correction
from factorloom._fm.data.labels import query_codes
from factorloom._fm.data.outliers import LabelSummary, clip_outliers
from factorloom._fm.data.rows import EncodedRows, Examples, make_examples
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import clip_to_known_range
from factorloom._fm.encoding.fields import FieldFeatures
from factorloom._fm.encoding.profile import Profile
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.kernels.active import RARITY
from factorloom._fm.model import FittedModel
from factorloom._fm.models.heads import head_turns, score_heads
from factorloom._fm.models.passes import train_rows
from factorloom._fm.models.weights import Weights
from factorloom._fm.params import TrainingSettings
from factorloom._fm.solvers.adagrad import plan
from factorloom._fm.solvers.epochs import pass_constants
from factorloom._runtime.factorize import Interner
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.messages import warn
from factorloom._tables import Batch

_MIN_ROWS_FOR_COLUMNS = 500  # Fewer rows tell the guard too little about a column.
_DECAYS_PER_HALF_LIFE = 16
# Size limits are exact in a finished model. Between batches they may be exceeded by this share.
_SLACK = 0.25
_SMALL_VOCABULARY = 10_240  # A smaller one may grow as much as one of this size.


class EncodedBatch(NamedTuple):
    """A batch as the model saw it before learning from it."""

    scored: ScoredBatch
    unknown: list[OutOfVocabulary]
    labels: np.ndarray  # with outliers clipped, but not standardised


class Learner:
    """Trains a copy of the model `start`, one batch at a time.

    The copy scores rows as they are in the log. Any correction for `sampled_rate` is taken off at
    the start, and put back by `model`.
    """

    def __init__(
        self, start: FittedModel, settings: TrainingSettings, guard: Guard | None = None
    ) -> None:
        self.start = start
        self.settings = settings
        self.target = start.target
        self.record = start.training
        self.backlog = start.backlog.copy()
        self.guard = guard or Guard(start)
        self.rows_seen = start.training.rows or 0
        self.last_batch_rows = 0
        self._last_decay = self.rows_seen
        self._weight_unit = settings.weight_unit

        self._vocabulary = None
        if isinstance(start.encoder, TableEncoder):
            min_count = self.record.settings["min_count"]
            self._vocabulary = GrowingVocabulary(start.encoder, self.backlog, min_count)
        self._growing = []
        for head in start.shifted(-sampling_correction(settings)).members:
            last_seen = np.full(start.encoder.n_features, self.rows_seen, np.float32)
            head.feature_state = {"last_seen": last_seen} | head.feature_state
            self._growing.append(GrowingWeights(head, start.encoder.feature_states))

    @property
    def _heads(self) -> list[Weights]:
        return [growing.weights for growing in self._growing]

    @property
    def needs_rebuilding(self) -> bool:
        """Whether so many values have joined that a new learner is quicker, or must evict some."""
        if not self._vocabulary:
            return False
        n_known = self.start.encoder.n_features
        size = self.record.settings.get("max_features") or max(n_known, _SMALL_VOCABULARY)
        return self._vocabulary.n_features - n_known > _SLACK * size

    def encode(
        self, batch: Batch, labels: np.ndarray, weights: np.ndarray | None, source: Source
    ) -> EncodedBatch:
        """Encode a batch and measure the model on it. The learner is not changed."""
        fields, unknown = self._vocabulary.look_up(batch) if self._vocabulary else ([], [])
        rows = self._assemble(batch, fields)
        if self.target.is_standardised:
            labels = self._clip_labels(labels, weights, source.name)
        queries = None
        if self.target.group:
            queries = query_codes(batch, source.require(self.target.group), Interner())
        examples = make_examples(rows, self.target.standardise(labels), weights, queries)
        states = self._growing[0].feature_states
        sampled_rate = self.settings.sampled_rate or 1.0
        profile = Profile.of(rows, labels, examples.row_weights(), states, sampled_rate)
        scored = ScoredBatch(batch, examples, score_heads(self._heads, rows), fields, profile)
        return EncodedBatch(scored, unknown, labels)

    def testify(self, batch: Batch, fields: list[FieldFeatures] | None, evidence: Evidence) -> None:
        """Add a batch's cells to the evidence for the guard. Call this before `observe`."""
        if self._vocabulary and evidence.rows + batch.cells.height >= _MIN_ROWS_FOR_COLUMNS:
            fields = fields or self._vocabulary.look_up(batch)[0]
            evidence.add_cells(batch, fields, self.start, self._vocabulary)

    def observe(self, encoded: EncodedBatch) -> Examples:
        """Count the batch's rows and values. Returns its examples, with any new features."""
        examples = self._scale_row_weights(encoded.scored.examples)
        if self.target.bounds:
            ends = [*self.target.bounds, float(encoded.labels.min()), float(encoded.labels.max())]
            self.target = dataclasses.replace(self.target, bounds=[min(ends), max(ends)])
        if self._vocabulary:
            row_counts = examples.weights.round().clip(1, 255) if examples.weights.size else None
            new_features = self._vocabulary.grow(encoded.scored.fields, encoded.unknown, row_counts)
            if new_features:
                for growing in self._growing:
                    growing.add_features(new_features, self._vocabulary.n_features)
                rows = self._assemble(encoded.scored.batch, encoded.scored.fields)
                examples = examples._replace(rows=rows)
        self.backlog.trim(self.record.settings.get("max_features"), 1 + _SLACK)
        self.last_batch_rows = examples.size
        self.rows_seen += examples.size
        for head in self._heads:
            head.feature_state["last_seen"][examples.rows.features] = self.rows_seen
        self._decay_if_due()
        return examples

    def train(self, examples: Examples, seed: int) -> float:
        """Update the weights from examples that `observe` returned. Returns the training loss."""
        random = np.random.default_rng([seed, self.rows_seen])
        heads = self._heads
        for head in heads:
            _count_features(head.table, head.tail + RARITY, examples.rows.features)
        losses = [
            self._train_head(self._growing[number], own_examples, seed, random)
            for number, own_examples in head_turns(heads, examples)
        ]
        loss = losses[0]
        if len(heads) > 1:
            loss, _ = batch_loss_sums(score_heads(heads, examples.rows), examples, self.target)
        return loss / float(examples.row_weights().sum())

    def _train_head(
        self, growing: GrowingWeights, examples: Examples, seed: int, random: np.random.Generator
    ) -> float:
        weights = growing.weights
        buffers = growing.buffers(examples.rows)
        one_epoch = dataclasses.replace(self.settings, epochs=1)
        constants = pass_constants(plan(one_epoch, self.target.loss, seed), weights)
        if self.settings.l1 is None:
            return train_proximally(weights, buffers, examples, constants, random)
        order = random.permutation(examples.size)  # FTRL is designed for one plain pass.
        return train_rows(*buffers, weights.table, weights.bias, examples, order, constants)

    def model(self, evict: bool = True) -> FittedModel:
        """Return the model as it is now. It shares no weights with the learner."""
        encoder = self.start.encoder
        if self._vocabulary:
            encoder, features = self._vocabulary.merged()
        else:
            features = np.arange(encoder.n_features)
        record = dataclasses.replace(
            self.record,
            rows=self.rows_seen,
            profile=self.guard.history.record(),
            habits=self.guard.habits,
            weight_unit=self._weight_unit or self.record.weight_unit,
        )
        backlog = self.backlog.copy()
        if record.settings.get("max_features"):
            backlog.trim(record.settings["max_features"])
        model = dataclasses.replace(
            self.start,
            encoder=encoder,
            target=self.target,
            members=[head.subset(features) for head in self._heads],
            training=record,
            backlog=backlog,
        )
        model = model.shifted(sampling_correction(self.settings))
        return evict_features(model, self.last_batch_rows) if evict else model

    def _assemble(self, batch: Batch, fields: list[FieldFeatures]) -> EncodedRows:
        encoder = self.start.encoder
        if not isinstance(encoder, TableEncoder):
            return encoder.encode(batch)
        rows = encoder.assemble(fields, batch.cells.height)
        if encoder.offset:
            rows = rows._replace(offsets=encoder.offset.encode(batch))
        return rows

    def _clip_labels(self, labels: np.ndarray, weights: np.ndarray | None, name: str) -> np.ndarray:
        """Clip the labels that are far from the rest of the batch, or from the earlier rows."""
        summary = LabelSummary()
        summary.add(labels, weights)
        statistics = summary.result()
        clipped = clip_outliers(labels, statistics.low, statistics.high)
        clipped = clip_to_known_range(clipped, self.target)
        outliers = labels[clipped != labels]
        if outliers.size:
            warn(
                f"{name}: {outliers.size:,} label(s) in column {self.target.label!r}, such as "
                f"{outliers[0]:g}, lie far from all the others, and were cut to their range"
            )
        return clipped

    def _scale_row_weights(self, examples: Examples) -> Examples:
        """Express the weights in the model's unit, which its first weighted rows set."""
        self._weight_unit = self._weight_unit or float(examples.row_weights().mean())
        if not examples.weights.size and self._weight_unit == 1:
            return examples
        return examples._replace(weights=examples.row_weights() / np.float32(self._weight_unit))

    def _decay_if_due(self) -> None:
        half_life = self.settings.half_life
        elapsed = self.rows_seen - self._last_decay
        if half_life and elapsed >= half_life / _DECAYS_PER_HALF_LIFE:
            for head in self._heads:
                decay_accumulators(head, 0.5 ** (elapsed / half_life))
            self._last_decay = self.rows_seen


@bare_kernel
def _count_features(table: np.ndarray, rarity_column: int, features: np.ndarray) -> None:
    """Add one to each feature's count. The table holds its rarity: 1 / count, or 0 if unseen."""
    for feature in features:
        rarity = table[feature, rarity_column]
        table[feature, rarity_column] = rarity / (1 + rarity) if rarity else 1
