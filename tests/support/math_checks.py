"""What the tests of the general mathematical operators share."""

import json
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import pellucid
from model_checks import LEVELS, check, load, make_model, run_onnxruntime
from operator_checks import as_tuple
from pellucid import errors

REFUSALS = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.RuntimeException)


def one_node(operator, inputs, results=1, opset=22, **attributes):
    """A model and its feeds."""
    feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    outputs = [f"y{i}" for i in range(results)]
    node = helper.make_node(operator, feeds, outputs, **attributes)
    return make_model([node], feeds, None, outputs, opset), feeds


def gives(expected, operator, *inputs, **attributes):
    """Checks with the inputs' shapes declared, then with only their ranks, then with neither."""
    model, feeds = one_node(operator, inputs, len(as_tuple(expected)), **attributes)
    check(model, feeds, as_tuple(expected))
    types = [value.type.tensor_type for value in model.graph.input]
    for dim in (dim for declared in types for dim in declared.shape.dim):
        dim.Clear()
    check(model, feeds, as_tuple(expected))
    for declared in types:
        declared.ClearField("shape")
    check(model, feeds, as_tuple(expected))


def matches_onnxruntime(operator, *inputs, **attributes):
    model, feeds = one_node(operator, inputs, **attributes)
    attributes.pop("results", None)
    gives(tuple(run_onnxruntime(model, feeds)), operator, *inputs, **attributes)


def refuses(message, operator, inputs, attributes):
    model, feeds = one_node(operator, inputs, **attributes)
    for level in LEVELS:
        with pytest.raises(REFUSALS, match=message):
            load(model, level).run(None, feeds)


def kernels_of(operator, model, feeds, folder):
    """The kernels that a profile shows for the nodes of one operator."""
    options = pellucid.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    session = pellucid.InferenceSession(model.SerializeToString(), options)
    session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [event["args"] for event in events if event.get("cat") == "Node"]
    return {step["kernel"] for step in steps if step["op_name"] == operator}
