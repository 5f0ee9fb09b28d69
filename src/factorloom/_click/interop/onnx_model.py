"""A click model, with its encoder, as an ONNX graph of standard operators."""

import math
from importlib.metadata import version
from typing import Any

import numpy as np

from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.interop.onnx_columns import Encoding, encoding, input_type
from factorloom._click.model import FittedModel
from factorloom._click.models.graph import GraphTokens, Node, OnnxGraph
from factorloom._click.models.weights import Weights
from factorloom._runtime.extras import require_extra
from factorloom._runtime.memory import describe_bytes
from factorloom.errors import InputError

_OUTPUT = "prediction"
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 3}, 9  # The operators on strings came with 20.
_MOST_BYTES = 2**31 - 2**26  # Protocol Buffers hold 2 GiB.


def to_onnx(model: FittedModel) -> Any:
    require_extra("onnx")
    if not isinstance(encoder := model.encoder, TableEncoder):
        raise InputError("a model of libffm, libsvm or SciPy rows has no columns for an ONNX graph to take")
    if _OUTPUT in encoder.columns:
        raise InputError(f"the model has a column {_OUTPUT!r}, which is the name of the ONNX graph's output")
    types = {field.column: input_type(field) for field in encoder.fields}
    prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in encoder.columns))
    graph = OnnxGraph(prefix)
    encodings = [encoding(field, Node(graph, field.column)) for field in encoder.fields]
    tokens, unread = _tokens(encoder, encodings), encodings[0].unread
    for each in encodings[1:]:
        unread = unread | each.unread
    scores = [_score(member, tokens) for member in model.members]
    if offset := encoder.offset:
        added = (Node(graph, offset.column) / np.float64(offset.unit)).cast(np.float32)
        scores, unread = [score + added for score in scores], unread | graph("IsInf", Node(graph, offset.column))
    outputs = [_output(model, score) for score in scores]
    mean = sum(outputs[1:], outputs[0]) / np.float64(len(outputs))
    unread.choose(np.float64("nan"), mean)
    graph.operations[-1].outputs[:] = [_OUTPUT]
    return _serialised(graph, {column: types.get(column, np.float64) for column in encoder.columns})


def _tokens(encoder: TableEncoder, encodings: list[Encoding]) -> GraphTokens:
    graph = encodings[0].features.graph

    def like(node: Node, value: Any) -> Node:
        return graph("Expand", value, graph("Shape", node))

    features = graph(
        "Concat", *(each.features + int(at) for each, at in zip(encodings, encoder.offsets, strict=False)), axis=1
    )
    if not encoder.multi_valued.any():
        return GraphTokens(features, like(features, 1.0), None, encoder.feature_fields())
    values = graph("Concat", *(each.values or like(each.features, 1.0) for each in encodings), axis=1)
    own = (graph("Expand", at, graph("Shape", each.features, start=1)) for at, each in enumerate(encodings))
    membership = graph("Concat", *own, axis=0).equals(np.arange(encoder.n_fields)[:, None]).cast(np.float32)
    return GraphTokens(features, values, membership, encoder.feature_fields())


def _score(weights: Weights, tokens: GraphTokens) -> Node:
    score = (tokens.features.look_up(weights.linear) * tokens.values).sum(1) + weights.bias[0]
    if not weights.architecture.has_crosses(weights.shape.factors):
        return score
    return score + weights.architecture.cross_graph(weights, tokens) * float(weights.cross_scale)


def _output(model: FittedModel, score: Node) -> Node:
    graph, target = score.graph, model.target
    if model.link == "probit":
        return ((graph("Erf", score / math.sqrt(2)) + 1.0) * 0.5).cast(np.float64)
    if model.link == "logit":
        return graph("Sigmoid", score.cast(np.float64))
    value = score.cast(np.float64) * np.float64(target.deviation) + np.float64(target.mean)
    return graph("Clip", value, *map(np.float64, target.bounds)) if target.bounds else value


def _serialised(graph: OnnxGraph, inputs: dict[str, type]) -> Any:
    from onnx import helper, numpy_helper

    def column(name: str, dtype: type) -> Any:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows"])

    def plain(value: Any) -> Any:
        return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    size = sum(array.nbytes for array in graph.constants.values())
    size += sum(len(text) + 12 for each in graph.operations for text in each.attributes.get("keys_strings", ()))
    if size > _MOST_BYTES:
        raise InputError(f"the graph would take {describe_bytes(size)}, and ONNX holds 2 GiB; shrink the model first")
    nodes = [
        helper.make_node(kind, sources, results, **{name: plain(value) for name, value in attributes.items()})
        for kind, sources, results, attributes in graph.operations
    ]
    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    ends = list(map(column, inputs, inputs.values())), [column(_OUTPUT, np.float64)]
    return helper.make_model(
        helper.make_graph(nodes, "factorloom", *ends, constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="factorloom",
        producer_version=version("factorloom"),
    )
