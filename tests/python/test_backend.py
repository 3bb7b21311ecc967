"""The onnx package's backend interface. test_onnx_nodes.py runs its suites."""

import unittest

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test import BackendTest

import pellucid
from model_checks import assert_same, floats, make_model
from pellucid import backend

A, B = floats(5, 7), floats(1, 2)
MODEL = make_model("y = Sub(a, b)  z = Mul(y, c)", {"a": A, "b": B}, {"c": floats(2)}, "yz")


@pytest.mark.parametrize("inputs", [[A, B], (A, B), {"b": B, "a": A}])
def test_inputs_and_outputs_go_by_position_or_by_name(inputs):
    for model in MODEL, MODEL.SerializeToString(), pellucid.InferenceSession(MODEL):
        outputs = backend.run_model(model, inputs)
        assert_same(outputs, [A - B, 2 * (A - B)])
        assert outputs["z"] is outputs[1]


def test_wrong_arguments():
    with pytest.raises(ValueError, match=r"the inputs are \['a', 'b'\], but 1 values"):
        backend.prepare(MODEL).run(A)
    with pytest.raises(ValueError, match="there is no device 'CUDA' here"):
        backend.prepare(MODEL, "CUDA")


def test_keywords_set_the_options():
    session = backend.prepare(MODEL, intra_op_num_threads=3, rtol=0.1).session
    assert session.get_session_options().intra_op_num_threads == 3


def test_what_is_supported():
    assert [backend.supports_device(d) for d in ("CPU", "CPU:1", "CUDA")] == [True, True, False]
    assert backend.is_compatible(MODEL)
    assert not backend.is_compatible(MODEL, "CUDA")
    assert not backend.is_compatible(make_model("y = Unheard(a)", {"a": A}))


def test_run_node():
    clip = helper.make_node("Clip", ["x", "", "most"], ["y"])
    assert_same(backend.run_node(clip, [A, np.float32(6)]), [floats(5, 6)])
    old_clip = helper.make_node("Clip", ["x"], ["y"], min=6.0)
    assert_same(backend.run_node(old_clip, A, opset_version=6), [floats(6, 7)])
    assert_same(backend.run_node(helper.make_node("Add", "xx", "y"), [A, A]), [2 * A])
    length = helper.make_node("SequenceLength", "s", "n")
    assert_same(backend.run_node(length, [[A, floats(1), B]]), [np.int64(3)])


# The package computes its cases on import, overflows and all.
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_runner_of_the_onnx_package_takes_the_module():
    cases = BackendTest(backend).tests
    result = unittest.TestResult()
    unittest.TestSuite(map(cases, ["test_add_cpu", "test_split_equal_parts_2d_cpu"])).run(result)
    assert (result.testsRun, result.failures, result.errors, result.skipped) == (2, [], [], [])
