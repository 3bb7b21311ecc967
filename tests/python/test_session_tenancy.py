"""Queued runs, and memory that goes back to the system."""

import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import pellucid
from model_checks import make_model, normal

X = {"x": normal(3)}


def negating(threads):
    options = pellucid.SessionOptions(intra_op_num_threads=threads)
    return pellucid.InferenceSession(make_model("y = Neg(x)", X), options)


def thread_count():
    return len(list(Path("/proc/self/task").iterdir()))


def test_queued_runs_start_in_order_and_take_no_thread_each():
    session, done, gate = negating(os.cpu_count()), queue.Queue(), threading.Event()

    def callback(outputs, number, error):
        gate.wait()
        done.put((number, outputs[0][0], error))

    before = thread_count()
    for number in range(50):
        session.run_async(None, {"x": np.full(3, number, np.float32)}, callback, number)
    added = thread_count() - before
    del session
    gate.set()
    assert [done.get(timeout=60) for _ in range(50)] == [(n, -n, "") for n in range(50)]
    assert added <= 2


def script_of(body, model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    head = """
import os, pickle, sys, time, numpy, pellucid
def resident():
    return next(int(l.split()[1]) for l in open("/proc/self/status") if "RssAnon" in l) >> 10
def load(**settings):
    return pellucid.InferenceSession(sys.argv[1], pellucid.SessionOptions(**settings))
"""
    line = [sys.executable, "-c", head + body, tmp_path / "model.onnx"]
    return subprocess.run(line, capture_output=True, text=True, check=True, timeout=120)


def test_the_interpreter_waits_for_queued_runs_and_a_failing_callback_stops_none(tmp_path):
    body = """
session, feeds = load(intra_op_num_threads=os.cpu_count()), {"x": [1, 2, 3]}
def callback(outputs, number, error):
    time.sleep(0.02)
    print(number, flush=True)
    if number < 3:
        session.run_async(None, feeds, callback, number + 1)
    raise ValueError("from the callback")
session.run_async(None, feeds, callback, 0)
"""
    result = script_of(body, make_model("y = Neg(x)", X), tmp_path)
    assert result.stdout.split() == ["0", "1", "2", "3"]
    assert result.stderr.count("ValueError: from the callback") == 4


@pytest.mark.parametrize(
    "start",
    [
        "atexit.register(os._exit, 0); submit()",
        # Later versions refuse, since they start no thread in an exit handler.
        *["atexit.register(submit)", "atexit.register(lambda: (submit(), time.sleep(0.02)))"]
        * (sys.version_info < (3, 12)),
        "multiprocessing.get_context('fork').Process(target=submit).start()",
    ],
)
def test_queued_runs_end_before_exit_handlers_and_child_processes_do(start, tmp_path):
    body = f"""
import atexit, multiprocessing
session = load()
def callback(*_):
    time.sleep(0.02)
    os.write(1, b".")
def submit():
    for _ in range(5):
        session.run_async(None, {{"x": [1, 2, 3]}}, callback, 0)
{start}
"""
    assert script_of(body, make_model("y = Neg(x)", X), tmp_path).stdout == "....."


def test_the_runs_of_a_daemon_thread_do_not_hold_up_the_exit(tmp_path):
    body = """
import threading
session, started = load(), threading.Event()
def again(*_):
    session.run_async(None, {"x": [1, 2, 3]}, again, 0)
    started.set()
threading.Thread(target=again, daemon=True).start()
print(started.wait())
"""
    assert script_of(body, make_model("y = Neg(x)", X), tmp_path).stdout == "True\n"


def test_a_forked_child_has_a_queue_of_its_own(tmp_path):
    body = """
import threading
session, gate = load(intra_op_num_threads=os.cpu_count()), threading.Event()
for _ in range(2):
    session.run_async(None, {"x": [1, 2, 3]}, lambda *_: (gate.wait(), os.write(1, b"parent ")), 0)
if os.fork() == 0:
    session.run_async(None, {"x": [1, 2, 3]}, lambda *_: os.write(1, b"child "), 0)
    sys.exit()
os.wait()
gate.set()
"""
    result = script_of(body, make_model("y = Neg(x)", X), tmp_path)
    assert result.stdout.split() == ["child", "parent", "parent"]


WIDE = "t = MatMul(x, w)  s = Softmax(t)  {} = ReduceMax<axes = [1]>(s)"
BRANCH = f"""n = Size(x)  c = Greater(n, few)
    y = If<then_branch = a () => (r) {{ {WIDE.format("r")} }},
           else_branch = b () => (r) {{ r = Neg(x) }}>(c)"""
SHRINKING = """
options = pellucid.RunOptions()
options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
session.run(None, large, options)
"""


@pytest.mark.parametrize("nodes", [WIDE.format("y"), BRANCH])
@pytest.mark.parametrize(
    ("keeps_arena", "steps", "is_kept"),
    [
        (True, "session.run(None, large)", True),
        (True, "for feeds in [large, small, small, small] * 12: session.run(None, feeds)", True),
        (True, "for feeds in [large] + [small] * 32: session.run(None, feeds)", False),
        (True, "session.run(None, large); time.sleep(2); session.run(None, small)", False),
        (True, SHRINKING, False),
        (False, "session.run(None, large)", False),
    ],
)
def test_an_arena_stays_while_it_is_needed(nodes, keeps_arena, steps, is_kept, tmp_path):
    model = make_model(nodes, {"x": normal(1, 2)}, {"w": normal(2, 1024), "few": np.array(9)})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    body = f"""
session = load(enable_cpu_mem_arena={keeps_arena})
small, large = ({{"x": numpy.ones((rows, 2), "f")}} for rows in (1, 6000))
before = resident()
{steps}
print(resident() - before)
"""
    added = int(script_of(body, model, tmp_path).stdout)
    assert added >= 20 if is_kept else added <= 6


def test_the_arena_for_an_intermediate_value_goes_back_too(tmp_path):
    nodes = WIDE.format("m") + "  y = Neg(m)"
    model = make_model(nodes, {"x": normal(1, 2)}, {"w": normal(2, 1024)})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    body = """
session, before = load(), resident()
session.run(["m"], {"x": numpy.ones((6000, 2), "f")})
for _ in range(32):
    session.run(None, {"x": numpy.ones((1, 2), "f")})
print(resident() - before)
"""
    assert int(script_of(body, model, tmp_path).stdout) <= 6


def test_pickling_leaves_no_second_copy_of_the_weights(tmp_path):
    model = make_model("y = MatMul(x, w)", {"x": normal(1, 3000)}, {"w": normal(3000, 3000)})
    body = """
session = load()
session.run(None, {"x": numpy.ones((1, 3000), "f")})
before = resident()
pickle.dumps(session)
print(resident() - before)
"""
    assert int(script_of(body, model, tmp_path).stdout) <= 8


def test_workers_that_may_not_spin_give_the_same_bits():
    feeds = {"x": normal(300, 300)}
    model = make_model("t = MatMul(x, x)  y = Softmax(t)", feeds)
    options = pellucid.SessionOptions(intra_op_num_threads=3)
    expected = pellucid.InferenceSession(model, options).run(None, feeds)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    np.testing.assert_array_equal(
        pellucid.InferenceSession(model, options).run(None, feeds), expected
    )
    options.add_session_config_entry("session.intra_op.allow_spinning", "no")
    with pytest.raises(ValueError, match='allow_spinning is "0" or "1"'):
        pellucid.InferenceSession(model, options)
