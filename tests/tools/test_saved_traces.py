"""`pellucid profile TRACE.json` and `--against`."""

import gzip
import json
import random
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

# Written as Pellucid 0.1 writes it. Later releases must open it: add a trace, never edit this one.
STORED_TRACE = (
    '[\n{"cat":"Session","pid":7,"tid":7,"dur":90.500,"ts":0.000,"ph":"X",'
    '"name":"model_loading_uri","args":{}},\n'
    '{"cat":"Node","pid":7,"tid":7,"dur":1.234,"ts":100.250,"ph":"X",'
    '"name":"/a/\\"b\\"\\t_kernel_time","args":{"op_name":"Gelu","provider":"CPUExecutionProvider",'
    '"node_index":"3","activation_size":"24","parameter_size":"0","output_size":"24",'
    '"input_type_shape":[{"float":[2,3]},{"int64":[]}],"output_type_shape":[{"float":[2,3]}],'
    '"thread_scheduling_stats":"","domain":"com.microsoft","run":0,"kernel":"formula",'
    '"source_nodes":["b","c"]}},\n'
    '{"cat":"Session","pid":7,"tid":7,"dur":1.500,"ts":100.100,"ph":"X",'
    '"name":"SequentialExecutor::Execute","args":{}},\n'
    '{"cat":"Session","pid":7,"tid":7,"dur":2.000,"ts":100.000,"ph":"X",'
    '"name":"model_run","args":{}},\n'
    '{"cat":"Session","pid":7,"tid":7,"dur":0.000,"ts":102.000,"ph":"X",'
    '"name":"events_dropped","args":{"count":42}}\n]\n'
)


def event(cat, name, ts, dur, tid=1, **args):
    return {
        "cat": cat,
        "pid": 1,
        "tid": tid,
        "dur": dur,
        "ts": ts,
        "ph": "X",
        "name": name,
        "args": args,
    }


def node(name, op, ts, dur, tid=1, **args):
    return event("Node", f"{name}_kernel_time", ts, dur, tid, op_name=op, **args)


def run(ts, tid=1, conv=30, name="conv"):
    """A convolution, then an If of 40 µs of which its subgraph takes 25."""
    return [
        node(name, "Conv", ts + 1, conv, tid, node_index="0"),
        node("inner", "Relu", ts + 55, 25, tid, node_index="0"),
        event("Session", "SequentialExecutor::Execute", ts + 54, 30, tid),
        node("branch", "If", ts + 50, 40, tid, node_index="1"),
        event("Session", "SequentialExecutor::Execute", ts + 1, 95, tid),
        event("Session", "model_run", ts, 100, tid),
    ]


LOAD = [event("Session", "model_loading_uri", 0, 9)]
EVENTS = LOAD + run(100) + run(200)
TWO_RUNS = (2, {"Conv": (2, 60), "Relu": (2, 50), "If": (2, 30)})


def as_onnxruntime(events):
    """With its spacing, and names that are not escaped."""
    line = (
        '{{"cat" : "{cat}","pid" :{pid},"tid" :{tid},"dur" :{dur},"ts" :{ts},"ph" : "X",'
        '"name" :"{name}","args" : {{{0}}}}}'
    )
    lines = (
        line.format(",".join(f'"{key}" : "{value}"' for key, value in e["args"].items()), **e)
        for e in events
    )
    return "[\n" + ",\n".join(lines) + "\n]\n"


TEXT = as_onnxruntime(EVENTS)


def write(content, name="trace.json"):
    if isinstance(content, list):
        content = as_onnxruntime(content)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.fixture
def call(pellucid_program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: subprocess.run(
        [pellucid_program, "profile", *words], capture_output=True, encoding="utf-8"
    )


@pytest.fixture
def profile(call):
    def profile(*words):
        done = call(*words, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return profile


def totals(result):
    return result["runs"], {op["op"]: (op["calls"], op["total_us"]) for op in result["ops"]}


def test_a_stored_trace_opens(profile):
    result = profile(write(STORED_TRACE))
    assert totals(result) == (1, {"Gelu": (1, 1.234)})
    expected = {
        "name": '/a/"b"\t',
        "domain": "com.microsoft",
        "node_index": 3,
        "kernel": "formula",
        "source_nodes": ["b", "c"],
        "inputs": [{"type": "float32", "shape": [2, 3]}, {"type": "int64", "shape": []}],
    }
    assert {key: result["nodes"][0][key] for key in expected} == expected
    assert result["load"] == [{"phase": "model_loading_uri", "us": 90.5}]
    assert result["warnings"] == ["trace.json: the trace was full, and lacks 42 later events"]


FORMS = {
    "plain": TEXT,
    "pretty": json.dumps(EVENTS, indent=2, sort_keys=True),
    "crlf": TEXT.replace("\n", "\r\n"),
    "wrapper": json.dumps({"name": "x", "a": [{"b": 1}], "traceEvents": EVENTS, "z": [{}]}),
    "lines": "\n".join(map(json.dumps, EVENTS)),
    "joined": as_onnxruntime(run(100)) * 2,
    "numbers as strings": json.dumps([e | {k: str(e[k]) for k in ("ts", "dur")} for e in EVENTS]),
    "other categories": [e | {"cat": e["cat"].lower() + " "} for e in EVENTS],
    "exponents": json.dumps(EVENTS).replace('"dur": 30,', '"dur": 3.0e1,'),
    "by start": sorted(EVENTS, key=lambda e: e["ts"]),
    "shuffled": random.Random(0).sample(EVENTS, len(EVENTS)),
    "some without args": json.dumps([e | {"args": None} for e in run(100)] + run(200)),
    "concurrent": sorted(run(100) + run(102, tid=2), key=lambda e: e["ts"] + e["dur"]),
    "fences": [
        event("Node", f"conv_fence_{s}", 100, 1, op_name="Conv") for s in ("before", "after")
    ]
    + EVENTS,
} | {
    code: TEXT.encode(code)
    for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be")
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_totals(profile, form):
    result = profile(write(FORMS[form], "no_extension"))
    assert totals(result) == TWO_RUNS
    assert len(result["nodes"]) == 3
    assert result["warnings"] == []


REPAIRS = {
    "trailing comma in 1 place": TEXT.replace("\n]", ",\n]"),
    "trailing comma in 6 places": TEXT.replace('"}}', '",},}'),
    "cut short": TEXT[:-3],
    "2 node events outside any complete run": EVENTS + run(300)[:2],
    "1 node event outside any complete run": run(105, tid=2)[:1] + EVENTS,
    "first at '[INFO] done'": "[INFO] done\n" + TEXT,
    """first at '{"cat" : "Session","pid" :1,"tid" :1,"dur" :?""": TEXT.replace(":9,", ":?,"),
    "1 GPU kernel event": [*EVENTS, event("Kernel", "sgemm", 105, 9, -1, op_name="Conv")],
    "1 event without a valid ts and dur": [node("x", "Abs", 110, -1), *EVENTS],
    "ran in parallel": [e | {"tid": 9} if e["name"].startswith("conv") else e for e in EVENTS],
}


@pytest.mark.parametrize("warning", REPAIRS)
def test_a_repair_is_reported(profile, warning):
    result = profile(write(REPAIRS[warning]))
    assert totals(result) == TWO_RUNS
    (given,) = result["warnings"]
    assert warning in given


@pytest.mark.parametrize("name", ['a "b"\\c', "a\\b", "a\nb", 'a"},{"b', 'a","b":"c', 'a"', "\\u"])
def test_unescaped_names_are_kept(profile, name):
    result = profile(write(run(0, name=name) + run(100, name=name)))
    assert totals(result) == TWO_RUNS
    assert result["nodes"][0]["name"] == name
    assert "unescaped" in result["warnings"][0]


def test_unescaped_quotes_in_another_layout(profile):
    result = profile(write(json.dumps(EVENTS, indent=1).replace("conv_", 'a "b", "c"}_')))
    assert totals(result) == TWO_RUNS
    assert result["nodes"][0]["name"] == 'a "b", "c"}'


def test_a_cut_anywhere_leaves_the_complete_runs(profile):
    for length in range(len(as_onnxruntime(LOAD + run(100))) - 3, len(TEXT) - 3, 13):
        result = profile(write(TEXT[:length]))
        assert totals(result) == (1, {"Conv": (1, 30), "Relu": (1, 25), "If": (1, 15)})
        assert "cut short" in result["warnings"][0]


def test_rounding_to_microseconds_does_not_change_what_nests(profile):
    events = [
        node("instant", "Shape", 10, 0, graph_index="4"),
        node("body", "Add", 11, 10),
        node("loop", "Loop", 10, 10),
        node("next", "Abs", 20, 1),
        event("Session", "model_run", 10, 10),
    ]
    result = profile(write(events))
    assert totals(result) == (1, {"Shape": (1, 0), "Add": (1, 10), "Loop": (1, 0), "Abs": (1, 1)})
    assert {n["name"]: n["node_index"] for n in result["nodes"]}["instant"] == 4


def test_nodes_without_an_operator(profile):
    result = profile(write([e | {"args": {}} for e in EVENTS]))
    assert totals(result) == (2, {"(unknown)": (6, 140)})
    assert "op_name is missing for 3 nodes" in result["warnings"][0]


CAUSES = {
    "end_profiling() or when": b"",
    "never run": LOAD,
    "during the first run": EVENTS[:3],
    "cut short": TEXT[:300],
    "a program other than": [event("cpu_op", "aten::add", 0, 1)],
    "not a trace": '{"hidden_size": 768}',
    "compressed": gzip.compress(TEXT.encode()),
    "no complete run": '[{"args":' + "[" * 100_000,
}


@pytest.mark.parametrize("cause", CAUSES)
def test_a_trace_without_runs_names_the_cause(call, cause):
    done = call(write(CAUSES[cause]))
    assert done.returncode > 0
    assert "trace.json" in done.stderr
    assert cause in done.stderr


def test_each_worker_has_its_own_first_run(profile):
    first = write(run(0, conv=40) + run(100, conv=10), "a.json")
    result = profile(first, write(run(0, conv=30) + run(100, conv=20)), write("", "dead.json"))
    conv = next(op for op in result["ops"] if op["op"] == "Conv")
    assert (result["runs"], conv["first_us"], conv["mean_us"]) == (4, 35, 15)
    assert result["warnings"][0].startswith("dead.json: the file is empty")


def test_against_puts_the_largest_change_first(call, profile):
    later = [node("new\x1b", "Abs", 140, 5), *run(100, conv=10)]
    words = write(run(0) + later + run(200, conv=10), "after.json"), "--against", write(EVENTS)
    result = profile(*words)
    changes = [(op["op"], op["change_us"]) for op in result["ops"]]
    assert changes == [("Conv", -20), ("Abs", 2.5), ("If", 0), ("Relu", 0)]
    assert result["ops"][1]["baseline"] is None
    assert result["ops"][1]["subject"] == {"calls_per_run": 1 / 3, "mean_us": 2.5}
    assert (result["change_us"], result["outside_steps"]["change_us"]) == (0, 17.5)

    rows = [line.split() for line in call(*words, "--by", "node", "--top", "2").stdout.splitlines()]
    assert rows[5][:6] == ["conv", "1", "0.030", "0.010", "-0.020", "0.33\u00d7"]
    assert rows[6][0] == "new\\x1b"
    assert rows[7][:4] == ["(2", "more)", "2", "0.040"]


def test_against_warns_of_a_cold_run(profile):
    result = profile(write(EVENTS), "--against", write(run(0), "once.json"))
    assert "the baseline has only a first run" in result["warnings"][0]


def test_both_engines_real_traces(profile):
    graph = """g (float[9] x, bool c) => (float[9] y) { n = Neg(x)
        y = If(c) <then_branch = a () => (float[9] r) { r = Exp(n) },
                   else_branch = b () => (float[9] r) { r = Exp(n) }> }"""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> {graph}')
    model.graph.node[0].name = 'a "b"\\t'
    onnx.save(model, "model.onnx")
    live = profile("model.onnx", "--runs", "3", "--trace", "ours.json")
    assert totals(profile("ours.json")) == totals(live)

    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    session = onnxruntime.InferenceSession("model.onnx", options)
    for _ in range(3):
        session.run(None, {"x": np.ones(9, np.float32), "c": np.array(True)})
    result = profile("model.onnx", "--against", session.end_profiling())
    neg = next(n for n in result["nodes"] if n["name"] == 'a "b"\\t')
    assert result["baseline"]["runs"] == 3
    assert neg["baseline"]["calls_per_run"] == neg["subject"]["calls_per_run"] == 1
