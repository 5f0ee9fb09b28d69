"""The operations of `simd` and `simd16` in NumPy. They are used under `NUMBA_DISABLE_JIT=1`.

Each function is documented in those modules.
"""

import ctypes
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def replace_in(module: dict[str, Any]) -> None:
    """Put these functions in the place of a module's compiled ones, given its globals."""
    for name, function in globals().items():
        if name in module and inspect.isfunction(function) and not name.startswith("_"):
            module[name] = function


def _operator_pair(operation: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the methods for `vector op other` and for `other op vector`."""

    def forward(left: Any, right: Any) -> "Vector":
        return Vector(operation(_floats(left), _floats(right)))

    def reflected(right: Any, left: Any) -> "Vector":
        return forward(left, right)

    return forward, reflected


class Vector:
    """Float32 lanes. Unlike an array, it stays float32 beside any number, and `+=` makes a copy."""

    __array_ufunc__ = None  # This makes NumPy's scalars leave the arithmetic to this class.
    __add__, __radd__ = _operator_pair(np.add)
    __sub__, __rsub__ = _operator_pair(np.subtract)
    __mul__, __rmul__ = _operator_pair(np.multiply)
    __truediv__, __rtruediv__ = _operator_pair(np.divide)

    def __init__(self, lanes: np.ndarray) -> None:
        self.lanes = lanes

    def __repr__(self) -> str:
        return f"Vector({self.lanes})"


def _floats(value: Any) -> Any:
    return value.lanes if isinstance(value, Vector) else np.float32(value)


def _memory(address: int, offset: int, lanes: int) -> np.ndarray:
    """Return a writable view of `lanes` floats, `offset` floats after `address`."""
    start = int(address) + 4 * int(offset)
    return np.asarray((ctypes.c_float * lanes).from_address(start))


def _fold(lanes: np.ndarray, count: int) -> np.ndarray:
    while len(lanes) > count:
        half = len(lanes) // 2
        lanes = lanes[:half] + lanes[half:]
    return lanes


def _multiply_and_add_pairs(left: Vector, right: Vector) -> Vector:
    products = left.lanes * right.lanes
    return Vector(products.reshape(-1, 2).sum(axis=1))


def _transpose(vectors: Sequence[Vector], shape: tuple[int, ...]) -> tuple[Vector, ...]:
    """Lay out the lanes of four vectors in `shape`, and swap its first two axes."""
    lanes = np.concatenate([vector.lanes for vector in vectors])
    transposed = lanes.reshape(shape).swapaxes(0, 1)
    return tuple(Vector(row) for row in transposed.reshape(4, 16))


def at(array: np.ndarray, index: int) -> int:
    return array.ctypes.data + int(index) * array.strides[0]


def load(address: int, offset: int, lanes: int) -> Any:
    floats = _memory(address, offset, lanes)
    return floats[0] if lanes == 1 else Vector(floats.copy())


def store(address: int, offset: int, value: Any) -> None:
    floats = _floats(value)
    _memory(address, offset, floats.size)[:] = floats


def prefetch(address: int, offset: int) -> None:
    """Do nothing: this is only a hint to the processor."""


def prefetch_to_l2(address: int, offset: int) -> None:
    """Do nothing: this is only a hint to the processor."""


def select(condition: bool, if_true: int, if_false: int) -> int:
    return if_true if condition else if_false


def load_integers(array: np.ndarray, address: int, offset: int, lanes: int = 16) -> Vector:
    start = int(address) + array.itemsize * int(offset)
    raw = ctypes.string_at(start, lanes * array.itemsize)
    return Vector(np.frombuffer(raw, array.dtype).astype(np.float32))


def integer_products(array: np.ndarray, left: int, right: int, offset: int, lanes: int) -> Vector:
    left_values = load_integers(array, left, offset, lanes)
    right_values = load_integers(array, right, offset, lanes)
    return _multiply_and_add_pairs(left_values, right_values)


def integer_tile_products(
    array: np.ndarray, left: Any, left_offset: int, right: Any, right_offset: int
) -> tuple[Vector, ...]:
    left_rows = [load_integers(array, address, left_offset) for address in left]
    right_rows = [load_integers(array, address, right_offset) for address in right]
    return tuple(map(_multiply_and_add_pairs, left_rows, transpose_quads(*right_rows)))


def splat(number: float, lanes: int) -> Vector:
    return Vector(np.full(lanes, number, np.float32))


def total(vector: Vector) -> np.float32:
    return _fold(vector.lanes, 1)[0]


def quad_sums(vector: Vector) -> Vector:
    return Vector(_fold(vector.lanes, 4))


def sqrt(vector: Vector) -> Vector:
    return Vector(np.sqrt(vector.lanes))


def relu(vector: Vector) -> Vector:
    return Vector(np.maximum(vector.lanes, 0))


def transpose_quads(*vectors: Vector) -> tuple[Vector, ...]:
    return _transpose(vectors, (4, 4, 4))


def unzip(*vectors: Vector) -> tuple[Vector, ...]:
    return _transpose(vectors, (16, 4))


def rezip(*vectors: Vector) -> tuple[Vector, ...]:
    return _transpose(vectors, (4, 16))


def as_written() -> None:
    """Do nothing: this is only a hint to the compiler."""


def _shorts(vector: Vector) -> np.ndarray:
    return vector.lanes.view(np.int16).astype(np.int64)


def _from_shorts(integers: np.ndarray) -> Vector:
    return Vector(integers.clip(-(2**15), 2**15 - 1).astype(np.int16).view(np.float32))


def short_products(left: Vector, right: Vector) -> Vector:
    sums = (_shorts(left) * _shorts(right)).reshape(-1, 2).sum(axis=1)
    return Vector(sums.astype(np.int32).astype(np.float32))


def short_times(left: Vector, right: Vector) -> Vector:
    return _from_shorts(_shorts(left) * _shorts(right))


def short_fraction(left: Vector, right: Vector) -> Vector:
    return _from_shorts((_shorts(left) * _shorts(right)) >> 16)


def short_add(left: Vector, right: Vector) -> Vector:
    return _from_shorts(_shorts(left) + _shorts(right))


def short_subtract(left: Vector, right: Vector) -> Vector:
    return _from_shorts(_shorts(left) - _shorts(right))


def short_shift(vector: Vector, bits: int) -> Vector:
    return _from_shorts(_shorts(vector) >> bits)


def transpose_short_quads(tile: Sequence[Vector]) -> tuple[Vector, ...]:
    quads = np.stack([row.lanes.view(np.int64) for row in tile])
    return tuple(Vector(row.view(np.float32)) for row in quads.T.copy())
