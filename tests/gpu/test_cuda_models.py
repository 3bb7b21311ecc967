"""The conformance cases and the nine models on a GPU, against the CPU."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pellucid
from bench import catalog
from bench.accuracy import TOLERANCE, relative_error
from cuda_checks import CPU, on_gpu, traced_steps
from model_checks import LEVELS, make_model, normal
from test_onnx_nodes import EXACT, pairs_of_tensors, read_case

pytestmark = pytest.mark.cuda


# One of its float32 sums lies at a tie between two float16 values, so either is right.
AT_A_TIE = "node/test_linear_attention_state_trajectory_gated_length_3_expanded"


@pytest.mark.parametrize("name", EXACT)
def test_case(name):
    model, feeds, _ = read_case(name)
    for level in LEVELS:
        options = pellucid.SessionOptions(graph_optimization_level=level)
        expected = pellucid.InferenceSession(model, options).run(None, feeds)
        session = on_gpu(model, options)
        # The second run is a recording's.
        for _ in range(2):
            for got, want in pairs_of_tensors(session.run(None, feeds), expected):
                if want.dtype.kind in "biuO":
                    assert got.tolist() == want.tolist()
                elif name == AT_A_TIE and want.dtype == np.float16:
                    assert ((got == want) | (got == np.nextafter(want, got))).all()
                elif got.tobytes() != want.tobytes():
                    got, want = got.astype(float), want.astype(float)
                    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
                    np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCE * largest)


@pytest.mark.benchmark_models
@pytest.mark.parametrize("model", catalog.NINE, ids=lambda model: model.name)
def test_a_benchmark_model_runs_wholly_on_the_device(model):
    expected = pellucid.InferenceSession(model.path()).run(None, model.feeds())
    session = on_gpu(model.path())
    for turn in ("first", "recorded"):
        assert relative_error(session.run(None, model.feeds()), expected) <= TOLERANCE, turn

    steps = [event["args"] for event in traced_steps(model.path(), model.feeds())]
    assert [step for step in steps if step["provider"] == CPU and step["kernel"] != "planned"] == []
    transfers = [step["op_name"] for step in steps if step["op_name"].startswith("Memcpy")]
    assert transfers == ["MemcpyFromHost"] * len(model.feeds()) + ["MemcpyToHost"]


@pytest.mark.benchmark_models
@pytest.mark.parametrize("model", catalog.NINE, ids=lambda model: model.name)
def test_a_benchmark_model_at_another_shape(model):
    feeds = model.feeds((3, 37) if len(model.shape) == 2 else (3, model.shape[1], 48, 32))
    expected = pellucid.InferenceSession(model.path(free=True)).run(None, feeds)
    assert relative_error(on_gpu(model.path(free=True)).run(None, feeds), expected) <= TOLERANCE


@pytest.mark.parametrize("length", [8, 9, 33, 513, 1024, 1025, 50_000])
@pytest.mark.parametrize("inner", [1, 5])
def test_rows_for_a_thread_a_warp_and_a_block(length, inner):
    nodes = """a = Softmax<axis = 1>(x)  b = ReduceMax<axes = [1]>(x)  c = ReduceL1<axes = [1]>(x)
               d = LayerNormalization<axis = 1>(x, scale)"""
    feeds = {"x": normal(11, length, inner)}
    model = make_model(nodes, feeds, {"scale": normal(length, inner)}, outputs="abcd")
    expected = pellucid.InferenceSession(model).run(None, feeds)
    assert relative_error(on_gpu(model).run(None, feeds), expected) <= TOLERANCE


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck"])
def test_compute_sanitizer_finds_nothing(tool, cuda_device):
    if cuda_device != "gpu":
        pytest.skip("compute-sanitizer needs a real GPU")
    assert shutil.which("compute-sanitizer"), "it comes with the CUDA toolkit"
    # Only our kernels for rows use shared memory and barriers.
    chosen = (
        "not sanitizer and not with_pytorch and not forked"
        if tool == "memcheck"
        else "test_rows_for"
    )
    files = sorted(Path(__file__).parent.glob("test_cuda_*.py"))
    tests = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--cuda=gpu",
        "-m",
        "cuda",
        "-k",
        chosen,
        *files,
    ]
    # A library's search makes calls that fail on purpose, and ours are all checked.
    options = ["--tool", tool, "--report-api-errors", "no", "--error-exitcode", "1"]
    subprocess.run(["compute-sanitizer", *options, *tests], check=True)
