"""Benchmarks Pellucid on a GPU against PyTorch's eager mode, and onnxruntime-gpu if installed.

Inputs and outputs stay on the device, and each run is waited for. Prints Markdown.
"""

import argparse
import importlib
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import torch

import pellucid
from bench import catalog, eager, export_models, report
from bench.accuracy import TOLERANCE, Outputs
from bench.engines import BenchmarkError, Run
from bench.rounds import Timing, check, time_in_turns
from pellucid._providers import CUDA, cuda_obstacle

EAGER = "PyTorch eager"
# The least speed-up over eager mode that each batch size is meant to have.
TARGETS = {1: 2.0, 32: 1.0}
TF32_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Contender:
    run: Run
    # Copies the last run's outputs to the host.
    outputs: Callable[[], Outputs]


def _session(ort: Any, path: Path, feeds: catalog.Feeds, tf32: bool) -> Contender:
    options = ort.SessionOptions()
    # A ViT with free sizes would stretch its position embedding in every run, which eager does not.
    for value in onnx.load(path).graph.input:
        for axis, size in zip(
            value.type.tensor_type.shape.dim, feeds[value.name].shape, strict=True
        ):
            if axis.dim_param:
                options.add_free_dimension_override_by_name(axis.dim_param, size)
    session = ort.InferenceSession(path, options, providers=[(CUDA, {"use_tf32": int(tf32)})])
    if CUDA not in session.get_providers():
        raise BenchmarkError(f"{ort.__name__} fell back to the CPU")
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array, "cuda", 0))
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")

    def run() -> Outputs:
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return []

    return Contender(run, binding.copy_outputs_to_cpu)


def _eager(network: Callable[..., Any], feeds: catalog.Feeds, device: str) -> Contender:
    inputs = [torch.from_numpy(array).to(device) for array in feeds.values()]
    wait = getattr(torch, device).synchronize

    def run() -> Outputs:
        network(*inputs)
        wait()
        return []

    return Contender(run, lambda: [network(*inputs).cpu().numpy()])


def _onnxruntime_gpu() -> Any:
    try:
        ort = importlib.import_module("onnxruntime")
    except ImportError:
        return None
    ort.disable_telemetry_events()
    return ort if CUDA in ort.get_available_providers() else None


def measure(model: catalog.Model, batch: int, arguments: argparse.Namespace) -> dict[str, Timing]:
    path = model.path(arguments.folder, free=batch != model.shape[0])
    feeds = model.feeds((batch, *model.shape[1:]))
    network = eager.network_of(model, arguments.folder, arguments.torch_device)
    contenders = {
        "Pellucid": _session(pellucid, path, feeds, arguments.tf32),
        EAGER: _eager(network, feeds, arguments.torch_device),
    }
    if ort := _onnxruntime_gpu():
        contenders["onnxruntime"] = _session(ort, path, feeds, arguments.tf32)
    expected = pellucid.InferenceSession(path).run(None, feeds)
    tolerance = TF32_TOLERANCE if arguments.tf32 else TOLERANCE
    for name, contender in contenders.items():
        # The first runs search for algorithms and record the graph.
        for _ in range(3):
            contender.run()
        check(f"{model.name}: {name}", contender.outputs(), expected, tolerance)
    runs = {name: contender.run for name, contender in contenders.items()}
    return time_in_turns(runs, arguments.rounds, arguments.seconds)


def table(timings: dict[str, dict[str, Timing]], target: float | None) -> str:
    ours, *peers = next(iter(timings.values()))
    times = [f"{name} ms" for name in (ours, *peers)]
    rows = [["Model", *times, *(f"vs {peer}" for peer in peers)]]
    over_eager = {}
    for model, by_engine in timings.items():
        ratios = {peer: by_engine[ours].speedup_over(by_engine[peer]) for peer in peers}
        rows.append(
            [model, *map(report.milliseconds, by_engine.values()), *map(str, ratios.values())]
        )
        over_eager[model] = ratios[EAGER].median
    summary = (
        f"Geometric mean against {EAGER}: {statistics.geometric_mean(over_eager.values()):.2f}."
    )
    if target is not None:
        short = [model for model, ratio in over_eager.items() if ratio < target]
        summary += f" Below the target of {target:g}: {', '.join(short) or 'none'}."
    return f"{report.markdown(rows)}\n\n{summary}"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    names = [model.name for model in catalog.NINE]
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        choices=names,
        default=names,
        metavar="NAME",
        help="any of %(choices)s",
    )
    add(
        "--batches",
        nargs="+",
        type=int,
        default=list(TARGETS),
        help="a table for each (default: 1 32)",
    )
    add("--tf32", action="store_true", help="let every engine use TF32")
    add("--rounds", type=int, default=9, help="turns for each engine (default: %(default)s)")
    add("--seconds", type=float, default=0.2, help="the length of a turn (default: %(default)s)")
    add("--folder", type=Path, default=catalog.FOLDER, help="the models' folder (default: models)")
    add(
        "--torch-device",
        choices=["cuda", "cpu"],
        default="cuda",
        help="cpu only tries this script out",
    )
    return parser


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_args()
    if min(*arguments.batches, arguments.rounds, arguments.seconds) <= 0:
        parser.error("--batches, --rounds and --seconds take positive numbers")
    if obstacle := cuda_obstacle():
        raise BenchmarkError(obstacle)
    name = pellucid._native.cuda_device_name(0)
    if not getattr(torch, arguments.torch_device).is_available():
        raise BenchmarkError("this PyTorch cannot use the GPU")
    models = [catalog.MODELS[name] for name in arguments.models]
    if catalog.missing_files(models, arguments.folder):
        raise BenchmarkError(f"{arguments.folder} lacks models; `make benchmark-models` makes them")

    export_models.prepare_torch()
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = arguments.tf32
    print(f"{name}, in {'TF32' if arguments.tf32 else 'float32'}.")
    print(
        f"Pellucid {pellucid.__version__}, PyTorch {torch.__version__} on {arguments.torch_device}."
    )
    for batch in arguments.batches:
        timings = {model.name: measure(model, batch, arguments) for model in models}
        print(f"\nBatch {batch}:\n\n{table(timings, TARGETS.get(batch))}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as failure:
        sys.exit(f"bench: {failure}")
