"""PELLUCID_PROFILE and PELLUCID_PRECISION steer programs that know nothing of Pellucid."""

import json
import subprocess
import sys

import numpy as np
import pytest

from c_clients import OURS, RELEASE, link_run_model, with_library
from model_checks import make_model, normal

SCRIPT = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
print(session.run(None, {"x": numpy.ones((64, 512), "float32")})[0][0, 0])
"""


@pytest.fixture(params=["C", "Python"])
def run(request, tmp_path):
    """Runs an unedited client with the variables given. Traces go to the folder `traces`."""
    if request.param == "Python":
        (tmp_path / "client.py").write_text(SCRIPT)
        command = [sys.executable, "-m", "pellucid", tmp_path / "client.py"]
    elif RELEASE.exists():
        command = [link_run_model(OURS, tmp_path)]
    else:
        pytest.skip("run scripts/setup.sh headers")
    x = np.ones((64, 512), np.float32)
    model = make_model("y = MatMul(x, w)", {"x": x}, {"w": normal(512, 256)})
    (tmp_path / "product.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "traces").mkdir()
    environment = with_library(OURS, tmp_path)
    return lambda **variables: subprocess.run(
        [*command, tmp_path / "product.onnx"],
        env=environment | variables,
        capture_output=True,
        text=True,
    )


def traced_step(run, folder, **variables):
    result = run(PELLUCID_PROFILE=str(folder / "traces/app"), **variables)
    assert result.returncode == 0, result.stderr
    (trace,) = (folder / "traces").iterdir()
    assert trace.match("app_product_*.json")
    (step,) = (event["args"] for event in json.loads(trace.read_text()) if event["cat"] == "Node")
    return step


def test_a_session_that_is_never_released_leaves_its_trace(run, tmp_path):
    step = traced_step(run, tmp_path)
    assert (step["op_name"], step.get("precision", "float32")) == ("MatMul", "float32")


def test_the_precision_can_be_lowered(run, tmp_path):
    assert traced_step(run, tmp_path, PELLUCID_PRECISION="fast")["precision"].endswith("16")


def test_a_wrong_precision_is_named(run):
    result = run(PELLUCID_PRECISION="quick")
    assert result.returncode == 1
    assert all(word in result.stderr for word in ("PELLUCID_PRECISION", "quick", "fast"))
