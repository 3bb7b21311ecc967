"""pellucid.tools on traces: ours and onnxruntime's."""

import json
import subprocess
import sys

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from matplotlib.figure import Figure

import pellucid
from pellucid import tools
from pellucid.tools import example_models

FEEDS = {"X": np.ones(4, np.float32)}
AGGREGATED = ["it==0", "cat", "args_node_index", "args_op_name", "args_provider", "event_name"]
BRANCHING = """<ir_version: 8, opset_import: ["": 18]>
g (bool C, float[4] X) => (float[4] Y) {
    Y = If(C) <then_branch = a () => (float[4] P) { P = Abs(X) },
               else_branch = b () => (float[4] Q) { Q = Neg(X) }>
}"""


def record(engine, model, feeds, folder):
    options = engine.SessionOptions()
    options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "trace")
    session = engine.InferenceSession(model.SerializeToString(), options)
    for _ in range(3):
        session.run(None, feeds)
    return session.end_profiling()


@pytest.fixture(scope="module", params=[pellucid, onnxruntime], ids=lambda e: e.__name__)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def trace(engine, tmp_path_factory):
    return record(engine, example_models.five_ops(), FEEDS, tmp_path_factory.mktemp("trace"))


def node(name, op, start, duration, thread=1, **arguments):
    arguments = {"op_name": op, "provider": "CPUExecutionProvider", "node_index": "0", **arguments}
    times = {"pid": 1, "tid": thread, "ts": start, "dur": duration}
    return {"cat": "Node", "name": f"{name}_kernel_time", "args": arguments, **times}


def run_end(thread=1):
    return {"cat": "Session", "name": "model_run", "pid": 1, "tid": thread, "ts": 0, "dur": 99}


def frame_of(events, folder, **flags):
    (folder / "made.json").write_text(json.dumps(events))
    return tools.js_profile_to_dataframe(folder / "made.json", **flags)


def bars(axes):
    labels = [label.get_text() for label in axes.get_yticklabels()]
    return {
        group.get_label(): dict(zip(labels, group.datavalues, strict=True))
        for group in axes.containers
    }


def test_only_the_first_run_is_marked(trace):
    frame = tools.js_profile_to_dataframe(trace, first_it_out=True)
    nodes = frame[frame["cat"] == "Node"]
    assert list(nodes["iteration"]) == [0] * 5 + [1] * 5 + [2] * 5
    assert list(nodes["it==0"]) == [1] * 5 + [0] * 10
    assert list(frame["iteration"][:2]) == [-1, -1]
    assert list(frame.columns[-3:]) == ["event_name", "iteration", "it==0"]
    assert "args_input_type_shape" not in frame


def test_subgraphs_are_no_runs(engine, tmp_path):
    feeds = {"C": np.array(True), **FEEDS}
    frame = tools.js_profile_to_dataframe(
        record(engine, onnx.parser.parse_model(BRANCHING), feeds, tmp_path)
    )
    assert list(frame[frame["cat"] == "Node"]["iteration"]) == [0, 0, 1, 1, 2, 2]


def test_overlapping_runs_keep_their_nodes(tmp_path):
    events = [node("a", "Abs", 0, 1, 2), node("a", "Abs", 1, 1, 1), run_end(1), run_end(2)]
    assert list(frame_of(events, tmp_path)["iteration"]) == [1, 0, 0, 1]


def test_dicts(trace):
    events = tools.js_profile_to_dataframe(trace, as_df=False)
    event = next(event for event in events if event.get("args_op_name") == "Abs")
    assert (event["op_name"], event["args_input_type_shape"]) == ("Abs_1", [{"float": [4]}])
    assert not {"args", "iteration", "event_name"} & set(event)


def test_aggregating_loses_no_time(trace):
    total = tools.js_profile_to_dataframe(trace)["dur"].sum()
    by_node = tools.js_profile_to_dataframe(trace, first_it_out=True, agg=True)
    assert (by_node.index.names, list(by_node.columns)) == (AGGREGATED, ["dur"])
    by_shape = tools.js_profile_to_dataframe(trace, agg=True, agg_op_name=True, with_shape=True)
    assert ("Node", "Add", "CPUExecutionProvider", "kernel_time", "F[4]+F[1]") in by_shape.index
    assert [by_node["dur"].sum(), by_shape["dur"].sum()] == pytest.approx([total, total])


def test_domains_stay_apart(tmp_path):
    events = [
        node("a", "Gelu", 0, 2, domain=""),
        node("b", "Gelu", 2, 3, domain="com.microsoft"),
        node("c", "Other", 5, 1, domain="com.microsoft"),
        run_end(),
    ]
    expected = {"Gelu": 2, "Gelu[com.microsoft]": 3, "Other": 1}
    summed = frame_of(events, tmp_path, agg=True, agg_op_name=True).xs("Node")
    assert summed.groupby("args_op_name")["dur"].sum().to_dict() == expected
    axes = tools.plot_ort_profile(frame_of(events, tmp_path), Figure().subplots())
    assert list(bars(axes).values()) == [expected]


def test_process_shape():
    shapes = [{"float": [1, 3]}, {"int64": []}, {"bool": [2]}]
    assert tools._process_shape(shapes) == "F[1x3]+I64+bool[2]"
    assert tools._process_shape(float("nan")) == tools._process_shape([]) == ""
    with pytest.raises(ValueError, match="described like"):
        tools._process_shape([{"float": [1], "int8": [1]}])


def test_damaged_traces(tmp_path):
    path = tmp_path / "trace.json"
    with pytest.raises(FileNotFoundError):
        tools.js_profile_to_dataframe(path)
    path.write_text("")
    with pytest.raises(ValueError, match="no events"):
        tools.js_profile_to_dataframe(path)
    events = [node("a", "Abs", 0, 1), run_end()] * 2
    path.write_text("[\n" + ",\n".join(map(json.dumps, events))[:-20])
    with pytest.warns(UserWarning, match="cut short"):
        assert list(tools.js_profile_to_dataframe(path)["iteration"]) == [0, 0, 1]


def test_bars_of_operators_and_nodes(trace):
    frame = tools.js_profile_to_dataframe(trace, first_it_out=True)
    times, counts, nodes = Figure().subplots(1, 3)
    assert tools.plot_ort_profile(frame, times, counts, "title") is times
    assert bars(counts) == {
        "first run": {"Add": 2, "Abs": 1, "Mul": 1, "Sub": 1},
        "later runs": {"Add": 4, "Abs": 2, "Mul": 2, "Sub": 2},
    }
    later = frame[(frame["iteration"] > 0) & (frame["args_op_name"] == "Add")]
    assert bars(times)["later runs"]["Add"] == pytest.approx(later["dur"].sum())
    tools.plot_ort_profile(tools.js_profile_to_dataframe(trace, agg=True), nodes)
    assert list(*bars(nodes).values()) == ["0: Add", "1: Abs", "2: Add", "3: Mul", "4: Sub"]


def test_timeline(tmp_path):
    first = [node("a", "Abs", 0, 9), run_end()]
    second = [node("a", "Abs", 100, 2), node("$\\b$", "Neg", 103, 5), run_end()]
    frame = frame_of(first + second + first, tmp_path)
    axes = tools.plot_ort_profile_timeline(frame, Figure().subplots(), title="title")
    assert [(bar.get_y(), bar.get_height()) for bar in axes.patches] == [(0, 2), (3, 5)]
    assert axes.patches[0].get_facecolor() != axes.patches[1].get_facecolor()
    assert axes.get_title() == "title"
    axes.figure.draw_without_rendering()
    with pytest.raises(ValueError, match="no iteration 3"):
        tools.plot_ort_profile_timeline(frame, axes, iteration=3)


def test_ort_profile_leaves_no_file_and_no_changed_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = pellucid.SessionOptions()
    feeds = {"X": pellucid.OrtValue.ortvalue_from_numpy(FEEDS["X"])}
    model = example_models.five_ops()
    frame = tools.ort_profile(model, feeds, options, True, 2, first_it_out=True, agg=True)
    assert frame.index.names == AGGREGATED
    assert len(frame.xs("Node", level="cat")) == 10
    assert not options.enable_profiling
    assert options.graph_optimization_level == pellucid.GraphOptimizationLevel.ORT_ENABLE_ALL
    assert not list(tmp_path.iterdir())


def test_merging(tmp_path):
    def profile(text, feeds):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> g {text}')
        return tools.ort_profile(model, feeds, disable_optimization=True, repeat=3)

    feeds = {"X": np.ones(2, np.int64)}
    head = "(int64[2] X) => (int64[2] Y) { A = Abs(X) B = Abs(A) Y = "
    first, second = profile(head + "Neg(B) }", feeds), profile(head + "Add(B, B) }", feeds)
    pairs, sums = tools.merge_ort_profile(first, second)
    assert list(pairs[pairs["args_op_name"] == "Abs"]["idx"]) == [0, 1]
    assert list(sums.columns) == ["durbase", "duropti", "countbase", "countopti"]
    assert sums[["countbase", "countopti"]].T.to_dict("list") == {
        "[+CPU]Add(i64-2,i64-2)->i64-2": [0, 3],
        "[-CPU]Neg(i64-2)->i64-2": [3, 0],
        "[=CPU]Abs(i64-2)->i64-2": [6, 6],
    }
    assert sums["durbase"].sum() == pytest.approx(first[first["cat"] == "Node"]["dur"].sum())
    _, by_name = tools.merge_ort_profile(first, second, by_column="op_name")
    assert "[=CPU]Abs(i64-2)->i64-2[Abs_1]" in by_name.index


def test_a_missing_package_is_named_with_its_extra(tmp_path):
    (tmp_path / "trace.json").write_text(json.dumps([run_end()]))
    script = """
import sys
sys.modules.update(pandas=None, matplotlib=None, onnx=None)
from pellucid import tools
assert tools.js_profile_to_dataframe(sys.argv[1], as_df=False)
for call in (tools.js_profile_to_dataframe, tools.plot_ort_profile, tools.example_path):
    try:
        call("data/small.onnx" if call is tools.example_path else sys.argv[1])
    except ModuleNotFoundError as error:
        print(error)
"""
    command = [sys.executable, "-c", script, tmp_path / "trace.json"]
    assert subprocess.check_output(command, text=True).splitlines() == [
        f"this needs the package {package}: pip install 'pellucid[tools]'"
        for package in ("pandas", "matplotlib", "onnx")
    ]
