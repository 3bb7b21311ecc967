"""pellucid.tools on models and texts, and pellucid.profile() and doctor()."""

import difflib
import html
import re
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

import pellucid
from pellucid import errors, tools
from pellucid.tools import example_models, onnx_simple_text_plot

X = np.array([-1, 0, 2], np.float32)
Y = np.abs(X) - (X + 1) * (X + 3)


def parse(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18, "my": 1]> {text}')


@pytest.fixture
def five_ops():
    return example_models.five_ops()


@pytest.fixture
def branching():
    return parse("""g (bool C, float[4] X) => (float[4] Y) {
        Y = If(C) <then_branch = a () => (float[4] P) { P = Abs(X) },
                   else_branch = b () => (float[4] Q) { Q = my.Flip(X) }>
    }
    <domain: "my", opset_import: ["": 18]> Flip (A) => (B) { B = Neg(A) }""")


def test_links():
    model = parse("g (float[1] X) => (float[1] Y) { A = Abs(X) B = Neg(A) Y = Add(A, X) }")
    assert onnx_simple_text_plot(model, add_links=True, indent=False).split("\n")[2:] == [
        "input: name='X' type=dtype('float32') shape=[1] -------+",
        "Abs(X) -> A <---------------------------------------+--+",
        "Neg(A) -> B <---------------------------------------+  |",
        "Add(A, X) -> Y <------------------------------------+--+",
        "output: name='Y' type=dtype('float32') shape=[1]",
    ]


def test_level_0_has_headings(five_ops):
    headings = re.findall("----- (.*) ----", onnx_simple_text_plot(five_ops, level=0))
    assert headings == ["input", "initializer", "main graph", "output"]


def test_verbose_tells_where_chains_start(five_ops, capsys):
    assert onnx_simple_text_plot(five_ops, verbose=True) == onnx_simple_text_plot(five_ops)
    assert re.findall(r"starts at (\w+)", capsys.readouterr().out) == ["Add", "Add"]


def test_subgraph_labels_count_on(branching):
    labels = {}
    assert "Abs(X)" not in onnx_simple_text_plot(branching, sub_graphs_names=labels)
    text = onnx_simple_text_plot(branching, recursive=True, sub_graphs_names=labels, level=4)
    assert "att.then_branch=G3 -- level=4" in text
    assert list(labels.values()) == ["G1", "G2", "G3", "G4"]


def test_a_graph_or_a_function_alone(branching):
    assert onnx_simple_text_plot(branching.functions[0]).split("\n") == [
        "opset: domain='' version=18",
        "input: 'A'",
        "Neg(A) -> B",
        "output: name='B' type=? shape=?",
    ]
    outer, *rest = onnx_simple_text_plot(branching.graph.node[0].attribute[1].g).split("\n")
    assert outer.startswith("input: name='X'")
    assert rest == ["Flip[my](X) -> Q", "output: name='Q' type=dtype('float32') shape=[4]"]


def test_an_invalid_graph_is_listed_on_request():
    model = parse("g (float[1] X) => (float[1] Y) { A = Abs(Y) Y = Neg(A) }")
    with pytest.raises(errors.InvalidGraph) as raised:
        onnx_simple_text_plot(model)
    text = onnx_simple_text_plot(model, raise_exc=False)
    assert text == f"ERROR: {raised.value}\nAbs(Y) -> A\nNeg(A) -> Y"


def test_text_diff_has_difflibs_marks():
    first, second = "same\nConv(X, W) -> A\nold\n", "same\nConv(X, V) -> A\n"
    expected = "".join(difflib.Differ().compare(first.splitlines(True), second.splitlines(True)))
    assert "\n? " in expected
    assert tools.text_diff(first, second) == expected
    assert tools.text_diff("a", "b") == "- a\n+ b\n"


def test_a_long_text_diff_restores_both_texts():
    first, second = ("".join(f"{op}(v{i})\n" for i in range(3000)) for op in ("Add", "Mul"))
    lines = tools.text_diff(first, second).splitlines(True)
    assert ["".join(difflib.restore(lines, side)) for side in (1, 2)] == [first, second]


def test_html_diff(five_ops):
    page = tools.html_diff(five_ops, "<script>", title="a & b")
    assert page.startswith("<!DOCTYPE html>")
    assert all(part in page for part in ("Abs(X)", "&lt;script&gt;", "<title>a &amp; b"))
    part = tools.html_diff("a", "b", div_name="mine", header=False)
    assert 'id="div_mine"' in part
    assert "<html" not in part


def test_the_optimized_model_comes_in_the_form_given(five_ops, tmp_path):
    proto = tools.ort_optimized_model(five_ops)
    assert len(proto.graph.node) < 5
    np.testing.assert_array_equal(pellucid.InferenceSession(proto).run(None, {"X": X})[0], Y)
    assert onnx.load_from_string(tools.ort_optimized_model(five_ops.SerializeToString())) == proto
    source, output = tools.example_path("data/five_ops.onnx"), str(tmp_path / "out.onnx")
    optimized, plain = (
        tools.ort_optimized_model(source, level) for level in ("ORT_ENABLE_ALL", "ORT_DISABLE_ALL")
    )
    assert (onnx.load(optimized), len(onnx.load(plain).graph.node)) == (proto, 5)
    assert tools.ort_optimized_model(five_ops, output=output) == output
    assert onnx.load(output) == proto
    with pytest.raises(ValueError, match="ORT_ENABLE_BASIC"):
        tools.ort_optimized_model(five_ops, "fast")


def test_example_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert onnx.load(tools.example_path("data/small.onnx")) == example_models.attention_cnn()
    with pytest.raises(FileNotFoundError, match="data/five_ops"):
        tools.example_path("data/large.onnx")
    Path("data").mkdir()
    Path("data/small.onnx").touch()
    assert tools.example_path("data/small.onnx") == "data/small.onnx"


def test_measure_time(monkeypatch):
    ticks = iter([0, 7, 0, 4, 0, 12])
    monkeypatch.setattr("timeit.Timer.__init__.__defaults__", ("", "pass", ticks.__next__, None))
    calls = []
    times = tools.measure_time("calls.append(0)", {"calls": calls}, repeat=2, number=4)
    assert len(calls) == 9
    assert times.pop("context_size") > 0
    figures = {"average": 2, "deviation": 1, "min_exec": 1, "max_exec": 3, "ttime": 4}
    assert times == {**figures, "repeat": 2, "number": 4, "warmup_time": 7}


def test_measure_time_within_a_budget():
    calls = []
    times = tools.measure_time(lambda: calls.append(0), max_time=0.002, warmup=0)
    assert (times["repeat"], times["number"]) == (1, len(calls))
    assert times["average"] * len(calls) == pytest.approx(times["ttime"])


def test_reference_evaluator(five_ops):
    y, b = tools.CReferenceEvaluator(five_ops, verbose=1).run(["Y", "b"], {"X": X})
    np.testing.assert_array_equal([y, b], [Y, np.abs(X)])
    with pytest.raises(NotImplementedError, match="new_ops"):
        tools.CReferenceEvaluator(five_ops, new_ops=[object])


def test_profile(five_ops):
    five_ops.graph.node[1].name = '"><b>'
    options = pellucid.SessionOptions()
    options.graph_optimization_level = pellucid.GraphOptimizationLevel.ORT_DISABLE_ALL
    profile = pellucid.profile(five_ops, {"X": X}, runs=3, sess_options=options)
    assert all(part in str(profile) for part in ("given", "Abs", "total"))
    (given,) = profile.to_dict()["inputs"]
    assert given == {"name": "X", "type": "float32", "shape": [3], "defaulted": []}
    assert list(profile.to_dataframe()["calls"]) == [3] * 5
    assert profile.to_dataframe("op").set_index("op")["calls"]["Add"] == 6
    (page,) = re.findall('srcdoc="([^"<>]*)"></iframe>$', profile._repr_html_())
    assert html.unescape(page) == profile.to_html()
    with pytest.raises(errors.InvalidArgument, match=r"no input 'x' \(inputs: 'X'\)"):
        pellucid.profile(five_ops, {"x": X})


def test_profile_of_a_trace(five_ops, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = pellucid.InferenceSession(five_ops)
    session.start_profiling()
    session.run(None, {"X": X})
    trace = session.end_profiling()
    assert pellucid.profile(trace).to_dict()["runs"] == 1
    with pytest.raises(ValueError, match="is a trace"):
        pellucid.profile(trace, {"X": X})


def test_doctor_judges_the_feeds_given():
    model = parse("g (float[3] X) => (float[3] Y) { Y = Sqrt(X) }")
    model.graph.node[0].name = "<root>"
    diagnosis = pellucid.doctor(model, {"X": X})
    finding = diagnosis.to_dataframe().iloc[0]
    assert (finding["kind"], finding["nodes"]) == ("not_finite", ["<root>"])
    assert finding["title"] in str(diagnosis)
    assert "&lt;root&gt;" in diagnosis._repr_html_()
    healthy = pellucid.doctor(model, {"X": X + 2})
    assert "not_finite" not in list(healthy.to_dataframe()["kind"])
