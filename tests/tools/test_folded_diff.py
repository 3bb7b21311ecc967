"""`pellucid diff` opens with a summary, and folds what repeats."""

import re
import subprocess

import numpy as np
import onnx
import pytest

from model_checks import make_model, normal


@pytest.fixture
def diff(pellucid_program, tmp_path):
    layer = """c{0} = Constant<value_float = {0}.5>()  p{0} = MatMul(x{0}, w)  r{0} = Relu(p{0})
               s{0} = Softmax(r{0})  x{1} = Mod<fmod = 1>(s{0}, c{0})"""
    nodes = " ".join(layer.format(i, i + 1) for i in range(20)) + " i = Identity(x20)  y = Tan(i)"
    model = make_model(nodes, {"x0": normal(2, 8)}, {"w": np.eye(8, dtype=np.float32)})
    onnx.save(model, tmp_path / "model.onnx")
    line = [pellucid_program, "diff", tmp_path / "model.onnx"]
    return lambda *more: subprocess.check_output([*line, *more], text=True)


def test_the_summary_comes_first(diff):
    rows = [line.split() for line in diff().partition("\n@ ")[0].splitlines()]
    assert ["Relu", "20", "0", "-20"] in rows
    assert ["FusedMatMul", "(fused)", "0", "20", "+20"] in rows
    assert ["fold_constants", "20", "-20", "Constant"] in rows


def test_layers_and_constants_are_folded_and_what_differs_is_not(diff):
    folded, whole = diff(), diff("--all")
    assert 1 <= folded.count("- Relu(") <= 2
    assert whole.count("- Relu(") == whole.count("- Constant(") == 20
    assert "@ 20 constants removed and 20 added" in folded
    assert "- Constant(" not in folded
    assert "- Identity(" in folded
    assert folded.splitlines()[-1] == whole.splitlines()[-1]


def test_the_page_folds_too(diff, tmp_path):
    def page(*more):
        diff("--html", tmp_path / "page.html", *more)
        text = (tmp_path / "page.html").read_text()
        return text, re.sub("<details>.*?</details>|</?mark>", "", text, flags=re.S)

    (folded, shown), (whole, all_shown) = page(), page("--all")
    assert folded.count("<code") == whole.count("<code")
    assert 1 <= shown.count("Relu(") <= 2
    assert "Identity" in shown.partition("<section")[2]
    assert all_shown.count("Relu(") == 20


def test_a_layer_with_other_attributes_is_no_repeat(pellucid_program, tmp_path):
    layer = "a{0} = LeakyRelu<alpha = {2}>(x{0})  b{0} = Abs(a{0})  x{1} = Sin(b{0})"
    for name, alphas in {"first": [0.1] * 20, "second": [0.2] * 15 + [0.9] + [0.2] * 4}.items():
        nodes = " ".join(layer.format(i, i + 1, alpha) for i, alpha in enumerate(alphas))
        onnx.save(make_model(nodes + " y = Tan(x20)", {"x0": normal(8)}), tmp_path / name)
    line = [pellucid_program, "diff", "first", "second"]
    text = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "lines that repeat" in text
    assert "alpha=0.9" in text
