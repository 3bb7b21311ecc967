"""A process that serves for a long time does not grow. Each case runs in a process of its own."""

import contextlib
import ctypes
import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pellucid
from model_checks import ints, make_model, normal

NODES = """
    c = Conv<pads = [1, 1]>(x, filters)
    r = Relu(c)
    rows = Reshape(r, shape)
    p = MatMul(rows, weight)
    y = Loop(two, "", p)<body = b (int64 i, bool go, float v) => (bool go, float w) { w = Abs(v) }>
    at = NonZero(x)
    picked = Gather(filters, index)
"""


def new_session():
    constants = {
        "filters": normal(2, 1, 3),
        "shape": ints(-1, 2),
        "weight": normal(2, 3),
        "two": np.int64(2),
    }
    model = make_model(NODES, feeds(1), constants, outputs=("y", "at", "picked"))
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "length"
    return pellucid.InferenceSession(model.SerializeToString())


def feeds(length, index=0):
    return {"x": np.ones((1, 1, length), np.float32), "index": ints(index)}


def runs():
    session = new_session()
    return lambda _: session.run(None, feeds(5))


def failed_runs():
    session = new_session()

    def fail(_):
        with contextlib.suppress(pellucid.errors.InvalidArgument, pellucid.errors.RuntimeException):
            session.run(None, feeds(5, index=9))
            raise AssertionError("the index is out of range")

    return fail


def shapes():
    session = new_session()
    # The largest come first, so that the arena is at its full size early. NumPy caches small ones.
    return lambda turn: session.run(None, feeds(12_000 - turn))


def sessions():
    return lambda _: new_session().run(None, feeds(5))


def leak():
    kept = []
    return lambda _: kept.append(bytearray(1024))


class MallocInfo(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]


def memory_in_use():
    """The bytes that malloc has handed out, and those that are resident."""
    gc.collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    counts = mallinfo().counts
    mapped, on_heap = counts[4], counts[7]
    resident = Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]
    return np.array([mapped + on_heap, int(resident) * 1024])


def growth(make_work, turns):
    """Over `turns` calls, after a tenth as many to fill the caches."""
    work = make_work()
    for turn in range(turns // 10):
        work(turn)
    before = memory_in_use()
    for turn in range(turns // 10, turns + turns // 10):
        work(turn)
    return memory_in_use() - before


def is_flat(make_work, turns):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        allocated, resident = process.submit(growth, make_work, turns).result()
    print(f"{allocated} more bytes are allocated, and {resident} more are resident")
    # The smallest allocation takes 32 bytes. What is resident follows in larger steps.
    return allocated < 16 * turns and resident < 2**20


@pytest.mark.parametrize(
    ("make_work", "turns"),
    [(runs, 100_000), (failed_runs, 10_000), (shapes, 10_000), (sessions, 1_000)],
)
def test_memory_stays_flat(make_work, turns):
    assert is_flat(make_work, turns)


def test_a_leak_would_be_seen():
    assert not is_flat(leak, 100)
