"""ImageScaler, an experimental operator of early ONNX that onnxruntime still runs."""

import numpy as np
import pytest

from dialect_checks import check_translated, load
from model_checks import assert_same, floats, make_model, normal, run_onnxruntime
from pellucid import errors

BIAS = "bias = [1.0, -2.0, 0.5]"


@pytest.mark.parametrize("opset", [7, 9, 17])
@pytest.mark.parametrize("attributes", [BIAS, f"scale = 0.25, {BIAS}"])
def test_an_image_is_scaled_and_then_shifted(attributes, opset, tmp_path):
    nodes, feeds = f"y = ImageScaler<{attributes}>(x)", {"x": normal(2, 3, 3, 3)}
    expected = run_onnxruntime(make_model(nodes, feeds, opset=8), feeds)
    check_translated(make_model(nodes, feeds, opset=opset), feeds, expected, tmp_path)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_other_types_and_no_bias(dtype):
    x = normal(1, 3, 2, 2).astype(dtype)
    model = make_model("y = ImageScaler<scale = 0.5>(x)", {"x": x}, opset=8)
    assert_same(load(model).run(None, {"x": x}), [x / 2], 0, 0)


def test_further_axes_follow_the_channels():
    x = normal(1, 3, 3, 3, 3)
    model = make_model(f"y = ImageScaler<{BIAS}>(x)", {"x": x}, opset=8)
    assert_same(load(model).run(None, {"x": x}), [x + floats(1, -2, 0.5).reshape(3, 1, 1, 1)])


def test_an_input_of_unknown_rank_is_taken_for_an_image():
    feeds = {"x": normal(1, 3, 3, 3)}
    model = make_model(f"y = ImageScaler<{BIAS}>(x)", feeds, opset=8)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert_same(load(model).run(None, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("shape", "opset", "cause"),
    [
        ((1, 1, 2, 2), 8, "'bias' has 3 values"),
        ((3, 3, 3), 8, "at least 4 axes"),
        ((1, 3, 2, 2), 6, "opset 7"),
    ],
)
def test_a_node_that_cannot_run_is_named(shape, opset, cause):
    model = make_model(f"y = ImageScaler<{BIAS}>(x)", {"x": normal(*shape)}, opset=opset)
    with pytest.raises(errors.InvalidGraph, match=rf"\(ImageScaler\): .*{cause}"):
        load(model)
