"""Weights whose factors are 8-bit or 16-bit integers. They can predict, but not be trained.

A feature's factors are its integer *codes* times one float *step*. The file stores the feature's
*peak* in place of the step: the factor that the largest possible code stands for.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import LINE, LINEAR, round_up
from factorloom._fm.kernels.dequantise import QuantisedTable, RowCache
from factorloom._fm.models.base import Shape
from factorloom._fm.models.passes import score_quantised_rows
from factorloom._fm.models.weights import Weights, architecture_of, row_width, saved_shape
from factorloom._runtime.memory import aligned_zeros
from factorloom._storage import Contents
from factorloom.errors import InputError

_CODE_TYPES: dict[int, Any] = {8: np.int8, 16: np.int16}
_FEATURES_AT_ONCE = 8192
_CACHE_BYTES = 2**18  # for each thread: a part of one core's own cache
_ROWS_PER_WAY = 64  # A larger cache is not worth setting up for fewer rows.


class QuantisedFactors:
    """Stands in for the array of factors, and converts only the part that is indexed."""

    def __init__(self, codes: np.ndarray, steps: np.ndarray) -> None:
        self.codes = codes
        self.steps = np.expand_dims(steps, tuple(range(1, codes.ndim)))
        self.shape = codes.shape
        self.ndim = codes.ndim
        self.size = codes.size

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.codes[index] * np.broadcast_to(self.steps, self.shape)[index]


class QuantisedWeights(Weights):
    """Weights that have a `QuantisedTable` in place of the float32 `table`."""

    def __init__(
        self, shape: Shape, cross_scale: float, bits: int, bias: np.ndarray, shared: np.ndarray
    ) -> None:
        self.shape = shape
        self.cross_scale = cross_scale
        self.bits = bits
        self.feature_state = {}
        self.bias = np.array([bias[0], 1], np.float32)
        self.shared = aligned_zeros(2, len(shared))
        self.shared[0] = shared
        self._quantised = QuantisedTable(
            codes=np.zeros((shape.features, round_up(self.tail, LINE)), _CODE_TYPES[bits]),
            steps=np.zeros(shape.features, np.float32),
            linear=np.zeros(shape.features, np.float32),
        )

    @classmethod
    def from_weights(cls, weights: Weights, features: np.ndarray, bits: int) -> "QuantisedWeights":
        """Quantise these features of `weights`. Peaks and linear weights are rounded to float16."""
        shape = weights.shape._replace(features=len(features))
        result = cls(shape, weights.cross_scale, bits, weights.bias, weights.shared[0])
        for start in range(0, len(features), _FEATURES_AT_ONCE):
            part = slice(start, start + _FEATURES_AT_ONCE)
            factors = weights.factors[features[part]]
            linear = weights.linear[features[part]]
            peaks = np.abs(factors).reshape(len(factors), -1).max(axis=1, initial=0)
            if not max(peaks.max(), np.abs(linear).max()) < np.finfo(np.float16).max / 2:
                raise InputError(f"the model has a weight too large for {bits} bits")
            # Rounding a peak up keeps every code within its type.
            peaks = np.nextafter(peaks.astype(np.float16), np.float16(np.inf))
            result._set_floats(part, peaks, linear.astype(np.float16))
            result.factors.codes[part] = np.rint(factors / result.factors.steps[part])
        return result

    def _set_floats(self, part: slice, peaks: np.ndarray, linear: np.ndarray) -> None:
        self._quantised.steps[part] = peaks.astype(np.float32) / self._largest_code
        self._quantised.linear[part] = linear

    @property
    def _largest_code(self) -> int:
        return int(np.iinfo(_CODE_TYPES[self.bits]).max)

    def __repr__(self) -> str:
        return f"QuantisedWeights({self.shape}, {self.bits} bits)"

    @property
    def linear(self) -> np.ndarray:
        return self._quantised.linear

    @property
    def factors(self) -> Any:
        codes = self.architecture.factor_view(self._quantised.codes, self.shape)
        return QuantisedFactors(codes, self._quantised.steps)

    @property
    def counts(self) -> np.ndarray:
        return np.zeros(self.shape.features)

    def rows_of(self, features: np.ndarray) -> np.ndarray:
        codes, steps, linear = self._quantised
        rows = aligned_zeros(len(features), row_width(self.shape))
        rows[:, : codes.shape[1]] = codes[features] * steps[features, None]
        rows[:, self.tail + LINEAR] = linear[features]
        return rows

    def subset(self, features: np.ndarray) -> Weights:
        """Return these features as ordinary float32 weights."""
        shape = self.shape._replace(features=len(features))
        table = self.rows_of(features)
        return Weights(shape, self.cross_scale, table, self.bias.copy(), self.shared)

    def _score_into(self, rows: EncodedRows, longest_row: int, scores: np.ndarray) -> None:
        if not self.architecture.score_quantised(self, self._quantised, rows, scores):
            kernel, arguments = self.scoring_call(rows, longest_row, scores)
            kernel(*arguments)

    def scoring_call(
        self, rows: EncodedRows, longest_row: int, scores: np.ndarray
    ) -> tuple[Callable[..., None], tuple[Any, ...]]:
        buffers = self.buffers(longest_row)
        cache = self._new_cache(longest_row, len(scores))
        by_slot = rows._replace(features=np.empty_like(rows.features))
        inputs = (self._quantised, cache, by_slot, rows, self.bias[0], self.cross_scale)
        return score_quantised_rows, (*buffers, *inputs, scores)

    def _new_cache(self, longest_row: int, n_rows: int) -> RowCache:
        width = row_width(self.shape)
        bytes_per_way = 4 * width * max(longest_row, 1)
        max_ways = min(_CACHE_BYTES // bytes_per_way, n_rows // _ROWS_PER_WAY)
        ways = 1 << max(max_ways.bit_length() - 1, 0)  # rounded down to a power of two
        n_slots = longest_row * ways
        return RowCache(aligned_zeros(n_slots, width), np.full(n_slots, -1), ways)

    def to_contents(self, optimiser: bool) -> Contents:
        peaks = self._quantised.steps * self._largest_code if self.tail else np.zeros(0)
        arrays = {
            "bias": self.bias[:1],
            "linear": self.linear.astype(np.float16),
            "shared": self.shared[0],
            "codes": self.factors.codes,
            "peaks": peaks.astype(np.float16),
        }
        meta = {**self.shape._asdict(), "cross_scale": self.cross_scale, "bits": self.bits}
        return Contents(meta, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> "QuantisedWeights":
        shape = saved_shape(contents)
        bits = contents.meta["bits"]
        model = architecture_of(shape)
        linear = contents.array("linear", np.float16, shape.features)
        # Padding is at most 16-fold, so a damaged shape cannot make a small file take much memory.
        padded_size = model.factor_floats(shape) * shape.features
        if not model.can_be_quantised or padded_size > 16 * contents.arrays["codes"].size:
            raise ValueError("the codes do not fit the model")
        shared = contents.array("shared", np.float32, len(model.shared_weights(shape)))
        bias = contents.array("bias", np.float32, 1)
        result = cls(shape, float(contents.meta["cross_scale"]), bits, bias, shared)
        result.factors.codes[:] = contents.array("codes", _CODE_TYPES[bits], *result.factors.shape)
        peaks = contents.array("peaks", np.float16, shape.features) if result.tail else np.zeros(1)
        result._set_floats(slice(None), peaks, linear)
        return result


def load_weights(contents: Contents) -> Weights:
    """Load saved weights, whether they are quantised or not."""
    weights_class = QuantisedWeights if "bits" in contents.meta else Weights
    return weights_class.from_contents(contents)
