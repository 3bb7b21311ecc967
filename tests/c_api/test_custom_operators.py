"""The library of tests/c_api/custom_operators, from Python and beside onnxruntime."""

import gc
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import pellucid
from c_clients import BUILT, needs_headers
from pellucid.capi.onnxruntime_pybind11_state import (
    Fail,
    InvalidArgument,
    InvalidGraph,
    RuntimeException,
)

pytestmark = needs_headers

LIBRARY = BUILT / "libcustom_operators.so"
X = np.array([-2, 1, 3], np.float32)
HEADER = '<ir_version: 10, opset_import: ["" : 21, "test.pellucid" : 1]>\n'
# The body of a graph with the input x and the output y.
CASES = {
    "among fused nodes": """float[n] y) {
        a = Neg(x)  b = Relu(a)  c = test.pellucid.Scale<factor = 3.0>(b)  d = Add(c, x)  y = Abs(d)
    }""",
    "for another type": """int64[n] y) {
        a = Cast<to = 7>(x)  y = test.pellucid.Scale<factor = 3.0>(a)
    }""",
    "whose shape others use": """float[m] y) {
        a = test.pellucid.Positives(x)  s = Shape(a)  b = ConstantOfShape(s)  y = Add(a, b)
    }""",
    "on constants": """float[n] y) <float[1] w = {2}> {
        a = test.pellucid.Scale<factor = 3.0>(w)  y = test.pellucid.Bound(x, "", a)
    }""",
    "that differ in an attribute": """float[n] y) {
        a = test.pellucid.Scale<factor = 3.0>(x)  b = test.pellucid.Scale<factor = 5.0>(x)
        y = Sub(a, b)
    }""",
    "whose type only its shape function knows": """double[n] y) {
        a = test.pellucid.Widen<to = 11>(x)  y = Neg(a)
    }""",
    "with a function to fall back on": """float[n] y) { y = test.pellucid.Bound(x) }
        <domain: "test.pellucid", opset_import: ["" : 21]> Bound (a) => (b) { b = Neg(a) }""",
    "before an operator that needs its declared rank": """float[1, 2, 2] y)
        <float[1, 2, 2] w = {1, 2, 0, 1}, float[1, 2, 2] a> {
        a = test.pellucid.Scale<factor = 0.0>(w)
        y = com.microsoft.MultiHeadAttention<num_heads = 1>(a, a, w)
    }""",
    "on strings": """string[n] y) {
        a = Cast<to = 7>(x)  b = Cast<to = 8>(a)  y = test.pellucid.Shout(b)
    }""",
    "in a loop": """float[n] y) <int64 turns = {3}> {
        y = Loop(turns, "", x) <body = g (int64 i, bool go, float[n] a) => (bool on, float[n] b) {
            on = Identity(go)  b = test.pellucid.Scale<factor = 2.0>(a)
        }>
    }""",
}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """A library keeps the table of the engine that has loaded it first, so each has its own."""
    copy = shutil.copy(LIBRARY, tmp_path_factory.mktemp("library"))
    return {pellucid: LIBRARY, onnxruntime: copy}


def load(engine, libraries, body, trace_folder=None):
    options = engine.SessionOptions()
    options.register_custom_ops_library(str(libraries[engine]))
    if trace_folder:
        options.enable_profiling = True
        options.profile_file_prefix = str(trace_folder / "trace")
    model = onnx.parser.parse_model(f"{HEADER} g (float[n] x) => ({body}")
    return engine.InferenceSession(model.SerializeToString(), options)


@pytest.mark.parametrize("case", CASES)
def test_operators_give_what_they_give_in_onnxruntime(case, libraries):
    ours, theirs = (load(engine, libraries, CASES[case]) for engine in (pellucid, onnxruntime))
    gc.collect()
    for x in (X, -X, np.tile(X, 4), X):
        actual, expected = (session.run(None, {"x": x})[0] for session in (ours, theirs))
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_model_need_not_import_their_domain():
    options = pellucid.SessionOptions()
    options.register_custom_ops_library(LIBRARY)
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        g (float[3] x) => (float[3] y) { y = test.pellucid.Scale<factor = 2.0>(x) }""")
    session = pellucid.InferenceSession(model, options)
    for each in session, pickle.loads(pickle.dumps(session)):
        np.testing.assert_array_equal(each.run(None, {"x": X})[0], 2 * X)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = test.pellucid.Bound(x)  y = Neg(a)", "has rank 1, but is declared with rank 2"),
        ("s = SequenceConstruct(x)  y = test.pellucid.Widen<to = 1>(s)", "input 0 is a sequence"),
    ],
)
def test_what_a_kernel_or_the_optimizer_cannot_rely_on_is_refused(nodes, message, libraries):
    body = f"float[n] y) <float[1, n] a> {{ {nodes} }}"
    with pytest.raises((InvalidGraph, RuntimeException), match=message):
        load(pellucid, libraries, body).run(None, {"x": X})


def test_they_appear_in_profiles(libraries, tmp_path):
    session = load(pellucid, libraries, CASES["whose shape others use"], tmp_path)
    session.run(None, {"x": X})
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [(e["args"]["domain"], e["args"]["op_name"]) for e in events if e["cat"] == "Node"]
    assert steps.count(("test.pellucid", "Positives")) == 1


@pytest.mark.parametrize("engine", [pellucid, onnxruntime])
def test_a_kernels_status_chooses_the_exception(engine, libraries):
    session = load(engine, libraries, 'float[n] y) { y = test.pellucid.Fail<when = "run">(x) }')
    with pytest.raises(Exception, match="the kernel cannot be run") as raised:
        session.run(None, {"x": X})
    assert raised.type.__name__ == InvalidArgument.__name__


def test_a_missing_library_is_named():
    with pytest.raises(Fail, match=r"absent\.so"):
        pellucid.SessionOptions().register_custom_ops_library("absent.so")
