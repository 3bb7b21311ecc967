"""The benchmark: that it is fair, and that its arithmetic is right."""

import math
import subprocess
import sys
import threading
import types

import numpy as np
import pytest

from bench import (
    cases,
    catalog,
    first_run,
    machine,
    ncnn_models,
    networks,
    report,
    rounds,
    speed,
    startup,
)
from bench.__main__ import main
from bench.accuracy import relative_error
from bench.engines import ENGINES, BenchmarkError, Engine, common_shapes
from bench.intervals import Estimate, estimate
from model_checks import floats
from pellucid.tools import example_models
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
    monkeypatch.setattr(rounds, "time", Clock())
    return rounds.time


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in example_models.MODELS.keys() - {"demo_mobilenet_v1"}:
        example_models.write(folder, name)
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

    timings = rounds.time_in_turns({"spinner": spinner, "neighbour": neighbour}, 3, 0.1)
    assert timings["spinner"].rounds == pytest.approx([0.01] * 3)
    assert timings["neighbour"].rounds == pytest.approx([0.02] * 3)


def test_workers_that_never_rest_end_the_benchmark(clock):
    clock.busy_until = math.inf
    with pytest.raises(BenchmarkError, match="still busy"):
        rounds.wait_until_idle()


def test_engines_take_turns_to_begin(monkeypatch):
    turns = []
    monkeypatch.setattr(rounds, "take_turn", lambda run, seconds: turns.append(run) or 1)
    a, b, c = (lambda: OUTPUTS for _ in range(3))
    rounds.time_in_turns({"a": a, "b": b, "c": c}, 3, 1)
    assert turns == [a, b, c, b, c, a, c, a, b]


def test_a_wrong_engine_is_not_timed(clock, folder):
    case = cases.usual(catalog.MODELS["five_ops"], folder)
    right = ENGINES["pellucid"].load(case.path, *case.calls, 1)()
    wrong = Engine("Wrong", lambda: None, lambda *_: lambda feeds: [right[0] * 1.00025])
    with pytest.raises(BenchmarkError, match=r"Wrong is off by 0\.00025"):
        speed.measure(case, [ENGINES["pellucid"], wrong], 1, 1, 1)
    assert clock.now == 0


def test_the_table():
    def result(model, ours, theirs):
        return report.Result(model, 1, {"A": rounds.Timing(ours), "B": rounds.Timing(theirs)})

    results = [
        result("first", [0.008, 0.010, 0.012], [0.020] * 3),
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
        "| **Least**                  |       |            |           | **0.50** |         |",
    ]


@pytest.mark.parametrize(
    ("count", "interval"), [(1, None), (5, None), (6, (1, 6)), (9, (2, 8)), (100, (40, 61))]
)
def test_the_interval_is_the_sign_tests(count, interval):
    assert estimate(range(count, 0, -1)) == Estimate((count + 1) / 2, interval)


def test_what_slows_a_whole_round_cancels():
    ours = [1, 5, 2, 9, 3, 4]
    assert rounds.Timing(ours).speedup_over(rounds.Timing([2 * each for each in ours])) == Estimate(
        2, (2, 2)
    )


def cells(table):
    """By the row's first cell, and then by the column's heading."""
    heading, _, *rows = (
        [cell.strip(" *") for cell in line.split("|")[1:-1]]
        for line in table.splitlines()
        if line.startswith("|")
    )
    return {row[0]: dict(zip(heading, row, strict=True)) for row in rows}


def test_the_ratio_to_the_faster_rival():
    def result(model, **peers):
        timings = {
            name: rounds.Timing(each) for name, each in {"Pellucid": [1] * 6, **peers}.items()
        }
        return report.Result(model, 1, timings)

    results = [
        result("first", onnxruntime=[9] * 6, OpenVINO=[8] * 6),
        result("second", onnxruntime=[2] * 5 + [5], OpenVINO=[1] + [3] * 5, ncnn=[0.5] * 6),
        result("five_ops", onnxruntime=[50] * 6, OpenVINO=[60] * 6),
    ]
    rows = cells(report.table(results, 100))
    assert {name: (row["vs the faster"], row["vs ncnn"]) for name, row in rows.items()} == {
        "first": ("8.00 (8.00 to 8.00)", ""),
        "second": ("2.00 (2.00 to 5.00)", "0.50"),
        "five_ops": ("50.00 (50.00 to 50.00)", ""),
        "Geometric mean": ("4.00", "0.50"),
        "Least": ("2.00", "0.50"),
    }


def test_only_the_changing_size_is_left_free():
    *_, case = cases.at_other_shapes(catalog.MODELS["minilm_l6"], catalog.FOLDER)
    assert len({feeds["input_ids"].shape for feeds in case.calls}) == len(case.calls) > 1
    assert common_shapes(case.calls) == {"input_ids": [1, -1], "attention_mask": [1, -1]}
    assert common_shapes([{"X": np.zeros((2, 3))}]) == {"X": [2, 3]}


def test_every_call_of_a_case_is_checked_and_the_time_is_of_one(clock, folder):
    model = catalog.MODELS["five_ops"]
    calls = [model.feeds((size,)) for size in (3, 4, 5)]
    case, sizes = cases.Case("three", model.path(folder), calls, calls_a_run=2), []

    def engine(wrong_size):
        def infer(feeds):
            clock.sleep(0.01)
            x = feeds["X"]
            sizes.append(x.size)
            return [abs(x) - (x + 1) * (x + 3) + (x.size == wrong_size)]

        return Engine("Fake", lambda: None, lambda *_: infer)

    result = speed.measure(case, [engine(None)], 1, 1, 0.1)
    assert result.timings["Fake"].rounds == pytest.approx([0.01])
    assert sizes[:12] == [3, 4, 5] * 4
    with pytest.raises(BenchmarkError, match="three: Fake is off by"):
        speed.measure(case, [engine(4)], 1, 1, 0.1)


def test_a_model_that_pnnx_cannot_convert_is_reported(clock, tmp_path, monkeypatch):
    for name in example_models.MODELS.keys() - {"demo_mobilenet_v1"}:
        example_models.write(tmp_path, name)
    monkeypatch.setitem(sys.modules, "ncnn", types.ModuleType("ncnn"))
    monkeypatch.setattr(rounds, "take_turn", lambda run, seconds: 1)
    model = catalog.MODELS["subnormal_conv"]
    case, engines = cases.usual(model, tmp_path), [ENGINES["pellucid"], ENGINES["ncnn"]]
    with pytest.raises(BenchmarkError, match="not yet converted"):
        speed.measure(case, engines, 1, 1, 1)

    pnnx = tmp_path / "pnnx"
    pnnx.write_text("#!/bin/sh\necho unknown operator >&2\nexit 1\n")
    pnnx.chmod(0o755)
    assert not ncnn_models.convert(pnnx, case.path, model.shape)
    assert ncnn_models.failure_log(case.path).read_text() == "unknown operator\n"
    table = report.table([speed.measure(case, engines, 1, 1, 1)], 100)
    assert "subnormal_conv: pnnx cannot convert it" in table


def test_memory_is_the_fresh_processs_own(folder):
    ballast = np.ones(300_000_000, np.uint8)
    model = catalog.MODELS["five_ops"]
    case = cases.Case("long", model.path(folder), [model.feeds((5_000_000,))])
    costs = startup.in_fresh_process("pellucid", case, 1)
    # The output alone has 20 MB.
    assert 19 < costs["added"] < costs["peak"] < ballast.nbytes / 1e6


def test_a_spinning_worker_counts_against_an_idle_session(monkeypatch):
    def spin():
        start = first_run.time.thread_time()
        while first_run.time.thread_time() < start + 0.02:
            pass

    worker = threading.Thread(target=spin)
    monkeypatch.setattr(first_run.time, "sleep", lambda _: (worker.start(), worker.join()))
    assert first_run.processor_seconds_asleep(1) >= 0.02


def test_the_startup_table():
    def timed(*seconds):
        return [{"seconds": each, "peak": 1000 * each, "added": 100 * each} for each in seconds]

    table = startup.table([("net", {"A": timed(0.1, 0.2, 0.9), "B": timed(0.3, 0.6, 0.3)})])
    row = cells(table)["net"]
    assert (row["vs B"], row["A MB"], row["B MB"]) == ("3.00", "200 (+20)", "300 (+30)")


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


def test_a_short_benchmark(folder):
    choices = "--models five_ops --engines pellucid onnxruntime --rounds 2 --seconds 0.01"
    result = run_bench("--folder", folder, *choices.split())
    assert result.returncode == 0, result.stderr
    for part in ("1 thread, peak", "2 threads, peak", "vs onnxruntime", "| five_ops |"):
        assert part in result.stdout


BRIEFLY = "--engines pellucid onnxruntime --threads 1 --rounds 1 --seconds 0.01"


def test_a_third_of_the_networks_is_held_out():
    whole = [name for name in networks.NAMES if name not in networks.SMALL.names]
    assert len(set(whole)) == len(whole) >= 30
    assert 3 * len(networks.HELD_OUT.names) >= len(whole)


@pytest.mark.parametrize(
    ("choice", "keys"),
    [("", "core tuned held_out small"), ("--groups held_out", "held_out")],
)
def test_each_group_has_its_own_table(choice, keys, tmp_path, monkeypatch, capsys):
    for name in networks.NAMES:
        path = cases.path_of(name, tmp_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        cases.write_feeds(path.with_suffix(".npz"), {})

    def measure(case, *_):
        theirs = 3 if case.path.parent.name == "held_out" else 2
        return report.Result(case.name, 1, {"A": rounds.Timing([1]), "B": rounds.Timing([theirs])})

    monkeypatch.setattr(speed, "measure", measure)
    monkeypatch.setattr(machine, "peak_gflops", lambda threads: 100)
    arguments = ["--folder", str(tmp_path), *f"{choice} {BRIEFLY}".split()]
    monkeypatch.setattr(sys, "argv", ["bench", *arguments])
    main()
    parts = capsys.readouterr().out.split("\n\n")[2:]
    for key, title, table in zip(keys.split(), parts[::2], parts[1::2], strict=True):
        group, rows = networks.GROUPS[key], cells(table)
        assert title.startswith(f"{group.title}, 1 thread")
        assert list(rows) == [*group.names, "Geometric mean", "Least"]
        assert rows["Geometric mean"]["vs B"] == ("3.00" if key == "held_out" else "2.00")


def test_a_benchmark_at_other_shapes(folder):
    choices = f"--suite shapes --models attention_cnn {BRIEFLY}"
    result = run_bench("--folder", folder, *choices.split())
    assert result.returncode == 0, result.stderr
    assert list(cells(result.stdout)) == ["attention_cnn 1x3x75x101"]


@pytest.mark.parametrize(("suite", "part"), [("speed", "vs the faster"), ("startup", "idle")])
def test_a_benchmark_of_any_file(suite, part, folder, tmp_path):
    path = tmp_path / "mine.v2.onnx"
    path.write_bytes((folder / "five_ops.onnx").read_bytes())
    arguments = ["--files", path, "--suite", suite, *BRIEFLY.split()]
    assert "mine.v2.npz" in run_bench(*arguments).stderr
    np.savez(tmp_path / "mine.v2.npz", X=floats(1, 2, 3))
    result = run_bench(*arguments)
    assert result.returncode == 0, result.stderr
    assert "| mine.v2 |" in result.stdout
    assert part in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--models resnet18", "lacks resnet18.onnx"),
        ("--groups held_out", "lacks diffusion_unet.onnx"),
        ("--suite shapes --models unet", "no case of unet"),
        ("--threads 0", "positive"),
        ("--suite shapes --models five_ops", "no case of five_ops"),
        ("--suite shapes --engines pellucid ncnn", "ncnn runs only"),
    ],
)
def test_wrong_arguments(arguments, message, folder):
    result = run_bench("--folder", folder, *arguments.split())
    assert result.returncode == 2
    assert message in result.stderr
