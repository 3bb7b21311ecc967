"""Where onnxruntime defines its exceptions, options and descriptions."""

# ruff: noqa: F401

from pellucid._about import get_build_info, get_version_string, has_collective_ops
from pellucid._devices import OrtDevice, OrtDeviceMemoryType
from pellucid._ignored import (
    disable_telemetry_events,
    enable_telemetry_events,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
)
from pellucid._installed import native_function as _native_function
from pellucid._low_level import SessionIOBinding
from pellucid._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_seed,
)
from pellucid._providers import get_all_providers, get_available_providers, get_device
from pellucid._session import ModelMetadata, NodeArg
from pellucid._values import OrtValue, copy_tensors
from pellucid.errors import (
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)

# What onnxruntime's own quantizers import from here.
quantize_matmul_2bits = _native_function("quantize_matmul_2bits")
quantize_matmul_4bits = _native_function("quantize_matmul_4bits")
quantize_matmul_8bits = _native_function("quantize_matmul_8bits")
quantize_matmul_bnb4 = _native_function("quantize_matmul_bnb4")
quantize_qdq_matmul_2bits = _native_function("quantize_qdq_matmul_2bits")
quantize_qdq_matmul_4bits = _native_function("quantize_qdq_matmul_4bits")
pack_fp4_weights_for_cuda_moe_gemm = _native_function("pack_fp4_weights_for_cuda_moe_gemm")


class EngineError(Exception):
    """Never raised; handlers name it."""


class EPFail(Exception):
    """Never raised; handlers name it."""


class ModelLoaded(Exception):
    """Never raised; handlers name it."""


class NoModel(Exception):
    """Never raised; handlers name it."""


class DeviceReset(Exception):
    """Never raised; handlers name it."""


class ModelLoadCanceled(Exception):
    """Never raised; handlers name it."""


class ModelRequiresCompilation(Exception):
    """Never raised; handlers name it."""


class NotFound(Exception):
    """Never raised; handlers name it."""
