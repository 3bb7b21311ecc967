"""Tiny models to try things on, with the names and the behaviour of onnxruntime's."""

import atexit
import os
import shutil
import struct
import tempfile
import threading
from pathlib import Path

__all__ = ["get_example"]

_FLOAT = 1


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number // 128)


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Encodes protobuf, which spares these few bytes the onnx package. Numbers are onnx.proto's."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        else:
            content = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(content)) + content
    return encoded


def _value_info(name: str, shape: list[int]) -> bytes:
    dimensions = _message(*((1, _message((1, size))) for size in shape))
    tensor_type = _message((1, _FLOAT), (2, dimensions))
    return _message((1, name), (2, _message((1, tensor_type))))


def _model(graph: bytes, opset: int) -> bytes:
    return _message((1, 4), (2, "pellucid"), (7, graph), (8, _message((2, opset))))


def _mul() -> bytes:
    node = _message((1, "X"), (1, "W"), (2, "Y"), (3, "mul_1"), (4, "Mul"))
    weights = _message((1, 3), (1, 2), (2, _FLOAT), (8, "W"), (9, struct.pack("<6f", *range(1, 7))))
    x, y = _value_info("X", [3, 2]), _value_info("Y", [3, 2])
    return _model(_message((1, node), (2, "mul"), (5, weights), (11, x), (12, y)), opset=7)


def _sigmoid() -> bytes:
    node = _message((1, "x"), (2, "y"), (4, "Sigmoid"))
    x, y = _value_info("x", [3, 4, 5]), _value_info("y", [3, 4, 5])
    return _model(_message((1, node), (2, "sigmoid"), (11, x), (12, y)), opset=9)


_EXAMPLES = {"mul_1.onnx": _mul, "sigmoid.onnx": _sigmoid}
_folders_by_process: dict[int, Path] = {}
_writing = threading.Lock()


@atexit.register
def _remove_folder() -> None:
    if folder := _folders_by_process.get(os.getpid()):
        shutil.rmtree(folder, ignore_errors=True)


def get_example(name: str) -> str:
    """The path of "mul_1.onnx" or "sigmoid.onnx": a temporary file that ends with the process."""
    if name not in _EXAMPLES:
        raise FileNotFoundError(f"there is no example {name!r}, only {' and '.join(_EXAMPLES)}")
    with _writing:
        if os.getpid() not in _folders_by_process:
            _folders_by_process[os.getpid()] = Path(tempfile.mkdtemp(prefix="pellucid-examples-"))
        path = _folders_by_process[os.getpid()] / name
        if not path.exists():
            path.write_bytes(_EXAMPLES[name]())
    return str(path)
