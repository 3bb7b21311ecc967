"""A profile shows the model's own operators, also where they share a step."""

import json
from pathlib import Path

import pytest

import pellucid
from model_checks import make_model, normal
from pellucid.tools import js_profile_to_dataframe
from quantize_models import sentences, transformer

X = {"x": normal(4096)}
CHAIN = make_model("a = Abs(x)  b = Exp(a)  c = Add(b, x)  y = Add(c, a)", X)


def trace_of(model, feeds, folder):
    options = pellucid.SessionOptions(enable_profiling=True, profile_file_prefix=str(folder / "t"))
    session = pellucid.InferenceSession(model, options)
    for _ in range(3):
        session.run(None, feeds)
    return session.end_profiling()


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_chain_is_shared_by_cost_and_marked_as_an_estimate(is_saved, tmp_path):
    profile = pellucid.profile(trace_of(CHAIN, X, tmp_path) if is_saved else CHAIN)
    report = profile.to_dict()
    (step,) = report["nodes"]
    assert all(row["estimated"] for row in report["ops"])
    shares = {row["op"]: 11 * row["total_us"] / step["total_us"] for row in report["ops"]}
    assert shares == pytest.approx({"Exp": 8, "Add": 2, "Abs": 1}, 0.01)
    assert "Exp *" in repr(profile)
    assert "* An estimate" in repr(profile)


def test_a_frame_has_a_row_for_each_operator_of_a_chain(tmp_path):
    trace = trace_of(CHAIN, X, tmp_path)
    rows = js_profile_to_dataframe(trace).query("cat == 'Node'")
    assert list(rows["args_op_name"]) == ["Abs", "Exp", "Add", "Add"] * 3
    assert list(rows["args_node_index"]) == ["0", "1", "2", "3"] * 3
    assert rows["estimated"].all()
    steps = [event for event in json.loads(Path(trace).read_text()) if event["cat"] == "Node"]
    assert rows["dur"].sum() == pytest.approx(sum(event["dur"] for event in steps))


@pytest.mark.parametrize("parts", [7, [{"op_name": "Abs", "share": 0.5}], ["x"], []])
def test_damaged_parts_leave_the_step_whole(parts, tmp_path):
    trace = Path(trace_of(CHAIN, X, tmp_path))
    events = json.loads(trace.read_text())
    for event in events:
        event["args"] |= {"parts": parts} if event["cat"] == "Node" else {}
    trace.write_text(json.dumps(events))
    assert len(pellucid.profile(trace).to_dict()["ops"]) == 1
    assert len(js_profile_to_dataframe(trace).query("cat == 'Node'")) == 3


def test_attention_is_a_row_of_its_own():
    rows = pellucid.profile(transformer(), sentences(1)[0], runs=1).to_dict()["ops"]
    by_operator = {row["op"]: row for row in rows}
    assert (by_operator["Attention"]["calls"], by_operator["MatMul"]["calls"]) == (1, 5)
    assert "estimated" not in by_operator["Attention"]


def test_a_node_shows_the_attributes_that_decide_its_cost():
    nodes = "y = Conv<strides = [2, 2], dilations = [1, 3], group = 4>(x, w)"
    model = make_model(nodes, {"x": normal(1, 8, 20, 20)}, {"w": normal(8, 2, 3, 5)})
    text = repr(pellucid.profile(model, runs=1)).replace("\N{MULTIPLICATION SIGN}", "x")
    assert "kernel 3x5, stride 2, dilation 1x3, 4 groups" in text
