"""Upsample and Lp pooling, and the tuned kernels that resize, pad and pool images."""

import numpy as np
import pytest
from onnx import helper

from media_checks import expect_refusal, kernels_checked, without_copies
from model_checks import LEVELS, check, floats, ints, load, make_model, normal, run_onnxruntime
from operator_checks import IMAGE, check_every_version_and_type, expect

COVERED = {"Upsample", "LpPool", "GlobalLpPool"}


def test_every_version_and_element_type():
    x = np.array([[[3.0, -4, 3]]])
    check_every_version_and_type("LpPool", {"X": x, "kernel_shape": [2]}, np.full((1, 1, 2), 5.0))
    check_every_version_and_type("GlobalLpPool", {"X": x, "p": 1}, np.full((1, 1, 1), 10.0))
    arguments = {"X": IMAGE, "scales": floats(1, 1, 1, 2), "height_scale": 1.0, "width_scale": 2.0}
    check_every_version_and_type("Upsample", arguments, IMAGE.repeat(2, 3))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = LpPool<kernel_shape = [2, 3], p = 3, pads = [1, 0, 0, 2], strides = [2, 1]>(x)",
        "y = LpPool<kernel_shape = [2, 2], dilations = [2, 1], strides = [2, 2], ceil_mode = 1>(x)",
        "y = GlobalLpPool<p = 3>(x)",
    ],
)
def test_lp_pooling_agrees_with_onnxruntime(nodes):
    feeds = {"x": normal(2, 3, 6, 7)}
    model = make_model(nodes, feeds, opset=18)
    check(model, feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_upsample_agrees_with_onnxruntime(mode):
    feeds, scales = {"x": normal(2, 3, 4, 5)}, floats(1, 1, 2.5, 3)
    model = make_model(f'y = Upsample<mode = "{mode}">(x, s)', feeds, {"s": scales}, opset=9)
    check(model, feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ("y = GlobalLpPool<p = 0>(x)", 17, "'p' must be positive"),
        ("y = Upsample<scales = [2.0]>(x)", 7, "scales must have 3 elements"),
        ("y = Upsample(x)", 9, "must be given"),
    ],
)
def test_bad_nodes_are_refused(nodes, opset, message):
    expect_refusal(nodes, {"x": normal(1, 1, 3)}, message, opset)


@pytest.mark.parametrize("nodes", ["y = Resize<{}>(x, , s)", "y = GridSample<{}>(x, grid)"])
def test_strings_are_sampled_but_not_interpolated(nodes):
    feeds = {"x": np.array([[["a", "bc"]]], object), "s": floats(1, 1, 2)}
    feeds["grid"] = floats(-0.6, -0.4, 0.4, 0.6).reshape(1, 4, 1)
    model = make_model(nodes.format('mode = "nearest"'), feeds, opset=20)
    for level in LEVELS:
        assert load(model, level).run(None, feeds)[0].tolist() == [[["a", "a", "bc", "bc"]]]
    expect_refusal(nodes.format('mode = "linear"'), feeds, "interpolated cannot be of type", 20)


def in_any_layout(rng, shape):
    """Feeds, and a node that makes `x` of them with its channels last or not."""
    order = [0, *range(2, len(shape)), 1] if rng.random() < 0.5 else list(range(len(shape)))
    view = helper.make_node("Transpose", ["t"], ["x"], perm=np.argsort(order).tolist())
    return {"t": normal(*shape).transpose(order).copy()}, view


MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
MAPPINGS += ["asymmetric", "tf_crop_and_resize"]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_is_tuned_in_either_layout(tmp_path, mode):
    rng = np.random.default_rng(len(mode))
    for _ in range(40):
        rank = rng.integers(1, 3)
        shape = (rng.integers(1, 3), rng.choice([1, 3, 21, 70]), *rng.integers(1, 20, rank))
        feeds, view = in_any_layout(rng, shape)
        feeds["t"].flat[-1] = np.inf if mode != "cubic" else 0
        sizes = [rng.choice([size, 2 * size, rng.integers(1, 40)]) for size in shape[2:]]
        constants = {"roi": np.float32(rng.random(2 * rank)), "sizes": ints(*sizes)}
        attributes = {"mode": mode, "axes": list(range(2, len(shape)))}
        attributes["coordinate_transformation_mode"] = rng.choice(MAPPINGS)
        attributes["antialias"] = int(rng.integers(2))
        print(shape, sizes, attributes)
        node = helper.make_node("Resize", ["x", "roi", "", "sizes"], ["y"], **attributes)
        model = make_model([view, node], feeds, constants, opset=19)
        assert without_copies(kernels_checked(tmp_path, model, feeds, 1e-5)) == ["resize"]


def test_resize_keeps_the_layout_between_convolutions(tmp_path):
    nodes = 'a = Conv(x, w)  b = Resize<mode = "linear">(a, , s)  y = Conv(b, w)'
    feeds, constants = {"x": normal(1, 16, 9, 9)}, {"w": normal(16, 16, 1, 1)}
    model = make_model(nodes, feeds, constants | {"s": floats(1, 1, 2, 2)})
    kernels = kernels_checked(tmp_path, model, feeds)
    assert kernels[1:4] == ["conv_pointwise", "resize", "conv_pointwise"]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_padding_and_cropping_are_copies(tmp_path, mode):
    rng = np.random.default_rng(len(mode))
    for _ in range(15):
        shape = rng.choice([6, 7, 19], rng.integers(2, 5))
        feeds, view = in_any_layout(rng, shape)
        pads = rng.integers(-2, 4, 2 * len(shape))
        node = helper.make_node("Pad", ["x", "pads"], ["y"], mode=mode)
        model = make_model([view, node], feeds, {"pads": pads}, opset=19)
        assert set(kernels_checked(tmp_path, model, feeds, 0)) == {"copy"}


def test_padding_may_reflect_more_than_once():
    y = floats(1, 2, 1, 2, 1, 2, 1)
    expect('y = Pad<mode = "reflect">(x, pads)', y, x=floats(1, 2), pads=ints(2, 3))


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_pooling_few_channels_needs_no_other_layout(tmp_path, operator):
    rng = np.random.default_rng(len(operator))
    for _ in range(25):
        rank = rng.integers(1, 3)
        feeds = {"x": normal(2, 2, *rng.integers(7, 12, rank - 1), rng.integers(32, 70))}
        feeds["x"].flat[40] = np.nan
        kernel = rng.integers(1, 5, rank)
        attributes = {"kernel_shape": kernel, "pads": rng.integers(0, np.tile(kernel, 2))}
        attributes |= {name: rng.integers(1, 3, rank) for name in ("strides", "dilations")}
        flags = ["ceil_mode"] + ["count_include_pad"] * (operator == "AveragePool")
        attributes |= {name: rng.integers(2) for name in flags}
        node = helper.make_node(
            operator, ["x"], ["y"], **{k: v.tolist() for k, v in attributes.items()}
        )
        model = make_model([node], feeds, opset=19)
        assert kernels_checked(tmp_path, model, feeds, 1e-5) == ["pool"]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scale", [0.5, 0.6, 1.5, 2.3])
def test_aligned_corners_are_those_of_the_rounded_size(mode, scale):
    x, scales = normal(1, 2, 7, 9), np.float32([1, 1, scale, scale])
    nodes = f'y = Resize<mode = "{mode}", coordinate_transformation_mode = "align_corners">(x, , s)'
    model = make_model(nodes, {"x": x}, {"s": scales})
    (expected,) = run_onnxruntime(model, {"x": x})
    np.testing.assert_allclose(expected[..., -1, -1], x[..., -1, -1], atol=1e-5)
    check(model, {"x": x}, [expected])


@pytest.mark.parametrize("opset", [18, 22])
@pytest.mark.parametrize("channels", [1, 19])
@pytest.mark.parametrize(("kernel", "stride"), [(4, 2), (7, 7), (4, 1), (6, 2)])
@pytest.mark.parametrize(
    "pool", ["MaxPool<", "LpPool<", "AveragePool<", "AveragePool<count_include_pad = 1,"]
)
def test_a_pooling_window_larger_than_its_input(pool, kernel, stride, channels, opset):
    feeds = {"x": normal(2, channels, 3, 40)}
    nodes = f"y = {pool} kernel_shape = [{kernel}, 2], strides = [{stride}, 1]>(x)"
    model = make_model(nodes, feeds, opset=opset)
    check(model, feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize("channels", [1, 19])
@pytest.mark.parametrize("width", range(38, 42))
@pytest.mark.parametrize("pads", [[0, 0], [1, 1], [2, 0], [0, 2]])
def test_a_dilated_average_counts_padding_but_not_what_ceil_mode_adds(pads, width, channels):
    x = normal(1, channels, width)
    padded = np.pad(x, [(0, 0), (0, 0), pads])
    starts = range(0, min(padded.shape[2] - 5 + 4, width + pads[0]), 4)
    expected = np.stack([padded[..., i : i + 5 : 2].mean(-1) for i in starts], -1)
    nodes = f"""y = AveragePool<kernel_shape = [3], dilations = [2], strides = [4], pads = {pads},
        ceil_mode = 1, count_include_pad = 1>(x)"""
    check(make_model(nodes, {"x": x}, opset=19), {"x": x}, [expected])


def test_pads_in_a_matrix_of_one_row():
    x, pads = normal(2, 3), np.array([[1, 0, 0, 2]])
    expect("y = Pad(x, p)", np.pad(x, [(1, 0), (0, 2)]), x=x, p=pads)
