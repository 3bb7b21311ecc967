"""Benchmarks the files of bench.quantized against onnxruntime and their float32 originals."""

import argparse
import sys
from pathlib import Path

import numpy as np

from bench import catalog, report
from bench.accuracy import Outputs
from bench.engines import ENGINES
from bench.rounds import time_in_turns

_HEADING = ["Model", "Pellucid ms", "onnxruntime ms", "vs onnxruntime", "vs float32"]
_HEADING += ["Error", "onnxruntime's"]


def error_of(actual: Outputs, exact: Outputs) -> float:
    """The error's norm over the result's. The largest error is a matter of single roundings."""
    return float(np.linalg.norm(actual[0] - exact[0]) / np.linalg.norm(exact[0]))


def measure(model: catalog.Model, path: Path, threads: int, rounds: int) -> list[str]:
    feeds = model.feeds()
    runs = {name: ENGINES[name].load(path, feeds, threads) for name in ("pellucid", "onnxruntime")}
    exact = ENGINES["onnxruntime"].load(model.path(), feeds, threads)()
    errors = [f"{error_of(run(), exact):.2g}" for run in runs.values()]
    runs["float32"] = ENGINES["pellucid"].load(model.path(), feeds, threads)
    ours, theirs, plain = time_in_turns(runs, rounds, 0.1).values()
    print(f"{path.stem}: measured", file=sys.stderr)
    times = map(report.milliseconds, (ours, theirs))
    return [path.stem, *times, *(str(ours.speedup_over(x)) for x in (theirs, plain)), *errors]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quantized_speed", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    ENGINES["onnxruntime"].package().set_default_logger_severity(3)  # Not each unused constant.
    rows = [
        measure(model, path, arguments.threads, arguments.rounds)
        for model in catalog.NINE
        for path in sorted(arguments.folder.glob(f"{model.name}_*.onnx"))
    ]
    print(report.markdown([_HEADING, *rows]))


if __name__ == "__main__":
    main()
