"""Builds small models, and checks what they compute with optimization off and on."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

import pellucid

LEVELS = [
    pellucid.GraphOptimizationLevel.ORT_DISABLE_ALL,
    pellucid.GraphOptimizationLevel.ORT_ENABLE_ALL,
]
EVERY_LEVEL = [
    LEVELS[0],
    pellucid.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    pellucid.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    LEVELS[1],
]


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def normal(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def declare(name, array):
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


def make_model(nodes, feeds, constants=None, outputs=("y",), opset=17):
    """`nodes` is a list, or ONNX's text for one: "t = Neg(x)  y = Softmax<axis = 0>(t)"."""
    if isinstance(nodes, str):
        nodes = onnx.parser.parse_graph(f"g () => () {{ {nodes} }}").node
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, value) for name, value in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def load(model, level):
    options = pellucid.SessionOptions()
    options.graph_optimization_level = level
    return pellucid.InferenceSession(model.SerializeToString(), options)


def run_traced(model, feeds, level, folder):
    """The outputs, and what the trace says of each step."""
    options = pellucid.SessionOptions()
    options.graph_optimization_level = level
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "trace")
    session = pellucid.InferenceSession(model.SerializeToString(), options)
    outputs = session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    return outputs, [event["args"] for event in events if event["cat"] == "Node"]


def assert_same(actual, expected, rtol=1e-5, atol=1e-5):
    """Same types and shapes; integers exactly, and NaN and infinities in the same places."""
    for got, want in zip(actual, map(np.asarray, expected), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biuO":
            np.testing.assert_array_equal(got, want)
        else:
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, atol)


def check(model, feeds, expected, **tolerances):
    for level in LEVELS:
        assert_same(load(model, level).run(None, feeds), expected, **tolerances)


def run_onnxruntime(model, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
