"""Runs ONNX models, with the interface of onnxruntime: `import pellucid as ort`."""

from pellucid import _native, capi, datasets, errors
from pellucid._about import get_build_info, get_version_string, has_collective_ops
from pellucid._analysis import doctor, profile
from pellucid._c_library import get_library_path
from pellucid._devices import OrtDevice, OrtDeviceMemoryType, OrtDeviceVendorId
from pellucid._ignored import (
    disable_telemetry_events,
    enable_telemetry_events,
    preload_dlls,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
)
from pellucid._io_binding import IOBinding
from pellucid._low_level import SessionIOBinding
from pellucid._optimizer import NearMiss, OptimizationReport, PassReport, optimize_model
from pellucid._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_seed,
)
from pellucid._providers import get_all_providers, get_available_providers, get_device
from pellucid._quantize import quantize
from pellucid._reference import ReferenceEvaluator
from pellucid._replace import replace_onnxruntime
from pellucid._session import InferenceSession, ModelMetadata, NodeArg
from pellucid._values import OrtValue, copy_tensors

__version__: str = _native.version()

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NearMiss",
    "NodeArg",
    "OptimizationReport",
    "OrtDevice",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
    "OrtValue",
    "PassReport",
    "ReferenceEvaluator",
    "RunOptions",
    "SessionIOBinding",
    "SessionOptions",
    "capi",
    "copy_tensors",
    "datasets",
    "disable_telemetry_events",
    "doctor",
    "enable_telemetry_events",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_library_path",
    "get_version_string",
    "has_collective_ops",
    "optimize_model",
    "preload_dlls",
    "profile",
    "quantize",
    "replace_onnxruntime",
    "set_default_logger_callback",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]
