"""The operations of `simd` in NumPy, which take their place under `NUMBA_DISABLE_JIT=1`."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

__all__ = [
    "as_written",
    "at",
    "either",
    "load",
    "load_whole",
    "positive",
    "prefetch",
    "quad_sums",
    "rezip",
    "root",
    "splat",
    "store",
    "total",
    "transpose_quads",
    "unzip",
    "whole_products",
    "whole_tile_products",
]


def _operators(operation: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def forward(left: Any, right: Any) -> "Vector":
        return Vector(operation(_floats(left), _floats(right)))

    return forward, lambda right, left: forward(left, right)


class Vector:
    """Unlike an array, it stays float32 beside any number, and `+=` makes a new one."""

    __array_ufunc__ = None  # NumPy's numbers then leave the arithmetic to this class.
    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)

    def __init__(self, lanes: np.ndarray) -> None:
        self.lanes = lanes

    def __repr__(self) -> str:
        return f"Vector({self.lanes})"


def _floats(value: Any) -> Any:
    return value.lanes if isinstance(value, Vector) else np.float32(value)


def _memory(address: int, offset: int, lanes: int) -> np.ndarray:
    return np.asarray((ctypes.c_float * lanes).from_address(int(address) + 4 * int(offset)))


def _fold(lanes: np.ndarray, count: int) -> np.ndarray:
    while (half := len(lanes) // 2) >= count:
        lanes = lanes[:half] + lanes[half:]
    return lanes


def _transposed(vectors: tuple[Vector, ...], *shape: int) -> tuple[Vector, ...]:
    lanes = np.concatenate([vector.lanes for vector in vectors])
    return tuple(map(Vector, lanes.reshape(shape).swapaxes(0, 1).reshape(4, 16)))


def at(array: np.ndarray, index: int) -> int:
    return array.ctypes.data + int(index) * array.strides[0]


def load(address: int, offset: int, lanes: int) -> Any:
    floats = _memory(address, offset, lanes)
    return floats[0] if lanes == 1 else Vector(floats.copy())


def load_whole(array: np.ndarray, address: int, offset: int, lanes: int = 16) -> Vector:
    raw = ctypes.string_at(int(address) + array.itemsize * int(offset), lanes * array.itemsize)
    return Vector(np.frombuffer(raw, array.dtype).astype(np.float32))


def whole_products(array: np.ndarray, left: int, right: int, offset: int, lanes: int) -> Vector:
    return _paired(load_whole(array, left, offset, lanes), load_whole(array, right, offset, lanes))


def whole_tile_products(
    array: np.ndarray, rows: Any, offset: int, facing: Any, facing_offset: int
) -> tuple[Vector, ...]:
    turned = transpose_quads(*(load_whole(array, row, facing_offset) for row in facing))
    return tuple(map(_paired, (load_whole(array, row, offset) for row in rows), turned))


def _paired(left: Vector, right: Vector) -> Vector:
    return Vector((left.lanes * right.lanes).reshape(-1, 2).sum(axis=1))


def store(address: int, offset: int, value: Any) -> None:
    floats = _floats(value)
    _memory(address, offset, floats.size)[:] = floats


def splat(number: float, lanes: int) -> Vector:
    return Vector(np.full(lanes, number, np.float32))


def total(vector: Vector) -> np.float32:
    return _fold(vector.lanes, 1)[0]


def quad_sums(vector: Vector) -> Vector:
    return Vector(_fold(vector.lanes, 4))


def transpose_quads(*vectors: Vector) -> tuple[Vector, ...]:
    return _transposed(vectors, 4, 4, 4)


def unzip(*vectors: Vector) -> tuple[Vector, ...]:
    return _transposed(vectors, 16, 4)


def rezip(*vectors: Vector) -> tuple[Vector, ...]:
    return _transposed(vectors, 4, 16)


def root(vector: Vector) -> Vector:
    return Vector(np.sqrt(vector.lanes))


def positive(vector: Vector) -> Vector:
    return Vector(np.maximum(vector.lanes, 0))


def either(condition: bool, chosen: int, otherwise: int) -> int:
    return chosen if condition else otherwise


def as_written() -> None:
    """A hint to the compiler alone."""


def prefetch(address: int, offset: int) -> None:
    """A hint to the processor alone."""
