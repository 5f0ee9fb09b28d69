"""Training data, read once, from which encoded data sets are made."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorloom._fm.data.cache import ArrayCache
from factorloom._fm.data.counting import Sample
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.labels import LabelReader, query_codes
from factorloom._fm.data.outliers import LabelSummary, clip_outliers
from factorloom._fm.data.rows import (
    EncodedRows,
    Examples,
    join_examples,
    make_examples,
)
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_sources import SparseBatch
from factorloom._fm.data.target import (
    Target,
    clip_to_known_range,
    guess_label,
    require_weight_columns,
)
from factorloom._fm.encoding.backlog import Backlog
from factorloom._fm.encoding.fields import Offset
from factorloom._fm.encoding.sparse_encoder import SparseEncoder, SparseEncoderBuilder
from factorloom._fm.encoding.table_builder import TableEncoderBuilder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_link
from factorloom._fm.model import Encoder, FittedModel
from factorloom._fm.params import ClickColumns
from factorloom._runtime.factorize import Interner
from factorloom._runtime.memory import release_freed_memory
from factorloom._runtime.messages import warn
from factorloom._runtime.threads import Workers
from factorloom._search import holdout_cut
from factorloom._tables import Batch, to_times, try_numbers
from factorloom.errors import InputError

MIN_ROWS_FOR_HOLDOUT = 200
_HOLDOUT_SHARE = 0.1
_MOST_HELD_OUT = 200_000
_ROWS_TO_POOL_SINGLES = 1000
_FEW_FIELDS = 12
_ANY_SCALE = 1e96  # That of the labels is not known until they are read.


@dataclass
class EncodedSplit:
    encoder: Encoder
    train: Dataset
    valid: Dataset | None
    held_out: bool  # `valid` was cut from the training data

    @property
    def learned_rows(self) -> Dataset:
        """The rows that a finished model has learned."""
        return self.train + self.valid if self.held_out and self.valid else self.train


class TrainingData:
    """`earlier` is a model to go on from: its roles, classes and features are kept."""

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
        self._sums_items = sums_items
        self.source, self.roles, self._valid, self._seed, self._workers = (
            source,
            roles,
            valid,
            seed,
            workers,
        )
        self.target = resolve_target(source, roles, earlier)
        self.size, self.n_tokens, self.n_weightless_rows = 0, 0, 0
        self._cache, self._tickets, self._ranks = ArrayCache(), [], Sample()  # type: ignore[var-annotated]
        self.prepared: dict[bool, EncodedSplit] = {}
        self._earlier = earlier
        labels = LabelReader(source, self.target)
        if valid:
            require_weight_columns(
                valid, [name for name in self.target.weight_columns if source.table.find(name)]
            )
        reserved = [
            *labels.columns,
            *([source.require(self.target.group)] if self.target.group else []),
        ]
        known: Any = earlier and earlier.encoder
        self._offset = (
            known.offset if known else roles.offset and Offset(source.require(roles.offset))
        )
        reserved += [source.require(self._offset.column)] if self._offset else []
        if known:
            known.columns_in(source)
        self.encoder_builder = (
            SparseEncoderBuilder(source, roles, known, earlier.backlog if earlier else Backlog())
            if source.is_sparse
            else TableEncoderBuilder(source, roles, reserved, known)
        )
        self.largest_weight = self._weight_sum = 0.0
        self._read(labels, roles, reserved, settle=earlier is None)
        self.mean_weight = self._weight_sum / self.size
        if earlier:  # A weight must mean what it meant before.
            self.largest_weight = 1.0
        elif self._offset and not self.target.is_classification:
            self._offset = Offset(self._offset.column, self.target.deviation)
        self.has_many_fields = (
            self.encoder_builder.count_fields() > _FEW_FIELDS
        )  # A rare value then has many crosses to overfit.
        usual = default_min_count(
            0 if source.is_sparse else self.size, self.encoder_builder.count_fields()
        )
        self.min_count: int = roles.min_count or (
            earlier.training.settings["min_count"] if earlier else usual
        )
        self.default_min_count = self.min_count

    @property
    def n_features(self) -> int:
        return next(iter(self.prepared.values())).encoder.n_features

    def _read(
        self, labels: LabelReader, roles: ClickColumns, reserved: list[str], settle: bool
    ) -> None:
        moments, groups, random = LabelSummary(), Interner(), np.random.default_rng(self._seed)
        timing = [] if roles.holdout in ("random", "last") else [self.source.require(roles.holdout)]
        for batch in self.source.batches(
            [*self.encoder_builder.columns, *reserved, *timing], "Reading"
        ):
            rows_read = len(batch.where.numbers)
            batch, values, weights = labels.read_weighted(batch)
            self.n_weightless_rows += rows_read - len(values)
            if not len(values):
                continue
            moments.add(values, weights)
            self.largest_weight = max(
                self.largest_weight, 1.0 if weights is None else weights.max()
            )
            self._weight_sum += len(values) if weights is None else weights.sum()
            offsets = (
                Offset(
                    self._offset.column, _ANY_SCALE if get_link(self.target.link).standardised else 1
                ).read(batch)
                if self._offset
                else None
            )
            if timing:
                ranks = _times_of(batch, timing[0])
            else:
                ranks = (
                    random.random(len(values))
                    if roles.holdout == "random"
                    else self.size + np.arange(len(values))
                )
            self._ranks.add(ranks)
            codes = self.encoder_builder.add(
                batch, None if weights is None else np.maximum(1, weights.round()), self._workers
            )
            queries = (
                query_codes(batch, self.source.require(self.target.group), groups)
                if self.target.group
                else None
            )
            self._tickets.append(
                self._cache.put([values, weights, queries, ranks, offsets, *codes])
            )
            self.size += len(values)
            self.n_tokens += (
                len(batch.tokens.features)
                if isinstance(batch, SparseBatch)
                else len(values) * len(self.encoder_builder.columns)
            )
        if not self.size:
            raise InputError(
                f"{self.source.name} has no rows to learn from: it is empty, or every weight is zero"
            )
        self.encoder_builder.finish(self._workers)
        self._flipped = False
        mean, deviation, *self.label_range, strays, on_a_scale = moments.result()
        if strays.size and not self.target.is_classification:
            low, high = self.label_range
            warn(
                f"{self.source.name}: {strays.size:,} label(s) in column {self.target.label!r}, such as {strays[0]:g}, "
                f"lie far from all the others, and were cut to their range of {low:g} to {high:g}"
            )
        if settle:
            if self.target.is_classification:
                classes, self._flipped = labels.settle(roles.positive)
                if mean in (0, 1) and not roles.classes:
                    raise InputError(
                        f"{self.source.name}: only one class has any weight; two are needed"
                    )
                self.target = dataclasses.replace(
                    self.target, classes=classes, mean=1 - mean if self._flipped else mean
                )
            else:
                self.target = dataclasses.replace(self.target, mean=mean, deviation=deviation)
        if not (self.target.is_classification or self._offset) and (
            self.target.bounds if not settle else on_a_scale or not self.source.is_sparse
        ):
            ends = [
                *(
                    np.array(self.label_range)
                    if settle
                    else clip_to_known_range(np.array(self.label_range), self.target)
                ).tolist(),
                *self.target.bounds,
            ]
            self.target = dataclasses.replace(self.target, bounds=[min(ends), max(ends)])

    def can_validate(self, early_stop: bool) -> bool:
        return self._valid is not None or (early_stop and self.size >= MIN_ROWS_FOR_HOLDOUT)

    def encoded(self, validate: bool, last_use: bool = False) -> EncodedSplit:
        """The rows as features, with a hold-out if one is wanted. `last_use` frees the provisional codes."""
        if validate not in self.prepared:
            encoder, recode = self.encoder_builder.build(
                self.min_count, self._workers, self._offset or None, self._sums_items
            )
            valid = self._read_valid(encoder) if self._valid else None
            cut = self._cut() if valid is None and self.can_validate(validate) else np.inf
            train, held = (Dataset(encoder.n_features, self.size) for _ in range(2))
            for kept, left_out in self._split(recode, cut, last_use):
                train.append(kept)
                held.append(left_out)
            if not (train.size and held.size):  # Too few queries to spare any.
                train, held = train + held, Dataset(0, 0)
            self.prepared[validate] = EncodedSplit(
                encoder, train, held if held.size else valid, held.size > 0
            )
            if last_use:
                release_freed_memory()
        return self.prepared[validate]

    def _cut(self) -> float:
        """Rows whose rank is above this are held out."""
        ranks = self._ranks.numbers
        if ranks.min() == ranks.max():
            raise InputError(
                f"{self.source.name}: the `holdout` column has one value, so no rows are the latest"
            )
        return min(holdout_cut(ranks, holdout_share(self.size)), ranks[ranks < ranks.max()].max())

    def _split(
        self, recode: Callable[[list, int], EncodedRows], cut: float, last_use: bool
    ) -> Iterator[tuple[Examples, Examples]]:
        def load(position: int) -> tuple[Examples, np.ndarray]:
            values, weights, queries, ranks, offsets, *codes = self._cache.get(
                self._tickets[position]
            )
            if last_use:
                self._tickets[position] = None
            labels = self._standardised(1 - values if self._flipped else values)
            rows = recode(codes, len(labels))
            rows = (
                rows._replace(offsets=(offsets / self._offset.unit).astype(np.float32))
                if self._offset
                else rows
            )
            return make_examples(rows, labels, weights, queries, self.largest_weight), ranks

        def shuffle(position: int) -> tuple[Examples, Examples]:
            examples, ranks = load(position)
            order = np.random.default_rng([self._seed, position]).permutation(examples.size)
            return examples.take(order[ranks[order] <= cut]), examples.take(
                np.flatnonzero(ranks > cut)
            )

        if not self.target.group:
            yield from self._workers.stream(shuffle, range(len(self._tickets)))
            return
        parts, ranks = zip(*self._workers.map(load, range(len(self._tickets))), strict=True)
        examples = join_examples(parts)
        query_ranks = np.concatenate(ranks)[np.unique(examples.groups, return_index=True)[1]]
        held = query_ranks[examples.groups] > cut
        shuffled = np.random.default_rng(self._seed).permutation(len(query_ranks))
        order = np.argsort(shuffled[examples.groups], kind="stable")
        yield examples.take(order[~held[order]]), examples.take(order[held[order]])

    def _standardised(self, labels: np.ndarray) -> np.ndarray:
        if self._earlier:
            labels = clip_to_known_range(labels, self._earlier.target)
        return self.target.standardise(
            labels if self.target.is_classification else clip_outliers(labels, *self.label_range)
        )

    def _read_valid(self, encoder: TableEncoder | SparseEncoder) -> Dataset:
        source, unknown, groups, largest = self._valid, Counter[str](), Interner(), 0.0
        assert source
        reader, dataset, parts = (
            LabelReader(source, self.target),
            Dataset(encoder.n_features, self.size),
            [],
        )
        group = [source.require(self.target.group)] if self.target.group else []
        for batch in source.batches(
            [*encoder.columns_in(source), *reader.columns, *group], "Reading"
        ):
            labels, weights = reader.read(batch)
            queries = query_codes(batch, group[0], groups) if group else None
            largest = largest or (0.0 if weights is None else weights.max())
            rows = encoder.encode(batch, unknown)
            parts.append(
                make_examples(rows, self._standardised(labels), weights, queries, largest or 1.0)
            )
            if not group:
                dataset.append(parts.pop())
        if parts:
            examples = join_examples(parts)
            dataset.append(examples.take(np.argsort(examples.groups, kind="stable")))
        if not dataset.weight_sum:
            raise InputError(f"{source.name} has no rows to validate on")
        if not self.prepared:
            encoder.warn_of_unknown(unknown, source.name)
        return dataset


def default_min_count(rows: int, fields: int) -> int:
    return 1 if rows < _ROWS_TO_POOL_SINGLES else 5 if fields > _FEW_FIELDS else 2


def holdout_share(rows: int) -> float:
    return min(_HOLDOUT_SHARE, _MOST_HELD_OUT / rows)


def resolve_target(source: Source, roles: ClickColumns, earlier: FittedModel | None) -> Target:
    sides = {side: getattr(roles, side) for side in ("weight", "impressions", "group")}
    named: dict[str, Any] = {side: source.require(name) for side, name in sides.items() if name}
    if earlier:
        return dataclasses.replace(
            earlier.target, label=roles.label or earlier.target.label, **named
        )
    features = [
        source.require(name)
        for name in (
            *roles.ignore,
            *roles.categorical,
            *roles.dates,
            *roles.multi,
            *filter(None, [roles.offset]),
        )
    ]
    label = (
        source.require(roles.label)
        if roles.label
        else guess_label(source, [*named.values(), *features])
    )
    return Target(roles.task, label, roles.classes, **named)


def _times_of(batch: Batch, column: str) -> np.ndarray:
    """A column of times or rising numbers, as numbers."""
    numbers = try_numbers(batch.cells.get_column(column), batch.decimal)
    if numbers.has_nulls():
        wall, offset = to_times(batch, column)
        if np.isnan(wall).any():
            raise batch.refuse(
                int(np.isnan(wall).argmax()),
                column,
                "cannot order the rows; every row needs a time",
            )
        return wall - np.nan_to_num(offset)
    return numbers.to_numpy(writable=True)
