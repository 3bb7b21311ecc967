"""The engines in the race, each set to float32 and a fixed number of threads, telemetry off."""

import functools
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from bench.accuracy import Outputs
from bench.catalog import Feeds

Run: TypeAlias = Callable[[], Outputs]


class RaceError(Exception):
    """The race would not be fair, or not mean anything."""


@dataclass(frozen=True)
class Engine:
    title: str
    package: Callable[[], Any]
    prepare: Callable[[Any, Path, Feeds, int], Run]

    def load(self, path: Path, feeds: Feeds, threads: int) -> Run:
        """Loads a model, and returns what runs it once on `feeds`."""
        return self.prepare(self.package(), path, feeds, threads)

    def version(self) -> str:
        return str(self.package().__version__).partition("-")[0]


def _import_onnxruntime() -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _import_openvino() -> Any:
    # Importing openvino is itself reported, unless its telemetry package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module("openvino")


def _prepare_session(ort: Any, path: Path, feeds: Feeds, threads: int) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return functools.partial(session.run, None, feeds)


def _prepare_openvino(openvino: Any, path: Path, feeds: Feeds, threads: int) -> Run:
    core = openvino.Core()
    model = core.read_model(path)
    # OpenVINO is fastest with fixed shapes, and when it copies neither inputs nor outputs.
    model.reshape({name: list(array.shape) for name, array in feeds.items()})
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
            request = compiled.create_infer_request()
            return lambda: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()
    raise RaceError(f"OpenVINO takes {granted} threads here, not {threads}")


ENGINES = {
    "pellucid": Engine("Pellucid", lambda: importlib.import_module("pellucid"), _prepare_session),
    "onnxruntime": Engine("onnxruntime", _import_onnxruntime, _prepare_session),
    "openvino": Engine("OpenVINO", _import_openvino, _prepare_openvino),
}
