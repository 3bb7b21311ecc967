"""What Pellucid raises, under onnxruntime's names. A missing input is a `ValueError`."""

from collections.abc import Callable
from typing import TypeVar

__all__ = [
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
    "Unsupported",
]

_Class = TypeVar("_Class", bound=type[Exception])


def _status(code: int, name: str) -> Callable[[_Class], _Class]:
    """Has a message begin as onnxruntime's does, for handlers that look at the text."""

    def message(error: Exception) -> str:
        return f"[ONNXRuntimeError] : {code} : {name} : {Exception.__str__(error)}"

    def decorate(error_class: _Class) -> _Class:
        setattr(error_class, "__str__", message)  # noqa: B010
        return error_class

    return decorate


@_status(1, "FAIL")
class Fail(Exception):
    """The system refused to read or write, or `RunOptions.terminate` stopped a run."""


@_status(2, "INVALID_ARGUMENT")
class InvalidArgument(Exception):
    """The caller gave a wrong name, type, shape or option."""


@_status(3, "NO_SUCHFILE")
class NoSuchFile(Exception):
    """A file to read does not exist."""


@_status(6, "RUNTIME_EXCEPTION")
class RuntimeException(Exception):
    """A node cannot work on the values that reached it."""


@_status(7, "INVALID_PROTOBUF")
class InvalidProtobuf(Exception):
    """A file is damaged or in another format."""


@_status(9, "NOT_IMPLEMENTED")
class NotImplemented(Exception):
    """The model is valid, but Pellucid cannot run it."""


@_status(10, "INVALID_GRAPH")
class InvalidGraph(Exception):
    """The model parses, but breaks the rules of ONNX."""


class Unsupported(NotImplemented, InvalidGraph, Fail):
    """What is raised for `NotImplemented`.

    onnxruntime has three classes for a model that it cannot run; a handler for any catches this.
    """
