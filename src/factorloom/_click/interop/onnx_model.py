"""A click model, with its encoder, as an ONNX graph of standard operators."""

import json
import math
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from factorloom._click.interop.onnx_columns import GraphEncoder
from factorloom._click.interop.onnx_inputs import check_columns, missing_rows
from factorloom._fm.encoding.fields import CategoryField, DateField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses.links import MAX_LOG_SCORE
from factorloom._fm.model import FittedModel
from factorloom._fm.models.graph import GraphTokens, LoopBody, Node, OnnxGraph, Operation
from factorloom._fm.models.weights import Weights
from factorloom._runtime.extras import require_extra
from factorloom._runtime.memory import describe_bytes
from factorloom.errors import InputError

if TYPE_CHECKING:
    import onnx

_OUTPUT = "prediction"
_PROBABILITIES = "probabilities"
_OPSETS = {"": 20, "ai.onnx.ml": 3}  # Version 20 added the operators on strings.
_IR_VERSION = 9
_MAX_BYTES = 2**31 - 2**26  # A Protocol Buffers message holds 2 GiB.
_BYTES_PER_LOOKUP_ENTRY = 12  # besides its text
_CLOCK_NOTE = "as written: a zone or offset is not applied, and an epoch time is in UTC"


def to_onnx(model: FittedModel) -> "onnx.ModelProto":
    """Build a graph that has one input for each raw column, and one output, `prediction`.

    For many classes, that is the likeliest one as text, and a second output has `probabilities`.
    """
    require_extra("onnx")
    encoder = model.encoder
    if not isinstance(encoder, TableEncoder):
        raise InputError(
            "a model of libffm, libsvm or SciPy rows has no columns for an ONNX graph to take"
        )
    outputs = {_OUTPUT: np.zeros(1)}
    if model.target.is_multiclass:
        outputs = {
            _OUTPUT: np.array([""], object),
            _PROBABILITIES: np.zeros((1, model.target.n_heads)),
        }
    for name in outputs.keys() & encoder.columns:
        raise InputError(
            f"the model has a column {name!r}, which is the name of the ONNX graph's output"
        )
    check_columns(encoder)
    graph = OnnxGraph(_unused_prefix(encoder.columns))
    # Runtimes disagree about empty tensors, so a padding row is added, and dropped at the end.
    padding = missing_rows(encoder)
    columns = {name: Node(graph, name).appended(row) for name, row in padding.items()}
    for name, node in zip(outputs, _predict(model, encoder, columns), strict=True):
        node.without_last()
        graph.operations[-1].outputs[:] = [name]
    _check_size(graph)
    return _model_proto(graph, padding, outputs, _metadata(model, encoder))


def _unused_prefix(columns: list[str]) -> str:
    """Return more underscores than any column starts with, to name the graph's inner nodes."""
    most_underscores = max(len(name) - len(name.lstrip("_")) for name in columns)
    return "_" * (most_underscores + 1)


def _predict(model: FittedModel, encoder: TableEncoder, columns: dict[str, Node]) -> list[Node]:
    tokens, is_unreadable = GraphEncoder(encoder, columns).encode()
    scores = [_score(member, tokens) for member in model.members]
    if encoder.offset:
        cells = columns[encoder.offset.column]
        offsets = cells.graph("Log", cells) if encoder.offset.is_exposure else cells
        is_unreadable = (
            is_unreadable | cells.graph("IsInf", offsets) | cells.graph("IsNaN", offsets)
        )
        offsets = (offsets / np.float64(encoder.offset.unit)).cast(np.float32)
        scores = [score + offsets for score in scores]
    n_heads = model.target.n_heads
    if n_heads > 1:
        columns_of_heads = [score.expanded(1) for score in scores]
        samples = [columns_of_heads[start:][:n_heads] for start in range(0, len(scores), n_heads)]
        scores = [is_unreadable.graph("Concat", *heads, axis=1) for heads in samples]
    predictions = [_inverse_link(model, score) for score in scores]
    mean = sum(predictions[1:], predictions[0]) / np.float64(len(predictions))
    if n_heads == 1:
        return [is_unreadable.choose(np.float64("nan"), mean)]
    names = np.array([str(label) for label in model.target.classes], object)
    likeliest = mean.graph("ArgMax", mean, axis=1, keepdims=0).look_up(names)
    return [
        is_unreadable.choose("", likeliest),
        is_unreadable.expanded(1).choose(np.float64("nan"), mean),
    ]


def _score(weights: Weights, tokens: GraphTokens) -> Node:
    linear_terms = tokens.features.look_up(weights.linear) * tokens.values
    score = tokens.row_sums(linear_terms) + weights.bias[0]
    if not weights.architecture.has_crosses(weights.shape.factors):
        return score
    return score + weights.architecture.cross_graph(weights, tokens) * float(weights.cross_scale)


def _inverse_link(model: FittedModel, score: Node) -> Node:
    """Turn a score into a probability, or into a value in the label's own unit."""
    graph = score.graph
    if model.link == "probit":
        return ((graph("Erf", score / math.sqrt(2)) + 1.0) * 0.5).cast(np.float64)
    target = model.target
    if model.link == "logit":
        return graph("Sigmoid", score.cast(np.float64)) * np.float64(target.unit)
    if model.link == "softmax":
        return graph("Softmax", score.cast(np.float64), axis=1)
    if model.link == "log":
        clipped = graph("Clip", score, -MAX_LOG_SCORE, MAX_LOG_SCORE)
        return graph("Exp", clipped.cast(np.float64)) * np.float64(target.unit)
    if model.link != "identity":
        raise InputError(f"an ONNX graph has no {model.link} link")
    value = score.cast(np.float64) * np.float64(target.deviation) + np.float64(target.mean)
    if not target.bounds:
        return value
    low, high = target.bounds
    return graph("Clip", value, np.float64(low), np.float64(high))


def _metadata(model: FittedModel, encoder: TableEncoder) -> dict[str, str]:
    """Return what a caller cannot tell from the names and types of the inputs."""
    separators = {}
    dates = {}
    for field in encoder.fields:
        if type(field) is CategoryField and field.separator:
            separators[field.column] = field.separator
        elif isinstance(field, DateField):
            dates[field.column] = {"clock": _CLOCK_NOTE, "order": field.date_order or "ymd"}
    metadata = {
        "task": model.target.task,
        "separators": json.dumps(separators),
        "dates": json.dumps(dates),
    }
    if model.target.is_multiclass:
        metadata["classes"] = json.dumps([str(label) for label in model.target.classes])
    elif model.target.is_classification:
        metadata["positive_class"] = str(model.target.classes[1])
    return metadata


def _check_size(graph: OnnxGraph) -> None:
    n_bytes = sum(array.nbytes for array in graph.constants.values())
    for operation in graph.operations:
        keys = operation.attributes.get("keys_strings", ())
        n_bytes += sum(len(key) + _BYTES_PER_LOOKUP_ENTRY for key in keys)
    if n_bytes > _MAX_BYTES:
        raise InputError(
            f"the graph would take {describe_bytes(n_bytes)}, and ONNX holds 2 GiB; "
            "shrink the model first"
        )


def _model_proto(
    graph: OnnxGraph,
    example_rows: dict[str, np.ndarray],
    example_outputs: dict[str, np.ndarray],
    metadata: dict[str, str],
) -> "onnx.ModelProto":
    from onnx import helper, numpy_helper

    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    graph_proto = helper.make_graph(
        nodes=[_node_proto(operation) for operation in graph.operations],
        name="factorloom",
        inputs=[_column_proto(name, row) for name, row in example_rows.items()],
        outputs=[_column_proto(name, row) for name, row in example_outputs.items()],
        initializer=constants,
    )
    proto = helper.make_model(
        graph_proto,
        opset_imports=[helper.make_opsetid(domain, opset) for domain, opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="factorloom",
        producer_version=version("factorloom"),
    )
    helper.set_model_props(proto, metadata)
    return proto


def _column_proto(name: str, example_row: np.ndarray) -> "onnx.ValueInfoProto":
    from onnx import helper

    element_type = helper.np_dtype_to_tensor_dtype(example_row.dtype)
    return helper.make_tensor_value_info(name, element_type, ["rows", *example_row.shape[1:]])


def _node_proto(operation: Operation) -> "onnx.NodeProto":
    from onnx import helper

    attributes = dict(operation.attributes)
    for name, value in attributes.items():
        if isinstance(value, np.dtype):
            attributes[name] = helper.np_dtype_to_tensor_dtype(value)
        elif isinstance(value, LoopBody):
            attributes[name] = _loop_body_proto(value)
    return helper.make_node(operation.kind, operation.inputs, operation.outputs, **attributes)


def _loop_body_proto(body: LoopBody) -> "onnx.GraphProto":
    from onnx import TensorProto, helper

    iteration, condition, *state = body.inputs
    inputs = [
        helper.make_tensor_value_info(iteration, TensorProto.INT64, []),
        helper.make_tensor_value_info(condition, TensorProto.BOOL, []),
    ]
    # The runtime infers the types of the state.
    inputs += [helper.make_empty_tensor_value_info(name) for name in state]
    outputs = [helper.make_empty_tensor_value_info(name) for name in body.outputs]
    nodes = [_node_proto(operation) for operation in body.operations]
    return helper.make_graph(nodes, "loop", inputs, outputs)
