"""Float32 vectors for kernels, built on LLVM's portable vector types.

A vector has 4, 8 or 16 lanes. It supports `+`, `-`, `*` and `/` with a vector of the same size or
with a number, and LLVM maps it to whatever registers the processor has. A "quad" is four
neighbouring lanes. Memory is reached through the address that `at` returns, plus an offset that is
counted in floats.

Each operation is a Numba intrinsic. It is called with the types of its arguments, and returns its
signature and a `generate` function, which emits the LLVM instructions. `interpreted_simd` has the
same operations in NumPy, and is the easier place to see what they compute.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from factorloom._runtime import interpreted_simd
from factorloom._runtime.kernel import INLINED

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_FAST_MATH = ("contract", "nsz")


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(_FLOAT, lanes)
        super().__init__(f"float32x{lanes}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


# Helpers that emit instructions.


def _pointer(builder: Any, address: Any, offset: Any, target: Any) -> Any:
    """Return a pointer to the type `target`, `offset` floats after `address`."""
    floats = builder.inttoptr(address, _FLOAT.as_pointer())
    return builder.bitcast(builder.gep(floats, [offset]), target.as_pointer())


def shuffle(builder: Any, left: Any, right: Any, lanes: Iterable[int]) -> Any:
    """Return the chosen lanes of two vectors. Those of `right` are numbered after `left`'s."""
    lanes = list(lanes)
    mask = ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)
    return builder.shuffle_vector(left, right, mask)


def _broadcast(builder: Any, number: Any, vector: _Vector) -> Any:
    first = builder.insert_element(ir.Constant(vector.llvm, ir.Undefined), number, _INT(0))
    return shuffle(builder, first, first, [0] * vector.lanes)


def _fold(builder: Any, vector: Any, lanes: int) -> Any:
    """Add a vector's upper half to its lower half, until it has only `lanes` lanes."""
    while vector.type.count > lanes:
        half = vector.type.count // 2
        low = shuffle(builder, vector, vector, range(half))
        high = shuffle(builder, vector, vector, range(half, 2 * half))
        vector = builder.fadd(low, high, flags=_FAST_MATH)
    return vector


def _load_integers(builder: Any, array: Any, address: Any, offset: Any, lanes: int) -> Any:
    item = ir.IntType(array.dtype.bitwidth)
    first = builder.gep(builder.inttoptr(address, item.as_pointer()), [offset])
    return builder.load(builder.bitcast(first, ir.VectorType(item, lanes).as_pointer()), align=1)


def add_paired_products(builder: Any, left: Any, right: Any) -> Any:
    """Multiply two integer vectors, add neighbouring products, and convert the sums to floats."""
    lanes = left.type.count
    wide = ir.VectorType(_INT, lanes)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even = shuffle(builder, products, products, range(0, lanes, 2))
    odd = shuffle(builder, products, products, range(1, lanes, 2))
    return builder.sitofp(builder.add(even, odd), ir.VectorType(_FLOAT, lanes // 2))


def _transpose_4x4(builder: Any, rows: Sequence[Any]) -> list[Any]:
    """Transpose four vectors of four lanes."""
    columns = []
    halves = []
    for interleaved in ((0, 4, 1, 5), (2, 6, 3, 7)):
        upper = shuffle(builder, rows[0], rows[1], interleaved)
        lower = shuffle(builder, rows[2], rows[3], interleaved)
        halves.append((upper, lower))
    for upper, lower in halves:
        columns.append(shuffle(builder, upper, lower, (0, 1, 4, 5)))
        columns.append(shuffle(builder, upper, lower, (2, 3, 6, 7)))
    return columns


def _shuffle_quads(builder: Any, left: Any, right: Any, quads: Iterable[int]) -> Any:
    lanes: list[int] = []
    for quad in quads:
        lanes.extend(range(4 * quad, 4 * quad + 4))
    return shuffle(builder, left, right, lanes)


# Memory.


@intrinsic
def at(_typing: Any, array: Any, index: Any) -> Any:
    """Return the address of `array[index]`, which is an item or the start of a row.

    The index is checked when Numba checks bounds.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        position = arguments[1]
        if context.enable_boundscheck:
            length = builder.extract_value(view.shape, 0)
            cgutils.do_boundscheck(context, builder, position, length, 0)
        start = builder.ptrtoint(view.data, ir.IntType(64))
        stride = builder.extract_value(view.strides, 0)
        return builder.add(start, builder.mul(position, stride))

    return types.int64(array, types.int64), generate


@intrinsic(prefer_literal=True)
def load(_typing: Any, address: Any, offset: Any, lanes: Any) -> Any:
    """Read a constant number of lanes. One lane gives a plain float32."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = types.float32 if lanes.literal_value == 1 else _Vector(lanes.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = _pointer(builder, arguments[0], arguments[1], context.get_value_type(result))
        return builder.load(pointer, align=4)

    return result(types.int64, types.int64, lanes), generate


@intrinsic
def store(_typing: Any, address: Any, offset: Any, value: Any) -> Any:
    """Write a vector, or a number as float32."""
    stored = value if isinstance(value, _Vector) else types.float32

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer = _pointer(builder, arguments[0], arguments[1], arguments[2].type)
        builder.store(arguments[2], pointer, align=4)

    return types.void(types.int64, types.int64, stored), generate


def _prefetcher(locality: int) -> Callable[..., None]:
    """Return what emits a prefetch for reading data. A locality of 3 means L1, and 2 means L2."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer = _pointer(builder, arguments[0], arguments[1], ir.IntType(8))
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(hint, [pointer, _INT(0), _INT(locality), _INT(1)])

    return generate


@intrinsic
def prefetch(_typing: Any, address: Any, offset: Any) -> Any:
    """Ask the processor to fetch the cache line at an offset. Any address is safe."""
    return types.void(types.int64, types.int64), _prefetcher(3)


@intrinsic
def prefetch_to_l2(_typing: Any, address: Any, offset: Any) -> Any:
    """Like `prefetch`, but leave L1 to the data that is still in use."""
    return types.void(types.int64, types.int64), _prefetcher(2)


@intrinsic
def select(_typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose one of two addresses, without a branch."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        selected = builder.select(*arguments)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return types.int64(types.boolean, types.int64, types.int64), generate


# Integers, for quantised weights. `array` gives their type, and offsets are counted in integers.


@intrinsic
def load_integers(_typing: Any, array: Any, address: Any, offset: Any) -> Any:
    """Read sixteen signed integers, as floats."""
    result = _Vector(16)

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        integers = _load_integers(builder, array, arguments[1], arguments[2], 16)
        return builder.sitofp(integers, result.llvm)

    return result(array, types.int64, types.int64), generate


@intrinsic(prefer_literal=True)
def integer_products(
    _typing: Any, array: Any, left: Any, right: Any, offset: Any, lanes: Any
) -> Any:
    """Multiply the integers at two addresses, and add neighbouring products.

    The result is a float vector with half as many lanes.
    """
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    count = lanes.literal_value
    result = _Vector(count // 2)

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        left_values = _load_integers(builder, array, arguments[1], arguments[3], count)
        right_values = _load_integers(builder, array, arguments[2], arguments[3], count)
        return add_paired_products(builder, left_values, right_values)

    return result(array, types.int64, types.int64, types.int64, lanes), generate


@intrinsic
def integer_tile_products(
    _typing: Any, array: Any, left: Any, left_offset: Any, right: Any, right_offset: Any
) -> Any:
    """Compute `integer_products` for two tiles, each of sixteen integers at four addresses.

    The right tile is first transposed, as by `transpose_quads`. The result is four vectors.
    """
    result = types.UniTuple(_Vector(8), 4)
    four_quads = ir.VectorType(ir.IntType(4 * array.dtype.bitwidth), 4)

    def load_tile(builder: Any, addresses: Any, offset: Any) -> list[Any]:
        return [
            _load_integers(builder, array, builder.extract_value(addresses, row), offset, 16)
            for row in range(4)
        ]

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        left_rows = load_tile(builder, arguments[1], arguments[2])
        right_rows = load_tile(builder, arguments[3], arguments[4])
        right_quads = [builder.bitcast(row, four_quads) for row in right_rows]
        right_columns = _transpose_4x4(builder, right_quads)
        products = [
            add_paired_products(builder, row, builder.bitcast(column, row.type))
            for row, column in zip(left_rows, right_columns, strict=True)
        ]
        return context.make_tuple(builder, result, products)

    return result(array, left, types.int64, right, types.int64), generate


# Arithmetic.


@intrinsic(prefer_literal=True)
def splat(_typing: Any, number: Any, lanes: Any) -> Any:
    """Return a vector that has one number in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = _Vector(lanes.literal_value)

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _broadcast(builder, arguments[0], result)

    return result(types.float32, lanes), generate


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(_fold(builder, arguments[0], 1), _INT(0))

    return types.float32(vector), generate


@intrinsic
def quad_sums(_typing: Any, vector: Any) -> Any:
    """Return the sum of a vector's quads, which has four lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _fold(builder, arguments[0], 4)

    return _Vector(4)(vector), generate


@intrinsic
def sqrt(_typing: Any, vector: Any) -> Any:
    """Return the square root of each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(vector.llvm, [vector.llvm])
        name = f"llvm.sqrt.v{vector.lanes}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, arguments)

    return vector(vector), generate


@intrinsic
def relu(_typing: Any, vector: Any) -> Any:
    """Return the vector with its negative lanes set to zero."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(vector.llvm, None)
        is_negative = builder.fcmp_ordered("<", arguments[0], zeros)
        return builder.select(is_negative, zeros, arguments[0])

    return vector(vector), generate


def _define_operators(operators: tuple[Callable[..., Any], ...], instruction: str) -> None:
    """Make Python operators apply an LLVM instruction to two vectors, or a vector and a number."""

    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        result = left if isinstance(left, _Vector) else right
        left_type = left if isinstance(left, _Vector) else types.float32
        right_type = right if isinstance(right, _Vector) else types.float32

        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            operands = [
                _broadcast(builder, operand, result) if operand.type == _FLOAT else operand
                for operand in arguments
            ]
            return getattr(builder, instruction)(*operands, flags=_FAST_MATH)

        return result(left_type, right_type), generate

    # Numba requires this function's signature, annotations included, to match the lambda's.
    def implementation(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(left, _Vector) or isinstance(right, _Vector):
            return lambda left, right: apply(left, right)
        return None

    for python_operator in operators:
        overload(python_operator, jit_options=INLINED)(implementation)


_define_operators((operator.add, operator.iadd), "fadd")
_define_operators((operator.sub, operator.isub), "fsub")
_define_operators((operator.mul, operator.imul), "fmul")
_define_operators((operator.truediv, operator.itruediv), "fdiv")


# Rearranging four vectors of sixteen lanes.


@intrinsic
def transpose_quads(_typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Transpose four vectors, taken as a 4 × 4 matrix whose items are quads."""
    result = types.UniTuple(first, 4)

    def generate(context: Any, builder: Any, _signature: Any, rows: Any) -> Any:
        halves = []
        for half in ((0, 1, 4, 5), (2, 3, 6, 7)):
            upper = _shuffle_quads(builder, rows[0], rows[1], half)
            lower = _shuffle_quads(builder, rows[2], rows[3], half)
            halves.append((upper, lower))
        columns = []
        for upper, lower in halves:
            columns.append(_shuffle_quads(builder, upper, lower, (0, 2, 4, 6)))
            columns.append(_shuffle_quads(builder, upper, lower, (1, 3, 5, 7)))
        return context.make_tuple(builder, result, columns)

    return result(first, second, third, fourth), generate


@intrinsic
def unzip(_typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Split sixteen records of four numbers into one vector for each of the four numbers."""
    result = types.UniTuple(first, 4)
    even = range(0, 32, 2)
    odd = range(1, 32, 2)

    def generate(context: Any, builder: Any, _signature: Any, parts: Any) -> Any:
        for _ in range(2):
            parts = [
                shuffle(builder, parts[0], parts[1], even),
                shuffle(builder, parts[2], parts[3], even),
                shuffle(builder, parts[0], parts[1], odd),
                shuffle(builder, parts[2], parts[3], odd),
            ]
        return context.make_tuple(builder, result, parts)

    return result(first, first, first, first), generate


@intrinsic
def rezip(_typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Undo `unzip`."""
    result = types.UniTuple(first, 4)
    low = [lane // 2 + 16 * (lane % 2) for lane in range(16)]  # 0, 16, 1, 17, ..., 7, 23
    high = [lane + 8 for lane in low]

    def generate(context: Any, builder: Any, _signature: Any, parts: Any) -> Any:
        for _ in range(2):
            parts = [
                shuffle(builder, parts[0], parts[2], low),
                shuffle(builder, parts[0], parts[2], high),
                shuffle(builder, parts[1], parts[3], low),
                shuffle(builder, parts[1], parts[3], high),
            ]
        return context.make_tuple(builder, result, parts)

    return result(first, first, first, first), generate


# A hint to the compiler.


@intrinsic
def as_written(_typing: Any) -> Any:
    """Keep LLVM from vectorising or unrolling the loop that calls this.

    Both make a short loop slower to run and slower to compile.
    """

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("readnone", "nounwind"))

    return types.void(), generate


if config.DISABLE_JIT:
    interpreted_simd.replace_in(globals())
