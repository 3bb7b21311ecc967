"""An endless Loop is valid ONNX: `terminate`, Ctrl-C and `--timeout` end it."""

import os
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest

import pellucid

PATIENCE = 60
ENDLESS = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 17]>
    g (float[1] x, bool mask) => (float[1] y) {
        y = Loop("", mask, x) <body = b (int64 i, bool go, float[1] a) => (bool on, float[1] z) {
            on = Identity(go)  z = Neg(a) }>
    }""")
FEEDS = {"x": np.ones(1, np.float32), "mask": np.array(True)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(ENDLESS, "endless.onnx")


@pytest.fixture
def call(pellucid_program):
    def call(line):
        # This also waits for any child that has the pipes open still.
        command = [pellucid_program, *line.split()]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    return call


@pytest.mark.parametrize(
    "line",
    [
        "run --output out",
        "run --reference",
        "profile --trace trace.json",
        "doctor",
        "verify",
        "bench",
    ],
)
def test_a_timeout_ends_the_program(call, line):
    result = call(f"{line} endless.onnx --timeout 0.2")
    said = "pellucid: error: endless.onnx: stopped, since it was not done after 0.2 s (--timeout)\n"
    assert (result.returncode, result.stdout, result.stderr) == (10, "", said)
    assert [path.name for path in Path().iterdir()] == ["endless.onnx"]


def test_a_timeout_ends_a_wait_for_a_file(call):
    os.mkfifo("silent.onnx")
    result = call("diff endless.onnx silent.onnx --timeout 0.05")
    assert result.returncode == 10
    assert "endless.onnx, silent.onnx: stopped" in result.stderr


def test_a_command_that_ends_in_time_does_not_wait(call):
    np.save("no.npy", False)
    result = call("run endless.onnx --input mask=no.npy --timeout 1e9")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "inf", "5s"])
def test_a_timeout_is_a_positive_number(call, seconds):
    result = call(f"run endless.onnx --timeout={seconds}")
    assert result.returncode == 2
    assert "--timeout takes a number of seconds" in result.stderr


@pytest.fixture
def ctrl_c():
    # A shell's background job starts with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield signal.SIGINT
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("command", ["run", "bench"])
def test_ctrl_c_ends_the_program(pellucid_program, ctrl_c, command):
    os.mkfifo("piped.onnx")
    with subprocess.Popen([pellucid_program, command, "piped.onnx"], stdout=subprocess.PIPE) as run:
        # Returns once the program reads it, and so is past its start.
        Path("piped.onnx").write_bytes(ENDLESS.SerializeToString())
        threading.Timer(0.1, run.send_signal, [ctrl_c]).start()
        assert run.communicate(timeout=PATIENCE) == (b"", None)
    assert run.returncode == -ctrl_c


@pytest.mark.parametrize(
    "work",
    [
        lambda: pellucid.InferenceSession("endless.onnx").run(None, FEEDS),
        lambda: pellucid.ReferenceEvaluator("endless.onnx").run(None, FEEDS),
        lambda: pellucid.profile("endless.onnx", FEEDS),
        lambda: pellucid.doctor("endless.onnx", FEEDS),
    ],
    ids=["run", "reference", "profile", "doctor"],
)
def test_ctrl_c_interrupts_python(ctrl_c, work):
    timer = threading.Timer(0.2, signal.raise_signal, [ctrl_c])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timer.cancel()


def test_terminate_ends_a_run_and_the_session_works_on():
    session, options = pellucid.InferenceSession(ENDLESS), pellucid.RunOptions()
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    with pytest.raises(pellucid.errors.Fail, match="terminate"):
        session.run(None, FEEDS, options)
    assert session.run(None, FEEDS | {"mask": np.array(False)}) == [1]
