"""Benchmarks `--precision fast` against full precision, and gives its error beside float16's."""

import argparse
import functools
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

import pellucid
from bench import cases, catalog, networks, report
from bench.accuracy import Outputs
from bench.catalog import Feeds
from bench.engines import Run
from bench.rounds import time_in_turns

_HEADING = ["Model", "Full ms", "Fast ms", "Speed-up", "Error", "float16's"]
_PRODUCTS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}


def load(model: Path | bytes, feeds: Feeds, precision: str, threads: int = 1) -> Run:
    options = pellucid.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("pellucid.precision", precision)
    return functools.partial(pellucid.InferenceSession(model, options).run, None, feeds)


def error_of(actual: Outputs, exact: Outputs) -> float:
    """The largest, among the outputs, of the error's norm over the output's."""
    return max(
        float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))
        if ours.shape == theirs.shape
        else np.inf
        for ours, theirs in zip(actual, exact, strict=True)
        if theirs.dtype.kind == "f" and theirs.any()
    )


def _round_factors(graph: onnx.GraphProto) -> None:
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _round_factors(attribute.g)
        for side in (0, 1) if node.op_type in _PRODUCTS else ():
            half, rounded = (f"{node.output[0]} {side} {x}" for x in ("half", "rounded"))
            nodes += [
                helper.make_node("Cast", [node.input[side]], [half], to=onnx.TensorProto.FLOAT16),
                helper.make_node("Cast", [half], [rounded], to=onnx.TensorProto.FLOAT),
            ]
            node.input[side] = rounded
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)


def errors_of(path: Path, feeds: Feeds) -> tuple[float, float]:
    """That of fast precision, and that of rounding every product's factors to float16."""
    exact = load(path, feeds, "full")()
    model = onnx.load(path)
    _round_factors(model.graph)
    rounded = load(model.SerializeToString(), feeds, "full")()
    return error_of(load(path, feeds, "fast")(), exact), error_of(rounded, exact)


def table_of(chosen: Sequence[cases.Case], threads: int, rounds: int) -> str:
    rows, speedups = [_HEADING], []
    for case in chosen:
        runs = {name: load(case.path, case.calls[0], name, threads) for name in ("full", "fast")}
        full, fast = time_in_turns(runs, rounds, 0.1).values()
        speedup = fast.speedup_over(full)
        speedups.append(speedup.median)
        errors = [f"{error:.1e}" for error in errors_of(case.path, case.calls[0])]
        rows.append([case.name, *map(report.milliseconds, (full, fast)), str(speedup), *errors])
        print(f"{case.name}: measured", file=sys.stderr)
    mean = f"**{statistics.geometric_mean(speedups):.2f}**"
    return report.markdown([*rows, ["**Geometric mean**", "", "", mean, "", ""]])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.fast", description=__doc__)
    parser.add_argument(
        "files", type=Path, nargs="*", help="NAME.onnx beside NAME.npz (default: seven networks)"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    chosen = [cases.of_file(path) for path in arguments.files] or [
        cases.named(name, catalog.FOLDER) for name in networks.CORE.names
    ]
    print(table_of(chosen, arguments.threads, arguments.rounds))


if __name__ == "__main__":
    main()
