"""Training on other features than the encoder's, in a way that can be undone exactly.

A *basis* writes each of the encoder's features as a weighted sum of *basis features*. A narrow bin
of numbers becomes a mix of the two *knots* around it, so that the model learns a curve and not
steps. A rare category becomes its field's shared feature.

A pairwise model's score is linear in each field. So what it learned on a basis can be *folded* into
weights for the encoder's own features, and nothing that uses the model needs to know of the basis.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
import scipy  # It imports `scipy.sparse` only when that is used, which a large fit never does.

from factorloom._fm.data.rows import ALL_ONES, NO_FIELDS, EncodedRows
from factorloom._fm.encoding.fields import (
    FIRST,
    MIN_COUNT_FOR_ID,
    CategoryField,
    Field,
    NumberField,
    StatisticField,
    WordField,
)
from factorloom._fm.encoding.fields.base import Ordering
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.models.weights import Weights
from factorloom._runtime.arrays import starts_of

# A statistic's effect, its log count and its being unseen are scaled to about a feature's size.
_STATISTIC_SCALES = (0.7, 0.4, 0.7)
_TREND_SCALE = 0.7  # the same for a number's standard deviation
_TREND_QUANTILES = (0.005, 0.995)  # Beyond them, a trend is flat.
_MAX_TREND_DEVIATIONS = 4
_MIN_VALUES_FOR_TREND = 4

# A field's features × some basis features, which share a prior.
Block: TypeAlias = "scipy.sparse.csr_array"


class BasisPlan(NamedTuple):
    n_fields: int  # Only the encoder's first fields are used.
    knots: int  # on each curve
    has_steps: bool  # whether each bin also has weights of its own, on top of the curve
    min_count: int  # Categories that are rarer are pooled.
    has_trend: bool = False  # whether a number also has one feature that is proportional to it


class Basis:
    """`counts` says how many of the `n_rows` to be learned have each of the encoder's features."""

    def __init__(
        self, encoder: TableEncoder, plan: BasisPlan, counts: np.ndarray, n_rows: int
    ) -> None:
        fields = encoder.fields[: plan.n_fields]
        counts_by_field = np.split(counts, encoder.field_starts[1:-1])[: plan.n_fields]
        blocks = [
            [_without_unused(block) for block in _blocks(field, plan, field_counts, n_rows)]
            for field, field_counts in zip(fields, counts_by_field, strict=True)
        ]
        by_field = [scipy.sparse.hstack(field_blocks) for field_blocks in blocks]
        self._matrix = scipy.sparse.csr_array(scipy.sparse.block_diag(by_field), dtype=np.float32)
        self.n_features = self._matrix.shape[1]
        # One more row, which is empty, stands for the features of all later fields.
        self._later = int(encoder.field_starts[plan.n_fields])
        self._matrix.resize(self._later + 1, self.n_features)
        self.n_fields = plan.n_fields
        self._fields = _numbers_of([block.shape[1] for block in by_field])
        self.prior_groups = _numbers_of([block.shape[1] for part in blocks for block in part])

    def expand(self, rows: EncodedRows) -> EncodedRows:
        """Return the encoder's rows as rows of basis features."""
        entries = self._matrix[np.minimum(rows.features, self._later).astype(np.intp)]
        values = entries.data * np.repeat(rows.token_values(), np.diff(entries.indptr))
        starts = entries.indptr[rows.starts].astype(np.int64)
        fields = self._fields[entries.indices]
        expanded = rows._replace(
            starts=starts, features=entries.indices.astype(np.uint32), fields=fields, values=values
        )
        plain = expanded._replace(fields=NO_FIELDS, values=ALL_ONES)
        is_plain = (values == 1).all() and np.array_equal(plain.token_fields(), fields)
        return plain if is_plain else expanded

    def fold(self, weights: Weights, encoder: TableEncoder) -> Weights:
        """Return weights that score the encoder's rows as `weights` score their expansions.

        The encoder must begin with the fields that the basis uses.
        """
        matrix = self._matrix.copy()
        matrix.resize(encoder.n_features, self.n_features)
        shape = weights.shape._replace(features=encoder.n_features, fields=encoder.n_fields)
        folded = Weights.zeros(shape, weights.cross_scale)
        folded.bias[:] = weights.bias
        folded.architecture.copy_shared(folded, weights)
        factors = matrix @ weights.factors.reshape(self.n_features, -1)
        known_fields = slice(weights.factors.shape[1])
        folded.factors[:, known_fields] = factors.reshape(len(factors), *weights.factors.shape[1:])

        # A feature's linear weight takes in the crosses among its own basis features.
        each_feature = EncodedRows(
            starts=starts_of(np.diff(matrix.indptr)),
            features=matrix.indices.astype(np.uint32),
            fields=self._fields[matrix.indices],
            values=matrix.data,
        )
        folded.linear[:] = weights.score(each_feature) - weights.bias[0]
        return folded


def _blocks(field: Field, plan: BasisPlan, counts: np.ndarray, n_rows: int) -> list[Block]:
    if isinstance(field, StatisticField):
        return [_statistics(field, counts)]
    if isinstance(field, CategoryField):
        return [_categories(field, plan, counts, n_rows)]
    ordering = field.ordering()
    if ordering is None:
        return [_one_hot(np.arange(field.size))]
    blocks = _ordered(field, ordering, plan, counts)
    if plan.has_trend and isinstance(field, NumberField):
        return [*_trend(field.size, ordering, counts), *blocks]
    return blocks


def _ordered(field: Field, ordering: Ordering, plan: BasisPlan, counts: np.ndarray) -> list[Block]:
    features = np.arange(field.size)
    if np.count_nonzero(counts[ordering.features]) <= plan.knots:
        return [_one_hot(features)]
    shares = np.linspace(0, 1, plan.knots)
    has_own = np.ones(field.size, bool)
    if isinstance(field, NumberField):  # Each period of dates always has its own weights.
        features = np.where(counts < MIN_COUNT_FOR_ID, field.fallback_features(), features)
        has_own = (features < FIRST) | (features >= field.first_frequent) | plan.has_steps
        # A number's knots are closer together in the tails, where its values are far apart.
        shares = shares / 4 + 3 * (1 - np.cos(np.pi * shares)) / 8
    return [_curve(field.size, ordering, counts, shares), _one_hot(features, has_own)]


def _categories(field: CategoryField, plan: BasisPlan, counts: np.ndarray, n_rows: int) -> Block:
    features = np.where(counts < plan.min_count, field.fallback_features(), np.arange(field.size))
    if not field.is_multi_valued:
        return _one_hot(features)
    # The items of a list of the usual length get values whose squares add up to 1. Words get more,
    # or their weights would learn too slowly beside those of the other fields.
    length = max(counts.sum() / n_rows, 1)
    power = -0.25 if isinstance(field, WordField) else -0.5
    scale = length**power / field.item_value(length, False)
    return _one_hot(features, scale * (features >= field.first_item))


def _trend(size: int, ordering: Ordering, counts: np.ndarray) -> list[Block]:
    """Return the standardised number, if it varies. All rows teach its slope, and few each knot."""
    features, positions = ordering
    counts = counts[features]
    if np.count_nonzero(counts) < _MIN_VALUES_FOR_TREND:
        return []
    low, high = positions[np.searchsorted(np.cumsum(counts) / counts.sum(), _TREND_QUANTILES)]
    if low == high:
        return []
    # Halves are taken so that the range of huge numbers stays finite.
    numbers = (positions.clip(low, high) / 2 - low / 2) / (high / 2 - low / 2)
    numbers -= np.average(numbers, weights=counts)
    numbers /= np.average(numbers**2, weights=counts) ** 0.5
    column = np.zeros((size, 1))
    column[features, 0] = numbers.clip(-_MAX_TREND_DEVIATIONS, _MAX_TREND_DEVIATIONS)
    return [scipy.sparse.csr_array(_TREND_SCALE * column)]


def _curve(size: int, ordering: Ordering, counts: np.ndarray, shares: np.ndarray) -> Block:
    """Share each feature between the two knots around it, which lie at these quantiles.

    Beyond the outer knots, a curve is flat.
    """
    features, positions = ordering
    cumulative = np.cumsum(counts[features])
    ranks = np.clip(shares * cumulative[-1], 0.5, cumulative[-1] - 0.5)
    knots = np.unique(positions[np.searchsorted(cumulative, ranks)])

    places = np.interp(positions, knots, np.arange(len(knots)))
    lower = places.astype(np.intp)
    entries = np.concatenate([1 - (places - lower), places - lower])
    cells = (np.tile(features, 2), np.concatenate([lower, lower + 1]))
    return scipy.sparse.csr_array((entries, cells), (size, len(knots) + 1))


def _statistics(field: StatisticField, counts: np.ndarray) -> Block:
    log_counts, effects = field.grid()
    centred_counts = log_counts - np.average(log_counts, weights=counts)
    numbers = np.column_stack([effects, centred_counts, log_counts == 0])
    return scipy.sparse.csr_array(numbers * _STATISTIC_SCALES)


def _one_hot(targets: np.ndarray, values: np.ndarray | float = 1.0) -> Block:
    size = len(targets)
    entries = np.broadcast_to(values, size).astype(np.float64)
    return scipy.sparse.csr_array((entries, targets, np.arange(size + 1)), (size, size))


def _without_unused(block: Block) -> Block:
    block.eliminate_zeros()
    return block[:, np.unique(block.indices)]


def _numbers_of(sizes: list[int]) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes).astype(np.uint16)
