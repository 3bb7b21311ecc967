"""examples/6_score_on_dask.py, on a local cluster."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

from pellucid.tools.example_models import five_ops
from scripts.sources import ROOT


@pytest.fixture
def score(tmp_path):
    onnx.save(five_ops(), tmp_path / "model.onnx")
    (tmp_path / "inputs").mkdir()

    def score(*words):
        command = [sys.executable, ROOT / "examples/6_score_on_dask.py", tmp_path / "model.onnx"]
        command += [tmp_path / "inputs", *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)

    return score


def test_workers_score_a_folder_and_their_traces_merge(score, tmp_path, pellucid_program):
    inputs = {f"{i}.npz": np.arange(i + 1, dtype=np.float32) - 4 for i in range(12)}
    for name, x in inputs.items():
        np.savez(tmp_path / "inputs" / name, X=x)
    np.savez(tmp_path / "inputs/doubles.npz", X=np.ones(3))

    results = tmp_path / "results"
    done = score(results, "--workers", "2")

    assert "Scored 12 of 13 inputs" in done.stdout, done.stderr
    assert done.returncode == 1
    assert "inputs/doubles.npz: " in done.stderr
    assert {file.name for file in results.glob("*.npz")} == set(inputs)
    for name, x in inputs.items():
        with np.load(results / name) as outputs:
            np.testing.assert_array_equal(outputs["Y"], abs(x) - (x + 1) * (x + 3))

    traces = list((results / "traces").iterdir())
    assert len(traces) == 2
    processes = {event["pid"] for file in traces for event in json.loads(file.read_text())}
    assert len(processes) == 2
    merged = json.loads(subprocess.check_output([pellucid_program, "profile", *traces, "--json"]))
    assert merged["runs"] == len(inputs)


def test_it_never_overwrites_its_inputs(score, tmp_path):
    np.savez(tmp_path / "inputs/a.npz", X=np.ones(3, np.float32))
    done = score(tmp_path / "inputs/../inputs")
    assert done.returncode == 2
    assert "would overwrite the inputs" in done.stderr
