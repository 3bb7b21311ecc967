"""Flushing subnormal floats, and that no thread's mode leaks in or out of a session."""

import contextlib
import ctypes
import ctypes.util
import platform

import numpy as np
import onnx
import pytest

import pellucid

TINY = np.float32(1e-40)
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17]>
    g (float[n] x, int64[1] i) => (float[n] y, float[1] z)
    { twice = Add(x, x)  y = Add(twice, x)  z = Gather(x, i) }""")
FEEDS = {"x": np.full(1 << 20, TINY), "i": np.array([0])}
EXPECTED = FEEDS["x"] * 3


def session(flush=None, threads=1):
    options = pellucid.SessionOptions(intra_op_num_threads=threads)
    if flush is not None:
        options.add_session_config_entry("session.set_denormal_as_zero", flush)
    return pellucid.InferenceSession(MODEL, options)


def numpy_flushes():
    return (TINY + TINY).view(np.uint32) == 0


@contextlib.contextmanager
def thread_flushing():
    """As some libraries leave the thread that loads them. The offsets are those of fenv_t."""
    word, bits = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}[platform.machine()]
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    before = (ctypes.c_uint32 * 8)()
    libm.fegetenv(before)
    flushing = (ctypes.c_uint32 * 8)(*before)
    flushing[word] |= bits
    libm.fesetenv(flushing)
    try:
        yield
    finally:
        libm.fesetenv(before)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_session_has_its_own_mode_on_every_thread(threads):
    flushing, default, keeping = (session(flush, threads) for flush in ("1", None, "0"))
    for _ in range(3):
        assert not flushing.run(["y"], FEEDS)[0].any()
        assert not flushing.run(["twice"], FEEDS)[0].any()
        assert not numpy_flushes()
        assert np.array_equal(default.run(["y"], FEEDS)[0], EXPECTED)
        assert np.array_equal(keeping.run(["y"], FEEDS)[0], EXPECTED)


def test_a_failed_run_restores_the_mode():
    with pytest.raises(pellucid.errors.InvalidArgument):
        session("1").run(None, {**FEEDS, "i": np.array([1 << 30])})
    assert not numpy_flushes()


def test_the_default_is_ieee_whatever_the_callers_mode():
    folded = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17]>
        g () => (float[1] y) <float[1] c = {1e-20}> { y = Mul(c, c) }""")
    with thread_flushing():
        (result,) = session(threads=2).run(["y"], FEEDS)
        (constant,) = pellucid.InferenceSession(folded).run(None, {})
        assert numpy_flushes()
    assert np.array_equal(result, EXPECTED)
    assert constant == np.float32(1e-20) ** 2 > 0


def test_another_value_is_an_error():
    with pytest.raises(ValueError, match='set_denormal_as_zero is "0" or "1"'):
        session("true")
