"""Writing down a computation in ONNX's operators, so that each model can state its cross term as a graph."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Operation(NamedTuple):
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


class OnnxGraph:
    def __init__(self, prefix: str) -> None:
        """No name of an input or output may start with `prefix`."""
        self.operations, self.constants, self._prefix = list[Operation](), dict[str, np.ndarray](), prefix

    def __call__(self, kind: str, *inputs: Any, **attributes: Any) -> "Node":
        """Add an operation, and give its first output. A Python int is an int64, and a float a float32."""
        names = [self.node(each).name for each in inputs]
        name = f"{self._prefix}{len(self.operations)}"
        self.operations.append(
            Operation(kind, names, [name, f"{name} sizes"][: 1 + (kind == "StringSplit")], attributes)
        )
        return Node(self, name)

    def node(self, value: Any) -> "Node":
        if isinstance(value, Node):
            return value
        name = f"{self._prefix}constant {len(self.constants)}"
        self.constants[name] = np.asarray(value, {float: np.float32, str: object}.get(type(value)))
        return Node(self, name)


def _operator(kind: str) -> Any:
    return lambda node, other: node.graph(kind, node, other)


@dataclass(frozen=True, eq=False)
class Node:
    graph: OnnxGraph
    name: str

    __add__, __sub__, __mul__, __truediv__, __mod__ = map(_operator, ("Add", "Sub", "Mul", "Div", "Mod"))
    __matmul__, __lt__, __gt__, __and__, __or__ = map(_operator, ("MatMul", "Less", "Greater", "And", "Or"))
    equals = _operator("Equal")

    def __invert__(self) -> "Node":
        return self.graph("Not", self)

    def __abs__(self) -> "Node":
        return self.graph("Abs", self)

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


@dataclass
class GraphTokens:
    """Rows × tokens. A row with fewer items than others is filled up with tokens of value 0."""

    features: Node
    values: Node
    membership: Node | None  # fields × tokens; None if each field has one token
    feature_fields: np.ndarray

    def vectors(self, factors: Any) -> Node:
        """Rows × tokens × all of a feature's factors, times its value."""
        if isinstance(factors, np.ndarray):
            return self.features.look_up(factors.reshape(len(factors), -1)) * self._column
        codes = self.features.look_up(factors.codes.reshape(len(factors.codes), -1)).cast(np.float32)
        return codes * (self.features.look_up(factors.steps.reshape(-1, 1)) * self._column)

    def by_field(self, vectors: Node) -> Node:
        return vectors if self.membership is None else self.membership @ vectors

    @functools.cached_property
    def _column(self) -> Node:
        return self.values.expanded(2)
