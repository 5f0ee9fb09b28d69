"""Running an exported graph as the manual does."""

import onnx
import onnxruntime
import polars as pl


def feed_of(graph, table):
    feed = {}
    for each in graph.graph.input:
        if each.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE:
            feed[each.name] = table[each.name].cast(pl.Float64).to_numpy()
        else:
            feed[each.name] = table[each.name].cast(pl.String).fill_null("").to_numpy()
    return feed


def run(graph, table):
    """What onnxruntime gives for a table of raw cells."""
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run(["prediction"], feed_of(graph, table))[0]
