"""A small builder of ONNX graphs, with which each model writes down its own cross term.

A `Node` is the output of an operator, and behaves like a NumPy array: arithmetic on it adds more
operators to the graph. Nothing here needs the onnx package.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_CONSTANT_TYPES: dict[type, Any] = {float: np.float32, str: object}


class Operation(NamedTuple):
    kind: str  # the ONNX operator, such as "Add"
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class LoopBody(NamedTuple):
    """It maps the iteration, the condition and the state to the condition and the next state."""

    operations: list[Operation]
    inputs: list[str]
    outputs: list[str]


class OnnxGraph:
    """The operations and constants added so far."""

    def __init__(self, prefix: str) -> None:
        """No name of an input or output may start with `prefix`."""
        self.operations: list[Operation] = []
        self.constants: dict[str, np.ndarray] = {}
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def __call__(self, op_type: str, *inputs: Any, **attributes: Any) -> "Node":
        """Add an operation with one output. A Python int is an int64, and a float a float32."""
        return self.with_outputs(1, op_type, *inputs, **attributes)[0]

    def with_outputs(
        self, count: int, op_type: str, *inputs: Any, **attributes: Any
    ) -> list["Node"]:
        """Add an operation with several outputs."""
        sources = [self.node(value).name for value in inputs]
        outputs = self._new_nodes(count)
        self.operations.append(Operation(op_type, sources, _names_of(outputs), attributes))
        return outputs

    def node(self, value: Any) -> "Node":
        """Return a node as it is, or add any other value as a constant."""
        if isinstance(value, Node):
            return value
        name = next(self._names)
        self.constants[name] = np.asarray(value, _CONSTANT_TYPES.get(type(value)))
        return Node(self, name)

    def loop(
        self, times: "Node", step: Callable[..., Sequence["Node"]], *state: "Node"
    ) -> list["Node"]:
        """Add a loop that runs `state = step(iteration, *state)`, and return its final state."""
        outer = self.operations
        self.operations = []
        inputs = self._new_nodes(2 + len(state))
        iteration, condition, *current = inputs
        outputs = [self("Identity", condition), *step(iteration, *current)]
        body = LoopBody(self.operations, _names_of(inputs), _names_of(outputs))
        self.operations = outer
        return self.with_outputs(len(state), "Loop", times, True, *state, body=body)

    def _new_nodes(self, count: int) -> list["Node"]:
        return [Node(self, next(self._names)) for _ in range(count)]


def _names_of(nodes: Sequence["Node"]) -> list[str]:
    return [node.name for node in nodes]


def _operator(op_type: str) -> Any:
    return lambda node, other: node.graph(op_type, node, other)


@dataclass(frozen=True, eq=False)
class Node:
    graph: OnnxGraph
    name: str

    __add__ = _operator("Add")
    __sub__ = _operator("Sub")
    __mul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __floordiv__ = _operator("Div")  # for integers that are not negative
    __mod__ = _operator("Mod")
    __matmul__ = _operator("MatMul")
    __lt__ = _operator("Less")
    __gt__ = _operator("Greater")
    __and__ = _operator("And")
    __or__ = _operator("Or")
    equals = _operator("Equal")

    def __invert__(self) -> "Node":
        return self.graph("Not", self)

    def __abs__(self) -> "Node":
        return self.graph("Abs", self)

    @property
    def shape(self) -> "Node":
        return self.graph("Shape", self)

    def sum(self, *axes: int) -> "Node":
        return self.graph("ReduceSum", self, axes, keepdims=0)

    def cast(self, dtype: Any) -> "Node":
        return self.graph("Cast", self, to=np.dtype(dtype))

    def reshape(self, *shape: int) -> "Node":
        """A length of 0 keeps that axis as it is."""
        return self.graph("Reshape", self, shape)

    def expanded(self, *axes: int) -> "Node":
        return self.graph("Unsqueeze", self, axes)

    def pick(self, index: Any, axis: int) -> "Node":
        """Like `np.take(self, index, axis)`."""
        return self.graph("Gather", self, index, axis=axis)

    def choose(self, chosen: Any, otherwise: Any) -> "Node":
        """Like `np.where(self, chosen, otherwise)`."""
        return self.graph("Where", self, chosen, otherwise)

    def look_up(self, table: Any) -> "Node":
        """Like `table[self]`."""
        return self.graph("Gather", table, self)

    def filled(self, value: Any) -> "Node":
        """Like `np.full(self.shape, value)`."""
        return self.graph("Expand", value, self.shape)

    def positions(self) -> "Node":
        """Like `np.arange(len(self))`."""
        return self.graph("Range", 0, self.shape.pick(0, 0), 1)

    def filter(self, kept: "Node") -> "Node":
        """Like `self[kept]`, for a boolean mask."""
        return self.graph("Compress", self, kept, axis=0)

    def appended(self, *others: Any) -> "Node":
        return self.graph("Concat", self, *others, axis=0)

    def without_last(self) -> "Node":
        return self.graph("Slice", self, [0], [-1])

    def add_at(self, positions: "Node", amounts: "Node") -> "Node":
        """Like `np.add.at` on a copy. `positions` has the shape of `amounts`."""
        return self.graph("ScatterElements", self, positions, amounts, reduction="add")


@dataclass
class GraphTokens:
    """The tokens of a batch, as rows × fields.

    If the model has list columns, the tokens lie end to end instead, so that no list is padded.
    """

    features: Node
    values: Node
    feature_fields: np.ndarray
    row_zeros: Node  # a zero for each row
    row_numbers: Node | None = None  # each token's row, if they lie end to end

    def vectors(self, factors: Any) -> Node:
        """Return each token's factors, flattened, times its value. They may be quantised."""
        values = self.values.expanded(-1)
        if isinstance(factors, np.ndarray):
            return self.features.look_up(factors.reshape(len(factors), -1)) * values
        codes = self.features.look_up(factors.codes.reshape(len(factors.codes), -1))
        steps = self.features.look_up(factors.steps.reshape(-1, 1))
        return codes.cast(np.float32) * (steps * values)

    def row_sums(self, amounts: Node) -> Node:
        """Sum a number for each token into one for each row."""
        if self.row_numbers is None:
            return amounts.sum(1)
        return self.row_zeros.add_at(self.row_numbers, amounts)

    def by_field(self, vectors: Node) -> Node:
        """Sum a vector for each token into rows × fields × the vector."""
        if self.row_numbers is None:
            return vectors
        graph = vectors.graph
        n_fields = int(self.feature_fields.max()) + 1
        width = graph("Shape", vectors, start=1)
        fields = self.features.look_up(self.feature_fields.astype(np.uint16)).cast(np.int64)
        cells = self.row_numbers * n_fields + fields
        flat_shape = (self.row_zeros.shape * n_fields).appended(width)
        zeros = graph("Expand", graph("CastLike", 0.0, vectors), flat_shape)
        sums = zeros.add_at(graph("Expand", cells.expanded(1), vectors.shape), vectors)
        return graph("Reshape", sums, self.row_zeros.shape.appended([n_fields], width))

    def pair_sums(self, keys: Node, weight_of: Callable[[Node, Node], Node]) -> Node:
        """Sum over each row's pairs of tokens: `weight_of` their keys, times their values."""
        if self.row_numbers is not None:
            return self._pair_sums_by_gap(self.row_numbers, keys, weight_of)
        weights = weight_of(keys.expanded(2), keys.expanded(1))
        crosses = weights * self.values.expanded(2) * self.values.expanded(1)
        return keys.graph("Trilu", crosses, 1).sum(1, 2)

    def _pair_sums_by_gap(
        self, row_numbers: Node, keys: Node, weight_of: Callable[[Node, Node], Node]
    ) -> Node:
        """Loop over the gaps between two tokens. All pairs at once would need quadratic memory."""
        graph = keys.graph
        rows, order = graph.with_outputs(2, "TopK", row_numbers, row_numbers.shape, largest=0)
        keys = order.look_up(keys)
        values = order.look_up(self.values)
        rows = rows.appended([-1])  # The last token can then look one past the end.

        def add_pairs(iteration: Node, left: Node, sums: Node) -> tuple[Node, Node]:
            gap = iteration + 1
            in_same_row = left.look_up(rows).equals((left + gap).look_up(rows))
            left = left.filter(in_same_row)
            right = left + gap
            weights = weight_of(left.look_up(keys), right.look_up(keys))
            crosses = weights * left.look_up(values) * right.look_up(values)
            return left, sums + self.row_zeros.add_at(left.look_up(rows), crosses)

        longest = graph("ReduceMax", self.row_sums(values.filled(1.0)), keepdims=0).cast(np.int64)
        _, sums = graph.loop(longest - 1, add_pairs, order.positions(), self.row_zeros)
        return sums
