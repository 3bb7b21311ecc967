"""Runs ONNX models, with the interface of onnxruntime: `import pellucid as ort`."""

from pellucid import _native, errors
from pellucid._optimizer import NearMiss, OptimizationReport, PassReport, optimize_model
from pellucid._options import ExecutionMode, GraphOptimizationLevel, SessionOptions
from pellucid._providers import get_available_providers
from pellucid._reference import ReferenceEvaluator
from pellucid._session import InferenceSession, NodeArg

__version__: str = _native.version()

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NearMiss",
    "NodeArg",
    "OptimizationReport",
    "PassReport",
    "ReferenceEvaluator",
    "SessionOptions",
    "errors",
    "get_available_providers",
    "optimize_model",
]
