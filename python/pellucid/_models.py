"""The forms in which a model is given."""

import os
from collections.abc import Callable
from typing import Protocol, TypeAlias, TypeVar, runtime_checkable

from pellucid import _native

_Result = TypeVar("_Result")


@runtime_checkable
class _ModelProto(Protocol):
    """Stands for onnx.ModelProto, so that the onnx package is not needed."""

    def SerializeToString(self) -> bytes: ...  # noqa: N802


Model: TypeAlias = str | os.PathLike[str] | bytes | _ModelProto


def hand_over(
    model: Model,
    options: _native.Options,
    take_path: Callable[[bytes, _native.Options], _Result],
    take_bytes: Callable[[bytes, _native.Options], _Result],
) -> _Result:
    """Calls whichever of the two functions suits the model."""
    if isinstance(model, str | os.PathLike):
        return take_path(os.fsencode(model), options)
    if isinstance(model, bytes):
        return take_bytes(model, options)
    if isinstance(model, _ModelProto):
        return take_bytes(model.SerializeToString(), options)
    raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(model).__name__}")


def load_engine(
    model: Model, options: _native.Options, additions: _native.Additions | None = None
) -> _native.Engine:
    added = additions or _native.Additions()
    return hand_over(
        model,
        options,
        lambda path, settings: _native.Engine.from_file(path, settings, added),
        lambda content, settings: _native.Engine.from_bytes(content, settings, added),
    )
