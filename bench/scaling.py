"""Shows how the program's cost grows with a model's nodes and, on request, with its weights."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper, numpy_helper

from bench import report

_WIDTH = 8
_WEIGHT_SIDE = 4096


@dataclass(frozen=True)
class Cost:
    processor_seconds: float
    peak_bytes: int


def _cost_of(command: list[str | Path]) -> Cost:
    # Linux starts a child's peak at its parent's size, so a small process stands in between.
    launcher = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)\n"
        "usage = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-S", "-c", launcher, *command], text=True)
    seconds, kibibytes = output.split()
    return Cost(float(seconds), int(kibibytes) * 1024)


def _model(nodes: list[onnx.NodeProto], constants: list[TensorProto], width: int) -> bytes:
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, width])
        for name in ("v0", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "scaling", [x], [y], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10)
    return bytes(model.SerializeToString())


def deep_model(count: int) -> bytes:
    """A chain of residual blocks, each with something to remove and something to fuse."""
    random = np.random.default_rng(0)
    nodes, constants = [], []
    for i in range(count // 5):
        weight = random.standard_normal((_WIDTH, _WIDTH), np.float32)
        constants.append(numpy_helper.from_array(weight, f"w{i}"))
        nodes += [
            helper.make_node("MatMul", [f"v{i}", f"w{i}"], [f"a{i}"]),
            helper.make_node("Identity", [f"a{i}"], [f"b{i}"]),
            helper.make_node("Relu", [f"b{i}"], [f"c{i}"]),
            helper.make_node("Add", [f"c{i}", f"v{i}"], [f"d{i}"]),
            helper.make_node("Softmax", [f"d{i}"], [f"v{i + 1}"]),
        ]
    return _model(nodes, constants, _WIDTH)


def wide_model(count: int) -> bytes:
    """Branches that all read one input, and whose results are all alive at once."""
    nodes, constants = [], []
    for i in range(count // 2):
        constants.append(numpy_helper.from_array(np.full(_WIDTH, i + 2, np.float32), f"w{i}"))
        nodes += [
            helper.make_node("Mul", ["v0", f"w{i}"], [f"a{i}"]),
            helper.make_node("Softmax", [f"a{i}"], [f"b{i}"]),
        ]
    nodes.append(helper.make_node("Max", [f"b{i}" for i in range(count // 2)], ["y"]))
    return _model(nodes, constants, _WIDTH)


def looping_model(count: int) -> bytes:
    """A chain of loops, each with a body of three nodes."""
    nodes = []
    for i in range(count // 4):
        body = onnx.parser.parse_graph(
            "body (int64 i, bool go, float[1, 8] x) => (bool go, float[1, 8] y)"
            "{ a = Identity(x)  b = Neg(a)  y = Softmax(b) }"
        )
        nodes.append(helper.make_node("Loop", ["trips", "", f"v{i}"], [f"v{i + 1}"], body=body))
    return _model(nodes, [numpy_helper.from_array(np.array(2), "trips")], _WIDTH)


_MODELS: dict[str, Callable[[int], bytes]] = {
    "deep": deep_model,
    "wide": wide_model,
    "loops": looping_model,
}


def _commands(model: Path) -> dict[str, list[str | Path]]:
    return {
        "load and run": ["run", model, "--threads", "1"],
        "optimize": ["optimize", model, "-o", model.with_name("optimized.onnx")],
        "show": ["show", model, "--shapes"],
        "diff": ["diff", model],
        "profile": ["profile", model, "--threads", "1", "--runs", "3"],
    }


def nodes_table(program: Path, folder: Path, few: int, many: int) -> str:
    rows = [["Model", "Command", f"{few:,} nodes, s", f"{many:,} nodes, s", "Ratio", "Peak MB"]]
    for name, make in _MODELS.items():
        path = folder / f"{name}.onnx"
        costs = []
        for count in (few, many):
            path.write_bytes(make(count))
            costs.append({key: _cost_of([program, *line]) for key, line in _commands(path).items()})
        for command in costs[0]:
            small, large = (each[command].processor_seconds for each in costs)
            figures = [f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"]
            rows.append([name, command, *figures, f"{costs[1][command].peak_bytes / 1e6:.0f}"])
    return report.markdown(rows)


def weights_table(program: Path, folder: Path, gigabytes: float) -> str:
    weight = np.full((_WEIGHT_SIDE, _WEIGHT_SIDE), 1 / _WEIGHT_SIDE, np.float32)
    nodes: list[onnx.NodeProto] = []
    constants = []
    with (folder / "weights.data").open("wb") as data:
        while data.tell() < gigabytes * 1e9:
            i = len(nodes)
            tensor = TensorProto(name=f"w{i}", data_type=TensorProto.FLOAT, dims=weight.shape)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value="weights.data")
            tensor.external_data.add(key="offset", value=str(data.tell()))
            data.write(weight.data)
            constants.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"v{i}", f"w{i}"], [f"v{i + 1}"]))
        size = data.tell()
    path = folder / "weights.onnx"
    path.write_bytes(_model(nodes, constants, _WEIGHT_SIDE))
    cost = _cost_of([program, *_commands(path)["load and run"]])
    figures = [f"{size / 1e9:.2f}", f"{cost.processor_seconds:.1f}", f"{cost.peak_bytes / 1e9:.2f}"]
    return report.markdown([["External weights, GB", "Load and run, s", "Peak GB"], figures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/release/pellucid"))
    parser.add_argument("--nodes", type=int, nargs=2, default=[10_000, 100_000], metavar="N")
    parser.add_argument("--weights", type=float, metavar="GB", help="also run so large a model")
    arguments = parser.parse_args()
    if not os.access(arguments.program, os.X_OK):
        parser.error(f"{arguments.program} is no program: build it, or give --program")
    with tempfile.TemporaryDirectory() as folder:
        print("Processor time, and the peak resident memory at the larger size:\n")
        print(nodes_table(arguments.program, Path(folder), *arguments.nodes), flush=True)
        if arguments.weights:
            print(f"\n{weights_table(arguments.program, Path(folder), arguments.weights)}")


if __name__ == "__main__":
    main()
