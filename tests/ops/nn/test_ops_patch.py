"""Col2Im, MaxUnpool and DeformConv."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from media_checks import expect_refusal
from model_checks import check, ints, make_model, normal, run_onnxruntime
from operator_checks import IMAGE, A, check_every_version_and_type, expect

COVERED = {"Col2Im", "MaxUnpool", "DeformConv"}


def test_every_version_and_element_type():
    image = np.array([[[[3.0, 6, 7, 7, 6, 2]]]])
    check_every_version_and_type("Col2Im", [A[None], ints(1, 6), ints(1, 3)], image)

    arguments = {"X": A[:1, None, :2], "I": ints(1, 2)[None, None]}
    arguments |= {"kernel_shape": [2], "strides": [2]}
    check_every_version_and_type("MaxUnpool", arguments, np.array([[[0.0, 3, 1, 0]]]))

    # Each pixel reads halfway to the one on its right.
    offsets = np.concatenate([0 * IMAGE, 0 * IMAGE + 0.5], 1)
    expected = IMAGE + np.pad(IMAGE[..., 1:], [(0, 0)] * 3 + [(0, 1)])
    check_every_version_and_type("DeformConv", [IMAGE, np.full((1,) * 4, 2.0), offsets], expected)


@pytest.mark.parametrize(
    ("attributes", "image", "block", "blocks"),
    [
        ("strides = [2, 1], pads = [1, 0, 2, 1], dilations = [1, 2]", (5, 6), (3, 2), 15),
        ("strides = [1, 2, 3]", (3, 4, 5), (2, 1, 2), 8),
    ],
)
def test_col2im_agrees_with_the_reference_of_onnx(attributes, image, block, blocks):
    feeds = {"x": normal(2, 3 * np.prod(block), blocks), "i": ints(*image), "b": ints(*block)}
    model = make_model(f"y = Col2Im<{attributes}>(x, i, b)", feeds, opset=18)
    check(model, feeds, ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("shape", [(2, 3, 7), (2, 3, 4, 6), (2, 3, 5, 7), (1, 2, 3, 4, 5)])
def test_unpooling_puts_each_maximum_back(shape):
    twos = [2] * (len(shape) - 2)
    window = f"<kernel_shape = {twos}, strides = {twos}>"
    nodes = f"p, i = MaxPool{window}(x)  s = Shape(x)  y = MaxUnpool{window}(p, i, s)"
    feeds = {"x": normal(*shape)}
    (maxima,) = run_onnxruntime(make_model(nodes, feeds, outputs="p"), feeds)
    expect(nodes, feeds["x"] * np.isin(feeds["x"], maxima), **feeds)


def test_deform_conv_agrees_with_the_reference_of_onnx():
    feeds = {"x": normal(2, 4, 4, 5), "w": normal(4, 2, 2, 3), "o": normal(2, 24, 2, 3) * 2}
    feeds |= {"b": normal(4), "m": normal(2, 12, 2, 3)}
    attributes = "group = 2, offset_group = 2, strides = [2, 1], pads = [1, 1, 0, 1]"
    nodes = f"y = DeformConv<{attributes}, dilations = [1, 2]>(x, w, o, b, m)"
    model = make_model(nodes, feeds, opset=19)
    check(model, feeds, ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("sizes", [(200,), (3, 4, 5)])
def test_whole_offsets_shift_a_plain_convolution(sizes):
    rank = len(sizes)
    x, w = normal(2, 3, *sizes), normal(2, 3, *[2] * rank)
    offsets = np.zeros((2, 2**rank, rank, *(size - 1 for size in sizes)), np.float32)
    offsets[:, :, 0] = 1
    shifted = np.concatenate([x[:, :, 1:], 0 * x[:, :, :1]], 2)
    feeds = {"x": shifted, "w": w}
    (expected,) = run_onnxruntime(make_model("y = Conv(x, w)", feeds), feeds)
    offsets = offsets.reshape(2, -1, *offsets.shape[3:])
    expect("y = DeformConv(x, w, o)", expected, 19, x=x, w=w, o=offsets)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Col2Im(x, five, two)", "blocks in the input and in the image differ: 2 and 4"),
        ("y = Col2Im(x, three, two)", "1 rows do not divide into blocks of 2"),
        ("y = MaxUnpool<kernel_shape = [2]>(x, i)", r"index 9 is out of range for shape \[1, 1, 3"),
        ("y = MaxUnpool<kernel_shape = [2]>(x, i, two)", "ranks of the input and of output_shape"),
        ("y = DeformConv(x, x, x)", r"the offsets must have shape \[1, 2, 1\]"),
        ("y = DeformConv<offset_group = 2>(x, x, x)", "do not divide into 2 groups of offsets"),
    ],
)
def test_bad_nodes_are_refused(nodes, message):
    feeds = {"x": normal(1, 1, 2), "i": ints(0, 9)[None, None]}
    expect_refusal(nodes, feeds | {"two": ints(2), "three": ints(3), "five": ints(5)}, message, 19)
