"""The `pellucid` program, as a user runs it."""

import json
import os
import platform
import re
import shlex
import subprocess
from decimal import Decimal
from pathlib import Path

import numpy as np
import onnx
import pytest

from model_checks import assert_same, floats, make_model, normal, run_onnxruntime

MODELS = {
    "image": """(float[batch, 3, height, width] x) => (float[batch, 2, 1, 1] y)
        <float[2, 3, 1, 1] w = {1, 2, 3, -4, 5, -6}>
        { c = Conv(x, w)  r = Relu(c)  d = Sigmoid(r)  e = Mul(d, c)  y = GlobalAveragePool(e) }""",
    "text": """(int64[batch, seq] input_ids, int64[batch, seq] attention_mask) => (float y)
        <float[3] table = {1, 2, 3}>
        { e = Gather(table, input_ids)  m = Cast<to = 1>(attention_mask)  y = Mul(e, m) }""",
    "branch": """(float[n] x, bool c) => (float[n] y)
        { y = If(c) <then_branch = a () => (float r) { r = Exp(x) },
                     else_branch = b () => (float r) { r = Exp(x) }> }""",
    "add": "(float[n] a, float[m] b) => (float y) { y = Add(a, b) }",
    "negate": "(float[n] x) => (float[n] y) { y = Neg(x) }",
    "dangling": "(float[n] x) => (float[n] y) { y = Neg(ghost) }",
    "unknown": "(float[n] x) => (float[n] y) { t = Twist(x)  y = Shout(t) }",
}


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, graph in MODELS.items():
        text = f'<ir_version: 10, opset_import: ["": 17]> {name} {graph}'
        onnx.save(onnx.parser.parse_model(text), f"{name}.onnx")


@pytest.fixture
def call(pellucid_program):
    def call(line, stdout=subprocess.PIPE, **settings):
        command = [pellucid_program, *shlex.split(line)]
        return subprocess.run(
            command, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8", **settings
        )

    return call


@pytest.fixture
def output(call):
    def output(line, **settings):
        result = call(line, **settings)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout, parse_float=Decimal) if "--json" in line else result.stdout

    return output


def test_version_names_the_threads_that_the_affinity_mask_allows(output):
    one_core = {min(os.sched_getaffinity(0))}
    text = output("--version", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert re.fullmatch(r"pellucid \d+\.\d+\.\d+ \(\w+, 1 thread\)\n", text)


def test_the_environment_names_the_instruction_set(call, output):
    least = "baseline" if platform.machine() == "x86_64" else "neon"
    assert f"({least}, " in output("--version", env=os.environ | {"PELLUCID_ISA": least})
    result = call("run negate.onnx", env=os.environ | {"PELLUCID_ISA": "abacus"})
    assert result.returncode == 2
    assert "PELLUCID_ISA is 'abacus'" in result.stderr


def test_help(output):
    assert "profile" in output("") == output("--help")
    assert "--output DIR" in output("run --help")
    assert "--by op|node|module" in output("profile --help")


def test_run_saves_what_onnxruntime_computes(output):
    x = normal(2, 3, 5, 4)
    np.save("x.npy", x)
    report = output("run image.onnx --input x=x.npy --output out/new --threads 2 --json")
    saved = np.load("out/new/y.npy")
    assert_same([saved], run_onnxruntime(onnx.load("image.onnx"), {"x": x}))
    (y,) = report["outputs"]
    assert (y["name"], y["type"], y["shape"]) == ("y", "float32", [2, 2, 1, 1])
    shown = floats(y["min"], y["max"], *y["first_values"])
    assert list(shown) == [saved.min(), saved.max(), *saved.flat]
    assert report["threads"] == 2


def test_run_describes_each_output(output):
    np.save("x.npy", np.array([1, np.nan, -np.inf, 0.25, 5, 6, 7]))
    text = output("run negate.onnx --input x=x.npy")
    assert "x: float32 [7], from x.npy, converted from float64\n" in text
    assert text.endswith(
        "y: float32 [7]\n  range   -7 to inf, and 1 NaN\n  values  -1, nan, inf, -0.25, -5, -6, …\n"
    )
    (y,) = output("run negate.onnx --input x=x.npy --json")["outputs"]
    assert (y["max"], y["first_values"][1], y["nan_count"]) == ("Infinity", "NaN", 1)


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i4", "u8", "f2", ">f4", "f8"])
def test_arrays_pass_through_unchanged(output, dtype):
    x = np.asfortranarray(np.arange(24).reshape(2, 3, 4).astype(dtype))
    native = x.astype(x.dtype.newbyteorder("="))
    onnx.save(make_model("y = Identity(x)", {"x": native}), "same.onnx")
    np.save("x.npy", x)
    output("run same.onnx --input x=x.npy --output .")
    assert_same([np.load("y.npy")], [native], rtol=0, atol=0)


def test_defaults_are_said(output):
    said = "batch = 1, height = 224, width = 224 (as with --shape x=1x3x224x224)"
    assert said in output("run image.onnx")
    text = output("run image.onnx --shape x=2x3x4x5")
    assert "x: float32 [2, 3, 4, 5], generated" in text
    assert "default" not in text


def test_generated_inputs_are_valid_and_repeat(output):
    for folder in ("first", "second"):
        output(f"run text.onnx --shape input_ids=2x50 --output {folder}")
    y = np.load("first/y.npy")
    assert y.shape == (2, 50)
    assert set(y.flat) == {1, 2, 3}
    np.testing.assert_array_equal(y, np.load("second/y.npy"))


def test_names_stay_text(output):
    name = '../a="b"\x1b[2J'
    node = onnx.helper.make_node("Neg", ["x=1"], [name], name)
    onnx.save(make_model([node], {"x=1": normal(2)}, outputs=[name]), "odd.onnx")
    for line in ("run odd.onnx --shape x=1=2 --output out", "profile odd.onnx --by node"):
        assert '../a="b"\\x1b[2J' in output(line)
    assert [file.name for file in Path("out").iterdir()] == ["_._a__b___2J.npy"]
    assert output("profile odd.onnx --json")["nodes"][0]["name"] == name


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize("by", ["op", "module"])
@pytest.mark.parametrize("model", ["image", "branch"])
def test_the_table_adds_up_to_the_time_in_the_trace(output, model, by, runs):
    text = output(f"profile {model}.onnx --by {by} --runs {runs} --trace trace.json")
    lines = [line.partition("%")[0] for line in text.splitlines() if "%" in line]
    numbers = [re.findall(r" (\d+\.\d+)", line) for line in lines]
    *rows, total = [[Decimal(cell) for cell in row] for row in numbers]
    assert len(rows) >= {"op": 3, "module": 2}[by]
    assert [sum(column) for column in zip(*rows, strict=True)] == total

    events = json.loads(Path("trace.json").read_text())
    first, *later = [event["dur"] / 1000 for event in events if event["name"] == "model_run"]
    assert len(later) == runs - 1
    expected = [first, np.mean(later), 100] if later else [first, 100]
    assert list(map(float, total)) == pytest.approx(expected, abs=0.00051)


def test_json_totals_are_those_of_the_trace(output):
    report = output("profile image.onnx --level none --runs 4 --trace trace.json --json")
    events = json.loads(Path("trace.json").read_text(), parse_float=Decimal)
    for rows in (report["ops"], report["nodes"]):
        for key in ("total_us", "first_us"):
            assert sum(row[key] for row in rows) + report["outside_steps"][key] == report[key]
    assert len(report["nodes"]) == 5
    for row in report["nodes"]:
        times = [event["dur"] for event in events if event["name"] == row["name"] + "_kernel_time"]
        assert (row["calls"], row["first_us"], row["total_us"]) == (4, times[0], sum(times))
    means = [row["mean_us"] for row in report["ops"]]
    assert means == sorted(means, reverse=True)


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("run", 2, "MODEL is required"),
        ("walk image.onnx", 2, "there is no command 'walk'"),
        ("image.onnx", 2, "there is no command 'image.onnx'"),
        ("run image.onnx --fast", 2, "--fast"),
        ("run ''", 2, "MODEL is empty"),
        ("profile image.onnx --trace ''", 2, "--trace is empty"),
        ("run image.onnx --threads 0", 2, "--threads takes a whole number"),
        ("profile image.onnx --runs 2x", 2, "not '2x'"),
        ("profile image.onnx --by layer", 2, "--by takes op|node"),
        ("run image.onnx --input z=ints.npy", 2, "no input 'z' (inputs: 'x')"),
        ("run image.onnx --shape 1x3x4x4", 2, "must start with an input's name"),
        ("run image.onnx --shape x=big", 2, "'big' is not a shape"),
        ("run image.onnx --shape x=1x4x8x8", 2, "expected float32 [batch, 3, height, width]"),
        ("run image.onnx --shape x=8x8", 2, "wrong rank"),
        ("run negate.onnx --shape x=1 --shape x=2", 2, "twice"),
        ("run negate.onnx --input x=ints.npy", 2, "wrong type"),
        ("run negate.onnx --input x=ints.npy --shape x=9", 2, "--shape says [9]"),
        ("run absent.onnx", 3, "absent.onnx: no such file"),
        ("run negate.onnx --input x=absent.npy", 3, "input 'x': absent.npy: no such file"),
        ("run cut.onnx --json", 4, "cut.onnx: the file is damaged"),
        ("run ints.npy", 4, "a NumPy array, not a model"),
        ("run negate.onnx --input x=cut.onnx", 4, "not a .npy file"),
        ("run dangling.onnx", 5, "reads 'ghost'"),
        ("run unknown.onnx", 6, "Shout (1 node), Twist (1 node)"),
        ("profile add.onnx --shape a=2 --shape b=3 --trace new.json", 7, "node 'Add_0' (Add)"),
        ("run negate.onnx --output cut.onnx", 8, "cannot create the folder"),
        ("profile negate.onnx --trace cut.onnx", 8, "overwrites nothing"),
        ("profile negate.onnx --trace absent/new.json", 8, "cannot write absent/new.json"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(call, line, code, cause):
    np.save("ints.npy", np.arange(3) + 2**24)  # Float32 holds only two of them.
    Path("cut.onnx").write_bytes(Path("image.onnx").read_bytes()[:100])
    before = {file: file.read_bytes() for file in Path().iterdir()}
    result = call(line)
    assert re.fullmatch(f"pellucid: error: .*{re.escape(cause)}.*\n", result.stderr)
    assert (result.returncode, result.stdout) == (code, "")
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_output_that_cannot_be_written_is_an_error(call):
    with Path("negate.onnx").open() as read_only:
        result = call("--version", stdout=read_only)
    assert result.returncode == 8
    assert "cannot write to standard output" in result.stderr
