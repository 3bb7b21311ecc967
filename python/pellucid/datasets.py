"""Tiny models to try things on, with the names and the behaviour of onnxruntime's."""

import atexit
import os
import shutil
import struct
import tempfile
import threading
from pathlib import Path

__all__ = ["get_example"]

_FLOAT, _INT64 = 1, 7
_ML = "ai.onnx.ml"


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


def _value_info(name: str, shape: list[int], element_type: int = _FLOAT) -> bytes:
    dimensions = _message(*((1, _message((1, size))) for size in shape))
    tensor_type = _message((1, element_type), (2, dimensions))
    return _message((1, name), (2, _message((1, tensor_type))))


def _model(graph: bytes, opset: int, domain: str = "") -> bytes:
    return _message((1, 4), (2, "pellucid"), (7, graph), (8, _message((1, domain), (2, opset))))


def _mul() -> bytes:
    node = _message((1, "X"), (1, "W"), (2, "Y"), (3, "mul_1"), (4, "Mul"))
    weights = _message((1, 3), (1, 2), (2, _FLOAT), (8, "W"), (9, struct.pack("<6f", *range(1, 7))))
    x, y = _value_info("X", [3, 2]), _value_info("Y", [3, 2])
    return _model(_message((1, node), (2, "mul"), (5, weights), (11, x), (12, y)), opset=7)


def _sigmoid() -> bytes:
    node = _message((1, "x"), (2, "y"), (4, "Sigmoid"))
    x, y = _value_info("x", [3, 4, 5]), _value_info("y", [3, 4, 5])
    return _model(_message((1, node), (2, "sigmoid"), (11, x), (12, y)), opset=9)


def _text(name: str, text: str) -> bytes:
    return _message((1, name), (4, text), (20, 3))


def _floats(name: str, *numbers: float) -> bytes:
    return _message((1, name), (7, struct.pack(f"<{len(numbers)}f", *numbers)), (20, 6))


def _integers(name: str, *numbers: int) -> bytes:
    return _message((1, name), *((8, number) for number in numbers), (20, 7))


def _ml_node(operator: str, source: str, results: list[str], *attributes: bytes) -> bytes:
    head = _message((1, source), *((2, name) for name in results), (3, operator), (4, operator))
    return head + _message(*((5, attribute) for attribute in attributes), (7, _ML))


def _logreg_iris() -> bytes:
    # onnxruntime's file has twelve coefficients for its two features, and it reads only these.
    coefficients = 0.385741144, 1.38054061, -2.13145, -0.992804825, 0.642774522, -1.7489388
    scores, normalized = "probability_tensor", "probability_tensor_normalized"
    classifier = _ml_node(
        "LinearClassifier",
        "float_input",
        ["label", scores],
        _integers("classlabels_ints", 0, 1, 2),
        _floats("coefficients", *coefficients),
        _floats("intercepts", 0.2496292, 0.582027793, -0.941616654),
        _text("post_transform", "LOGISTIC"),
    )
    normalizer = _ml_node("Normalizer", scores, [normalized], _text("norm", "L1"))
    labels = _integers("classlabels_int64s", 0, 1, 2)
    zip_map = _ml_node("ZipMap", normalized, ["probabilities"], labels)
    one_map = _message((5, _message((1, _INT64), (2, _message((1, _message((1, _FLOAT))))))))
    maps = _message((1, "probabilities"), (2, _message((4, _message((1, one_map))))))
    nodes = _message((1, classifier), (1, normalizer), (1, zip_map))
    x, label = _value_info("float_input", [3, 2]), _value_info("label", [3], _INT64)
    graph = nodes + _message((2, "logreg_iris"), (11, x), (12, label), (12, maps))
    return _model(graph, opset=1, domain=_ML)


_EXAMPLES = {"logreg_iris.onnx": _logreg_iris, "mul_1.onnx": _mul, "sigmoid.onnx": _sigmoid}
_folders_by_process: dict[int, Path] = {}
_writing = threading.Lock()


@atexit.register
def _remove_folder() -> None:
    if folder := _folders_by_process.get(os.getpid()):
        shutil.rmtree(folder, ignore_errors=True)


def get_example(name: str) -> str:
    """The path of "logreg_iris.onnx", "mul_1.onnx" or "sigmoid.onnx".

    It is a temporary file that ends with the process.
    """
    if name not in _EXAMPLES:
        raise FileNotFoundError(f"there is no example {name!r}, only {', '.join(_EXAMPLES)}")
    with _writing:
        if os.getpid() not in _folders_by_process:
            _folders_by_process[os.getpid()] = Path(tempfile.mkdtemp(prefix="pellucid-examples-"))
        path = _folders_by_process[os.getpid()] / name
        if not path.exists():
            path.write_bytes(_EXAMPLES[name]())
    return str(path)
