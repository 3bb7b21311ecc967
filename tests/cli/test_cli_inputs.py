"""Inputs of other types and formats, and generated ones that suit their readers."""

import io
import json
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image


@pytest.fixture
def call(pellucid_program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(graph, *arguments, opset=18):
        if graph:
            text = f'<ir_version: 10, opset_import: ["": {opset}]> g {graph}'
            onnx.save(onnx.parser.parse_model(text), "model.onnx")
            arguments = ("run", "model.onnx", "--json", *arguments)
        result = subprocess.run([pellucid_program, *arguments], capture_output=True, text=True)
        return result.stderr or json.loads(result.stdout)

    return call


@pytest.mark.parametrize(
    ("given", "element", "is_converted"),
    [
        (np.int32([7, -1]), "int64", True),
        (np.int64([7, -1]), "int32", True),
        (np.uint8([7, 255]), "float", True),
        (np.float32([7, np.nan]), "double", True),
        (np.int64([7, 1]), "bool", False),
        (np.int64([7, 2**31]), "int32", False),
        (np.int32([7, -1]), "uint32", False),
        (np.int64([7, 2**53 + 1]), "double", False),
        (np.float32([7, 0.5]), "int64", False),
        (np.float32([7, np.nan]), "int64", False),
    ],
)
def test_a_conversion_that_loses_nothing_is_done_with_a_note(call, given, element, is_converted):
    np.save("x.npy", given)
    report = call(
        f"({element}[2] x) => ({element}[2] y) {{ y = Identity(x) }}", "--input", "x=x.npy"
    )
    if is_converted:
        assert report["inputs"][0]["converted_from"] == given.dtype.name
        assert report["outputs"][0]["first_values"][0] == 7
    else:
        assert "wrong type" in report


def image(kind):
    file = io.BytesIO()
    Image.new("RGB", (3, 2), "white").save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        (image("JPEG"), "a JPEG image", np.ones((1, 3, 2, 3))),
        (image("PNG"), "a PNG image", np.ones((1, 3, 2, 3))),
        (b"1,2\n3,4\n", "a CSV file", [[1, 2], [3, 4]]),
        (b"1\n2.5\n", "a CSV file", [[1], [2.5]]),
        (b"\xef\xbb\xbfa;b\r\n3;4\r\n", "a CSV file", [[3, 4]]),
        (b"\xef\xbb\xbf [[1, 2]]", "a JSON file", [[1, 2]]),
        (b"1 2\n3  4\n", "a CSV file", [[1, 2], [3, 4]]),
        (b"1,,3\n4, 5,\n,8,9\n", "a CSV file", [[1, np.nan, 3], [4, 5, np.nan], [np.nan, 8, 9]]),
        (b"1\t\t3\n4\t5\t6\n", "a CSV file", [[1, np.nan, 3], [4, 5, 6]]),
        (b"nan,-inf\n3,4\n", "a CSV file", [[np.nan, -np.inf], [3, 4]]),
        (b'"1","2"\n"3","4"\n', "a CSV file", [[1, 2], [3, 4]]),
        (b"1,5;2\r\n3;4,5\r\n", "a CSV file", [[1.5, 2], [3, 4.5]]),
        (b"nanos,info\n3,\n", "a CSV file", [[3, np.nan]]),
    ],
    ids=range(13),
)
def test_another_format_is_named_with_a_line_that_converts_it(call, content, name, expected):
    Path('my "data"').write_bytes(content)
    error = call("(float[1] x) => (float[1] y) { y = Neg(x) }", "--input", 'x=my "data"')
    assert f"this is {name}" in error
    subprocess.run([sys.executable, "-c", error.partition("such as: ")[2]], check=True)
    np.testing.assert_array_equal(np.load("input.npy"), expected)
    assert f"this is {name}, not a model" in call("", "run", 'my "data"')


def test_json_with_names_becomes_an_archive(call):
    graph = "(float[2] x) => (float[2] y) { y = Neg(x) }"
    Path("feeds").write_text('{"x": [1, 2]}')
    line = call(graph, "--input", "feeds").partition("such as: ")[2]
    subprocess.run([sys.executable, "-c", line], check=True)
    assert call(graph, "--input", "input.npz")["outputs"][0]["first_values"] == [-1, -2]


def test_a_sound_is_named(call):
    with wave.open("sound", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16))
    assert "a WAV sound" in call(
        "(float[1] x) => (float[1] y) { y = Neg(x) }", "--input", "x=sound"
    )


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize("form", ["onnxtxt", "json", "textproto"])
def test_a_model_as_text_is_named_with_a_line_that_converts_it(call, form):
    call("(float[1] x) => (float[1] y) { y = Neg(x) }")
    onnx.save(onnx.load("model.onnx"), f"model.{form}")
    Path("model.onnx").unlink()
    for command in ("run", "profile"):
        error = call("", command, f"model.{form}")
        assert "this is an ONNX model in" in error
    exec(error.partition("in Python: ")[2], {"FILE": f"model.{form}"})
    assert call("", "run", "model.onnx", "--json")["outputs"]


@pytest.mark.parametrize(
    ("inputs", "nodes"),
    [
        ("float[2, 3, 4] x, int64[2] a", "y = ReduceSum(x, a)"),
        ("float[2, 3] x, int64[2] a", "y = Unsqueeze(x, a)"),
        ("float[2, 3] x, int32 a", "y = CumSum(x, a)"),
        ("float[2, 3] x, int64[1] k", "y, i = TopK(x, k)"),
        ("float[50, 3] x, int64[50] t", "y = SoftmaxCrossEntropyLoss(x, t)"),
        ("float[50, 3] x, int64[50] t", "n = Neg(x)  y = NegativeLogLikelihoodLoss(n, t)"),
        ("float[20, 3] x", "t = Transpose(x)  y = Log(t)"),
        ("float[50] x", "s = Sqrt(x)  a = Acosh(x)  y = Add(s, a)"),
        ("int64[500] a, int64[500] b", "q = Div(a, b)  y = Cast<to = 1>(q)"),
    ],
)
def test_generated_inputs_suit_their_readers(call, inputs, nodes):
    report = call(f"({inputs}) => (y) {{ {nodes} }}")
    assert report["outputs"][0]["nan_count"] == 0
