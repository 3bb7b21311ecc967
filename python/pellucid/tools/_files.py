"""Models that are written to files on demand."""

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path
from typing import TypeVar, cast

from pellucid._extras import from_extra
from pellucid._models import Model
from pellucid._optimizer import optimize_model
from pellucid._options import GraphOptimizationLevel

_Model = TypeVar("_Model", bound=Model)


@functools.cache
def _process_folder() -> Path:
    """Lasts until the interpreter ends, so that no later version meets a stale file."""
    folder = Path(tempfile.mkdtemp(prefix="pellucid-"))
    owner = os.getpid()

    @atexit.register
    def remove() -> None:
        # A forked child inherits this function, but not the folder.
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


@functools.cache
def _example_file(name: str) -> Path:
    from pellucid.tools import example_models

    return example_models.write(_process_folder(), name)


def example_path(path: str | os.PathLike[str]) -> str:
    """`path` if it exists, or else a temporary file with the example model of that name."""
    wanted = Path(path)
    if wanted.exists():
        return os.fspath(path)
    with from_extra("tools"):
        from pellucid.tools import example_models

    names = {f"data/{name}.onnx": name for name in example_models.MODELS}
    names["data/small.onnx"] = "attention_cnn"
    if wanted.as_posix() not in names:
        raise FileNotFoundError(f"{path} is neither a file nor an example: {', '.join(names)}")
    return str(_example_file(names[wanted.as_posix()]))


def ort_optimized_model(
    onx: _Model, level: str = "ORT_ENABLE_ALL", output: str | os.PathLike[str] | None = None
) -> _Model | str:
    """The optimized model: `output` if that is given, or else in the form that `onx` has."""
    levels = GraphOptimizationLevel.__members__
    if level not in levels:
        raise ValueError(f"level is one of {', '.join(levels)}, not {level!r}")
    if output is None and isinstance(onx, str | os.PathLike):
        output = Path(tempfile.mkdtemp(dir=_process_folder()), "optimized.onnx")
    if output is not None:
        optimize_model(onx, output, level=levels[level])
        return os.fspath(output)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "optimized.onnx")
        if optimize_model(onx, path, level=levels[level]).data_path:
            raise ValueError("the optimized model is above 2 GiB, so it needs a file: give output")
        content = path.read_bytes()
    if isinstance(onx, bytes):
        return cast("_Model", content)
    from onnx import ModelProto

    return cast("_Model", ModelProto.FromString(content))
