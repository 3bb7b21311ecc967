"""Measures what profiling adds to a run: `python -m bench.profiler_cost`. Prints Markdown."""

import argparse
import json
import math
import statistics
import tempfile
import time
from pathlib import Path

import pellucid
from bench import cases, catalog, networks
from bench.intervals import estimate

TURN_SECONDS = 0.005
# Fusion can leave a model one step. Without it, the cost of a step shows beside that of a run.
LEVELS = {
    "all": pellucid.GraphOptimizationLevel.ORT_ENABLE_ALL,
    "none": pellucid.GraphOptimizationLevel.ORT_DISABLE_ALL,
}


def measure(model: cases.Case, level: str, pairs: int, folder: Path) -> str:
    """One session takes all the turns, so that both sides have the same memory."""
    options = pellucid.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = LEVELS[level]
    options.profile_file_prefix = str(folder / "trace")
    session = pellucid.InferenceSession(model.path, options)
    feeds = model.calls[0]

    def seconds_a_run(runs: int) -> float:
        session.run(None, feeds)  # Warms the caches after a trace has been written.
        start = time.perf_counter()
        for _ in range(runs):
            session.run(None, feeds)
        return (time.perf_counter() - start) / runs

    session.start_profiling()
    session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text(encoding="utf-8"))
    steps = sum(event["cat"] == "Node" for event in events)
    runs = math.ceil(TURN_SECONDS / seconds_a_run(10))

    def turn(profiled: bool) -> float:
        if profiled:
            session.start_profiling()
        seconds = seconds_a_run(runs)
        if profiled:
            Path(session.end_profiling()).unlink()
        return seconds

    plain, added = [], []
    for pair in range(pairs):
        times = {profiled: turn(profiled) for profiled in (pair % 2 == 0, pair % 2 == 1)}
        plain.append(times[False] * 1e6)
        added.append((times[True] - times[False]) * 1e6)

    run = statistics.median(plain)
    cost = estimate(added)
    return (
        f"| {model.name} | {level} | {steps} | {run:,.1f} | {cost} "
        f"| {cost.median / run:.2%} | {cost.median / steps:.3f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.profiler_cost", description=__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        choices=[*catalog.MODELS, *networks.TUNED.names],
        default=["mobilenet_v2", "five_ops"],
        metavar="NAME",
    )
    parser.add_argument("--pairs", type=int, default=300, help="of turns (default: %(default)s)")
    arguments = parser.parse_args()
    if arguments.pairs < 1:
        parser.error("--pairs takes a positive number")
    paths = (cases.path_of(name, catalog.FOLDER) for name in arguments.models)
    if missing := ", ".join(path.name for path in paths if not path.is_file()):
        parser.error(f"{catalog.FOLDER} lacks {missing}; `make benchmark-networks` makes them")

    print(
        "| Model | Level | Steps | Run, µs | Added, µs (95% interval) | Of the run | A step, µs |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for model in (cases.named(name, catalog.FOLDER) for name in arguments.models):
            for level in LEVELS:
                print(measure(model, level, arguments.pairs, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
