"""What a release has stored still opens."""

import dataclasses
import json
import pickle
from collections import Counter
from pathlib import Path

import onnx
import pytest
from released_files import CASES, unusual_options, with_free_rows

import pellucid
from model_checks import EVERY_LEVEL, assert_same, ints, load, make_model, run_onnxruntime

FOLDER = Path(__file__).parent / "07f54af"
FUSED = {
    "conv": "FusedConv",
    "attention": "Attention",
    "norm": "LayerNorm",
    "quantized": "Quantized",
}


def unpickle(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def kernels_of(model, feeds):
    return Counter(
        node["kernel"] for node in pellucid.profile(model, feeds, runs=1).to_dict()["nodes"]
    )


@pytest.mark.parametrize("name", CASES)
def test_an_optimized_model_computes_what_its_source_does(name):
    source, feeds = CASES[name]
    saved = onnx.load(FOLDER / f"{name}.onnx")
    assert any(FUSED[name] in function.name for function in saved.functions)
    expected = run_onnxruntime(source, feeds)
    for level in EVERY_LEVEL:
        assert_same(load(saved, level).run(None, feeds), expected)
    assert kernels_of(FOLDER / f"{name}.onnx", feeds) == kernels_of(source, feeds)


def test_a_trace_gives_its_totals():
    path = FOLDER / "trace.json"
    durations = Counter()
    for event in json.loads(path.read_text()):
        if event["cat"] == "Node":
            durations[event["args"]["op_name"]] += event["dur"]
    profile = pellucid.profile(path).to_dict()
    assert profile["runs"] == 3
    assert {op["op"]: op["calls"] for op in profile["ops"]} == {"MatMul": 6, "Transpose": 3}
    assert {op["op"]: op["total_us"] for op in profile["ops"]} == pytest.approx(durations)


@pytest.mark.parametrize(
    ("name", "case"),
    [("session_from_path", CASES["conv"]), ("session_from_bytes", with_free_rows())],
)
def test_a_pickled_session_runs(name, case):
    session = unpickle(name)
    expected = run_onnxruntime(*case)
    assert session.get_inputs()[0].shape == list(case[1]["x"].shape)
    assert_same(session.run(None, case[1]), expected)
    assert_same([y.numpy() for y in session.run_with_ort_values(None, case[1])], expected)


def test_pickled_options_keep_every_setting():
    for options in unpickle("options"), unpickle("session_from_bytes").get_session_options():
        assert dataclasses.asdict(options) == dataclasses.asdict(unusual_options())


def test_pickled_values_can_be_fed():
    model = make_model("y = ConcatFromSequence<axis = 0>(x)", {})
    model.graph.input.append(
        onnx.helper.make_tensor_sequence_value_info("x", onnx.TensorProto.INT64, None)
    )
    stored = unpickle("values")
    for numbers, pieces in stored, pickle.loads(pickle.dumps(stored)):
        assert_same([numbers.numpy()], [ints(1, 2)])
        (joined,) = pellucid.InferenceSession(model).run_with_ort_values(None, {"x": pieces})
        assert_same([joined.numpy()], [ints(1, 2)])
