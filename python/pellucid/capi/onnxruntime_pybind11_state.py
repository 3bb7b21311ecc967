"""Where onnxruntime defines its exceptions, options and descriptions."""

# ruff: noqa: F401

from pellucid._ignored import set_default_logger_severity, set_default_logger_verbosity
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
from pellucid._values import OrtValue
from pellucid.errors import (
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
    RuntimeException,
)


class EngineError(Exception):
    """Never raised; handlers name it."""


class EPFail(Exception):
    """Never raised; handlers name it."""


class ModelLoaded(Exception):
    """Never raised; handlers name it."""


class NoModel(Exception):
    """Never raised; handlers name it."""
