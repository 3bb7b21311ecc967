"""Each mistake gets an exception that names it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pellucid as ort
from model_checks import floats, ints, make_model
from pellucid import errors

FEEDS = {"x": floats(1, 2, 3), "at": ints(2)}
MODEL = make_model("y = Gather(x, at)", FEEDS).SerializeToString()


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        ("absent.onnx", errors.NoSuchFile, "absent.onnx"),
        (".", errors.InvalidProtobuf, "folder"),
        ("nul\0.onnx", ValueError, "null byte"),
        (b"", errors.InvalidArgument, "empty"),
        (MODEL[:-9], errors.InvalidProtobuf, "ONNX"),
        (3, TypeError, "not int"),
        (make_model("y = Neg(nowhere)", {}), errors.InvalidGraph, "nowhere"),
        (make_model("t = Hum(x) y = Shrug(t)", FEEDS), errors.NotImplemented, "(?s)Hum.*Shrug"),
    ],
    ids=["absent", "folder", "nul", "empty", "cut", "number", "dangling", "unsupported"],
)
def test_a_model_that_cannot_be_loaded(model, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        ort.InferenceSession(model)


@pytest.mark.parametrize(
    ("names", "feeds", "error", "message"),
    [
        (None, {"x": FEEDS["x"]}, ValueError, r"'at' is missing.*'at' \(int64 \[1\]\)"),
        (None, FEEDS | {"z": ints(1)}, errors.InvalidArgument, "no input 'z'"),
        (None, FEEDS | {"x": np.ones(3)}, errors.InvalidArgument, "expected float32.*got float64"),
        (None, FEEDS | {"x": floats([1, 2, 3])}, errors.InvalidArgument, "'x' has the wrong rank"),
        (None, FEEDS | {"x": floats(1, 2)}, errors.InvalidArgument, "'x' has the wrong shape"),
        (None, FEEDS | {"x": np.array(["a"] * 3)}, errors.InvalidArgument, "'x'.*got string"),
        (None, FEEDS | {"x": object()}, errors.InvalidArgument, "'x'.*must hold str or bytes"),
        (None, FEEDS | {"x": None}, ValueError, "'x' is missing"),
        (None, FEEDS | {"x": [[1], [2, 3]]}, errors.InvalidArgument, "'x'.*inhomogeneous"),
        (None, FEEDS | {"x": [1j, 2, 3]}, errors.InvalidArgument, "'x'"),
        (None, FEEDS | {"at": [1.5]}, errors.InvalidArgument, "'at' has the wrong type"),
        (None, FEEDS | {"at": [2**63]}, errors.InvalidArgument, "'at'"),
        (None, FEEDS | {"at": ints(3)}, errors.InvalidArgument, "Gather.*index 3"),
        (None, {0: ints(1)}, TypeError, "must be str"),
        (None, [ints(1)], TypeError, "input_feed"),
        (["z"], FEEDS, errors.InvalidArgument, "no output 'z'.*'y'"),
        ("y", FEEDS, TypeError, "output_names"),
    ],
)
def test_a_run_that_fails_leaves_the_session_usable(names, feeds, error, message):
    session = ort.InferenceSession(MODEL)
    with pytest.raises(error, match=message):
        session.run(names, feeds)
    assert_array_equal(session.run(None, FEEDS), [[3]])


def test_a_node_that_cannot_work_on_its_values_is_named():
    feeds = {"x": floats(1, 2, 3), "shape": ints(2)}
    session = ort.InferenceSession(make_model("y = Reshape(x, shape)", feeds))
    with pytest.raises(errors.RuntimeException, match="Reshape_0"):
        session.run(None, feeds)


def test_a_node_that_cannot_be_planned_is_named_without_the_node_around_it():
    nodes = """n = Size(x)  is_one = Equal(n, one)  y = If(is_one) <
        then_branch = a () => (t) { wide = Expand(x, huge)  t = ReduceSum(wide) },
        else_branch = b () => (e) { e = Neg(x) }>"""
    feeds = {"x": floats(1)}
    model = make_model(nodes, feeds, {"one": np.int64(1), "huge": ints(2**45)})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    with pytest.raises(errors.RuntimeException, match=r" : node 'Expand_0' \(Expand\): out of"):
        ort.InferenceSession(model).run(None, feeds)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"intra_op_num_threads": -1}, errors.InvalidArgument, "threads"),
        ({"intra_op_num_threads": "2"}, TypeError, "intra_op_num_threads"),
        ({"graph_optimization_level": 7}, ValueError, "GraphOptimizationLevel"),
        ({"intra_op_num_thread": 1}, AttributeError, "intra_op_num_thread"),
    ],
)
def test_a_wrong_option(settings, error, message):
    def load():
        options = ort.SessionOptions()
        for name, value in settings.items():
            setattr(options, name, value)
        ort.InferenceSession(MODEL, options)

    with pytest.raises(error, match=message):
        load()


def test_a_name_that_is_not_utf8_is_escaped_in_the_message():
    model = make_model("y = Shrug(x)", FEEDS).SerializeToString().replace(b"Shrug", b"Shr\xffg")
    with pytest.raises(errors.NotImplemented, match=r"Shr\\xffg"):
        ort.InferenceSession(model)
