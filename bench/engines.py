"""The engines in the benchmark, each in float32 on a fixed number of threads, telemetry off."""

import functools
import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from bench import ncnn_models
from bench.accuracy import Outputs
from bench.catalog import Feeds

Run: TypeAlias = Callable[[], Outputs]
Infer: TypeAlias = Callable[[Feeds], Outputs]
# By input. A size that changes from call to call is -1.
Shapes: TypeAlias = dict[str, list[int]]


class BenchmarkError(Exception):
    """The benchmark would not be fair, or not mean anything."""


class AbsentError(Exception):
    """An engine sits this model out. It has a message if it was expected to run."""


@dataclass(frozen=True)
class Engine:
    title: str
    package: Callable[[], Any]
    prepare: Callable[[Any, Path, Shapes, int], Infer]

    def open(self, path: Path, calls: Sequence[Feeds], threads: int) -> Infer:
        """Loads a model, and returns what runs it on any of `calls`."""
        return self.prepare(self.package(), path, common_shapes(calls), threads)

    def load(self, path: Path, feeds: Feeds, threads: int) -> Run:
        """Loads a model, and returns what runs it once on `feeds`."""
        return functools.partial(self.open(path, [feeds], threads), feeds)

    def version(self) -> str:
        return str(self.package().__version__).partition("-")[0]


def common_shapes(calls: Sequence[Feeds]) -> Shapes:
    def common(name: str) -> list[int]:
        axes = zip(*(feeds[name].shape for feeds in calls), strict=True)
        return [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in axes]

    return {name: common(name) for name in calls[0]}


def _import_onnxruntime() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _import_openvino() -> Any:
    # Importing openvino is itself reported, unless its telemetry package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module("openvino")


def _prepare_session(ort: Any, path: Path, shapes: Shapes, threads: int) -> Infer:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return functools.partial(session.run, None)


def _prepare_openvino(openvino: Any, path: Path, shapes: Shapes, threads: int) -> Infer:
    core = openvino.Core()
    model = core.read_model(path)
    # OpenVINO is fastest with fixed shapes, and when it copies neither inputs nor outputs.
    model.reshape(shapes)
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
    }
    # Left alone it takes no more threads than there are physical cores.
    for extra in ({}, {"ENABLE_HYPER_THREADING": True}):
        compiled = core.compile_model(model, "CPU", settings | extra)
        if (granted := compiled.get_property("INFERENCE_NUM_THREADS")) == threads:
            infer = compiled.create_infer_request().infer
            return lambda feeds: infer(feeds, share_inputs=True, share_outputs=True).to_tuple()
    raise BenchmarkError(f"OpenVINO takes {granted} threads here, not {threads}")


def _prepare_ncnn(ncnn: Any, path: Path, shapes: Shapes, threads: int) -> Infer:
    if path.stem not in (model.name for model in ncnn_models.CONVOLUTIONAL):
        raise AbsentError
    if not ncnn_models.was_tried(path):
        raise BenchmarkError("it is not yet converted for ncnn; `make bench` does that")
    if (log := ncnn_models.failure_log(path)).exists():
        raise AbsentError(f"pnnx cannot convert it for ncnn; see {log.name}")
    net = ncnn.Net()
    net.opt.num_threads = threads
    net.opt.use_vulkan_compute = False
    for option in dir(net.opt):
        if option.startswith(("use_fp16", "use_bf16")):
            setattr(net.opt, option, False)
    graph, weights = ncnn_models.files_of(path)
    if net.load_param(str(graph)) != 0 or net.load_model(str(weights)) != 0:
        raise AbsentError("ncnn cannot load what pnnx made of it")

    # These models have one input and one output. ncnn's tensors have no batch axis.
    def infer(feeds: Feeds) -> Outputs:
        (images,) = feeds.values()
        extractor = net.create_extractor()
        extractor.input("in0", ncnn.Mat(images[0]))
        status, output = extractor.extract("out0")
        if status != 0:
            raise BenchmarkError(f"ncnn failed with status {status}")
        return [np.asarray(output)[np.newaxis]]

    return infer


ENGINES = {
    "pellucid": Engine("Pellucid", lambda: importlib.import_module("pellucid"), _prepare_session),
    "onnxruntime": Engine("onnxruntime", _import_onnxruntime, _prepare_session),
    "openvino": Engine("OpenVINO", _import_openvino, _prepare_openvino),
    "ncnn": Engine("ncnn", lambda: importlib.import_module("ncnn"), _prepare_ncnn),
}
