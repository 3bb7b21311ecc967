"""The trace file: ONNX Runtime's events and args, and Pellucid's additions."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import pellucid
from model_checks import make_model, normal

FEEDS = {"x": normal(1, 3, 8, 8)}
ADDED_ARGS = {"domain", "run", "kernel", "source_nodes"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def small_network():
    nodes = """c = Conv(x, w)  b = BatchNormalization(c, s, s, s, s)  r = Relu(b)
               p = GlobalAveragePool(r)  f = Flatten(p)  y = Softmax(f)"""
    model = make_model(nodes, FEEDS, {"w": normal(4, 3, 3, 3), "s": np.ones(4, np.float32)})
    model.graph.node[0].name = "stem"
    return model.SerializeToString()


def profiling(source, runtime=pellucid, optimized=False, prefix=None):
    options = runtime.SessionOptions()
    options.enable_profiling = True
    options.intra_op_num_threads = 1
    if prefix is not None:
        options.profile_file_prefix = prefix
    if not optimized:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(source, options)


def read(path):
    return json.loads(Path(path).read_text(encoding="utf-8"), parse_float=Decimal)


def trace(source, feeds=FEEDS, runs=2, **settings):
    session = profiling(source, **settings)
    for _ in range(runs):
        session.run(None, feeds)
    return read(session.end_profiling())


def steps(events):
    return [event for event in events if event["cat"] == "Node"]


def end(event):
    return event["ts"] + event["dur"]


def assert_like_onnxruntime(source, feeds):
    theirs = trace(source, feeds, runtime=onnxruntime)
    ours = trace(source, feeds)
    assert [event["name"] for event in ours] == [event["name"] for event in theirs]
    for mine, other in zip(ours, theirs, strict=True):
        assert list(mine) == list(other)
        assert (mine["cat"], mine["ph"], mine["pid"]) == (other["cat"], "X", other["pid"])
        added = ADDED_ARGS if mine["cat"] == "Node" else set()
        # The rest are counters of onnxruntime's allocator.
        shared = {key: value for key, value in other["args"].items() if not key.startswith("mem_")}
        assert mine["args"].keys() - {"precision", "attributes"} == shared.keys() | added
        assert {key: mine["args"][key] for key in shared} == shared


@pytest.mark.parametrize("from_path", [False, True])
def test_unoptimized_events_are_onnxruntimes(from_path):
    Path("model.onnx").write_bytes(small_network())
    assert_like_onnxruntime("model.onnx" if from_path else small_network(), FEEDS)


@pytest.mark.parametrize("taken", [False, True])
def test_subgraph_events_are_onnxruntimes(taken):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 17]>
        g (float[3] x, bool c) => (int64[1, ?] y) {
            n = Neg(x)
            i = If(c) <then_branch = a () => (float[3] r) { r = Relu(n) },
                       else_branch = b () => (float[3] r) { t = Abs(n)  r = Exp(t) }>
            y = NonZero(i)
        }""")
    assert_like_onnxruntime(model.SerializeToString(), {"x": normal(3), "c": np.array(taken)})


def test_a_fused_step_is_named_for_its_main_node():
    events = steps(trace(small_network(), runs=1, optimized=True))
    (args,) = [event["args"] for event in events if event["name"] == "stem_kernel_time"]
    assert (args["op_name"], args["node_index"], args["domain"]) == ("Conv", "0", "")
    assert sorted(args["source_nodes"]) == ["BatchNormalization_1", "Relu_2", "stem"]
    assert all(event["args"]["kernel"] for event in events)
    covered = [name for event in events for name in event["args"]["source_nodes"]]
    assert len(covered) == len(set(covered)) == 6


def test_without_optimization_even_constant_nodes_and_no_ops_are_steps():
    model = make_model(
        "s = Shape(x)  n = Neg(w)  i = Identity(x)  r = Reshape(i, s)  y = Add(r, n)",
        FEEDS,
        {"w": normal(8)},
    )
    events = steps(trace(model, runs=1))
    assert [(event["args"]["node_index"], event["args"]["source_nodes"]) for event in events] == [
        (str(index), [f"{node.op_type}_{index}"]) for index, node in enumerate(model.graph.node)
    ]


def test_times_are_fractional_ordered_and_nested():
    events = trace(small_network(), runs=3)
    assert all(a <= b for a, b in pairwise(map(end, events)))
    assert any(event["dur"] % 1 for event in events)
    assert events[0]["ts"] == 0
    runs = [event for event in events if event["name"] == "model_run"]
    assert len(runs) == 3
    for number, run in enumerate(runs):
        own = [event for event in steps(events) if event["args"]["run"] == number]
        assert len(own) == 6
        assert run["ts"] <= own[0]["ts"] <= end(own[-1]) <= end(run)
        assert all(end(a) <= b["ts"] for a, b in pairwise(own))


def test_events_nest_when_a_viewer_reads_their_times_as_doubles():
    session = profiling(small_network())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: session.run(None, FEEDS), range(300)))
    spans = [
        (event["tid"], round(event["ts"] * 1e3), round((event["ts"] + event["dur"]) * 1e3))
        for event in json.loads(Path(session.end_profiling()).read_text(encoding="utf-8"))
    ]
    open_ends, depths = {}, []
    for thread, start, stop in sorted(spans, key=lambda span: (span[1], -span[2])):
        ends = open_ends.setdefault(thread, [])
        while ends and ends[-1] <= start:
            ends.pop()
        assert not ends or stop <= ends[-1]
        depths.append(len(ends))
        ends.append(stop)
    assert [depths.count(depth) for depth in range(3)] == [2 + 300, 300, 6 * 300]


def test_runs_on_several_threads_stay_apart():
    session = profiling(small_network())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: session.run(None, FEEDS), range(40)))
    threads_by_run = {}
    for event in steps(read(session.end_profiling())):
        threads_by_run.setdefault(event["args"]["run"], []).append(event["tid"])
    assert sorted(threads_by_run) == list(range(40))
    assert all(threads == threads[:1] * 6 for threads in threads_by_run.values())


def test_names_are_escaped():
    model = make_model("y = Neg(x)", FEEDS)
    name = 'a "quote", \\ \n\x1b é 😀 '
    model.graph.node[0].name = name + "BAD"
    (event,) = steps(trace(model.SerializeToString().replace(b"BAD", b"\xff\0z"), runs=1))
    assert event["name"] == name + "\ufffd\0z_kernel_time"
    assert event["args"]["source_nodes"] == [name + "\ufffd\0z"]


def test_the_file_exists_from_the_start_and_is_written_once():
    session = profiling(small_network())
    (file,) = Path().iterdir()
    assert re.fullmatch(
        r"onnxruntime_profile__\d{4}(-\d\d){2}_\d\d(-\d\d){2}_\d{3}\.json", file.name
    )
    assert session.end_profiling() == file.name
    session.run(None, FEEDS)
    assert session.end_profiling() == ""
    del session
    assert [event["name"] for event in read(file)] == [
        "model_loading_array",
        "session_initialization",
    ]


def test_a_session_that_ends_writes_its_trace_where_it_began(tmp_path, monkeypatch):
    session = profiling(small_network())
    (file,) = tmp_path.iterdir()
    session.run(None, FEEDS)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    del session
    assert read(file)[-1]["name"] == "model_run"


def test_no_trace_overwrites_another():
    model = small_network()
    sessions = [profiling(model, prefix="same") for _ in range(20)]
    assert len({session.end_profiling() for session in sessions}) == 20


def test_a_prefix_that_cannot_be_written_fails_at_once():
    with pytest.raises(pellucid.errors.Fail, match="cannot write absent/trace_"):
        profiling(small_network(), prefix="absent/trace")


def test_a_model_that_fails_to_load_leaves_no_file():
    with pytest.raises(pellucid.errors.InvalidProtobuf):
        profiling(small_network()[:50])
    assert not list(Path().iterdir())
