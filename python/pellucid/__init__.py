"""Runs ONNX models, with the interface of onnxruntime: `import pellucid as ort`."""

from pellucid import _native, errors
from pellucid._options import ExecutionMode, GraphOptimizationLevel, SessionOptions
from pellucid._providers import get_available_providers
from pellucid._session import InferenceSession, NodeArg

__version__: str = _native.version()

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "SessionOptions",
    "errors",
    "get_available_providers",
]
