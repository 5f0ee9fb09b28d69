"""A click model, with its encoder, as an ONNX graph of standard operators."""

import json
import math
from importlib.metadata import version
from typing import Any

import numpy as np

from factorloom._click.interop.onnx_columns import GraphEncoder
from factorloom._click.interop.onnx_inputs import check_columns, missing_rows
from factorloom._fm.encoding.fields import Categories, Clock
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.graph import GraphTokens, LoopBody, Node, OnnxGraph, Operation
from factorloom._fm.models.weights import Weights
from factorloom._runtime.extras import require_extra
from factorloom._runtime.memory import describe_bytes
from factorloom.errors import InputError

_OUTPUT = "prediction"
_OPSETS, _IR_VERSION = {"": 20, "ai.onnx.ml": 3}, 9  # The operators on strings came with 20.
_MOST_BYTES = 2**31 - 2**26  # Protocol Buffers hold 2 GiB.
_CLOCK = "as written: a zone or offset is not applied, and an epoch time is in UTC"


def to_onnx(model: FittedModel) -> Any:
    require_extra("onnx")
    encoder = model.encoder
    if not isinstance(encoder, TableEncoder):
        raise InputError(
            "a model of libffm, libsvm or SciPy rows has no columns for an ONNX graph to take"
        )
    if _OUTPUT in encoder.columns:
        raise InputError(
            f"the model has a column {_OUTPUT!r}, which is the name of the ONNX graph's output"
        )
    check_columns(encoder)
    prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in encoder.columns))
    graph = OnnxGraph(prefix)
    # Runtimes differ on empty tensors, so every batch gets one more row, which is dropped at the end.
    spare_rows = missing_rows(encoder)
    columns = {name: Node(graph, name).appended(row) for name, row in spare_rows.items()}
    _predictions(model, encoder, columns).without_last()
    graph.operations[-1].outputs[:] = [_OUTPUT]
    return _serialised(graph, spare_rows, _metadata(model, encoder))


def _predictions(model: FittedModel, encoder: TableEncoder, columns: dict[str, Node]) -> Node:
    tokens, unread = GraphEncoder(encoder, columns).encode()
    scores = [_score(member, tokens) for member in model.members]
    if encoder.offset:
        offsets = columns[encoder.offset.column]
        added = (offsets / np.float64(encoder.offset.unit)).cast(np.float32)
        scores = [score + added for score in scores]
        unread = unread | offsets.graph("IsInf", offsets) | offsets.graph("IsNaN", offsets)
    outputs = [_output(model, score) for score in scores]
    mean = sum(outputs[1:], outputs[0]) / np.float64(len(outputs))
    return unread.choose(np.float64("nan"), mean)


def _score(weights: Weights, tokens: GraphTokens) -> Node:
    score = (
        tokens.row_sums(tokens.features.look_up(weights.linear) * tokens.values) + weights.bias[0]
    )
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


def _metadata(model: FittedModel, encoder: TableEncoder) -> dict[str, str]:
    """What a caller cannot tell from the names and types of the inputs."""
    separators, dates = {}, {}
    for field in encoder.fields:
        if isinstance(field, Categories) and field.separator:
            separators[field.column] = field.separator
        elif isinstance(field, Clock):
            dates[field.column] = {"clock": _CLOCK, "order": field.date_order or "ymd"}
    metadata = {
        "task": model.target.task,
        "separators": json.dumps(separators),
        "dates": json.dumps(dates),
    }
    if model.target.is_classification:
        metadata["positive_class"] = str(model.target.classes[1])
    return metadata


def _serialised(
    graph: OnnxGraph, example_rows: dict[str, np.ndarray], metadata: dict[str, str]
) -> Any:
    from onnx import helper, numpy_helper

    def column(name: str, example: np.ndarray) -> Any:
        element = helper.np_dtype_to_tensor_dtype(example.dtype)
        return helper.make_tensor_value_info(name, element, ["rows", *example.shape[1:]])

    _check_size(graph)
    nodes = [_onnx_node(operation) for operation in graph.operations]
    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    inputs = [column(name, row) for name, row in example_rows.items()]
    outputs = [column(_OUTPUT, np.zeros(1))]
    proto = helper.make_model(
        helper.make_graph(nodes, "factorloom", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="factorloom",
        producer_version=version("factorloom"),
    )
    helper.set_model_props(proto, metadata)
    return proto


def _check_size(graph: OnnxGraph) -> None:
    size = sum(array.nbytes for array in graph.constants.values())
    size += sum(
        len(text) + 12
        for each in graph.operations
        for text in each.attributes.get("keys_strings", ())
    )
    if size > _MOST_BYTES:
        raise InputError(
            f"the graph would take {describe_bytes(size)}, and ONNX holds 2 GiB; shrink the model first"
        )


def _onnx_node(operation: Operation) -> Any:
    from onnx import helper

    attributes = dict(operation.attributes)
    for name, value in attributes.items():
        if isinstance(value, np.dtype):
            attributes[name] = helper.np_dtype_to_tensor_dtype(value)
        elif isinstance(value, LoopBody):
            attributes[name] = _onnx_loop_body(value)
    return helper.make_node(operation.kind, operation.inputs, operation.outputs, **attributes)


def _onnx_loop_body(body: LoopBody) -> Any:
    """The types of the state are left to be inferred."""
    from onnx import TensorProto, helper

    iteration, condition, *state = body.inputs
    inputs = [
        helper.make_tensor_value_info(iteration, TensorProto.INT64, []),
        helper.make_tensor_value_info(condition, TensorProto.BOOL, []),
        *map(helper.make_empty_tensor_value_info, state),
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in body.outputs]
    return helper.make_graph(
        [_onnx_node(operation) for operation in body.operations], "loop", inputs, outputs
    )
