"""What is asked of NVIDIA's libraries, and what happens when they fall short."""

import ctypes
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import pellucid
from cuda_checks import CPU, on_gpu, traced_steps
from model_checks import LEVELS, assert_same, floats, make_model, normal
from pellucid import errors

pytestmark = pytest.mark.cuda

WEIGHTS = {"w": normal(4, 4, 3, 3), "b": normal(4), "m": normal(5, 5), "c": normal(5)}
FUSABLE = "t = Conv<pads = [1, 1, 1, 1]>(x, w, b)  y = Relu(t)"
# cuDNN's statuses.
SUCCESS, BAD_PARAM, UNSUPPORTED_SHAPE, INTERNAL_ERROR, EXECUTION_FAILED = 0, 2000, 3002, 4000, 5000
BAD_INSTALLATION = [3005, 3006, 3007, 3008, 3009]
# A device remembers its algorithms by shape, and no other test has these.
HEIGHTS = itertools.count(101)


def with_a_nan(nodes):
    feeds = {"x": normal(1, 4, next(HEIGHTS), 5)}
    feeds["x"][0, 1, 2, 0] = np.nan
    return make_model(nodes, feeds, WEIGHTS), feeds


def check_like_the_cpu(model, feeds, level=LEVELS[-1]):
    plain = pellucid.SessionOptions(graph_optimization_level=LEVELS[0])
    expected = pellucid.InferenceSession(model, plain).run(None, feeds)
    assert 0 < np.isnan(expected[0]).sum() < 50
    session = on_gpu(model, pellucid.SessionOptions(graph_optimization_level=level))
    assert_same(session.run(None, feeds), expected, 1e-5, 1e-5)


def kernel_of(model, feeds):
    (step,) = (s for s in traced_steps(model, feeds) if "Conv" in s["args"]["op_name"])
    return CPU if step["args"]["provider"] == CPU else step["args"]["kernel"]


@pytest.fixture
def mocks(cuda_device):
    if cuda_device != "mocked":
        pytest.skip("it needs the module's own code above the mocks")
    module = ctypes.CDLL(os.environ["PELLUCID_CUDA_MODULE"])
    yield module
    module.pellucid_break_cudnn(SUCCESS, SUCCESS, False)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    "nodes",
    [
        FUSABLE,
        "t = Conv<pads = [1, 1, 1, 1]>(x, w, b)  u = Add(t, x)  y = Relu(u)",
        "t = MatMul(x, m)  y = Relu(t)",
        "t = MatMul(x, m)  u = Add(t, c)  y = Relu(u)",
    ],
)
def test_a_fused_relu_keeps_nan_where_it_is(nodes, level):
    check_like_the_cpu(*with_a_nan(nodes), level)


def test_the_fused_call_is_used_only_if_it_keeps_nan(mocks):
    assert kernel_of(*with_a_nan(FUSABLE)) == "cudnn_fused"
    mocks.pellucid_break_cudnn(SUCCESS, SUCCESS, True)
    case = with_a_nan(FUSABLE)
    check_like_the_cpu(*case)
    assert kernel_of(*case) == "cudnn+elementwise"


@pytest.mark.parametrize(
    "status", [BAD_PARAM, UNSUPPORTED_SHAPE, INTERNAL_ERROR, EXECUTION_FAILED, *BAD_INSTALLATION]
)
def test_a_fused_call_that_fails_gives_way_to_the_plain_one(mocks, capfd, status):
    mocks.pellucid_break_cudnn(SUCCESS, status, False)
    case = with_a_nan(FUSABLE)
    check_like_the_cpu(*case)
    assert kernel_of(*case) == "cudnn+elementwise"
    assert capfd.readouterr().err.count("gives way") == (status != UNSUPPORTED_SHAPE)


@pytest.mark.parametrize("status", BAD_INSTALLATION)
def test_a_broken_installation_is_reported(mocks, status):
    mocks.pellucid_break_cudnn(status, status, False)
    model, feeds = with_a_nan(FUSABLE)
    with pytest.raises(errors.RuntimeException, match="cuDNN's installation"):
        on_gpu(model).run(None, feeds)


def test_a_case_without_an_algorithm_runs_on_the_cpu(mocks):
    mocks.pellucid_break_cudnn(UNSUPPORTED_SHAPE, UNSUPPORTED_SHAPE, False)
    assert kernel_of(*with_a_nan("y = Conv(x, w)")) == CPU


def test_only_direct_algorithms_are_tried(mocks, capfd):
    """The mock fails for any other, and turns the first one down for so few channels."""
    feeds = {"x": normal(1, 2, next(HEIGHTS), 5)}
    assert (
        kernel_of(make_model("y = Conv(x, w)", feeds, {"w": normal(4, 2, 3, 3)}), feeds) == "cudnn"
    )
    assert capfd.readouterr().err == ""


def test_memory_and_streams_are_released_on_their_own_device(mocks):
    program = f"""if True:
        import ctypes, numpy, pellucid
        ctypes.CDLL({mocks._name!r}).pellucid_set_device_count(2)
        model = pellucid.datasets.get_example("mul_1.onnx")
        pellucid.OrtValue.ortvalue_from_numpy(numpy.ones(1), "cuda", 0)
        for device in 0, 1:
            providers = [("CUDAExecutionProvider", {{"device_id": device}})]
            session = pellucid.InferenceSession(model, None, providers)
            session.run(None, {{"X": numpy.ones((3, 2), "f")}})
        del session
        # Too large to be kept for later.
        pellucid.OrtValue.ortvalue_from_numpy(numpy.zeros(257 << 20, "B"), "cuda", 1)
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


def test_a_run_comes_after_the_callers_stream(mocks):
    feeds = {"x": floats(1, 2)}
    for stream, waits in ({}, 0), ({"user_compute_stream": "4096"}, 2):
        session = on_gpu(make_model("y = Neg(x)", feeds), **stream)
        value = pellucid.OrtValue.ortvalue_from_numpy(feeds["x"], "cuda", 0)
        before = mocks.pellucid_device_waits()
        session.run(None, feeds)
        session.run_with_ort_values(None, {"x": value})
        assert mocks.pellucid_device_waits() - before == waits


def test_means_of_equal_values_are_exact():
    for size in 7, 41, 47, 55:
        feeds = {"x": np.ones((1, 2, size, size), np.float32)}
        nodes = f"y = GlobalAveragePool(x)  z = AveragePool<kernel_shape = [{size}, 1]>(x)"
        for mean in on_gpu(make_model(nodes, feeds, outputs="yz")).run(None, feeds):
            assert (mean == 1).all()


def test_log_softmax_keeps_its_digits_near_zero():
    feeds = {"x": floats([20, 0, 0], [3, 3, -np.inf])}
    (y,) = on_gpu(make_model("y = LogSoftmax(x)", feeds)).run(None, feeds)
    np.testing.assert_allclose(y[:, 0], [-2 * np.exp(-20), -np.log(2)], rtol=1e-5)
