"""Operations on 16-bit integers, for training in fixed point.

They take the sixteen-lane vectors of `simd`, and read each lane's bits as two integers. So `load`
and `store` move 32 integers at once. `interpreted_simd` has the same operations in NumPy.
"""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

from factorloom._runtime import interpreted_simd
from factorloom._runtime.simd import add_paired_products, shuffle

_SHORTS = ir.VectorType(ir.IntType(16), 32)
_WIDENED = ir.VectorType(ir.IntType(32), 32)
_QUADS = ir.VectorType(ir.IntType(64), 8)
# Each stage of a transposition pairs the rows that lie this far apart, and gives two new rows.
_TRANSPOSITION = {
    1: ((0, 8, 2, 10, 4, 12, 6, 14), (1, 9, 3, 11, 5, 13, 7, 15)),
    2: ((0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15)),
    4: ((0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)),
}


def _as_shorts(builder: Any, vectors: Any) -> list[Any]:
    return [builder.bitcast(vector, _SHORTS) for vector in vectors]


def _saturating(builder: Any, operation: str, left: Any, right: Any) -> Any:
    function_type = ir.FunctionType(_SHORTS, [_SHORTS, _SHORTS])
    name = f"llvm.s{operation}.sat.v32i16"
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, [left, right])


def _high_half(builder: Any, left: Any, right: Any) -> Any:
    """Return the upper 16 bits of each product, which is one instruction on x86."""
    products = builder.mul(builder.sext(left, _WIDENED), builder.sext(right, _WIDENED))
    return builder.trunc(builder.lshr(products, ir.Constant(_WIDENED, [16] * 32)), _SHORTS)


@intrinsic
def short_products(_typing: Any, left: Any, right: Any) -> Any:
    """Multiply the integers, and add the two products in each lane. The result is in floats."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return add_paired_products(builder, *_as_shorts(builder, arguments))

    return left(left, right), generate


@intrinsic
def short_times(_typing: Any, left: Any, right: Any) -> Any:
    """Multiply the integers. The products must fit in 16 bits."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.mul(*_as_shorts(builder, arguments)), left.llvm)

    return left(left, right), generate


@intrinsic
def short_fraction(_typing: Any, left: Any, right: Any) -> Any:
    """Return left × right / 65,536, rounded down."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(_high_half(builder, *_as_shorts(builder, arguments)), left.llvm)

    return left(left, right), generate


@intrinsic
def short_add(_typing: Any, left: Any, right: Any) -> Any:
    """Add the integers. A result that does not fit stops at the end of the range."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        sums = _saturating(builder, "add", *_as_shorts(builder, arguments))
        return builder.bitcast(sums, left.llvm)

    return left(left, right), generate


@intrinsic
def short_subtract(_typing: Any, left: Any, right: Any) -> Any:
    """Subtract the integers. A result that does not fit stops at the end of the range."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        differences = _saturating(builder, "sub", *_as_shorts(builder, arguments))
        return builder.bitcast(differences, left.llvm)

    return left(left, right), generate


@intrinsic
def short_shift(_typing: Any, vector: Any, bits: Any) -> Any:
    """Divide the integers by 2 ** bits, rounding down. `bits` is from 0 to 15."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        undefined = ir.Constant(_SHORTS, ir.Undefined)
        first = builder.insert_element(undefined, arguments[1], ir.IntType(32)(0))
        counts = shuffle(builder, first, first, [0] * 32)
        shifted = builder.ashr(builder.bitcast(arguments[0], _SHORTS), counts)
        return builder.bitcast(shifted, vector.llvm)

    return vector(vector, types.int16), generate


@intrinsic
def transpose_short_quads(_typing: Any, tile: Any) -> Any:
    """Transpose eight vectors, taken as an 8 × 8 matrix whose items are four integers each."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        rows = [builder.bitcast(row, _QUADS) for row in cgutils.unpack_tuple(builder, arguments[0])]
        for distance, (low, high) in _TRANSPOSITION.items():
            for first in (row for row in range(8) if not row & distance):
                pair = rows[first], rows[first + distance]
                rows[first] = shuffle(builder, *pair, low)
                rows[first + distance] = shuffle(builder, *pair, high)
        vectors = [builder.bitcast(row, tile.dtype.llvm) for row in rows]
        return context.make_tuple(builder, tile, vectors)

    return tile(tile), generate


if config.DISABLE_JIT:
    interpreted_simd.replace_in(globals())
