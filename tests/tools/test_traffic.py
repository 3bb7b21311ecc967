"""The tools on a folder of samples, beside onnxruntime, and on a busy machine."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from model_checks import make_model, normal
from quantize_models import sentences, transformer


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    onnx.save(transformer(), "model.onnx")
    Path("samples").mkdir()
    for number, feeds in enumerate(sentences(25)):
        np.savez(f"samples/{number:02}", **feeds)


@pytest.fixture
def call(pellucid_program):
    def call(line, status=0, **settings):
        command = [pellucid_program, *shlex.split(line)]
        result = subprocess.run(command, capture_output=True, text=True, **settings)
        assert result.returncode == status, result.stderr
        if status != 0:
            return result.stderr
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return call


def test_a_profile_runs_every_sample_and_shows_planning(call):
    report = call("profile model.onnx --data samples --json")
    assert (report["runs"], report["samples"]) == (25, 25)
    assert 0 < report["planning"]["mean_us"] < report["outside_steps"]["mean_us"]
    assert call("profile model.onnx --json")["planning"]["mean_us"] == 0
    table = call("profile model.onnx --data samples --by op")
    assert "(planning)" in table
    *parts, total = map(float, re.findall(r" (\d+\.\d)%", table))
    assert sum(parts) == pytest.approx(total) == 100


def test_a_profile_has_the_memory_of_the_largest_sample(call):
    longest = max(Path("samples").iterdir(), key=lambda path: path.stat().st_size)
    alone = call(f"profile model.onnx --input {longest} --json")["memory"]
    memory = call("profile model.onnx --data samples --json")["memory"]
    assert memory["highest_peak_bytes"] == alone["peak_bytes"] == alone["highest_peak_bytes"]


def test_the_node_table_of_traffic_has_means_and_planning(call):
    table = call("profile model.onnx --data samples --by node --runs 9")
    for text in ("mean ms", "(planning)", "at first ", "only the first 9 of the 25 samples ran"):
        assert text in table


def test_bench_takes_whole_passes_over_the_samples(call):
    (model,) = call("bench model.onnx --data samples --runs 30 --json")["models"]
    assert model["runs_per_round"] == 50
    assert model["planning_us"] > 0
    (model,) = call("bench model.onnx --data samples --clients 2 --runs 1 --json")["models"]
    assert model["runs"] == 6 * 25


@pytest.mark.parametrize("command", ["profile", "bench", "doctor", "verify"])
def test_a_bad_sample_is_named(call, command):
    assert "leave out --input" in call(f"{command} model.onnx --data samples --shape x=1x2x40", 2)
    np.savez("samples/00", y=np.ones(3))
    assert "00.npz: no array is named" in call(f"{command} model.onnx --data samples", 2)


@pytest.mark.parametrize(
    "command",
    ["profile", "bench", "bench --clients 2", "bench --against onnxruntime", "doctor", "verify"],
)
def test_a_sample_on_which_the_model_fails_is_named(call, command):
    text = """<ir_version: 10, opset_import: ["": 17]> g (float[n] x) => (float[m, 2] y)
        <int64[2] pairs = {-1, 2}> { y = Reshape(x, pairs) }"""
    onnx.save(onnx.parser.parse_model(text), "pairs")
    Path("lengths").mkdir()
    for length in (2, 3, 4):
        np.savez(f"lengths/{length}", x=normal(length))
    assert "lengths/3.npz: " in call(f"{command} --data lengths pairs", 7)


def test_scaling_says_that_it_takes_one_sample(call):
    assert "1 of 25 samples" in call("profile model.onnx --data samples --scaling --runs 1")


def test_against_onnxruntime_compares_each_model_with_the_first(call):
    for name, factor in {"double": 2, "nearly": 2.02}.items():
        onnx.save(make_model("y = Mul(x, c)", {"x": normal(50)}, {"c": np.float32(factor)}), name)
    report = call("bench double nearly --against onnxruntime --rounds 6 --runs 2 --json")
    same, other = report["models"]
    assert (same["output_error"], same["outputs_agree"]) == (0, True)
    assert (other["output_error"], other["outputs_agree"]) == (pytest.approx(0.01, 1e-3), False)
    assert same["speedup"]["interval"][0] <= same["speedup"]["value"]
    assert min(report["onnxruntime"][key] for key in ("start_us", "added_memory_bytes")) > 0


def test_against_onnxruntime_takes_strings_and_says_what_it_cannot_compare(call):
    text = """<ir_version: 10, opset_import: ["": 17]> g (string[3] s, float[2] x)
        => (string[3] t, seq(float[2]) y) { t = Identity(s)  y = SequenceConstruct(x) }"""
    onnx.save(onnx.parser.parse_model(text), "mixed")
    report = call("bench mixed --against onnxruntime --rounds 1 --runs 1")
    assert "The outputs agree, with an error of 0. Not compared, as no tensor: 1 output." in report


def test_against_onnxruntime_pairs_outputs_by_name(call):
    for name, outputs in {"one": "a, float[2] b", "other": "b, float[2] a"}.items():
        text = f"""<ir_version: 10, opset_import: ["": 17]> g (float[2] x) => (float[2] {outputs})
            {{ a = Neg(x)  b = Identity(x) }}"""
        onnx.save(onnx.parser.parse_model(text), name)
    report = call("bench one other --against onnxruntime --rounds 1 --runs 1 --json")
    assert [model["output_error"] for model in report["models"]] == [0, 0]


def test_the_peer_ends_quietly_at_a_timeout(pellucid_program):
    line = shlex.split("bench model.onnx --against onnxruntime --rounds 5000 --timeout 2")
    error = subprocess.run([pellucid_program, *line], capture_output=True, text=True).stderr
    assert len(error.splitlines()) == 1


def test_against_a_missing_onnxruntime_says_so(call, tmp_path):
    Path("onnxruntime.py").write_text("raise ImportError('none here')")
    line = "bench model.onnx --against onnxruntime --rounds 1 --runs 1"
    assert "as fast as onnxruntime" in call(line)
    error = call(line, 6, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "(none here); run `pip install onnxruntime`" in error


@pytest.mark.parametrize(
    "line", ["bench --rounds 6", "bench --clients 2 --runs 1", "profile --scaling --runs 1"]
)
def test_timings_warn_when_another_program_takes_the_core(call, line):
    def pin(core=min(os.sched_getaffinity(0))):  # noqa: B008
        os.sched_setaffinity(0, {core})

    with subprocess.Popen([sys.executable, "-c", "while True: pass"], preexec_fn=pin) as rival:
        try:
            report = call(f"{line} model.onnx", preexec_fn=pin)
        finally:
            rival.kill()
    assert "the machine was too busy to trust these times" in report
