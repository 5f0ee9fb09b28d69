"""Writing down a computation in ONNX's operators, so that each model can state its cross term as a graph."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Operation(NamedTuple):
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class LoopBody(NamedTuple):
    """The inputs are the iteration, the condition and the state. The outputs are the condition and the next state."""

    operations: list[Operation]
    inputs: list[str]
    outputs: list[str]


class OnnxGraph:
    def __init__(self, prefix: str) -> None:
        """No name of an input or output may start with `prefix`."""
        self.operations: list[Operation] = []
        self.constants: dict[str, np.ndarray] = {}
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> "Node":
        """Add an operation with one output. A Python int is an int64, and a float a float32."""
        return self.with_outputs(1, kind, *inputs, **attributes)[0]

    def with_outputs(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list["Node"]:
        sources = [self.node(each).name for each in inputs]
        outputs = self._new_nodes(count)
        self.operations.append(Operation(kind, sources, _names_of(outputs), attributes))
        return outputs

    def node(self, value: Any) -> "Node":
        if isinstance(value, Node):
            return value
        name = next(self._names)
        self.constants[name] = np.asarray(value, {float: np.float32, str: object}.get(type(value)))
        return Node(self, name)

    def loop(
        self, times: "Node", step: Callable[..., Sequence["Node"]], *state: "Node"
    ) -> list["Node"]:
        """The state after `state = step(iteration, *state)`, for each iteration from 0."""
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


def _operator(kind: str) -> Any:
    return lambda node, other: node.graph(kind, node, other)


@dataclass(frozen=True, eq=False)
class Node:
    graph: OnnxGraph
    name: str

    __add__, __sub__, __mul__, __truediv__, __mod__ = map(
        _operator, ("Add", "Sub", "Mul", "Div", "Mod")
    )
    __matmul__, __lt__, __gt__, __and__, __or__ = map(
        _operator, ("MatMul", "Less", "Greater", "And", "Or")
    )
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
        """A length of 0 is kept as it is."""
        return self.graph("Reshape", self, shape)

    def expanded(self, *axes: int) -> "Node":
        return self.graph("Unsqueeze", self, axes)

    def pick(self, index: Any, axis: int) -> "Node":
        return self.graph("Gather", self, index, axis=axis)

    def choose(self, chosen: Any, otherwise: Any) -> "Node":
        return self.graph("Where", self, chosen, otherwise)

    def look_up(self, table: Any) -> "Node":
        return self.graph("Gather", table, self)

    def filled(self, value: Any) -> "Node":
        """This shape, with one value throughout."""
        return self.graph("Expand", value, self.shape)

    def positions(self) -> "Node":
        """0, 1, 2 and so on, along the first axis."""
        return self.graph("Range", 0, self.shape.pick(0, 0), 1)

    def filter(self, kept: "Node") -> "Node":
        return self.graph("Compress", self, kept, axis=0)

    def appended(self, *others: Any) -> "Node":
        return self.graph("Concat", self, *others, axis=0)

    def without_last(self) -> "Node":
        return self.graph("Slice", self, [0], [-1])

    def add_at(self, positions: "Node", amounts: "Node") -> "Node":
        """As `np.add.at`, with `positions` in the shape of `amounts`."""
        return self.graph("ScatterElements", self, positions, amounts, reduction="add")


@dataclass
class GraphTokens:
    """The tokens of a batch, as rows × fields. If the model has lists they lie end to end, so that none is padded."""

    features: Node
    values: Node
    feature_fields: np.ndarray
    row_zeros: Node
    owners: Node | None = None  # If they lie end to end, each token's row.

    def vectors(self, factors: Any) -> Node:
        """For each token, all of its feature's factors times its value."""
        values = self.values.expanded(-1)
        if isinstance(factors, np.ndarray):
            return self.features.look_up(factors.reshape(len(factors), -1)) * values
        codes = self.features.look_up(factors.codes.reshape(len(factors.codes), -1)).cast(
            np.float32
        )
        return codes * (self.features.look_up(factors.steps.reshape(-1, 1)) * values)

    def row_sums(self, amounts: Node) -> Node:
        """From a number for each token to one for each row."""
        if self.owners is None:
            return amounts.sum(1)
        return self.row_zeros.add_at(self.owners, amounts)

    def by_field(self, vectors: Node) -> Node:
        """From a vector for each token to their sums, as rows × fields × the vector."""
        if self.owners is None:
            return vectors
        graph = vectors.graph
        n_fields = int(self.feature_fields.max()) + 1
        width = graph("Shape", vectors, start=1)
        cells = self.owners * n_fields + self.features.look_up(
            self.feature_fields.astype(np.uint16)
        ).cast(np.int64)
        zeros = graph(
            "Expand",
            graph("CastLike", 0.0, vectors),
            (self.row_zeros.shape * n_fields).appended(width),
        )
        sums = zeros.add_at(graph("Expand", cells.expanded(1), vectors.shape), vectors)
        return graph("Reshape", sums, self.row_zeros.shape.appended([n_fields], width))

    def pair_sums(self, keys: Node, weight_of: Callable[[Node, Node], Node]) -> Node:
        """For each row, the sum over its pairs of tokens of `weight_of` their two keys, times their two values."""
        graph = keys.graph
        if self.owners is None:
            weights = weight_of(keys.expanded(2), keys.expanded(1))
            return graph(
                "Trilu", weights * self.values.expanded(2) * self.values.expanded(1), 1
            ).sum(1, 2)

        # All pairs at once would take the square of a list's length, so each step takes those a given gap apart.
        owners, order = graph.with_outputs(2, "TopK", self.owners, self.owners.shape, largest=0)
        keys = order.look_up(keys)
        values = order.look_up(self.values)
        owners = owners.appended([-1])

        def add_pairs(iteration: Node, left: Node, sums: Node) -> tuple[Node, Node]:
            gap = iteration + 1
            left = left.filter(left.look_up(owners).equals((left + gap).look_up(owners)))
            right = left + gap
            amounts = (
                weight_of(left.look_up(keys), right.look_up(keys))
                * left.look_up(values)
                * right.look_up(values)
            )
            return left, sums + self.row_zeros.add_at(left.look_up(owners), amounts)

        longest = graph("ReduceMax", self.row_sums(values.filled(1.0)), keepdims=0).cast(np.int64)
        return graph.loop(longest - 1, add_pairs, order.positions(), self.row_zeros)[1]
