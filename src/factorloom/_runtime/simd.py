"""Float32 vectors for kernels, on LLVM's portable vector types.

A vector of 4, 8 or 16 lanes takes `+`, `-`, `*` and `/` with a like vector or a number. LLVM splits it into whatever
registers the processor has. Memory is reached through the address that `at` gives, plus an offset in floats.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from factorloom._runtime import interpreted_simd
from factorloom._runtime.kernel import UNCOUNTED

_FLOAT = ir.FloatType()
_INT = ir.IntType(32)
_FLAGS = ("contract", "nsz")


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(_FLOAT, lanes)
        super().__init__(f"float32x{lanes}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _pointer(builder: Any, address: Any, offset: Any, target: Any) -> Any:
    return builder.bitcast(
        builder.gep(builder.inttoptr(address, _FLOAT.as_pointer()), [offset]), target.as_pointer()
    )


def _pick(builder: Any, left: Any, right: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def _spread(builder: Any, number: Any, vector: _Vector) -> Any:
    first = builder.insert_element(ir.Constant(vector.llvm, ir.Undefined), number, _INT(0))
    return _pick(builder, first, first, [0] * vector.lanes)


def _fold(builder: Any, vector: Any, lanes: int) -> Any:
    while (count := vector.type.count) > lanes:
        low, high = (
            _pick(builder, vector, vector, range(start, start + count // 2))
            for start in (0, count // 2)
        )
        vector = builder.fadd(low, high, flags=_FLAGS)
    return vector


@intrinsic
def at(_typing: Any, array: Any, index: Any) -> Any:
    """The address of `array[index]`: an item, or the start of a row. Checked when Numba checks bounds."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(
                context, builder, arguments[1], builder.extract_value(view.shape, 0), 0
            )
        start = builder.ptrtoint(view.data, ir.IntType(64))
        return builder.add(start, builder.mul(arguments[1], builder.extract_value(view.strides, 0)))

    return types.int64(array, types.int64), generate


@intrinsic(prefer_literal=True)
def load(_typing: Any, address: Any, offset: Any, lanes: Any) -> Any:
    """Read a constant number of lanes. One lane gives a plain float32."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = types.float32 if lanes.literal_value == 1 else _Vector(lanes.literal_value)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(
            _pointer(builder, arguments[0], arguments[1], context.get_value_type(result)), align=4
        )

    return result(types.int64, types.int64, lanes), generate


@intrinsic
def load_whole(_typing: Any, array: Any, address: Any, offset: Any) -> Any:
    """Read sixteen signed whole numbers of an array's type, at an offset in such numbers, as floats."""
    result = _Vector(16)

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.sitofp(
            _load_numbers(builder, array, arguments[1], arguments[2], 16), result.llvm
        )

    return result(array, types.int64, types.int64), generate


def _load_numbers(builder: Any, array: Any, address: Any, offset: Any, lanes: int) -> Any:
    item = ir.IntType(array.dtype.bitwidth)
    first = builder.gep(builder.inttoptr(address, item.as_pointer()), [offset])
    return builder.load(builder.bitcast(first, ir.VectorType(item, lanes).as_pointer()), align=1)


def _paired(builder: Any, left: Any, right: Any) -> Any:
    lanes = left.type.count
    products = builder.mul(
        *(builder.sext(side, ir.VectorType(_INT, lanes)) for side in (left, right))
    )
    sums = builder.add(
        *(_pick(builder, products, products, range(odd, lanes, 2)) for odd in (0, 1))
    )
    return builder.sitofp(sums, ir.VectorType(_FLOAT, lanes // 2))


@intrinsic(prefer_literal=True)
def whole_products(_typing: Any, array: Any, left: Any, right: Any, offset: Any, lanes: Any) -> Any:
    """Multiply whole numbers at two addresses, and add neighbours: half as many lanes of floats."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def generate(_context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        return _paired(
            builder,
            *(
                _load_numbers(builder, array, side, given[3], lanes.literal_value)
                for side in given[1:3]
            ),
        )

    return _Vector(lanes.literal_value // 2)(
        array, types.int64, types.int64, types.int64, lanes
    ), generate


@intrinsic
def whole_tile_products(
    _typing: Any, array: Any, rows: Any, offset: Any, facing: Any, facing_offset: Any
) -> Any:
    """The same for sixteen numbers of each of four rows, with those of four others turned as by `transpose_quads`."""
    result = types.UniTuple(_Vector(8), 4)

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        own, others = (
            [
                _load_numbers(
                    builder, array, builder.extract_value(given[side], row), given[side + 1], 16
                )
                for row in range(4)
            ]
            for side in (1, 3)
        )
        quads = [
            builder.bitcast(row, ir.VectorType(ir.IntType(4 * array.dtype.bitwidth), 4))
            for row in others
        ]
        halves = [
            [_pick(builder, quads[row], quads[row + 1], pick) for row in (0, 2)]
            for pick in ((0, 4, 1, 5), (2, 6, 3, 7))
        ]
        turned = [
            _pick(builder, low, high, pick)
            for low, high in halves
            for pick in ((0, 1, 4, 5), (2, 3, 6, 7))
        ]
        products = [
            _paired(builder, row, builder.bitcast(other, row.type))
            for row, other in zip(own, turned, strict=True)
        ]
        return context.make_tuple(builder, result, products)

    return result(array, rows, types.int64, facing, types.int64), generate


@intrinsic
def store(_typing: Any, address: Any, offset: Any, value: Any) -> Any:
    """Write a vector, or a number as float32."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(
            arguments[2], _pointer(builder, arguments[0], arguments[1], arguments[2].type), align=4
        )

    return types.void(
        types.int64, types.int64, value if isinstance(value, _Vector) else types.float32
    ), generate


@intrinsic(prefer_literal=True)
def splat(_typing: Any, number: Any, lanes: Any) -> Any:
    """A vector with one number in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    result = _Vector(lanes.literal_value)
    return result(types.float32, lanes), lambda _context, builder, _signature, args: _spread(
        builder, args[0], result
    )


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.extract_element(_fold(builder, arguments[0], 1), _INT(0))

    return types.float32(vector), generate


@intrinsic
def transpose_quads(_typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Transpose four 16-lane vectors, taken as a 4 × 4 matrix whose items are four lanes wide."""
    result = types.UniTuple(first, 4)

    def generate(context: Any, builder: Any, _signature: Any, rows: Any) -> Any:
        def quads(left: Any, right: Any, *chosen: int) -> Any:
            return _pick(
                builder, left, right, [4 * quad + lane for quad in chosen for lane in range(4)]
            )

        low = [quads(rows[row], rows[row + 1], 0, 1, 4, 5) for row in (0, 2)]
        high = [quads(rows[row], rows[row + 1], 2, 3, 6, 7) for row in (0, 2)]
        columns = [
            quads(half[0], half[1], odd, odd + 2, odd + 4, odd + 6)
            for half in (low, high)
            for odd in (0, 1)
        ]
        return context.make_tuple(builder, result, columns)

    return result(first, second, third, fourth), generate


@intrinsic
def unzip(_typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """From sixteen records of four numbers, held in four vectors, to a vector for each of the four."""
    return _regroup(first, [range(0, 32, 2), range(1, 32, 2)])


@intrinsic
def rezip(_typing: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """The inverse of `unzip`."""
    return _regroup(
        first,
        [[half + lane // 2 + 16 * (lane % 2) for lane in range(16)] for half in (0, 8)],
        inverse=True,
    )


def _regroup(vector: Any, picks: list[Any], inverse: bool = False) -> Any:
    result = types.UniTuple(vector, 4)

    def generate(context: Any, builder: Any, _signature: Any, parts: Any) -> Any:
        for _ in range(2):
            if inverse:
                parts = [
                    _pick(builder, parts[pair], parts[pair + 2], pick)
                    for pair in (0, 1)
                    for pick in picks
                ]
            else:
                parts = [
                    _pick(builder, parts[pair], parts[pair + 1], pick)
                    for pick in picks
                    for pair in (0, 2)
                ]
        return context.make_tuple(builder, result, parts)

    return result(vector, vector, vector, vector), generate


@intrinsic
def quad_sums(_typing: Any, vector: Any) -> Any:
    """The vector folded to four lanes."""
    return _Vector(4)(vector), lambda _context, builder, _signature, arguments: _fold(
        builder, arguments[0], 4
    )


@intrinsic
def root(_typing: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        shape = ir.FunctionType(vector.llvm, [vector.llvm])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, shape, f"llvm.sqrt.v{vector.lanes}f32"),
            arguments,
        )

    return vector(vector), generate


@intrinsic
def positive(_typing: Any, vector: Any) -> Any:
    """The vector with its negative lanes made zero."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(vector.llvm, None)
        return builder.select(builder.fcmp_ordered("<", arguments[0], zeros), zeros, arguments[0])

    return vector(vector), generate


@intrinsic
def either(_typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """One of two addresses, without a branch."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        selected = builder.select(*arguments)
        selected.set_metadata("unpredictable", builder.module.add_metadata([]))
        return selected

    return types.int64(types.boolean, types.int64, types.int64), generate


@intrinsic
def as_written(_typing: Any) -> Any:
    """Keep LLVM from vectorising or unrolling the loop that calls this, which slows short loops and their compiling."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> None:
        nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
        builder.call(nothing, [], attrs=("readnone", "nounwind"))

    return types.void(), generate


@intrinsic
def prefetch(_typing: Any, address: Any, offset: Any) -> Any:
    """Ask for the cache line at an offset in floats. Any address is safe."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer = _pointer(builder, arguments[0], arguments[1], ir.IntType(8))
        shape = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(
            hint, [pointer, _INT(0), _INT(3), _INT(1)]
        )  # To read, into every cache level, as data.

    return types.void(types.int64, types.int64), generate


def _define(operators: tuple[Callable[..., Any], ...], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        result = left if isinstance(left, _Vector) else right
        signature = result(
            *(side if isinstance(side, _Vector) else types.float32 for side in (left, right))
        )

        def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            sides = [
                _spread(builder, side, result) if side.type == _FLOAT else side
                for side in arguments
            ]
            return getattr(builder, instruction)(*sides, flags=_FLAGS)

        return signature, generate

    def choose(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        if isinstance(left, _Vector) or isinstance(right, _Vector):
            return lambda left, right: apply(left, right)
        return None

    for each in operators:
        overload(each, jit_options={"forceinline": True, **UNCOUNTED})(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")

if config.DISABLE_JIT:
    globals().update({name: getattr(interpreted_simd, name) for name in interpreted_simd.__all__})
