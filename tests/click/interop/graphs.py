"""Running an exported graph as the manual does."""

import numpy as np
import onnx
import onnxruntime
import polars as pl


def feed_of(graph, table):
    feed = {}
    for each in graph.graph.input:
        if table[each.name].dtype == pl.List(pl.Float64):
            feed[each.name] = np.array(table[each.name].to_list())
        elif each.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE:
            feed[each.name] = table[each.name].cast(pl.Float64).to_numpy()
        else:
            feed[each.name] = table[each.name].cast(pl.String).fill_null("").to_numpy()
    return feed


def run(graph, table, output="prediction"):
    """What onnxruntime gives for a table of raw cells."""
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    return session.run([output], feed_of(graph, table))[0]
