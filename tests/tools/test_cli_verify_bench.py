"""`pellucid verify` and `pellucid bench`, as a user runs them."""

import json
import os
import shlex
import subprocess

import numpy as np
import onnx
import pytest

MISMATCH = 9
MODELS = {
    "double": "(float[n] x) => (float[n] y) { y = Add(x, x) }",
    "renamed": "(float[n] a) => (float[n] b) <float c = {2}> { b = Mul(a, c) }",
    "nearly": "(float[n] x) => (float[n] y) <float c = {2.01}> { y = Mul(x, c) }",
    "longer": "(float[n] x) => (float[m] y) { y = Concat<axis = 0>(x, x) }",
    "pair": "(float[n] x) => (float[n] p, float[n] q) { p = Neg(x)  q = Exp(x) }",
    "swapped": "(float[n] x) => (float[n] q, float[n] p) { p = Neg(x)  q = Exp(x) }",
    "logarithm": "(float[n] x) => (float[n] y) { y = Log(x) }",
    "branch": """(float[n] x) => (int64[1, m] y)
        { s = ReduceSum(x)  c = Equal(s, s)
          t = If(c) <then_branch = a () => (float[n] r) { e = Exp(x)  r = Softmax(e) },
                     else_branch = b () => (float[n] r) { r = Neg(x) }>
          y = NonZero(t) }""",
    "chaotic": """(float16[n] x) => (float16[n] y) <int64 turns = {30}>
        { y = Loop(turns, , x) <body = b (int64 i, bool c, float16[n] s) => (bool d, float16[n] t)
            { d = Identity(c)  a = Add(s, s)  e = Exp(a)  t = Sin(e) }> }""",
    "large": """(float[1] x) => (float[m] y) <int64[1] size = {8388608}>
        { wide = Expand(x, size)  y = Neg(wide) }""",
}


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, graph in MODELS.items():
        text = f'<ir_version: 10, opset_import: ["": 17]> {name} {graph}'
        onnx.save(onnx.parser.parse_model(text), name)


@pytest.fixture
def call(pellucid_program):
    def call(line, status=0, stderr=subprocess.PIPE):
        command = [pellucid_program, *shlex.split(line)]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, encoding="utf-8")
        assert result.returncode == status, (result.stdout, result.stderr)
        if status not in (0, MISMATCH):
            return result.stderr
        assert not result.stderr
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return call


@pytest.mark.parametrize("level", ["none", "basic", "extended", "all"])
def test_verify_follows_branches_and_graph_breaks(call, level):
    report = call(f"verify branch --shape x=9 --level {level} --json")
    assert report["agrees"]
    assert report["steps"]["checked"] == 5


def test_verify_accepts_nan_and_infinity_in_their_places(call):
    np.save("x.npy", np.float32([-1, 0, 2, np.inf, np.nan]))
    assert "agrees with the reference" in call("verify logarithm --input x=x.npy")


def test_verify_accepts_magnified_rounding_unless_a_tolerance_is_set(call):
    report = call("verify chaotic --shape x=64 --json")
    assert (report["agrees"], report["outputs"][0]["agrees"]) == (True, False)
    assert report["fault"]["cause"] == "rounding"
    text = call("verify chaotic --shape x=64 --tolerance 1e-2", MISMATCH)
    assert "no pass or kernel is wrong" in text


@pytest.mark.parametrize("pair", ["double renamed", "pair swapped"])
def test_verify_pairs_values_by_name_and_then_in_order(call, pair):
    assert "The models agree." in call(f"verify {pair} --shape x=9")


def test_verify_reports_the_worst_element(call):
    np.save("x.npy", np.float32([1, 4, 1]))
    line = "verify double nearly --input x=x.npy"
    (output,) = call(f"{line} --json", MISMATCH)["outputs"]
    assert output["worst"] == {"index": [1], "expected": 8, "actual": 8.04}
    assert output["error"] == pytest.approx(0.04 / (8 + 4), rel=1e-4)
    assert "1 of 3 elements" in call(f"{line} --tolerance 3e-3", MISMATCH)
    assert "The models agree." in call(f"{line} --tolerance 4e-3")


def test_verify_reports_another_shape(call):
    text = call("verify double longer --shape x=3", MISMATCH)
    assert "float32 [6] instead of float32 [3]" in text


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("verify double pair", 2, "the number of outputs is 1 in the first and 2 in the second"),
        ("verify double double pair", 2, "pair"),
        ("verify double absent", 3, "absent"),
        ("verify double --tolerance nan", 2, "--tolerance takes a number"),
        ("verify double --tolerance=-1", 2, "--tolerance takes a number"),
        ("bench", 2, "MODEL"),
        ("bench double absent", 3, "absent"),
        ("bench double --rounds 0", 2, "--rounds"),
    ],
)
def test_bad_input(call, line, status, message):
    error = call(line, status)
    assert message in error
    assert error.count("error:") == 1


def test_bench_gives_each_model_its_own_figures(call):
    report = call("bench large --rounds 6 double --runs 2 --json")
    large, small = report["models"]
    assert (large["model"], small["model"], report["rounds"]) == ("large", "double", 6)
    assert large["minimum_us"] <= large["median_us"] <= large["p90_us"]
    assert large["peak_memory_bytes"] - small["peak_memory_bytes"] > 28 << 20
    assert "ratio" not in large
    low, high = small["ratio"]["interval"]
    assert low <= small["ratio"]["value"] <= high


def test_bench_claims_nothing_from_too_few_rounds(call):
    assert "too few rounds to tell" in call("bench double pair --rounds 5 --runs 1")


def test_bench_shows_progress_on_a_terminal_and_clears_it(call):
    screen, terminal = os.openpty()
    assert "median" in call("bench double --rounds 2 --runs 1", stderr=terminal)
    os.write(terminal, b"\n")
    with os.fdopen(screen, "rb") as reader:
        *frames, blank, _, _ = reader.readline().decode().split("\r")
    os.close(terminal)
    assert [frame[-4:] for frame in frames[1:]] == ["  0%", " 50%", "100%"]
    assert blank == " " * len(frames[-1])


def test_bench_with_clients_gives_throughput_and_percentiles(call):
    report = call("bench double renamed --clients 3 --rounds 6 --runs 5 --json")
    assert report["clients"] == 3
    for model in report["models"]:
        assert model["runs"] == 3 * 6 * 5
        assert 0 < model["p50_us"] <= model["p90_us"] <= model["p99_us"] <= model["slowest_us"]
        assert model["runs_per_second"] > 0
    assert len(report["models"][1]["ratio"]["interval"]) == 2
    assert "1 round of 2 clients" in call("bench double --clients 2 --rounds 1 --runs 1")
    assert "--clients" in call("bench double --clients 2 --prompt 1 --generate 1", 2)


def test_scaling_keeps_predictions_apart_from_measurements(call):
    counts = call("profile double --shape x=2000000 --scaling --runs 1 --json")["scaling"]
    by_threads = {count["threads"]: count for count in counts}
    assert {1, 4, 16, 64} <= set(by_threads)
    assert "measured_us" in by_threads[1]
    assert all(count["threads"] <= os.cpu_count() for count in counts if "measured_us" in count)
    (step,) = by_threads[64]["steps"]
    assert (step["op"], step["loops"]) == ("Add", 1)
    assert step["tasks"] >= 64
    assert "A prediction is no measurement" in call("profile branch --scaling --runs 1")
    assert "a report of its own" in call("profile double --scaling --csv", 2)
