"""The race: that it is fair, and that its arithmetic is right."""

import math
import subprocess
import sys
import types

import numpy as np
import pytest

from bench import catalog, machine, race, reference_models, report
from bench.accuracy import relative_error
from bench.engines import ENGINES, RaceError
from model_checks import floats
from scripts.sources import ROOT

OUTPUTS = [floats(1, -4)]


class Clock:
    """Stands in for the time module. Workers spin until `busy_until`."""

    def __init__(self):
        self.now = self.used = self.busy_until = 0

    def sleep(self, seconds):
        self.used += min(max(self.busy_until - self.now, 0), seconds)
        self.now += seconds

    def process_time(self):
        return self.used

    def monotonic(self):
        return self.now

    perf_counter = monotonic


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(race, "time", Clock())
    return race.time


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    reference_models.write_all(folder)
    return folder


def run_bench(*arguments):
    command = [sys.executable, "-m", "bench", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("actual", "error"),
    [
        (OUTPUTS, 0),
        ([floats(2, -4)], 0.25),
        ([floats(np.nan, -4)], math.inf),
        ([floats([1, -4])], math.inf),
        ([np.array([1.0, -4.0])], math.inf),
        (OUTPUTS * 2, math.inf),
    ],
)
def test_the_error_is_a_share_of_the_largest_value(actual, error):
    assert relative_error(actual, OUTPUTS) == error


def test_a_large_output_does_not_hide_the_error_of_a_small_one():
    assert relative_error([floats(1e9), floats(3)], [floats(1e9), floats(2)]) == 0.5


def test_spinning_workers_do_not_slow_the_next_engine(clock):
    def spinner():
        clock.sleep(0.01)
        clock.busy_until = clock.now + 1
        return OUTPUTS

    def neighbour():
        clock.sleep(0.04 if clock.now < clock.busy_until else 0.02)
        return OUTPUTS

    timings = race.race({"spinner": spinner, "neighbour": neighbour}, OUTPUTS, 3, 0.1)
    assert timings["spinner"].rounds == pytest.approx([0.01] * 3)
    assert timings["neighbour"].rounds == pytest.approx([0.02] * 3)


def test_workers_that_never_rest_end_the_race(clock):
    clock.busy_until = math.inf
    with pytest.raises(RaceError, match="still busy"):
        race.wait_until_idle()


def test_engines_take_turns_to_begin(monkeypatch):
    turns = []
    monkeypatch.setattr(race, "take_turn", lambda run, seconds: turns.append(run) or 1)
    a, b, c = (lambda: OUTPUTS for _ in range(3))
    race.race({"a": a, "b": b, "c": c}, OUTPUTS, 3, 1)
    assert turns == [a, b, c, b, c, a, c, a, b]


def test_a_wrong_engine_is_not_timed(clock):
    with pytest.raises(RaceError, match=r"wrong is off by 0\.00025"):
        race.race({"right": lambda: OUTPUTS, "wrong": lambda: [floats(1.001, -4)]}, OUTPUTS, 1, 1)
    assert clock.now == 0


def test_the_table():
    def result(model, ours, theirs):
        return report.Result(model, 1, {"A": race.Timing(ours), "B": race.Timing(theirs)})

    results = [
        result("first", [0.008, 0.010, 0.012], [0.020]),
        result("second", [0.25], [0.125]),
        result("subnormal_conv", [0.005], [0.135]),
    ]
    assert report.table(results, peak_gflops=200).splitlines() == [
        "| Model                      | GFLOP |       A ms |      B ms |     vs B | Of peak |",
        "| -------------------------- | ----: | ---------: | --------: | -------: | ------: |",
        "| first                      |  1.00 | 10.0 ± 10% | 20.0 ± 0% |     2.00 |     50% |",
        "| second                     |  1.00 |   250 ± 0% |  125 ± 0% |     0.50 |      2% |",
        "| subnormal_conv             |  1.00 |  5.00 ± 0% |  135 ± 0% |    27.00 |    100% |",
        "| **Geometric mean**         |       |            |           | **3.00** |         |",
        "| **Without subnormal_conv** |       |            |           | **1.00** |         |",
    ]


def test_arithmetic_is_counted_by_the_direct_method(folder):
    model = catalog.MODELS["subnormal_conv"]
    expected = 2 * 14 * 14 * 256 * 256 * 3 * 3 / 1e9
    assert machine.gflop_of(model.path(folder), model.feeds()) == expected


def test_openvino_cannot_import_its_telemetry(monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", types.ModuleType("openvino"))
    monkeypatch.setitem(sys.modules, "openvino_telemetry", types.ModuleType("openvino_telemetry"))
    ENGINES["openvino"].package()
    with pytest.raises(ImportError):
        __import__("openvino_telemetry")


def test_a_short_race(folder):
    choices = "--models five_ops --engines pellucid onnxruntime --rounds 2 --seconds 0.01"
    result = run_bench("--folder", folder, *choices.split())
    assert result.returncode == 0, result.stderr
    for part in ("1 thread, peak", "2 threads, peak", "vs onnxruntime", "| five_ops |"):
        assert part in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--models resnet18", "lacks resnet18.onnx"), ("--threads 0", "positive")],
)
def test_wrong_arguments(arguments, message, folder):
    result = run_bench("--folder", folder, *arguments.split())
    assert result.returncode == 2
    assert message in result.stderr
