"""Turn a source into encoded training and validation sets, reading it only once.

A row takes these steps, in this order:

1. **Read.** `TrainingData` takes batches from the `Source`, and `LabelReader` reads their labels.
2. **Type.** The encoder builder works out what each column holds. It counts the cells and gives
   them provisional codes, which wait in a cache.
3. **Encode.** `TrainingData.encoded` builds the encoder from the counts, maps the cached codes to
   its features, and splits off a hold-out.
4. **Train.** A solver loads the resulting `Dataset` block by block.
"""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from factorloom._fm.data.cache import ArrayCache, CacheKey
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.holdout import HoldoutRanker, split_by_query, split_by_row
from factorloom._fm.data.labels import LabelReader, query_codes
from factorloom._fm.data.outliers import LabelStatistics, LabelSummary, clip_outliers
from factorloom._fm.data.rows import Examples, join_examples, make_examples
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_sources import SparseBatch
from factorloom._fm.data.target import (
    Target,
    clip_to_known_range,
    guess_label,
    require_weight_columns,
)
from factorloom._fm.encoding.offset import Offset
from factorloom._fm.encoding.sparse_builder import SparseEncoderBuilder
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.losses import get_link
from factorloom._fm.model import Encoder, FittedModel
from factorloom._fm.params import ClickColumns
from factorloom._runtime.factorize import Interner
from factorloom._runtime.memory import release_freed_memory
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._tables import Batch
from factorloom.errors import InputError

MIN_ROWS_FOR_HOLDOUT = 200
_MIN_ROWS_TO_POOL = 1000  # With fewer rows, even a value that occurs once gets a feature.
_MANY_FIELDS = 12  # With more than this, a rare value has many crosses with which to overfit.
_ANY_OFFSET_UNIT = 1e96  # The scale of regression labels is unknown until all of them are read.


@dataclass
class EncodedSplit:
    """Training and validation examples, with the encoder that made them."""

    encoder: Encoder
    train: Dataset
    valid: Dataset | None
    held_out: bool  # `valid` was split from the training data, and not given separately.

    @property
    def learned_rows(self) -> Dataset:
        """The rows that a finished model has learned, which include any hold-out."""
        if self.held_out and self.valid:
            return self.train + self.valid
        return self.train


class TrainingData:
    """Reads a source as it is constructed. `encoded` then gives the examples to train on.

    `earlier` is a model to go on from, whose roles, classes and features are kept.
    """

    def __init__(
        self,
        source: Source,
        roles: ClickColumns,
        valid: Source | None,
        seed: int,
        workers: Workers,
        earlier: FittedModel | None = None,
        *,
        sums_items: bool = False,
    ) -> None:
        self.source = source
        self.roles = roles
        self._valid_source = valid
        self._seed = seed
        self._workers = workers
        self._earlier = earlier
        self._sums_items = sums_items

        self.target = resolve_target(source, roles, earlier)
        self._label_reader = LabelReader(source, self.target)
        if valid:
            in_table = [name for name in self.target.weight_columns if source.table.find(name)]
            require_weight_columns(valid, in_table)
        self._offset = _resolve_offset(source, roles, earlier)
        self.encoder_builder = self._make_encoder_builder()
        self._ranker = HoldoutRanker(source, roles.holdout, seed)

        self.size = 0
        self.n_tokens = 0
        self.n_weightless_rows = 0
        self.largest_weight = 0.0
        self._weight_sum = 0.0
        self._cache = ArrayCache()
        self._cached_batches: dict[int, CacheKey] = {}
        statistics = self._read_source()

        self.mean_weight = self._weight_sum / self.size
        self.label_range = [statistics.low, statistics.high]
        self._classes_swapped = False
        self._warn_of_outliers(statistics)
        if earlier:
            self.largest_weight = 1.0  # Weights are not rescaled, so they mean what they did.
            self._widen_bounds()
        elif self.target.is_classification:
            self._fit_classes(statistics)
        else:
            self._fit_label_scale(statistics)

        self.has_many_fields = self.encoder_builder.count_fields() > _MANY_FIELDS
        self.min_count = self._choose_min_count()
        self.default_min_count = self.min_count
        self.prepared: dict[bool, EncodedSplit] = {}  # what `encoded` returned, by `validate`

    @property
    def n_features(self) -> int:
        """The size of the encoder. `encoded` must have been called."""
        return next(iter(self.prepared.values())).encoder.n_features

    def can_validate(self, early_stop: bool) -> bool:
        return self._valid_source is not None or (early_stop and self.size >= MIN_ROWS_FOR_HOLDOUT)

    def encoded(self, validate: bool, last_use: bool = False) -> EncodedSplit:
        """Return the rows as examples. With `validate`, some are held out if that is needed.

        `last_use` frees the provisional codes, after which no other split can be made.
        """
        if validate not in self.prepared:
            self.prepared[validate] = self._encode(validate, last_use)
            if last_use:
                release_freed_memory()
        return self.prepared[validate]

    # Steps 1 and 2: read and type.

    def _reserved_columns(self) -> list[str]:
        """Return the columns that are read for a purpose other than features."""
        others = [self.target.group, self._offset.column if self._offset else None]
        return self._label_reader.columns + [self.source.require(name) for name in others if name]

    def _make_encoder_builder(self) -> TableEncoderBuilder | SparseEncoderBuilder:
        reserved = self._reserved_columns()
        encoder = self._earlier.encoder if self._earlier else None
        if encoder:
            encoder.columns_in(self.source)  # This refuses a source that does not suit the model.
        if self.source.is_sparse:
            assert not isinstance(encoder, TableEncoder)
            backlog = self._earlier.backlog if self._earlier else None
            return SparseEncoderBuilder(self.source, self.roles, encoder, backlog)
        assert not isinstance(encoder, SparseEncoder)
        label = self.source.require(self.target.label)
        return TableEncoderBuilder(self.source, self.roles, reserved, encoder, label=label)

    def _read_source(self) -> LabelStatistics:
        """Count and cache every batch. Return the statistics of the labels."""
        columns = [*self.encoder_builder.columns, *self._reserved_columns(), *self._ranker.columns]
        label_summary = LabelSummary()
        queries = Interner()
        for whole_batch in self.source.batches(columns, "Reading"):
            batch, labels, weights = self._label_reader.read_weighted(whole_batch)
            self.n_weightless_rows += len(whole_batch.where.numbers) - len(labels)
            if len(labels):
                label_summary.add(labels, weights)
                self._add_to_totals(batch, weights)
                self._cache_batch(batch, labels, weights, queries)
        if not self.size:
            raise InputError(
                f"{self.source.name} has no rows to learn from: "
                "it is empty, or every weight is zero"
            )
        self.encoder_builder.finish(self._workers)
        return label_summary.result()

    def _add_to_totals(self, batch: Batch, weights: np.ndarray | None) -> None:
        n_rows = len(batch.where.numbers)
        self.size += n_rows
        self._weight_sum += n_rows if weights is None else weights.sum()
        self.largest_weight = max(self.largest_weight, 1.0 if weights is None else weights.max())
        if isinstance(batch, SparseBatch):
            self.n_tokens += len(batch.tokens.features)
        else:
            self.n_tokens += n_rows * len(self.encoder_builder.columns)

    def _cache_batch(
        self, batch: Batch, labels: np.ndarray, weights: np.ndarray | None, queries: Interner
    ) -> None:
        offsets = None
        if self._offset:
            unit = _ANY_OFFSET_UNIT if get_link(self.target.link).standardised else 1.0
            offsets = Offset(self._offset.column, unit).read(batch)
        ranks = self._ranker.rank(batch)
        repeats = None if weights is None else np.maximum(1, weights.round())
        codes = self.encoder_builder.add(batch, repeats, self._workers)
        groups = None
        if self.target.group:
            groups = query_codes(batch, self.source.require(self.target.group), queries)
        key = self._cache.put([labels, weights, groups, offsets, ranks, *codes])
        self._cached_batches[len(self._cached_batches)] = key

    def _warn_of_outliers(self, statistics: LabelStatistics) -> None:
        outliers = statistics.outliers
        if outliers.size and not self.target.is_classification:
            warn(
                f"{self.source.name}: {outliers.size:,} label(s) in column {self.target.label!r}, "
                f"such as {outliers[0]:g}, lie far from all the others, and were cut to their "
                f"range of {statistics.low:g} to {statistics.high:g}"
            )

    def _fit_classes(self, statistics: LabelStatistics) -> None:
        classes, self._classes_swapped = self._label_reader.final_classes(self.roles.positive)
        if statistics.mean in (0, 1) and not self.roles.classes:
            raise InputError(f"{self.source.name}: only one class has any weight; two are needed")
        mean = 1 - statistics.mean if self._classes_swapped else statistics.mean
        self.target = dataclasses.replace(self.target, classes=classes, mean=mean)

    def _fit_label_scale(self, statistics: LabelStatistics) -> None:
        """Standardise regression labels, and decide whether predictions stay in their range."""
        self.target = dataclasses.replace(
            self.target, mean=statistics.mean, deviation=statistics.deviation
        )
        if self._offset:
            self._offset = Offset(self._offset.column, statistics.deviation)
        elif statistics.extremes_recur or not self.source.is_sparse:
            self.target = dataclasses.replace(self.target, bounds=list(self.label_range))

    def _widen_bounds(self) -> None:
        """Extend an earlier model's range of predictions to cover the new labels."""
        if self.target.bounds and not self._offset:
            new_ends = clip_to_known_range(np.array(self.label_range), self.target)
            ends = [*new_ends.tolist(), *self.target.bounds]
            self.target = dataclasses.replace(self.target, bounds=[min(ends), max(ends)])

    def _choose_min_count(self) -> int:
        if self.roles.min_count:
            return self.roles.min_count
        if self._earlier:
            return self._earlier.training.settings["min_count"]
        if self.source.is_sparse:
            return 1
        return default_min_count(self.size, self.encoder_builder.count_fields())

    # Step 3: encode.

    def _encode(self, validate: bool, last_use: bool) -> EncodedSplit:
        encoder = self._build_encoder()
        valid = None
        cutoff = np.inf
        if self._valid_source:
            valid = self._encode_validation(self._valid_source, encoder)
        elif self.can_validate(validate):
            cutoff = self._ranker.cutoff()

        train = Dataset(encoder.n_features, self.size)
        holdout = Dataset(encoder.n_features, self.size)
        for train_part, holdout_part in self._split_batches(encoder, cutoff, last_use):
            train.append(train_part)
            holdout.append(holdout_part)
        if train.size and holdout.size:
            return EncodedSplit(encoder, train, holdout, held_out=True)
        # No hold-out was wanted, or there are too few queries to spare any.
        return EncodedSplit(encoder, train + holdout, valid, held_out=False)

    def _build_encoder(self) -> Encoder:
        builder = self.encoder_builder
        if isinstance(builder, SparseEncoderBuilder):
            return builder.build_encoder(self.min_count, self._workers)
        return builder.build_encoder(
            self.min_count, self._workers, offset=self._offset, sums_items=self._sums_items
        )

    def _split_batches(
        self, encoder: Encoder, cutoff: float, last_use: bool
    ) -> Iterator[tuple[Examples, Examples]]:
        """Encode the cached batches. Yield pairs of examples to train on and to hold out."""
        recode = self.encoder_builder.recoder(encoder, self._workers)  # type: ignore[arg-type]
        numbers = range(len(self._cached_batches))

        def encode(number: int) -> tuple[Examples, np.ndarray]:
            key = self._cached_batches.pop(number) if last_use else self._cached_batches[number]
            labels, weights, groups, offsets, ranks, *codes = self._cache.get(key)
            rows = recode(codes, len(labels))
            if self._offset:
                rows = rows._replace(offsets=(offsets / self._offset.unit).astype(np.float32))
            labels = self._standardise(1 - labels if self._classes_swapped else labels)
            return make_examples(rows, labels, weights, groups, self.largest_weight), ranks

        def encode_and_split(number: int) -> tuple[Examples, Examples]:
            examples, ranks = encode(number)
            random = np.random.default_rng([self._seed, number])
            return split_by_row(examples, ranks, cutoff, random)

        if self.target.group:  # A query's rows may be in any batch, so all are split at once.
            parts, ranks = zip(*self._workers.map(encode, numbers), strict=True)
            random = np.random.default_rng(self._seed)
            yield split_by_query(join_examples(parts), np.concatenate(ranks), cutoff, random)
        else:
            yield from self._workers.stream(encode_and_split, numbers)

    def _standardise(self, labels: np.ndarray) -> np.ndarray:
        if self._earlier:
            labels = clip_to_known_range(labels, self._earlier.target)
        if not self.target.is_classification:
            labels = clip_outliers(labels, *self.label_range)
        return self.target.standardise(labels)

    def _encode_validation(self, source: Source, encoder: Encoder) -> Dataset:
        dataset = Dataset(encoder.n_features, self.size)
        unknown = UnknownCounts()
        parts = self._validation_batches(source, encoder, unknown)
        if self.target.group:
            parts = _sorted_by_query(list(parts))
        for examples in parts:
            dataset.append(examples)
        if not dataset.weight_sum:
            raise InputError(f"{source.name} has no rows to validate on")
        if not self.prepared:  # Only the first encoding warns.
            encoder.warn_of_unknown(unknown, source.name)
        return dataset

    def _validation_batches(
        self, source: Source, encoder: Encoder, unknown: UnknownCounts
    ) -> Iterator[Examples]:
        label_reader = LabelReader(source, self.target)
        group_columns = [source.require(self.target.group)] if self.target.group else []
        columns = [*encoder.columns_in(source), *label_reader.columns, *group_columns]
        queries = Interner()
        largest_weight = 0.0  # of the first batch that has any weight
        for batch in source.batches(columns, "Reading"):
            labels, weights = label_reader.read(batch)
            groups = query_codes(batch, group_columns[0], queries) if group_columns else None
            if weights is not None and not largest_weight:
                largest_weight = weights.max()
            rows = encoder.encode(batch, unknown)
            labels = self._standardise(labels)
            yield make_examples(rows, labels, weights, groups, largest_weight or 1.0)


def default_min_count(n_rows: int, n_fields: int) -> int:
    """Return how often a value of a table must occur, by default, to get its own feature."""
    if n_rows < _MIN_ROWS_TO_POOL:
        return 1
    return 5 if n_fields > _MANY_FIELDS else 2


def resolve_target(source: Source, roles: ClickColumns, earlier: FittedModel | None) -> Target:
    """Find the label, weight and group columns. An earlier model supplies any that are unnamed."""
    weight, impressions, group = (
        source.require(name) if name else None
        for name in (roles.weight, roles.impressions, roles.group)
    )
    if earlier:
        target = earlier.target
        return dataclasses.replace(
            target,
            label=roles.label or target.label,
            weight=weight or target.weight,
            impressions=impressions or target.impressions,
            group=group or target.group,
        )
    declared = [*roles.ignore, *roles.categorical, *roles.dates, *roles.multi]
    others = [name for name in (weight, impressions, group, roles.offset) if name]
    not_labels = [source.require(name) for name in declared + others]
    label = source.require(roles.label) if roles.label else guess_label(source, not_labels)
    return Target(
        roles.task, label, roles.classes, weight=weight, impressions=impressions, group=group
    )


def _resolve_offset(
    source: Source, roles: ClickColumns, earlier: FittedModel | None
) -> Offset | None:
    if earlier:
        return earlier.encoder.offset
    return Offset(source.require(roles.offset)) if roles.offset else None


def _sorted_by_query(parts: list[Examples]) -> Iterator[Examples]:
    """Yield all the examples as one part, in which each query's rows are adjacent."""
    if parts:
        examples = join_examples(parts)
        yield examples.take(np.argsort(examples.groups, kind="stable"))
