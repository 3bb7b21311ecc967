"""What the tests of the recurrent and attention operators share."""

import json
from pathlib import Path

import numpy as np
from onnx import helper

import pellucid
from model_checks import LEVELS, assert_same, load, make_model
from pellucid import errors

REFUSALS = (errors.InvalidGraph, errors.Fail, errors.RuntimeException, errors.InvalidArgument)


def layer_model(operator, inputs, outputs, opset, constant=(), **attributes):
    """One node and its feeds. `inputs` has None for one left out, and `outputs` has ""."""
    given = {name: value for name, value in inputs.items() if value is not None}
    names = [name if name in given else "" for name in inputs]
    node = helper.make_node(operator, names, outputs, **attributes)
    feeds = {name: value for name, value in given.items() if name not in constant}
    constants = {name: value for name, value in given.items() if name in constant}
    return make_model([node], feeds, constants, [name for name in outputs if name], opset), feeds


def check_layer(model, feeds, expected, kernel, folder):
    """Checks the reference kernel, and `kernel`, which must give the same bits on any threads."""
    assert_same(load(model, LEVELS[0]).run(None, feeds), expected)
    results = []
    for threads in (1, 3):
        options = pellucid.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / "trace")
        session = pellucid.InferenceSession(model.SerializeToString(), options)
        results.append(session.run(None, feeds))
        events = json.loads(Path(session.end_profiling()).read_text())
        kernels = {event["args"]["kernel"] for event in events if event["cat"] == "Node"}
        assert kernels - {"copy", "view"} == {kernel}
    assert_same(results[0], expected)
    for one, three in zip(*results, strict=True):
        np.testing.assert_array_equal(one, three)
