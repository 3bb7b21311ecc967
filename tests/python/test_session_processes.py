"""Sessions that are stopped, pickled and forked."""

import copy
import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_array_equal

import pellucid as ort
from model_checks import floats, make_model, normal

# Forking beside threads is what is being tested.
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")

PATIENCE = 60
X = floats([1, 2], [3, 4])
PRODUCT = make_model("y = MatMul(x, w)", {"x": X}, {"w": X})


def chain(steps, in_branch=False):
    """Multiplies a square matrix of any size by itself, again and again."""
    nodes = " ".join(f"t{i + 1} = MatMul(t{i}, x)" for i in range(steps))
    body = f"t0 = Neg(x) {nodes} y = Neg(t{steps})"
    if in_branch:
        body = f"""z = If(go) <then_branch = long () => (float[n, n] y) {{ {body} }},
                               else_branch = short () => (float[n, n] e) {{ e = Neg(x) }}>"""
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[n, n] x, bool go) => (float[n, n] {"z" if in_branch else "y"}) {{ {body} }}""")


def identity_feeds(size):
    return {"x": np.eye(size, dtype=np.float32), "go": np.array(True)}


@pytest.fixture(params=["plain", "in a branch", "profiled"])
def endless(request, tmp_path):
    """A session that takes minutes on `identity_feeds(1024)`."""
    options = ort.SessionOptions(
        intra_op_num_threads=1,
        enable_profiling=request.param == "profiled",
        profile_file_prefix=str(tmp_path / "trace"),
    )
    session = ort.InferenceSession(chain(3000, request.param == "in a branch"), options)
    yield session
    assert_array_equal(session.run(None, identity_feeds(2)), [np.eye(2)])
    if trace := session.end_profiling():
        # A signal is also raised when a run has ended, but then the run is in the trace.
        assert Path(trace).read_text().count('"model_run"') == 1


def test_another_thread_terminates_a_run(endless):
    options = ort.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(ort.errors.Fail, match="terminate"):
        endless.run(None, identity_feeds(1024), options)


def test_a_signal_handler_is_heard_during_a_run(endless):
    options = ort.RunOptions()
    previous = signal.signal(signal.SIGUSR1, lambda *_: setattr(options, "terminate", True))
    threading.Timer(0.1, signal.raise_signal, [signal.SIGUSR1]).start()
    try:
        with pytest.raises(ort.errors.Fail, match="terminate"):
            endless.run(None, identity_feeds(1024), options)
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("endless", ["profiled"], indirect=True)
def test_ctrl_c_stops_a_run(endless):
    # A shell's background job starts with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            endless.run(None, identity_feeds(1024))
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_daemon_thread_may_be_running_when_the_program_ends():
    program = """if True:
        import threading, time, numpy, pellucid
        session = pellucid.InferenceSession(pellucid.datasets.get_example("mul_1.onnx"))
        def work():
            while True:
                session.run(None, {"X": numpy.ones((3, 2), "f4")})
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_pickle_needs_no_file_and_writes_none(duplicate, tmp_path):
    model = chain(1, in_branch=True)
    model.graph.node.append(onnx.helper.make_node("Add", ["z", "w"], ["sum"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(X, "w"))
    onnx.helper.set_model_props(model, {"labels": "a b"})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=0)
    options = ort.SessionOptions(optimized_model_filepath=tmp_path / "saved.onnx")
    options.add_free_dimension_override_by_name("n", 2)
    session = ort.InferenceSession(tmp_path / "model.onnx", options)
    session.note = "a subclass's own"
    options.add_free_dimension_override_by_name("n", 3)
    for path in tmp_path.iterdir():
        path.unlink()

    twin = duplicate(session)
    assert_array_equal(twin.run(["z", "sum"], identity_feeds(2)), [np.eye(2), np.eye(2) + X])
    assert twin.get_inputs()[0].shape == [2, 2]
    assert (twin.get_modelmeta(), twin.note) == (session.get_modelmeta(), session.note)
    assert not list(tmp_path.iterdir())


def events_of(trace):
    return [event["name"] for event in json.loads(Path(trace).read_text())]


def test_a_pickle_keeps_the_options_and_the_names_of_steps(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[2, 2] x) => (float[2, 2] y) { t = local.Twice(x)  u = Identity(t)  y = Neg(u) }
        <domain: "local", opset_import: ["" : 17]>
        Twice (a) => (c) { b = Abs(a)  c = Add(b, b) }""")
    options = ort.SessionOptions(
        graph_optimization_level=ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
        enable_profiling=True,
        profile_file_prefix=str(tmp_path / "trace"),
    )
    session = ort.InferenceSession(model, options)
    twin = pickle.loads(pickle.dumps(session))
    for each in (session, twin):
        assert_array_equal(each.run(None, {"x": X}), [-2 * X])
    first, second = session.end_profiling(), twin.end_profiling()
    assert first != second
    assert events_of(first) == events_of(second)


def in_forked_child(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0


def test_a_forked_child_runs_on_threads_of_its_own():
    feeds = {"x": normal(256, 256), "go": np.array(True)}
    session = ort.InferenceSession(chain(2), ort.SessionOptions(intra_op_num_threads=2))
    expected = session.run(None, feeds)
    in_forked_child(lambda: assert_array_equal(session.run(None, feeds), expected))
    assert_array_equal(session.run(None, feeds), expected)


def test_forking_while_another_thread_plans():
    session = ort.InferenceSession(chain(300), ort.SessionOptions(intra_op_num_threads=1))
    done = threading.Event()

    def plan_on():
        # More shapes than keep their plans.
        while not done.is_set():
            for size in range(2, 100):
                if not done.is_set():
                    session.run(None, identity_feeds(size))

    with ThreadPoolExecutor(1) as pool:
        planning = pool.submit(plan_on)
        try:
            for _ in range(8):
                in_forked_child(lambda: session.run(None, identity_feeds(1)))
        finally:
            done.set()
        planning.result()


def test_a_forked_child_has_a_trace_of_its_own(tmp_path):
    options = ort.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "trace"))
    session = ort.InferenceSession(PRODUCT, options)
    session.run(None, {"x": X})
    (parents,) = tmp_path.iterdir()

    def work(runs):
        for _ in range(runs):
            session.run(None, {"x": X})
        session.end_profiling()

    in_forked_child(lambda: work(0))
    in_forked_child(lambda: work(3))
    (childs,) = set(tmp_path.iterdir()) - {parents}
    assert parents.read_text() == ""
    assert events_of(childs).count("model_run") == 3
    assert json.loads(childs.read_text())[0]["pid"] != os.getpid()
    assert events_of(session.end_profiling()).count("model_run") == 1
