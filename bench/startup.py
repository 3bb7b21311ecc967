"""The time to load a model and run it once, the memory that takes, and the cost of idling."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from bench import report
from bench.cases import Case, write_feeds
from bench.engines import ENGINES, BenchmarkError
from bench.rounds import Timing, turns

Costs: TypeAlias = dict[str, float]


def in_fresh_process(engine: str, case: Case, threads: int, idle_seconds: float = 0) -> Costs:
    """What bench.first_run measures."""
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder) / "inputs.npz"
        write_feeds(inputs, case.calls[0])
        arguments = map(str, [engine, case.path, inputs, threads, idle_seconds])
        result = subprocess.run(
            [sys.executable, "-m", "bench.first_run", *arguments],
            # NumPy's own workers would spin for a while after its import.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
    if result.returncode != 0:
        raise BenchmarkError(f"{case.name}: {ENGINES[engine].title} failed:\n{result.stderr}")
    costs: Costs = json.loads(result.stdout)
    return costs


def measure(
    case: Case, engines: Sequence[str], threads: int, rounds: int
) -> dict[str, list[Costs]]:
    costs: dict[str, list[Costs]] = {engine: [] for engine in engines}
    # This brings the model and the libraries into the page cache.
    for engine in engines:
        in_fresh_process(engine, case, threads)
    for engine in turns(engines, rounds):
        costs[engine].append(in_fresh_process(engine, case, threads))
    print(f"{case.name}: measured", file=sys.stderr)
    return {ENGINES[engine].title: each for engine, each in costs.items()}


def table(results: Sequence[tuple[str, Mapping[str, Sequence[Costs]]]]) -> str:
    first, *peers = engines = list(results[0][1])
    rows = [
        [
            "Model",
            *(f"{engine} ms" for engine in engines),
            *(f"vs {peer}" for peer in peers),
            *(f"{engine} MB" for engine in engines),
        ]
    ]
    for name, costs in results:
        times = {engine: Timing([each["seconds"] for each in costs[engine]]) for engine in engines}
        rows.append(
            [
                name,
                *map(report.milliseconds, times.values()),
                *(str(times[first].speedup_over(times[peer])) for peer in peers),
                *map(_memory, costs.values()),
            ]
        )
    return report.markdown(rows)


def _memory(rounds: Sequence[Costs]) -> str:
    peak, added = (statistics.median(each[key] for each in rounds) for key in ("peak", "added"))
    return f"{peak:.0f} (+{added:.0f})"


def _idle_table(case: Case, engines: Sequence[str], threads: int, seconds: float) -> str:
    rows = [["Engine", f"First {seconds:g} s, ms", f"Next {seconds:g} s, ms"]]
    for engine in engines:
        costs = in_fresh_process(engine, case, threads, seconds)
        times = (f"{costs[key] * 1e3:.1f}" for key in ("settling", "idle"))
        rows.append([ENGINES[engine].title, *times])
    return report.markdown(rows)


def print_benchmarks(
    cases: Sequence[Case],
    engines: Sequence[str],
    thread_counts: Sequence[int],
    rounds: int,
    idle_seconds: float,
) -> None:
    print(
        f"Loading and the first run, in a fresh process: medians of {rounds} interleaved rounds.\n"
        f"\"vs\" is the peer's time over {ENGINES[engines[0]].title}'s, with its 95% interval.\n"
        "MB is the process's peak resident memory, and in brackets its rise after the imports.",
        flush=True,
    )
    for threads in thread_counts:
        results = [(case.name, measure(case, engines, threads, rounds)) for case in cases]
        print(f"\n{report.threads_title(threads)}:\n\n{table(results)}")
        print(f"\nProcessor time of an idle session, after a run of {cases[0].name}:\n")
        print(_idle_table(cases[0], engines, threads, idle_seconds), flush=True)
