"""The weights of one model: creating, scoring with, saving and loading them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import (
    FACTOR_SQUARES,
    LINE,
    LINEAR,
    LINEAR_SQUARES,
    RARITY,
    TAIL,
    ActiveRow,
    new_active_row,
    round_up,
)
from factorloom._fm.models import linear
from factorloom._fm.models.base import Architecture, Shape, architecture
from factorloom._fm.models.passes import score_rows
from factorloom._fm.params import MAX_FACTORS, MAX_ORDER
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom._storage import Contents

# AdaGrad's initial accumulators: for a linear weight, and for factors, whose gradients are smaller.
STARTING_SQUARES = (1.0, 0.001)
_SHORT_ROW = 64  # tokens
_ROWS_IN_CACHE = 1024


def architecture_of(shape: Shape) -> Architecture:
    """Return the model that a shape names, or the linear one if it has no factors to cross."""
    named = architecture(shape.model)
    return named if named.has_crosses(shape.factors) else linear.MODEL


def row_width(shape: Shape) -> int:
    """Return the number of floats in a feature's row, with its tail and padding."""
    floats = architecture_of(shape).factor_floats(shape)
    return round_up(floats + TAIL, LINE) if floats else TAIL


def table_bytes(shape: Shape) -> int:
    return 4 * shape.features * row_width(shape)


def require_room(shape: Shape, n_heads: int = 1) -> None:
    """Refuse a model that would not fit in memory."""
    classes = f" for each of {n_heads} classes" if n_heads > 1 else ""
    require_memory(
        n_heads * table_bytes(shape),
        f"{shape.model} with {shape.features:,} features, {shape.fields:,} fields and "
        f"{shape.factors} factors{classes}",
        Message(
            "lower `n_factors`, or bound the vocabulary with `min_count`, "
            "`max_features` or `hash_buckets`"
        ),
    )


@dataclass
class Weights:
    """A model's weights together with AdaGrad's state. `kernels` describes the table's layout."""

    shape: Shape
    cross_scale: float  # It multiplies the cross term.
    table: np.ndarray  # a row for each feature
    bias: np.ndarray  # the bias and its accumulator
    shared: np.ndarray  # two rows: weights that belong to no single feature, and their accumulators
    # Optional float32 arrays with an entry for each feature: FTRL's `duals`, and `last_seen`.
    feature_state: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def zeros(cls, shape: Shape, cross_scale: float) -> "Weights":
        """Return zero weights with fresh accumulators."""
        weights = cls._allocate(shape, cross_scale)
        weights.squares[:] = STARTING_SQUARES
        return weights

    @classmethod
    def random(
        cls, shape: Shape, cross_scale: float, deviation: float, seed: int, workers: Workers
    ) -> "Weights":
        """Return initial weights, with uniform factors of mean zero and this standard deviation.

        They depend on the seed alone, and not on the number of threads.
        """
        weights = cls._allocate(shape, cross_scale)
        # These describe one row of the table: each column's range, and the middle of that range.
        widths, middles = aligned_zeros(2, 1, row_width(shape))
        weights.architecture.factor_view(widths, shape)[:] = deviation * math.sqrt(12)
        middles[0, weights._square_columns] = STARTING_SQUARES
        key = np.random.SeedSequence(seed).generate_state(1)[0]

        def fill(start: int, stop: int) -> None:
            _fill_uniform(weights.table[start:stop], widths[0], middles[0], start, key)

        workers.over(shape.features, fill, grain=8192)
        return weights

    @classmethod
    def _allocate(cls, shape: Shape, cross_scale: float) -> "Weights":
        """Return weights whose table is all zeros, even its accumulators."""
        require_room(shape)
        initial_shared = architecture_of(shape).shared_weights(shape)
        shared = aligned_zeros(2, len(initial_shared))
        shared[0] = initial_shared
        shared[1] = STARTING_SQUARES[1]
        return cls(
            shape=shape,
            cross_scale=float(np.float32(cross_scale)),
            table=aligned_zeros(shape.features, row_width(shape)),
            bias=np.array([0, STARTING_SQUARES[0]], np.float32),
            shared=shared,
        )

    @functools.cached_property
    def architecture(self) -> Architecture:
        return architecture_of(self.shape)

    @property
    def tail(self) -> int:
        """The column of the table at which the tail starts."""
        return self.architecture.factor_floats(self.shape)

    @property
    def linear(self) -> np.ndarray:
        """A view of the linear weights."""
        return self.table[:, self.tail + LINEAR]

    @property
    def factors(self) -> np.ndarray:
        """A view of the factors: features × k, or features × vectors × k."""
        return self.architecture.factor_view(self.table, self.shape)

    @property
    def squares(self) -> np.ndarray:
        """A view of each feature's accumulators: its linear weight's, and its factors'."""
        return self.table[:, self._square_columns]

    @property
    def _square_columns(self) -> slice:
        tail = self.tail
        return slice(tail + LINEAR_SQUARES, tail + FACTOR_SQUARES + 1)

    @property
    def rarity(self) -> np.ndarray:
        """A view of 1 / the number of training rows that had each feature, or 0 if none had."""
        return self.table[:, self.tail + RARITY]

    @property
    def counts(self) -> np.ndarray:
        """How many training rows had each feature. All are 0 without the optimiser's state."""
        return np.divide(1, self.rarity, out=np.zeros(self.shape.features), where=self.rarity > 0)

    def add_counts(self, counts: np.ndarray) -> None:
        """Count more rows, so that the prior is the same whether data comes at once or in parts."""
        total = counts + self.counts
        self.rarity[:] = np.divide(1, total, out=total, where=total > 0)

    def subset(self, features: np.ndarray) -> "Weights":
        """Return a copy that has only these features, numbered in this order."""
        table = aligned_zeros(len(features), self.table.shape[1])
        np.take(self.table, features, axis=0, out=table, mode="clip")
        shared = aligned_zeros(*self.shared.shape)
        shared[:] = self.shared
        state = {name: values[features] for name, values in self.feature_state.items()}
        shape = self.shape._replace(features=len(features))
        return Weights(shape, self.cross_scale, table, self.bias.copy(), shared, state)

    def arrays(self) -> list[np.ndarray]:
        """Return everything that training changes."""
        return [self.table, self.bias, self.shared, *self.feature_state.values()]

    def rows_of(self, features: np.ndarray) -> np.ndarray:
        """Return a copy of these features' rows of the table."""
        return self.table.take(features, axis=0)

    def is_finite(self) -> bool:
        """A factor that overflows also reaches its row's tail, so factors need no check."""
        tails = self.table[:, self.tail : self.tail + TAIL]
        return all(np.isfinite(array).all() for array in (tails, self.bias, self.shared))

    def buffers(self, longest_row: int) -> tuple[Any, ActiveRow]:
        """Return what one thread needs to pass over rows of up to this many tokens."""
        active = new_active_row(longest_row, self.tail, math.prod(self.factors.shape[1:]))
        return self.architecture.buffers(self.shape, self.shared, longest_row), active

    def score(self, rows: EncodedRows, workers: Workers | None = None) -> np.ndarray:
        """Return each row's raw score."""
        scores = np.empty(rows.size, np.float32)
        longest = int(rows.lengths.max(initial=0))

        def score_span(start: int, stop: int) -> None:
            self._score_into(rows.span(start, stop), longest, scores[start:stop])

        if workers is None:
            score_span(0, rows.size)
        else:
            workers.over(rows.size, score_span, grain=2048)
        return scores

    def scoring_call(
        self, rows: EncodedRows, longest_row: int, scores: np.ndarray
    ) -> tuple[Callable[..., None], tuple[Any, ...]]:
        """Return the kernel that fills `scores`, and its arguments."""
        buffers = self.buffers(longest_row)
        return score_rows, (*buffers, self.table, rows, self.bias[0], self.cross_scale, scores)

    def _score_into(self, rows: EncodedRows, longest_row: int, scores: np.ndarray) -> None:
        """Making buffers takes longer than scoring a few rows, so the usual size is pooled."""
        usual_size = max(self.shape.fields, _SHORT_ROW)
        size = max(longest_row, usual_size)
        is_pooled = size == usual_size and not self.shared.size
        try:  # Another thread may take the last one, so checking first would not do.
            buffers = self._buffer_pool.pop() if is_pooled else self.buffers(size)
        except IndexError:
            buffers = self.buffers(size)
        score_rows(*buffers, self.table, rows, self.bias[0], self.cross_scale, scores)
        if is_pooled:
            self._buffer_pool.append(buffers)

    @functools.cached_property
    def _buffer_pool(self) -> list[tuple[Any, ActiveRow]]:
        return []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_buffer_pool"}

    def to_contents(self, optimiser: bool) -> Contents:
        arrays = {
            "bias": self.bias[:1],
            "linear": self.linear,
            "factors": self.factors,
            "shared": self.shared[0],
        }
        if optimiser:
            arrays |= {
                "bias_squares": self.bias[1:],
                "squares": self.squares,
                "shared_squares": self.shared[1],
                "rarity": self.rarity,
                **self.feature_state,
            }
        return Contents({**self.shape._asdict(), "cross_scale": self.cross_scale}, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> "Weights":
        shape = saved_shape(contents)
        # This checks the number of features against the file before any memory is allocated.
        linear_weights = contents.array("linear", np.float32, shape.features)
        weights = cls._allocate(shape, float(contents.meta["cross_scale"]))
        factors = contents.array("factors", np.float32, *weights.factors.shape)
        has_optimiser = "squares" in contents.arrays
        squares = None
        if has_optimiser:
            squares = contents.array("squares", np.float32, shape.features, 2)
        weights._fill_table(factors, linear_weights, squares)

        shared_size = contents.arrays["shared"].size
        if shared_size in weights.architecture.other_shared_sizes:
            weights.shared = aligned_zeros(2, shared_size)
            weights.shared[1] = STARTING_SQUARES[1]
        weights.bias[0] = contents.array("bias", np.float32, 1)[0]
        weights.shared[0] = contents.array("shared", np.float32, weights.shared.shape[1])
        if has_optimiser:
            weights._load_optimiser_state(contents)
        return weights

    def _fill_table(
        self, factors: np.ndarray, linear_weights: np.ndarray, squares: np.ndarray | None
    ) -> None:
        """Copy a few rows at a time, so that each is completed while it is in the CPU's cache."""

        def fill(start: int, stop: int) -> None:
            for first in range(start, stop, _ROWS_IN_CACHE):
                part = slice(first, min(first + _ROWS_IN_CACHE, stop))
                self.factors[part] = factors[part]
                self.linear[part] = linear_weights[part]
                self.squares[part] = STARTING_SQUARES if squares is None else squares[part]

        with Workers() as workers:
            workers.over(self.shape.features, fill, grain=2**16)

    def _load_optimiser_state(self, contents: Contents) -> None:
        n_features = self.shape.features
        self.rarity[:] = contents.array("rarity", np.float32, n_features)
        self.bias[1] = contents.array("bias_squares", np.float32, 1)[0]
        self.shared[1] = contents.array("shared_squares", np.float32, self.shared.shape[1])
        for name in ("duals", "last_seen"):
            if name in contents.arrays:
                self.feature_state[name] = contents.array(name, np.float32, n_features).copy()


def saved_shape(contents: Contents) -> Shape:
    """Read and check the shape of saved weights."""
    meta = contents.meta
    shape = Shape(
        model=str(meta["model"]),
        features=int(meta["features"]),
        fields=int(meta["fields"]),
        factors=int(meta["factors"]),
        order=int(meta["order"]),
    )
    is_valid = (
        0 <= shape.factors <= MAX_FACTORS
        and 0 < shape.fields < 2**16
        and 2 <= shape.order <= MAX_ORDER
    )
    if not is_valid:
        raise ValueError("the model's shape is out of range")
    return shape


@bare_kernel
def _fill_uniform(
    table: np.ndarray, widths: np.ndarray, middles: np.ndarray, first_row: int, key: int
) -> None:
    """Each number is a hash of its position, so any thread may fill any rows, with SIMD."""
    for row in range(len(table)):
        row_key = _hash(np.uint32(_hash(np.uint32(first_row + row)) + key))
        for column in range(len(widths)):
            bits = np.int32(_hash(np.uint32(row_key + np.uint32(column) * np.uint32(0x9E3779B9))))
            deviation = widths[column] * np.float32(bits) * np.float32(2.0**-32)
            table[row, column] = middles[column] + deviation


@bare_kernel
def _hash(bits: Any) -> Any:
    """Scramble 32 bits with MurmurHash3's finaliser."""
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> np.uint32(16)))
