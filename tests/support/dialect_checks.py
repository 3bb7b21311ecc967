"""What the tests of onnxruntime's own operators share."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

import pellucid
from model_checks import LEVELS, assert_same, declare, make_model, run_onnxruntime

MICROSOFT, NCHWC = "com.microsoft", "com.microsoft.nchwc"


def foreign_model(nodes, feeds, constants=None, outputs=("y",), opset=17):
    model = make_model(nodes, feeds, constants, outputs, opset)
    model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in (MICROSOFT, NCHWC))
    return model


def saved_by_onnxruntime(model, folder, level="ORT_ENABLE_ALL"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(folder / "saved.onnx")
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(options.optimized_model_filepath)


def load(model, level=LEVELS[-1], block=None):
    options = pellucid.SessionOptions(graph_optimization_level=level, intra_op_num_threads=1)
    if block:
        options.add_session_config_entry("pellucid.nchwc_block", str(block))
    return pellucid.InferenceSession(model, options)


def assert_close(actual, expected, atol=1e-5, rtol=1e-5):
    """An `atol` of 1 lets quantized results be one level apart, but only a few of them."""
    if atol != 1:
        return assert_same(actual, expected, rtol, atol)
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        distance = np.abs(got.astype(int) - want)
        assert distance.max() <= 1
        assert distance.mean() < 0.1
    return None


def check_portable(path, feeds, expected, **tolerances):
    model = onnx.load(path)
    assert {opset.domain for opset in model.opset_import} <= {"", "pellucid.fused"}
    for output, value in zip(model.graph.output, expected, strict=True):
        output.CopyFrom(declare(output.name, value))
    onnx.checker.check_model(model, full_check=True)
    assert_close(run_onnxruntime(model, feeds), expected, **tolerances)
    return model


def check_translated(model, feeds, expected, folder, block=None, **tolerances):
    """Runs the model and saves it, at each level. Returns the file of the last level."""
    for level in LEVELS:
        assert_close(load(model, level, block).run(None, feeds), expected, **tolerances)
        pellucid.optimize_model(model, folder / "portable.onnx", level=level, nchwc_block=block)
        portable = check_portable(folder / "portable.onnx", feeds, expected, **tolerances)
        assert portable.opset_import[0] == next(o for o in model.opset_import if not o.domain)
    return portable


def operators_of(model):
    """Those in functions too; a fused node is named without its number."""
    nodes = [*model.graph.node, *(node for f in model.functions for node in f.node)]
    return {node.op_type.partition("_")[0] for node in nodes}
