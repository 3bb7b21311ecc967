"""Times single layers beside onnxruntime, and prints the worst ratios first."""

import argparse
import functools
import re
import statistics
from collections.abc import Iterable

import onnxruntime

import pellucid
from bench import machine, report
from bench.catalog import Feeds
from bench.engines import Run
from bench.layers import all_layers
from bench.rounds import Timing, check, time_in_turns

# Below this, a call's own cost decides.
_LEAST_SECONDS = 50e-6


def load_both(model: bytes, feeds: Feeds, threads: int) -> dict[str, Run]:
    runs: dict[str, Run] = {}
    for name, engine in (("Pellucid", pellucid), ("onnxruntime", onnxruntime)):
        options = engine.SessionOptions()
        options.intra_op_num_threads = threads
        runs[name] = functools.partial(engine.InferenceSession(model, options).run, None, feeds)
    return runs


def add_timing_options(parser: argparse.ArgumentParser, seconds: float) -> None:
    parser.add_argument("--only", default="", help="a regular expression for the rows to keep")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=seconds, help="of each turn")


def ratio_of(timings: dict[str, Timing]) -> float:
    return timings["Pellucid"].speedup_over(timings["onnxruntime"]).median


def table(title: str, results: Iterable[tuple[str, dict[str, Timing]]]) -> str:
    rows = [[title, "Pellucid ms", "onnxruntime ms", "Ratio"]]
    ratios = []
    for name, timings in results:
        ratios.append(ratio_of(timings))
        rows.append([name, *map(report.milliseconds, timings.values()), f"{ratios[-1]:.2f}"])
    rows.append(["**Geometric mean**", "", "", f"**{statistics.geometric_mean(ratios):.2f}**"])
    return report.markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    add_timing_options(parser, seconds=0.02)
    arguments = parser.parse_args()
    layers = [
        each for each in all_layers() if re.search(arguments.only, f"{each.kind} {each.title}")
    ]
    if not layers:
        parser.error(f"no layer matches {arguments.only!r}")

    print(f"{machine.describe()}; {report.threads_title(arguments.threads)}.", flush=True)
    results = []
    for layer in layers:
        runs = load_both(*layer.model_and_feeds(), arguments.threads)
        check(layer.title, runs["Pellucid"](), runs["onnxruntime"]())
        results.append((layer.title, time_in_turns(runs, arguments.rounds, arguments.seconds)))
    results.sort(key=lambda result: ratio_of(result[1]))
    print(table("Layer", results))
    counted = [each for _, each in results if each["Pellucid"].median > _LEAST_SECONDS]
    behind = sum(ratio_of(each) < 0.9 for each in counted)
    print(f"\nOf the {len(counted)} layers that take over 50 µs, {behind} are under 0.9.")


if __name__ == "__main__":
    main()
