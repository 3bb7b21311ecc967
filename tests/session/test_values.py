"""Asking for any value by name, from a session and from the reference evaluator."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import pellucid
from model_checks import assert_same, floats, make_model, normal, run_onnxruntime
from pellucid import errors

FEEDS = {"x": normal(1, 2, 3, 3)}
CONSTANTS = {"w": normal(2, 2, 1, 1), "s": floats(2, 3), "b": floats(-1, 1)}
# Folded, revised, fused, bypassed and unused values.
NODES = """v = Neg(w)  [conv] c = Conv(x, v)  n = BatchNormalization(c, s, b, b, s)  g = Sigmoid(n)
    m = Mul(n, g)  i = Identity(m)  dead = Exp(i)  y = Neg(i)"""
NAMES = ["x", "w", "v", "c", "n", "g", "m", "i", "dead", "y"]
MODEL = make_model(NODES, FEEDS, CONSTANTS)


@pytest.fixture(scope="module")
def expected():
    values = run_onnxruntime(make_model(NODES, FEEDS, CONSTANTS, NAMES[2:]), FEEDS)
    return {**FEEDS, **CONSTANTS, **dict(zip(NAMES[2:], values, strict=True))}


@pytest.fixture(params=[pellucid.InferenceSession, pellucid.ReferenceEvaluator])
def runner(request):
    return request.param(MODEL)


def test_every_value_can_be_asked_for(runner, expected):
    before = runner.run(None, FEEDS)
    for names in [*([name] for name in NAMES), NAMES, ["y", "c", "c"], ["c", "y"], ["x"]]:
        assert_same(runner.run(names, FEEDS), [expected[name] for name in names])
    assert_same(runner.run(None, FEEDS), before, rtol=0, atol=0)


def test_the_values_belong_to_the_caller(runner, expected):
    for _ in range(2):
        x, w, c, c_again = runner.run(["x", "w", "c", "c"], FEEDS)
        assert not np.shares_memory(x, FEEDS["x"])
        assert not np.shares_memory(c, c_again)
        assert_same([w], [expected["w"]])
        w.fill(0)


def test_threads_may_ask_for_different_values(runner, expected):
    with ThreadPoolExecutor(4) as pool:
        values = pool.map(lambda name: runner.run([name], FEEDS)[0], NAMES * 4)
    assert_same(values, [expected[name] for name in NAMES * 4])


@pytest.mark.parametrize(
    ("names", "feeds", "message"),
    [
        (["c", "ghost"], FEEDS, "no output 'ghost'"),
        ([""], FEEDS, "no output ''"),
        (["conv"], FEEDS, "'conv' is a node.*named 'c'"),
        (["c"], {"x": floats(1)}, "wrong rank"),
    ],
)
def test_wrong_arguments(runner, names, feeds, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        runner.run(names, feeds)


def test_the_reference_evaluator_names_its_inputs_and_outputs():
    evaluator = pellucid.ReferenceEvaluator(MODEL)
    assert (evaluator.input_names, evaluator.output_names) == (["x"], ["y"])


@pytest.mark.parametrize("flags", [[], ["--reference"]])
def test_the_program_saves_the_values_named(flags, expected, pellucid_program, tmp_path):
    onnx.save(MODEL, tmp_path / "m.onnx")
    np.save(tmp_path / "in.npy", FEEDS["x"])
    line = "run m.onnx --input x=in.npy --value g --value c --output . --json"
    text = subprocess.check_output([pellucid_program, *line.split(), *flags], cwd=tmp_path)
    report = json.loads(text)
    assert [output["name"] for output in report["outputs"]] == ["g", "c"]
    assert (report["instruction_set"] == "reference") == bool(flags)
    assert_same([np.load(tmp_path / f"{n}.npy") for n in "gc"], [expected[n] for n in "gc"])
