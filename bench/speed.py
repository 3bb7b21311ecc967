"""The time of a run, once a model is loaded."""

import functools
import itertools
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from bench import machine, report
from bench.cases import Case
from bench.engines import ENGINES, AbsentError, BenchmarkError, Engine, Infer, Run
from bench.rounds import Timing, check, time_in_turns


def _run_of(infer: Infer, case: Case) -> Run:
    if len(case.calls) == 1:
        return functools.partial(infer, case.calls[0])
    calls = itertools.cycle(case.calls)
    return lambda: [infer(feeds) for feeds in itertools.islice(calls, case.calls_a_run)][-1]


def measure(
    case: Case, engines: Sequence[Engine], threads: int, rounds: int, turn_seconds: float
) -> report.Result:
    try:
        return _measure(case, engines, threads, rounds, turn_seconds)
    except BenchmarkError as error:
        raise BenchmarkError(f"{case.name}: {error}") from error


def _measure(
    case: Case, engines: Sequence[Engine], threads: int, rounds: int, turn_seconds: float
) -> report.Result:
    expected = list(map(ENGINES["onnxruntime"].open(case.path, case.calls, 1), case.calls))
    notes = [] if any(map(np.any, expected[0])) else ["its outputs are zero and prove little"]
    runs = {}
    for engine in engines:
        try:
            infer = engine.open(case.path, case.calls, threads)
        except AbsentError as reason:
            notes += reason.args
            continue
        for feeds, outputs in zip(case.calls, expected, strict=True):
            check(engine.title, infer(feeds), outputs, case.tolerance)
        runs[engine.title] = _run_of(infer, case)
    timings = {
        name: Timing([seconds / case.calls_a_run for seconds in timing.rounds])
        for name, timing in time_in_turns(runs, rounds, turn_seconds).items()
    }
    times = ", ".join(f"{name} {timing.median * 1e3:.4g} ms" for name, timing in timings.items())
    print(f"{case.name}: {times}", file=sys.stderr)
    gflop = machine.gflop_of(case.path, case.calls[0]) if len(case.calls) == 1 else None
    return report.Result(case.name, gflop, timings, notes)


def print_benchmarks(
    groups: Mapping[str, Sequence[Case]],
    engines: Sequence[Engine],
    thread_counts: Sequence[int],
    rounds: int,
    turn_seconds: float,
) -> None:
    """A table for each count of threads and each group, under the group's title."""
    print(report.legend(engines[0].title, rounds, turn_seconds), flush=True)
    for threads, (title, cases) in itertools.product(thread_counts, groups.items()):
        peak = machine.peak_gflops(threads)
        results = [measure(case, engines, threads, rounds, turn_seconds) for case in cases]
        peak = max(peak, machine.peak_gflops(threads))
        print(f"\n{title}, {report.threads_title(threads)}, peak {peak:.0f} GFLOP/s:\n")
        print(report.table(results, peak), flush=True)
