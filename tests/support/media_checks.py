"""What the tests of the operators for images and signals share."""

import json
from pathlib import Path

import pytest

import pellucid
from model_checks import LEVELS, assert_same, load, make_model
from pellucid import errors


def kernels_checked(tmp_path, model, feeds, tolerance=1e-4):
    """The kernels of an optimized run, views aside, whose outputs must equal the reference's."""
    options = pellucid.SessionOptions()
    options.intra_op_num_threads = 3
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "trace")
    session = pellucid.InferenceSession(model, options)
    expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
    assert_same(session.run(None, feeds), expected, rtol=tolerance, atol=tolerance)
    events = json.loads(Path(session.end_profiling()).read_text())
    kernels = (event["args"]["kernel"] for event in events if event["cat"] == "Node")
    return [kernel for kernel in kernels if kernel != "view"]


def without_copies(kernels):
    return [kernel for kernel in kernels if kernel != "copy"]


def expect_refusal(nodes, feeds, message, opset=17):
    """With `feeds` as inputs, and again as constants."""
    kinds = (errors.InvalidGraph, errors.InvalidArgument, errors.RuntimeException)
    for given, constants in [(feeds, {}), ({}, feeds)]:
        for level in LEVELS:
            with pytest.raises(kinds, match=message):
                load(make_model(nodes, given, constants, opset=opset), level).run(None, given)
