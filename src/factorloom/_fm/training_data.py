"""Turn a source into encoded training and validation sets, reading it only once.

A row takes these steps, in this order:

1. **Read.** `TrainingData` takes batches from the `Source`, and `LabelReader` reads their labels.
2. **Type.** The encoder builder works out what each column holds. It counts the cells and gives
   them provisional codes, which wait in a cache.
3. **Encode.** `TrainingData.encoded` builds the encoder from the counts, maps the cached codes to
   its features, and splits off a hold-out.
4. **Train.** A solver loads the resulting `Dataset` block by block.
"""

import copy
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from factorloom._fm.basis import Basis
from factorloom._fm.data.cache import ArrayCache, CacheKey
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.holdout import (
    HoldoutRanker,
    split_by_query,
    split_by_row,
    without_late_classes,
)
from factorloom._fm.data.labels import FoundClasses, LabelReader, query_codes
from factorloom._fm.data.outliers import LabelStatistics, LabelSummary, clip_outliers
from factorloom._fm.data.rows import Examples, join_examples, make_examples
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_sources import SparseBatch
from factorloom._fm.data.target import (
    Target,
    clip_to_known_range,
    guess_label,
    require_weight_columns,
    scaled_target,
)
from factorloom._fm.encoding.fields import COARSE, Binning
from factorloom._fm.encoding.offset import Offset
from factorloom._fm.encoding.sparse_builder import SparseEncoderBuilder
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.model import Encoder, FittedModel
from factorloom._fm.params import ClickColumns
from factorloom._runtime.factorize import Interner
from factorloom._runtime.memory import release_freed_memory
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom._tables import Batch
from factorloom.errors import InputError

MIN_ROWS_FOR_HOLDOUT = 200
MANY_ROWS = 200_000  # From here on, a fit takes short cuts that only pay on large data.
_MIN_ROWS_TO_POOL = 1000  # With fewer rows, even a value that occurs once gets a feature.
_MANY_FIELDS = 12  # With more than this, a rare value has many crosses with which to overfit.
_ROWS_PER_BIN = 4000  # Beyond the fewest bins, a table gets one more for each so many rows.
_MAX_DEFAULT_BINS = 128
_ANY_OFFSET_UNIT = 1e96  # The scale of regression labels is unknown until all of them are read.


@dataclass
class EncodedSplit:
    """Training and validation examples, with the encoder that made them."""

    encoder: Encoder
    train: Dataset
    valid: Dataset | None
    held_out: bool  # `valid` was split from the training data, and not given separately.
    basis: Basis | None = None  # If there is one, the examples have its features.

    @property
    def space(self) -> Encoder | Basis:
        """What the examples' features and fields are those of."""
        return self.basis or self.encoder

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
        self.offset = _resolve_offset(source, roles, earlier)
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
        self._label_of_number: np.ndarray | None = None  # for the numbers that classes were read as
        self._warn_of_outliers(statistics)
        if earlier:
            self.largest_weight = 1.0  # Weights are not rescaled, so they mean what they did.
            self._widen_bounds()
        elif self.target.is_classification:
            self._fit_classes(statistics)
        else:
            self._fit_label_scale(statistics)

        self.n_fields = self.encoder_builder.count_fields()
        self.has_many_fields = self.n_fields > _MANY_FIELDS
        self.min_count = self._choose_min_count()
        self.default_min_count = self.min_count
        self.binning = default_binning(self.size, roles)
        self.prepared: dict[bool, EncodedSplit] = {}  # what `encoded` returned, by `validate`

    @property
    def n_features(self) -> int:
        """The size of the encoder. `encoded` must have been called."""
        return next(iter(self.prepared.values())).space.n_features

    @property
    def time_order(self) -> str | None:
        """The column by whose times the rows were found to be in order, if the hold-out uses it."""
        return None if self._valid_source else self._ranker.found_column

    @property
    def is_forecast(self) -> bool:
        """Whether the rows that are held out are the latest ones."""
        return bool(self.time_order) or self.roles.holdout not in (None, "random")

    def replaced_by(self, split: EncodedSplit) -> "TrainingData":
        """Return a copy whose examples are these, for a solver to train on."""
        data = copy.copy(self)
        data.prepared = {True: split, False: split}
        data.n_fields = split.space.n_fields
        data.n_tokens = int(split.learned_rows.counts.sum())
        return data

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
        others = [self.target.group, self.offset.column if self.offset else None]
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
                if self.target.is_classification:
                    self._label_reader.count_classes(labels, weights)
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
        if self.offset:
            unit = _ANY_OFFSET_UNIT if self.target.is_standardised else 1.0
            offsets = dataclasses.replace(self.offset, unit=unit).read(batch)
        builder = self.encoder_builder
        repeats = None if weights is None else np.maximum(1, weights.round())
        codes = builder.add(batch, repeats, self._workers)
        if isinstance(builder, TableEncoderBuilder) and not (self._cached_batches or self._earlier):
            readers = {field.column: field.read_seconds for field in builder.date_readers()}
            self._ranker.find_order(batch, readers)
        ranks = self._ranker.rank(batch)
        groups = None
        if self.target.group:
            groups = query_codes(batch, self.source.require(self.target.group), queries)
        key = self._cache.put([labels, weights, groups, offsets, ranks, *codes])
        self._cached_batches[len(self._cached_batches)] = key

    def _warn_of_outliers(self, statistics: LabelStatistics) -> None:
        outliers = statistics.outliers
        if outliers.size and self.target.is_standardised:
            warn(
                f"{self.source.name}: {outliers.size:,} label(s) in column {self.target.label!r}, "
                f"such as {outliers[0]:g}, lie far from all the others, and were cut to their "
                f"range of {statistics.low:g} to {statistics.high:g}"
            )

    def _fit_classes(self, statistics: LabelStatistics) -> None:
        found = self._label_reader.final_classes(self.roles.positive)
        if len(found.classes) > 2 and self.target.group:
            self._fit_grades(found)
        elif len(found.classes) > 2:
            self._fit_many_classes(found)
        elif statistics.mean in (0, 1) and not self.roles.classes:
            raise InputError(f"{self.source.name}: only one class has any weight; two are needed")
        else:
            is_swapped = found.numbers[0] == 1
            mean = 1 - statistics.mean if is_swapped else statistics.mean
            self._label_of_number = found.numbers if is_swapped else None
            self.target = dataclasses.replace(self.target, classes=found.classes, mean=mean)

    def _fit_many_classes(self, found: FoundClasses) -> None:
        if self.offset:
            raise InputError(
                Message("`offset` adds to one score, so it cannot go with many classes")
            )
        self._label_of_number = found.numbers
        self.target = dataclasses.replace(self.target, classes=found.classes, shares=found.shares)

    def _fit_grades(self, found: FoundClasses) -> None:
        """In a query, three or more classes are grades of relevance."""
        are_grades = all(type(label) in (int, float) and label >= 0 for label in found.classes)
        if self.roles.needs_classes or not are_grades:
            raise InputError(
                Message(
                    "{source}: with `group`, the label is one of two classes, or for a regressor a "
                    "grade of 0 or more",
                    source=self.source.name,
                )
            )
        grades = np.array(found.classes, np.float64)
        self._label_of_number = grades[found.numbers]
        self.target = dataclasses.replace(
            self.target, task="regression", mean=float(grades @ found.shares), unit=grades.item(-1)
        )

    def _fit_label_scale(self, statistics: LabelStatistics) -> None:
        """Scale the labels, and decide whether predictions stay in their range."""
        self.target = scaled_target(self.target, statistics)
        if not self.target.is_standardised:
            if not statistics.high:
                warn(f"{self.source.name}: every label in column {self.target.label!r} is 0")
            return
        if self.offset:
            self.offset = Offset(self.offset.column, statistics.deviation)
        elif statistics.extremes_recur or not self.source.is_sparse:
            self.target = dataclasses.replace(self.target, bounds=list(self.label_range))

    def _widen_bounds(self) -> None:
        """Extend an earlier model's range of predictions to cover the new labels."""
        if self.target.bounds and not self.offset:
            new_ends = clip_to_known_range(np.array(self.label_range), self.target)
            ends = [*new_ends.tolist(), *self.target.bounds]
            self.target = dataclasses.replace(self.target, bounds=[min(ends), max(ends)])

    def _choose_min_count(self) -> int:
        if self.roles.min_count:
            return self.roles.min_count
        if self._earlier:
            return self._earlier.training.settings["min_count"]
        if self.source.is_sparse:
            row_length = self.n_tokens // self.size
            is_large = self.size >= MANY_ROWS and row_length > _MANY_FIELDS
            return default_min_count(self.size, row_length) if is_large else 1
        return default_min_count(self.size, self.n_fields)

    # Step 3: encode.

    def _encode(self, validate: bool, last_use: bool) -> EncodedSplit:
        encoder = self.build_encoder()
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
        if self.target.is_multiclass and holdout.size and not self._earlier:
            class_weights = (train.weight_sum + holdout.weight_sum) * np.array(self.target.shares)
            staying, late = without_late_classes(holdout.whole(), class_weights)
            train.append(late)
            holdout = Dataset.of(staying, encoder.n_features)
        if train.size and holdout.size:
            return EncodedSplit(encoder, train, holdout, held_out=True)
        # No hold-out was wanted, or there are too few queries to spare any.
        return EncodedSplit(encoder, train + holdout, valid, held_out=False)

    def build_encoder(self) -> Encoder:
        builder = self.encoder_builder
        if isinstance(builder, SparseEncoderBuilder):
            return builder.build_encoder(self.min_count, self._workers)
        return builder.build_encoder(
            self.min_count,
            self._workers,
            offset=self.offset,
            sums_items=self._sums_items,
            binning=self.binning,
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
            if self.offset:
                rows = rows._replace(offsets=(offsets / self.offset.unit).astype(np.float32))
            if self._label_of_number is not None:
                labels = self._label_of_number[labels.astype(np.intp)]
            labels = self._standardise(labels)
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
        if self.target.is_standardised:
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


def default_binning(n_rows: int, roles: ClickColumns) -> Binning:
    """Return the bins of a single model, which needs many rows in each."""
    by_size = min(max(n_rows // _ROWS_PER_BIN, COARSE.bins), _MAX_DEFAULT_BINS)
    return Binning(roles.bins or by_size)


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
    declared = [*roles.ignore, *(name for name in roles.features if name not in roles.numeric)]
    others = [name for name in (weight, impressions, group, roles.offset, roles.exposure) if name]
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
    if roles.exposure:
        return Offset(source.require(roles.exposure), is_exposure=True)
    return Offset(source.require(roles.offset)) if roles.offset else None


def _sorted_by_query(parts: list[Examples]) -> Iterator[Examples]:
    """Yield all the examples as one part, in which each query's rows are adjacent."""
    if parts:
        examples = join_examples(parts)
        yield examples.take(np.argsort(examples.groups, kind="stable"))
