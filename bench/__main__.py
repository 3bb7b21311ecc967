"""Races Pellucid, onnxruntime and OpenVINO. Prints Markdown; progress goes to standard error."""

import argparse
import functools
import math
import sys
from pathlib import Path

from bench import catalog, machine, report
from bench.engines import ENGINES, Engine, RaceError
from bench.race import race


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        choices=catalog.MODELS,
        default=[model.name for model in catalog.NINE],
        metavar="NAME",
        help="any of %(choices)s (default: all but the last)",
    )
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        default=list(ENGINES),
        metavar="NAME",
        help="any of %(choices)s; the first is compared with the others (default: all)",
    )
    add("--threads", nargs="+", type=int, default=[1, 2], help="a table for each (default: 1 2)")
    add("--rounds", type=int, default=7, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=0.3, help="the length of a turn (default: %(default)s)")
    add("--folder", type=Path, default=catalog.FOLDER, help="the models' folder (default: models)")
    arguments = parser.parse_args()

    if min(*arguments.threads, arguments.rounds) < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--threads, --rounds and --seconds take positive numbers")
    paths = (catalog.MODELS[name].path(arguments.folder) for name in arguments.models)
    if missing := ", ".join(path.name for path in paths if not path.is_file()):
        parser.error(f"{arguments.folder} lacks {missing}; `make benchmark-models` makes them")
    return arguments


@functools.cache
def gflop_of(model: catalog.Model, folder: Path) -> float:
    return machine.gflop_of(model.path(folder), model.feeds())


def race_model(
    model: catalog.Model, engines: list[Engine], threads: int, arguments: argparse.Namespace
) -> report.Result:
    path, feeds = model.path(arguments.folder), model.feeds()
    expected = ENGINES["onnxruntime"].load(path, feeds, 1)()
    try:
        runs = {engine.title: engine.load(path, feeds, threads) for engine in engines}
        timings = race(runs, expected, arguments.rounds, arguments.seconds)
    except RaceError as error:
        raise RaceError(f"{model.name}: {error}") from error
    times = ", ".join(f"{name} {timing.median * 1e3:.4g} ms" for name, timing in timings.items())
    print(f"{model.name}: {times}", file=sys.stderr)
    return report.Result(model.name, gflop_of(model, arguments.folder), timings)


def main() -> None:
    arguments = parse_arguments()
    engines = [ENGINES[name] for name in arguments.engines]
    print(f"{machine.describe()}.")
    print(f"{', '.join(f'{engine.title} {engine.version()}' for engine in engines)}.\n")
    print(report.legend(engines[0].title, arguments.rounds, arguments.seconds), flush=True)
    for threads in arguments.threads:
        peak = machine.peak_gflops(threads)
        models = (catalog.MODELS[name] for name in arguments.models)
        results = [race_model(model, engines, threads, arguments) for model in models]
        peak = max(peak, machine.peak_gflops(threads))
        print(f"\n{threads} thread{'s' if threads > 1 else ''}, peak {peak:.0f} GFLOP/s:\n")
        print(report.table(results, peak), flush=True)


if __name__ == "__main__":
    try:
        main()
    except RaceError as failure:
        sys.exit(f"bench: {failure}")
