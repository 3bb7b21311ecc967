"""Benchmarks the files of bench.quantized against onnxruntime and their float32 originals."""

import argparse
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import catalog, report
from bench.accuracy import Outputs
from bench.engines import ENGINES
from bench.quantized import MODELS, VARIANTS
from bench.rounds import Timing, time_in_turns

_HEADING = ["Model", "Pellucid ms", "onnxruntime ms", "vs onnxruntime", "vs float32"]
_HEADING += ["Error", "onnxruntime's"]
# The form that onnxruntime runs best.
_HEADLINE_VARIANT = "qdq_uint8_channels"


@dataclass(frozen=True)
class Row:
    """One variant: Pellucid's time and error, then onnxruntime's, and the original's time."""

    model: str
    variant: str
    ours: Timing
    theirs: Timing
    float32: Timing
    errors: Sequence[float]

    def cells(self) -> list[str]:
        return [
            f"{self.model}_{self.variant}",
            *map(report.milliseconds, (self.ours, self.theirs)),
            *(str(self.ours.speedup_over(peer)) for peer in (self.theirs, self.float32)),
            *(f"{error:.2g}" for error in self.errors),
        ]


def error_of(actual: Outputs, exact: Outputs) -> float:
    """The error's norm over the result's. The largest error is a matter of single roundings."""
    return float(np.linalg.norm(actual[0] - exact[0]) / np.linalg.norm(exact[0]))


def measure(
    model: catalog.Model, paths: dict[str, Path], options: argparse.Namespace
) -> Iterator[Row]:
    feeds, threads = model.feeds(), options.threads
    exact = ENGINES["onnxruntime"].load(model.path(options.source), feeds, threads)()
    original = ENGINES["pellucid"].load(model.path(options.source), feeds, threads)
    for variant, path in paths.items():
        runs = {n: ENGINES[n].load(path, feeds, threads) for n in ("pellucid", "onnxruntime")}
        errors = [error_of(run(), exact) for run in runs.values()]
        timings = time_in_turns(runs | {"float32": original}, options.rounds, options.seconds)
        ours, theirs, plain = timings.values()
        print(f"{path.stem}: measured", file=sys.stderr)
        yield Row(model.name, variant, ours, theirs, plain, errors)


def table(rows: Sequence[Row]) -> str:
    cells = [_HEADING, *(row.cells() for row in rows)]
    if counted := [row for row in rows if row.variant == _HEADLINE_VARIANT]:
        ratios = [
            [row.ours.speedup_over(peer).median for peer in (row.theirs, row.float32)]
            for row in counted
        ]
        means = [f"**{statistics.geometric_mean(each):.2f}**" for each in zip(*ratios, strict=True)]
        cells.append([f"**Geometric mean of {_HEADLINE_VARIANT}**", "", "", *means, "", ""])
    return report.markdown(cells)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quantized_speed", description=__doc__)
    parser.add_argument("folder", type=Path, help="where bench.quantized wrote the variants")
    parser.add_argument("--models", nargs="+", choices=MODELS, help="default: all in the folder")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--source", type=Path, default=catalog.FOLDER, help="the originals' folder")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=6, help="six or more give an interval")
    parser.add_argument("--seconds", type=float, default=0.1, help="of each engine's turn")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    ENGINES["onnxruntime"].package().set_default_logger_severity(3)  # Not each unused constant.
    files = {}
    for name in options.models or MODELS:
        paths = {variant: options.folder / f"{name}_{variant}.onnx" for variant in options.variants}
        if found := {variant: path for variant, path in paths.items() if path.exists()}:
            files[name] = found
        elif options.models:
            parser.error(f"{options.folder} lacks these variants of {name}; see bench.quantized")
    if not files:
        parser.error(f"{options.folder} has none of these variants; bench.quantized writes them")
    print(table([row for name in files for row in measure(MODELS[name], files[name], options)]))


if __name__ == "__main__":
    main()
