"""The weights of one model, and scoring with them."""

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
    Active,
    new_active,
    round_up,
)
from factorloom._fm.models import linear
from factorloom._fm.models.base import Architecture, Shape, architecture
from factorloom._fm.models.passes import score_rows
from factorloom._fm.params import MAX_FACTORS, MAX_ORDER
from factorloom._runtime.kernel import bare_kernel
from factorloom._runtime.memory import aligned_zeros, require_memory
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents

# AdaGrad's accumulators, for a linear weight and for factors, whose gradients are far smaller.
STARTING_SQUARES = (1.0, 0.001)
_SHORT_ROW = 64


def architecture_of(shape: Shape) -> Architecture:
    """With no factors, a factorised model is the linear one."""
    named = architecture(shape.model)
    return named if named.has_crosses(shape.factors) else linear.MODEL


def row_width(shape: Shape) -> int:
    floats = architecture_of(shape).factor_floats(shape)
    return round_up(floats + TAIL, LINE) if floats else TAIL


def table_bytes(shape: Shape) -> int:
    return 4 * shape.features * row_width(shape)


@dataclass
class Weights:
    """score = bias + Σ linear_i x_i + cross_scale × the model's cross term."""

    shape: Shape
    cross_scale: float
    table: np.ndarray  # a row for each feature
    bias: np.ndarray  # the bias and its accumulator
    shared: np.ndarray  # weights that belong to no one feature, and their accumulators
    # Further float32 numbers for each feature, where training keeps them: `duals` for FTRL, and `last_seen`.
    feature_state: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def zeros(cls, shape: Shape, cross_scale: float) -> "Weights":
        """Zero weights with fresh accumulators."""
        weights = cls._unset(shape, cross_scale)
        weights.squares[:] = STARTING_SQUARES
        return weights

    @classmethod
    def random(
        cls, shape: Shape, cross_scale: float, deviation: float, seed: int, workers: Workers
    ) -> "Weights":
        """Starting weights: uniform factors of mean zero, which depend on the seed alone."""
        weights = cls._unset(shape, cross_scale)
        spread, base = aligned_zeros(2, 1, row_width(shape))
        architecture_of(shape).factor_view(spread, shape)[:] = deviation * math.sqrt(12)
        base[0, [weights.tail + LINEAR_SQUARES, weights.tail + FACTOR_SQUARES]] = STARTING_SQUARES
        key = np.random.SeedSequence(seed).generate_state(1)[0]
        workers.over(
            shape.features,
            lambda start, stop: _fill(weights.table[start:stop], spread[0], base[0], start, key),
            grain=8192,
        )
        return weights

    @classmethod
    def _unset(cls, shape: Shape, cross_scale: float) -> "Weights":
        require_memory(
            table_bytes(shape),
            f"{shape.model} with {shape.features:,} features, {shape.fields:,} fields and {shape.factors} factors",
            "lower `n_factors`, or bound the vocabulary with `min_count`, `max_features` or `hash_buckets`",
        )
        start = architecture_of(shape).shared_weights(shape)
        shared = aligned_zeros(2, len(start))
        shared[0], shared[1] = start, STARTING_SQUARES[1]
        bias = np.array([0, STARTING_SQUARES[0]], np.float32)
        return cls(
            shape,
            float(np.float32(cross_scale)),
            aligned_zeros(shape.features, row_width(shape)),
            bias,
            shared,
        )

    @functools.cached_property
    def architecture(self) -> Architecture:
        return architecture_of(self.shape)

    @property
    def tail(self) -> int:
        return self.architecture.factor_floats(self.shape)

    @property
    def linear(self) -> np.ndarray:
        return self.table[:, self.tail + LINEAR]

    @property
    def factors(self) -> np.ndarray:
        """A view: features × k, or features × vectors × k."""
        return self.architecture.factor_view(self.table, self.shape)

    @property
    def squares(self) -> np.ndarray:
        """A view of AdaGrad's accumulators: for each feature, its linear weight's and its factors'."""
        return self.table[:, self.tail + LINEAR_SQUARES : self.tail + FACTOR_SQUARES + 1]

    @property
    def rarity(self) -> np.ndarray:
        """A view: 1 / the number of training rows that had each feature, or 0 if none had."""
        return self.table[:, self.tail + RARITY]

    def add_counts(self, counts: np.ndarray) -> None:
        """Add further rows' counts, so that the prior weighs the same whether data comes at once or in parts."""
        total = counts + self.counts
        self.rarity[:] = np.divide(1, total, out=total, where=total > 0)

    def subset(self, features: np.ndarray) -> "Weights":
        """An aligned copy with these features alone, numbered in this order."""
        table, shared = (
            aligned_zeros(len(features), self.table.shape[1]),
            aligned_zeros(*self.shared.shape),
        )
        np.take(self.table, features, axis=0, out=table, mode="clip")
        shared[:] = self.shared
        notes = {name: note[features] for name, note in self.feature_state.items()}
        shape = self.shape._replace(features=len(features))
        return Weights(shape, self.cross_scale, table, self.bias.copy(), shared, notes)

    def rows_of(self, features: np.ndarray) -> np.ndarray:
        return self.table.take(features, axis=0)

    @property
    def counts(self) -> np.ndarray:
        """How many training rows had each feature. It is all 0 if the optimiser's state was not kept."""
        return np.divide(1, self.rarity, out=np.zeros(self.shape.features), where=self.rarity > 0)

    def is_finite(self) -> bool:
        """Whatever overflows a factor also reaches its row's accumulators, so they are all that need a look."""
        return all(
            np.isfinite(array).all()
            for array in (self.table[:, self.tail : self.tail + TAIL], self.bias, self.shared)
        )

    def buffers(self, longest_row: int) -> tuple[Any, Active]:
        """What one thread needs to pass over rows of up to this many features."""
        active = new_active(longest_row, self.tail, math.prod(self.factors.shape[1:]))
        return self.architecture.buffers(self.shape, self.shared, longest_row), active

    def scoring(
        self, rows: EncodedRows, longest_row: int, scores: np.ndarray
    ) -> tuple[Callable[..., None], tuple[Any, ...]]:
        """The kernel that fills `scores`, and its arguments."""
        return score_rows, (
            *self.buffers(longest_row),
            self.table,
            rows,
            self.bias[0],
            self.cross_scale,
            scores,
        )

    def _score_into(self, rows: EncodedRows, longest_row: int, scores: np.ndarray) -> None:
        """Making buffers takes longer than scoring a few rows, so those for short rows are used again."""
        size = max(longest_row, self.shape.fields, _SHORT_ROW)
        is_usual = size == max(self.shape.fields, _SHORT_ROW) and not self.shared.size
        try:
            buffers = self._spare_buffers.pop() if is_usual else self.buffers(size)
        except IndexError:
            buffers = self.buffers(size)
        score_rows(*buffers, self.table, rows, self.bias[0], self.cross_scale, scores)
        if is_usual:
            self._spare_buffers.append(buffers)

    @functools.cached_property
    def _spare_buffers(self) -> list[tuple[Any, Active]]:
        return []

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_spare_buffers"}

    def score(self, rows: EncodedRows, workers: Workers | None = None) -> np.ndarray:
        scores = np.empty(rows.size, np.float32)
        longest = int(rows.lengths.max(initial=0))

        def score_span(start: int, stop: int) -> None:
            self._score_into(rows.span(start, stop), longest, scores[start:stop])

        if workers is None:
            score_span(0, rows.size)
        else:
            workers.over(rows.size, score_span, grain=2048)
        return scores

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
            }
            arrays |= {"rarity": self.rarity, **self.feature_state}
        return Contents({**self.shape._asdict(), "cross_scale": self.cross_scale}, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> "Weights":
        shape = shape_in(contents)
        linear = contents.array("linear", np.float32, shape.features)
        weights = cls._unset(shape, float(contents.meta["cross_scale"]))
        factors = contents.array("factors", np.float32, *weights.factors.shape)
        optimiser = "squares" in contents.arrays
        squares = contents.array("squares", np.float32, shape.features, 2) if optimiser else None

        def fill(start: int, stop: int) -> None:
            for first in range(
                start, stop, 1024
            ):  # In pieces, so that each row is written while it is in cache.
                piece = slice(first, min(first + 1024, stop))
                weights.factors[piece], weights.linear[piece] = factors[piece], linear[piece]
                weights.squares[piece] = STARTING_SQUARES if squares is None else squares[piece]

        with Workers() as workers:
            workers.over(shape.features, fill, grain=2**16)
        if optimiser:
            weights.rarity[:] = contents.array("rarity", np.float32, shape.features)
            notes = (name for name in ("duals", "last_seen") if name in contents.arrays)
            weights.feature_state = {
                name: contents.array(name, np.float32, shape.features).copy() for name in notes
            }
        if (size := contents.arrays["shared"].size) in weights.architecture.other_shared_sizes:
            weights.shared = aligned_zeros(2, size)
            weights.shared[1] = STARTING_SQUARES[1]
        for part, suffix in enumerate(["", "_squares"][: 1 + optimiser]):
            weights.bias[part] = contents.array(f"bias{suffix}", np.float32, 1)[0]
            weights.shared[part] = contents.array(
                f"shared{suffix}", np.float32, weights.shared.shape[1]
            )
        return weights


def shape_in(contents: Contents) -> Shape:
    shape = Shape(
        str(contents.meta["model"]), *(int(contents.meta[name]) for name in Shape._fields[1:])
    )
    if not (
        0 <= shape.factors <= MAX_FACTORS
        and 0 < shape.fields < 2**16
        and 2 <= shape.order <= MAX_ORDER
    ):
        raise ValueError("the model's shape is out of range")
    return shape


@bare_kernel
def _fill(
    table: np.ndarray, spread: np.ndarray, base: np.ndarray, first_row: int, key: int
) -> None:
    """Each number is a hash of its position, so the loop vectorises and any thread may fill any rows."""
    for row in range(len(table)):
        row_key = _mix(np.uint32(_mix(np.uint32(first_row + row)) + key))
        for column in range(len(spread)):
            bits = np.int32(_mix(np.uint32(row_key + np.uint32(column) * np.uint32(0x9E3779B9))))
            table[row, column] = base[column] + spread[column] * np.float32(bits) * np.float32(
                2.0**-32
            )


@bare_kernel
def _mix(bits: Any) -> Any:
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(bits ^ (bits >> np.uint32(16)))
