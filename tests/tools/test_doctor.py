"""`pellucid doctor` on models built with and without a fault, and the repair of weights.

What depends on timing is tested on constructed records, in diagnosis_test.cpp. Here a fault that
costs time is all that its model does, so that it is found on a machine of any speed.
"""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array, to_array

import pellucid

TINY = 1e-40
PRODUCT = "(float[4, 16] x) => (float[4, 16] y) { [product] y = MatMul(x, w) }"
CONV = """(float[1, 1, 256, 256] x) => (float[1, 16, 256, 256] y{})
    {{ [conv] c = Conv(x, w)  y = Relu(c) }}"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.linspace(-1, 1, 64, dtype=np.float32))


def build(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> g {graph}')
    model.graph.initializer.extend(from_array(np.float32(v), k) for k, v in weights.items())
    onnx.save(model, "model.onnx")
    return model


@pytest.fixture
def call(pellucid_program):
    def call(line):
        result = subprocess.run([pellucid_program, *line.split()], capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return call


@pytest.fixture
def doctor(call):
    def doctor(options=""):
        report = call(f"doctor model.onnx --threads 1 --json {options}")
        return {finding["kind"]: finding for finding in report["findings"]}, report

    return doctor


def test_a_healthy_model_gets_a_short_all_clear(call):
    build("(float[4] x) => (float[4] y) { y = Relu(x) }")
    text = call("doctor model.onnx")
    assert "All clear." in text
    assert "There are no subnormals." in text
    assert "None of the remedies helps." in text
    assert len(text.splitlines()) < 16


def test_subnormal_weights_are_found_and_repaired(call, doctor):
    weights = np.ones((16, 16))
    weights[:, :4] = TINY
    build(PRODUCT, w=weights)
    findings, report = doctor()
    assert findings["subnormals"]["nodes"] == ["product"]
    assert "--flush-subnormal-weights" in findings["subnormals"]["remedy"]
    (node,) = report["subnormals"]["nodes"]
    assert report["subnormals"]["file_weights"] == node["weights"] == node["packed_weights"] == 64
    assert node["outputs"] == 16
    assert 0 < report["subnormals"]["output_change"] < 16 * TINY
    assert "subnormals" not in doctor("--flush-subnormals")[0]

    assert "flushed_weights" not in call("optimize model.onnx -o model.onnx --json")
    repair = call("optimize model.onnx -o model.onnx --flush-subnormal-weights --json")
    assert repair["flushed_weights"] == 64
    (repaired,) = onnx.load("model.onnx").graph.initializer
    assert np.array_equal(to_array(repaired), weights == 1)
    findings, report = doctor()
    assert "subnormals" not in findings
    assert "subnormals" not in report


def test_weights_that_folding_makes_subnormal(call, doctor):
    graph = "(float[4, 16] x) => (float[4, 16] y) { w = Mul(a, a)  y = MatMul(x, w) }"
    build(graph, a=np.full((16, 16), 1e-20))
    subnormals = doctor()[1]["subnormals"]
    assert (subnormals["file_weights"], subnormals["nodes"][0]["weights"]) == (0, 256)
    assert "256 subnormal weights" in call("optimize model.onnx --flush-subnormal-weights")


def test_the_repair_reaches_constant_nodes_in_subgraphs(call):
    model = build("""(bool c) => (float[2] y) { y = If(c) <
        then_branch = a () => (float[2] r) { r = Constant<value_floats = [1.0, 2.0]>() },
        else_branch = b () => (float[2] r) { r = Constant<value = float[2] {3, 4}>() }> }""")
    first, second = (branch.g.node[0].attribute[0] for branch in model.graph.node[0].attribute)
    first.floats[0] = second.t.float_data[1] = TINY
    onnx.save(model, "model.onnx")
    line = "optimize model.onnx -o model.onnx --level none --flush-subnormal-weights --json"
    assert [call(line)["flushed_weights"] for _ in range(2)] == [2, 0]


def test_subnormal_activations_are_put_down_to_their_nodes(call, doctor):
    graph = """(float[64] x) => (float[64] y)
        { [small] s = Mul(x, a)  r = Abs(s)  [tiny] y = Mul(r, a) }"""
    build(graph, a=1e-20)
    finding = doctor()[0]["subnormals"]
    assert finding["nodes"] == ["tiny"]
    assert "--flush-subnormal-weights" not in finding["remedy"]
    assert call("run model.onnx --json")["outputs"][0]["max"] > 0
    assert call("run model.onnx --json --flush-subnormals")["outputs"][0]["max"] == 0
    build(graph, a=1e-10)
    assert "subnormals" not in doctor()[0]


def test_subnormals_inside_a_fused_step_are_put_down_to_their_nodes(call, doctor):
    graph = """(float[64] x) => (float[64] y)
        { s = Mul(x, a)  [tiny] t = Mul(s, a)  [abs] r = Abs(t)  [root] y = Sqrt(r) }"""
    build(graph, a=1e-20)
    assert len(call("profile model.onnx --json")["nodes"]) == 1
    for level in ("all", "none"):
        findings, report = doctor(f"--level {level}")
        assert sorted(findings["subnormals"]["nodes"]) == ["abs", "root", "tiny"]
        counts = [(n["name"], n["inputs"], n["outputs"]) for n in report["subnormals"]["nodes"]]
        assert counts == [("tiny", 0, 64), ("abs", 64, 64), ("root", 64, 0)]


def test_flushing_is_not_advised_where_the_results_depend_on_subnormals(doctor):
    graph = (
        "(float[16, 16] x) => (float[16, 16] y) { s = Mul(x, a) p = MatMul(s, x) y = Mul(p, b) }"
    )
    build(graph, a=1e-39, b=1e38)
    remedy = doctor()[0]["subnormals"]["remedy"]
    assert remedy.startswith("Do not flush")
    assert "--flush" not in remedy


def test_a_model_that_only_runs_optimized_is_examined_as_far_as_it_can_be(call, doctor):
    graph = """(float[64] x) => (float[64] y)
        { i = Cast<to = 7>(far)  dead = Gather(x, i)  [bad] y = Sqrt(x) }"""
    build(graph, far=[1000])
    findings, report = doctor("--input x=x.npy")
    assert findings["not_finite"]["nodes"] == ["bad"]
    assert "Gather" in report["unfused_error"]
    assert "were not examined" in call("doctor model.onnx")


@pytest.mark.parametrize(
    ("nodes", "produced"),
    [
        ("n = Neg(x)  [bad] s = Sqrt(n)  y = Log(s)", "NaN"),
        ("z = Sub(x, x)  [bad] d = Div(x, z)  y = Tanh(d)", "infinity"),
        ("n = Neg(x)  [bad] l = Log(n)  s = Add(l, x)  y = Tanh(s)", "NaN"),
        ("m = Mul(x, big)  [bad] e = Exp(m)  y = Div(x, e)", "infinity"),
        ("m = Mul(x, big)  [bad] e = Exp(m)  y = Tanh(e)", "infinity"),
        ("[bad] y = Add(x, mask)", "infinity"),
        ("masked = Add(x, mask)  y = Softmax(masked)", None),
        ("a = Abs(x)  y = Sqrt(a)", None),
    ],
)
def test_the_first_node_to_produce_nan_or_infinity(doctor, nodes, produced):
    build(f"(float[64] x) => (float[64] y) {{ {nodes} }}", mask=[0, -np.inf] * 32, big=200)
    findings, _ = doctor("--input x=x.npy")
    if produced is None:
        assert "not_finite" not in findings
    else:
        assert findings["not_finite"]["title"].endswith(f"first node to produce {produced}")
        assert findings["not_finite"]["nodes"] == ["bad"]


@pytest.mark.parametrize(
    ("kind", "faulty", "sound"),
    [
        (
            "reference_kernel",
            "(double[500000] x) => (double[500000] y) { y = Exp(x) }",
            "(float[500000] x) => (float[500000] y) { y = Exp(x) }",
        ),
        (
            "layout_copies",
            "(float[700, 700] x) => (float[700, 700] y) { y = Transpose(x) }",
            "(float[700, 700] x) => (float[700, 700] y) { y = Neg(x) }",
        ),
        ("missed_fusion", CONV.format(", float[1, 16, 256, 256] c"), CONV.format("")),
    ],
)
def test_faults_of_structure(doctor, kind, faulty, sound):
    build(faulty, w=np.ones((16, 1, 1, 1)))
    finding = doctor()[0][kind]
    assert all(finding[key] for key in ("at_stake_us", "evidence", "remedy", "nodes"))
    build(sound, w=np.ones((16, 1, 1, 1)))
    assert kind not in doctor()[0]


@pytest.mark.parametrize(("element", "advised"), [("float", False), ("double", True)])
def test_float32_is_advised_only_for_other_floats(doctor, element, advised):
    image = f"{element}[1, C, H, W]"
    resize = 'y = Resize<mode = "linear">(x, , s)'
    build(f"({element}[1, 3, 128, 128] x) => ({image} y) {{ {resize} }}", s=[1, 2, 2, 2])
    assert ("float32" in doctor()[0]["reference_kernel"]["remedy"]) == advised


@pytest.mark.parametrize(
    ("nodes", "is_the_models"),
    [
        ("n = Neg(x)  y = Sqrt(n)", False),
        ("m = Mul(x, big)  y = Exp(m)", False),
        ("z = Sub(x, x)  y = Div(z, z)", True),
    ],
)
def test_generated_inputs_are_not_held_against_the_model(doctor, nodes, is_the_models):
    build(f"(float[64] x) => (float[64] y) {{ {nodes} }}", big=200)
    findings, report = doctor()
    assert ("not_finite" in findings) == is_the_models
    assert ("unsuitable_inputs" in report) != is_the_models


def test_the_sample_that_gives_nan_is_the_one_examined(doctor, tmp_path):
    build("(float[n] x) => (float[n] y) { [bad] y = Sqrt(x) }")
    for name, values in {"a": [1, 2], "b": [3, -4, 5]}.items():
        np.savez(tmp_path / name, x=np.float32(values))
    finding = doctor("--data .")[0]["not_finite"]
    assert finding["nodes"] == ["bad"]
    assert "The sample is b.npz." in finding["evidence"]


def test_nan_from_generated_inputs_is_noted_and_not_cleared(call):
    build("(float[64] x) => (float[64] y) { n = Neg(x)  [root] y = Sqrt(n) }")
    text = call("doctor model.onnx --html page.html")
    assert "All clear" not in text
    assert "No node makes NaN" not in text
    for report in (text, Path("page.html").read_text()):
        assert "The generated inputs lead to NaN or infinity in 'root' (Sqrt)" in report


def test_samples_of_different_shapes_are_not_batched(doctor):
    build("(float[n, m] x) => (float[n, m] y) { y = Neg(x) }")
    for length in (2, 3):
        np.savez(str(length), x=np.ones((1, length), np.float32))
    (batch,) = (each for each in doctor("--data .")[1]["remedies"] if each["kind"] == "batch")
    assert batch["not_tried"] == "the samples differ in shape"


def test_randomness_is_no_error_of_a_remedy(doctor):
    build("(float[n, 64] x) => (float[n, 64] y) { y = RandomUniformLike(x) }")
    remedies = doctor()[1]["remedies"]
    assert {(each["output_error"], each["random_outputs"]) for each in remedies} == {(0, True)}


def test_the_place_of_the_page_is_checked_first(pellucid_program):
    line = [pellucid_program, "doctor", "absent.onnx", "--html", "nowhere/page.html"]
    assert "there is no folder" in subprocess.run(line, capture_output=True, text=True).stderr


def test_nobody_is_told_to_move_the_only_node_out_of_a_model(doctor):
    build("(float[500000] x) => (float[500000] y) { y = Mod<fmod = 1>(x, w) }", w=0.3)
    assert "out of the model" not in doctor()[0]["reference_kernel"]["remedy"]
    build("(float[500000] x) => (float[500000] y) { t = Mod<fmod = 1>(x, w)  y = Neg(t) }", w=0.3)
    assert "out of the model" in doctor()[0]["reference_kernel"]["remedy"]


def test_arithmetic_on_padding_is_counted(doctor):
    graph = """(float[64, 1, 3, 3] x) => (float[64, 64, 3, 3] y)
        { [wide] y = Conv<pads = [7, 7, 7, 7]>(x, w) }"""
    build(graph, w=np.ones((64, 1, 15, 15)))
    (line,) = doctor("--level none")[0]["padding"]["evidence"]
    assert "kernel 15\N{MULTIPLICATION SIGN}15" in line
    assert "96.0% of its arithmetic" in line


def test_each_remedy_is_measured_and_its_lines_work(pellucid_program, tmp_path, monkeypatch):
    weights = np.random.default_rng(0).standard_normal((256, 256)) / 16
    build("(float[n, 32, 256] x) => (float[n, 32, 256] y) { y = MatMul(x, w) }", w=weights)
    Path("model.onnx").rename("it's a model.onnx")
    Path("SAMPLES").mkdir()
    np.savez("SAMPLES/a", x=np.ones((1, 32, 256), np.float32))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "SAMPLES"))
    options = pellucid.SessionOptions(intra_op_num_threads=3)
    remedies = pellucid.doctor("it's a model.onnx", sess_options=options).remedies
    by_kind = {remedy["kind"]: remedy for remedy in remedies}
    exact = {"threads", "batch", "fixed_shapes", "cache"}
    assert set(by_kind) == exact | {"fast_precision", "quantization"}
    assert all(by_kind[kind]["output_error"] < 1e-5 for kind in exact)
    assert 1e-3 < by_kind["quantization"]["output_error"] < 0.05
    assert [path.name for path in Path("SAMPLES").iterdir()] == ["a.npz"]

    feeds = {"x": np.ones((1, 32, 256), np.float32)}
    for remedy in by_kind.values():
        assert remedy["speedup"]["interval"][0] <= remedy["speedup"]["value"]
        if "command" in remedy:
            words = shlex.split(remedy["command"])[1:]
            short = ["--rounds", "1"] if words[0] == "bench" else []
            subprocess.run([pellucid_program, *words, *short], check=True)
        names = {"options": pellucid.SessionOptions(), "feeds": feeds, "requests": [feeds] * 8}
        exec(remedy.get("python", ""), names := names | {"numpy": np})
        pellucid.InferenceSession("it's a model.onnx", names["options"]).run(None, names["feeds"])


def test_without_a_budget_nothing_is_tried_and_nothing_is_cleared():
    build("(float[4] x) => (float[4] y) { y = Relu(x) }")
    diagnosis = pellucid.doctor("model.onnx", budget=0)
    assert {remedy["not_tried"] for remedy in diagnosis.remedies} == {"it would pass the budget"}
    assert "All clear" not in repr(diagnosis)


@pytest.mark.parametrize("command", ["profile", "doctor"])
def test_a_page_has_the_doctors_findings(call, doctor, command):
    build("(float[64] x) => (float[64] y) { [bad] y = Sqrt(x) }")
    call(f"{command} model.onnx --input x=x.npy --html page.html")
    title = doctor("--input x=x.npy")[0]["not_finite"]["title"]
    assert title in Path("page.html").read_text()


def test_names_stay_text(call):
    model = build("(float[64] x) => (float[64] y) { y = Sqrt(x) }")
    model.graph.node[0].name = "a\x1b[2Jb"
    onnx.save(model, "model.onnx")
    text = call("doctor model.onnx --input x=x.npy")
    assert "\x1b" not in text
    assert r"a\x1b[2Jb" in text
