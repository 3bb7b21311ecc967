"""What Pellucid raises, under onnxruntime's names. A missing input is a `ValueError`."""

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


class Fail(Exception):
    """The system refused to read or write, or `RunOptions.terminate` stopped a run."""


class InvalidArgument(Exception):
    """The caller gave a wrong name, type, shape or option."""


class NoSuchFile(Exception):
    """A file to read does not exist."""


class RuntimeException(Exception):
    """A node cannot work on the values that reached it."""


class InvalidProtobuf(Exception):
    """A file is damaged or in another format."""


class NotImplemented(Exception):
    """The model is valid, but Pellucid cannot run it."""


class InvalidGraph(Exception):
    """The model parses, but breaks the rules of ONNX."""


class Unsupported(NotImplemented, InvalidGraph, Fail):
    """What is raised for `NotImplemented`.

    onnxruntime has three classes for a model that it cannot run; a handler for any catches this.
    """
