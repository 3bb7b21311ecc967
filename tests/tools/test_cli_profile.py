"""`pellucid profile`: work, memory, groupings and formats."""

import csv
import io
import json
import shlex
import subprocess

import onnx
import pytest

from model_checks import make_model, normal


@pytest.fixture
def call(pellucid_program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(line):
        command = [pellucid_program, "profile", *shlex.split(line)]
        return subprocess.run(command, capture_output=True, encoding="utf-8")

    return call


@pytest.fixture
def profile(call):
    def profile(line):
        result = call(line)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return profile


def save(nodes, feeds, weights=None, names=()):
    model = make_model(nodes, feeds, weights or {})
    for node, name in zip(model.graph.node, names, strict=False):
        node.name = name
    onnx.save(model, "model.onnx")


def save_chain(names):
    values = ["x", *(f"v{i}" for i in range(len(names) - 1)), "y"]
    nodes = "  ".join(f"{values[i + 1]} = Neg({values[i]})" for i in range(len(names)))
    save(nodes, {"x": normal(256)}, names=names)


def test_work_rates_and_loading(profile):
    save(
        "e = Gather(table, i)  m = MatMul(e, w)  y = Flatten(m)",
        {"i": normal(1, 8).astype("int64") * 0},
        {"table": normal(1000, 64), "w": normal(64, 128)},
    )
    report = profile("model.onnx --level none --threads 1 --json")
    nodes = {node["op"]: node for node in report["nodes"]}
    product = nodes["MatMul"]
    assert product["flops"] == product["executed_flops"] == 2 * 8 * 64 * 128
    assert product["bytes"] == 4 * (8 * 64 + 64 * 128 + 8 * 128)
    assert product["gflops"] == pytest.approx(product["flops"] / product["median_us"] / 1e3, 1e-2)
    assert product["gbps"] == pytest.approx(product["bytes"] / product["median_us"] / 1e3, 1e-2)
    assert product["outputs"] == [{"type": "float32", "shape": [1, 8, 128]}]
    assert nodes["Gather"]["bytes"] == 8 * 8 + 2 * 4 * 8 * 64
    assert nodes["Gather"]["level"] in ("L1", "L2")  # The weights read take 35 kB.
    assert nodes["Flatten"]["bytes"] == 0
    assert "bound" not in nodes["Flatten"]

    load = {phase["phase"]: phase["us"] for phase in report["load"]}
    assert min(load["read"], load["plan"], load["pack weights"]) > 0
    assert load["plan"] + load["pack weights"] < report["outside_steps"]["first_us"]


def test_winograd_executes_less_than_its_nominal_arithmetic(profile):
    save(
        "y = Conv<pads = [1, 1, 1, 1]>(x, w)",
        {"x": normal(1, 64, 56, 56)},
        {"w": normal(64, 64, 3, 3)},
    )
    report = profile("model.onnx --runs 2 --json")
    (conv,) = (node for node in report["nodes"] if node["op"] == "Conv")
    assert "winograd" in conv["kernel"]
    assert conv["flops"] == 2 * 56 * 56 * 64 * 64 * 9
    assert conv["flops"] / 5 < conv["executed_flops"] < conv["flops"] / 2


def test_the_peak_names_what_is_alive(profile):
    save(
        "a = MatMul(x, u)  b = MatMul(a, v)  c = MatMul(b, w)  y = Add(a, c)",
        {"x": normal(16, 8)},
        {"u": normal(8, 32), "v": normal(32, 512), "w": normal(512, 32)},
        names=["first", "second", "third", "sum"],
    )
    memory = profile("model.onnx --level none --runs 2 --threads 1 --json")["memory"]
    alive = {tensor["name"]: tensor["bytes"] for tensor in memory["alive_at_peak"]}
    assert sum(tensor["bytes"] for tensor in memory["alive_at_peak"]) == memory["peak_bytes"]
    alive.pop("(scratch)", None)
    assert alive == {"x": 4 * 16 * 8, "a": 4 * 16 * 32, "b": 4 * 16 * 512, "c": 4 * 16 * 32}
    assert memory["peak_node"] == "third"
    assert memory["weight_bytes"] >= 4 * (8 * 32 + 2 * 32 * 512)


def test_modules_are_name_scopes(profile):
    save_chain(["/a/0/conv/Neg", "/a/0/Neg", "/a/1/Neg", "/b/Neg", "/Neg", "plain"])
    profile("model.onnx --level none --runs 1 --trace trace.json")
    for depth, expected in [(1, {"/a": 3}), (2, {"/a/0": 2, "/a/1": 1})]:
        modules = profile(f"trace.json --depth {depth} --json")["modules"]
        assert {row["module"]: row["calls"] for row in modules} == expected | {"/b": 1, "": 2}
    assert "\n/a/1 " in profile("trace.json --by module")


def test_text_has_the_top_rows_and_fits_while_csv_has_all(profile):
    save_chain([f"/{'long' * 40}/{i}" for i in range(30)])
    text = profile("model.onnx --level none --top 4")
    assert text.count("  Neg (") == 4
    assert "(26 more nodes)" in text
    assert max(map(len, text.splitlines())) <= 100
    assert len(profile("model.onnx --level none --top 4 --csv").splitlines()) == 1 + 30


def test_text_counts_the_nodes_of_a_fused_step(profile):
    save("a = Exp(x)  b = Add(a, x)  y = Tanh(b)", {"x": normal(256)})
    assert ") in float32, 3 nodes  256" in profile("model.onnx")
    assert " nodes  256" not in profile("model.onnx --level none")


def test_csv_has_no_formulas(profile):
    cells = {
        "=1+1": "'=1+1",
        " @x": " '@x",
        "+a": "'+a",
        "-a": "'-a",
        "a;=b": "a;'=b",
        'a,"b"\n': 'a,"b"\\x0a',
        "\t=1": "\\x09=1",
    }
    save_chain(list(cells))
    rows = csv.DictReader(io.StringIO(profile("model.onnx --level none --runs 1 --csv")))
    assert {row["node"] for row in rows} == set(cells.values())


def test_options_that_cannot_apply_are_refused(call, profile):
    save_chain(["only"])
    profile("model.onnx --trace trace.json")
    for line, message in [
        ("trace.json --threads 1", "--threads needs a model"),
        ("trace.json --against model.onnx --trace new.json", "--trace needs a model"),
        ("trace.json model.onnx", "'model.onnx' is not one"),
        ("trace.json --csv --json", "either"),
        ("trace.json --csv --against trace.json", "not --csv"),
    ]:
        result = call(line)
        assert result.returncode == 2
        assert message in result.stderr


def test_each_step_has_its_precision_and_that_peak(profile, pellucid_program):
    save(
        """a = MatMul(x, w)  b = Softmax(a)  q, scale, zero = DynamicQuantizeLinear(b)
           c = MatMulInteger(q, levels, zero)  y = Flatten<axis = 0>(c)""",
        {"x": normal(128, 256)},
        {"w": normal(256, 256), "levels": (20 * normal(256, 256)).astype("int8")},
    )
    line = "model.onnx --precision fast --threads 1 --runs 2"
    report = profile(f"{line} --json --trace trace.json")
    expected = {"MatMul": "int16", "Softmax": "float32", "MatMulInteger": "int8", "Flatten": None}
    peaks = report["limits"]["gflops_by_precision"]
    assert peaks.keys() == {"float32", "int16", "int8"}
    for source in (report, profile("trace.json --json")):
        nodes = {node["op"]: node for node in source["nodes"]}
        assert {op: nodes[op].get("precision") for op in expected} == expected
    for node in report["nodes"]:
        if node.get("bound") == "compute":
            rate = node["efficiency"] * peaks[node["precision"]]
            assert rate == pytest.approx(node["executed_gflops"], 1e-3)
    flops = {group["precision"]: group["flops"] for group in report["precisions"]}
    assert flops["int16"] == flops["int8"] == 2 * 128 * 256 * 256

    rows = {row["op"]: row for row in csv.DictReader(io.StringIO(profile(f"{line} --csv")))}
    assert {op: rows[op]["precision"] or None for op in expected} == expected
    text = profile(line)
    assert "MatMul (gemm) in int16" in text
    assert "\nprecision " in text
    command = [pellucid_program, "show", "model.onnx", "--plan", "--precision", "fast"]
    plan = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    assert ["MatMul", "gemm", "int16"] in [row.split()[1:4] for row in plan.splitlines()]
