"""Weights whose factors are 8-bit or 16-bit whole numbers, with one step for each feature. They only predict."""

from collections.abc import Callable
from typing import Any

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.kernels.active import LINE, LINEAR, round_up
from factorloom._fm.kernels.widening import Codes, Widened
from factorloom._fm.models.base import Shape
from factorloom._fm.models.passes import score_coded_rows
from factorloom._fm.models.weights import Weights, architecture_of, row_width, shape_in
from factorloom._runtime.memory import aligned_zeros
from factorloom._storage import Contents
from factorloom.errors import InputError

_TYPES: dict[int, Any] = {8: np.int8, 16: np.int16}
_ROWS_AT_ONCE = 8192
_WIDENED_BYTES = 2**18  # for each thread: part of a core's own cache
_ROWS_FOR_EACH_WAY = 64


class CodedFactors:
    """It stands for the array of factors, and widens only what is asked of it."""

    def __init__(self, codes: np.ndarray, steps: np.ndarray) -> None:
        self.codes, self.steps = codes, steps.reshape(-1, *[1] * (codes.ndim - 1))
        self.shape, self.ndim, self.size = codes.shape, codes.ndim, codes.size

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.codes[index] * np.broadcast_to(self.steps, self.shape)[index]


class CodedWeights(Weights):
    """It has no `table`."""

    def __init__(
        self, shape: Shape, cross_scale: float, bits: int, bias: np.ndarray, shared: np.ndarray
    ) -> None:
        self.shape, self.cross_scale, self.bits, self.feature_state = shape, cross_scale, bits, {}
        self.bias, self.shared = np.array([bias[0], 1], np.float32), aligned_zeros(2, len(shared))
        self.shared[0] = shared
        codes = np.zeros((shape.features, round_up(self.tail, LINE)), _TYPES[bits])
        self._source = Codes(codes, *np.zeros((2, shape.features), np.float32))

    @classmethod
    def rounded(cls, weights: Weights, features: np.ndarray, bits: int) -> "CodedWeights":
        """These features of other weights. A feature's largest factor and its linear weight are kept as float16."""
        shape = weights.shape._replace(features=len(features))
        coded = cls(shape, weights.cross_scale, bits, weights.bias, weights.shared[0])
        for start in range(0, len(features), _ROWS_AT_ONCE):
            piece = slice(start, start + _ROWS_AT_ONCE)
            factors, linear = weights.factors[features[piece]], weights.linear[features[piece]]
            peaks = np.abs(factors).reshape(len(factors), -1).max(axis=1, initial=0)
            if not max(peaks.max(), np.abs(linear).max()) < np.finfo(np.float16).max / 2:
                raise InputError(f"the model has a weight too large for {bits} bits")
            coded._set(
                piece,
                np.nextafter(peaks.astype(np.float16), np.float16(np.inf)),
                linear.astype(np.float16),
            )
            coded.factors.codes[piece] = np.rint(factors / coded.factors.steps[piece])
        return coded

    def _set(self, piece: slice, peaks: np.ndarray, linear: np.ndarray) -> None:
        self._source.steps[piece] = peaks.astype(np.float32) / np.iinfo(_TYPES[self.bits]).max
        self._source.linear[piece] = linear

    def __repr__(self) -> str:
        return f"CodedWeights({self.shape}, {self.bits} bits)"

    @property
    def linear(self) -> np.ndarray:
        return self._source.linear

    @property
    def factors(self) -> Any:
        return CodedFactors(
            self.architecture.factor_view(self._source.codes, self.shape), self._source.steps
        )

    @property
    def counts(self) -> np.ndarray:
        return np.zeros(self.shape.features)

    def rows_of(self, features: np.ndarray) -> np.ndarray:
        (codes, steps, linear), rows = (
            self._source,
            aligned_zeros(len(features), row_width(self.shape)),
        )
        rows[:, : codes.shape[1]] = codes[features] * steps[features, None]
        rows[:, self.tail + LINEAR] = linear[features]
        return rows

    def subset(self, features: np.ndarray) -> Weights:
        shape = self.shape._replace(features=len(features))
        return Weights(
            shape, self.cross_scale, self.rows_of(features), self.bias.copy(), self.shared
        )

    def _score_into(self, rows: EncodedRows, longest_row: int, scores: np.ndarray) -> None:
        if not self.architecture.score_codes(self, self._source, rows, scores):
            kernel, arguments = self.scoring(rows, longest_row, scores)
            kernel(*arguments)

    def scoring(
        self, rows: EncodedRows, longest_row: int, scores: np.ndarray
    ) -> tuple[Callable[..., None], tuple[Any, ...]]:
        width = row_width(self.shape)
        most = min(
            _WIDENED_BYTES // (4 * width * max(longest_row, 1)), len(scores) // _ROWS_FOR_EACH_WAY
        )
        ways = 1 << max(most.bit_length() - 1, 0)
        widened = Widened(
            aligned_zeros(longest_row * ways, width), np.full(longest_row * ways, -1), ways
        )
        arguments = (
            self._source,
            widened,
            rows._replace(features=np.empty_like(rows.features)),
            rows,
        )
        return score_coded_rows, (
            *self.buffers(longest_row),
            *arguments,
            self.bias[0],
            self.cross_scale,
            scores,
        )

    def to_contents(self, optimiser: bool) -> Contents:
        peaks = self._source.steps * np.iinfo(_TYPES[self.bits]).max
        arrays = {
            "bias": self.bias[:1],
            "linear": self.linear.astype(np.float16),
            "shared": self.shared[0],
        }
        arrays |= {
            "codes": self.factors.codes,
            "peaks": peaks[: len(peaks) * bool(self.tail)].astype(np.float16),
        }
        return Contents(
            {**self.shape._asdict(), "cross_scale": self.cross_scale, "bits": self.bits}, arrays
        )

    @classmethod
    def from_contents(cls, contents: Contents) -> Weights:
        """Weights of either kind."""
        if "bits" not in contents.meta:
            return Weights.from_contents(contents)
        shape, bits = shape_in(contents), contents.meta["bits"]
        model, linear = architecture_of(shape), contents.array("linear", np.float16, shape.features)
        if (
            not model.can_be_rounded
            or model.factor_floats(shape) * shape.features > 16 * contents.arrays["codes"].size
        ):
            raise ValueError("the codes do not fit the model")
        shared = contents.array("shared", np.float32, len(model.shared_weights(shape)))
        coded = cls(
            shape,
            float(contents.meta["cross_scale"]),
            bits,
            contents.array("bias", np.float32, 1),
            shared,
        )
        coded.factors.codes[:] = contents.array("codes", _TYPES[bits], *coded.factors.shape)
        peaks = contents.array("peaks", np.float16, shape.features) if coded.tail else np.zeros(1)
        coded._set(slice(None), peaks, linear)
        return coded
