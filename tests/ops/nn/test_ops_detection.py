"""RoiAlign, MaxRoiPool and NonMaxSuppression."""

import itertools

import numpy as np
import pytest

from media_checks import expect_refusal
from model_checks import check, floats, ints, make_model, normal, run_onnxruntime
from operator_checks import IMAGE, check_every_version_and_type, expect

COVERED = {"RoiAlign", "MaxRoiPool", "NonMaxSuppression"}


def test_every_version_and_element_type():
    arguments = {"X": IMAGE, "rois": np.array([[0.0, 0, 1, 1]]), "batch_indices": ints(0)}
    arguments["coordinate_transformation_mode"] = "output_half_pixel"
    check_every_version_and_type("RoiAlign", arguments, np.full((1,) * 4, 2.75))

    arguments = {"X": IMAGE, "rois": np.array([[0.0, 0, 0, 3, 1]]), "pooled_shape": [1, 2]}
    check_every_version_and_type("MaxRoiPool", arguments, np.array([[[[5.0, 4]]]]))

    boxes = np.array([[[0.0, 0, 2, 2], [1, 1, 3, 3], [4, 4, 5, 5]]])
    arguments = [boxes, np.array([[[1.0, 3, 2]]]), ints(9)]
    check_every_version_and_type("NonMaxSuppression", arguments, np.int64([[0, 0, 1], [0, 0, 2]]))


def regions(count, seed=0):
    """Some are tiny, and some reach beyond an image of 20 by 20."""
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-6, 22, (count, 2))
    return np.float32(np.hstack([corners, corners + rng.exponential(8, (count, 2))]))


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align_agrees_with_onnxruntime(mode):
    feeds = {"x": normal(2, 3, 9, 11), "r": regions(40), "i": np.arange(40) % 2}
    feeds["r"][0] = -300, -41, 500, 203
    for samples, opset in itertools.product((0, 1, 3), (10, 16)):
        attributes = f'mode = "{mode}", sampling_ratio = {samples}, spatial_scale = 0.5'
        nodes = f"y = RoiAlign<{attributes}, output_height = 2, output_width = 3>(x, r, i)"
        model = make_model(nodes, feeds, opset=opset)
        check(model, feeds, run_onnxruntime(model, feeds))


def test_a_huge_region_is_mostly_zeros_and_takes_no_longer():
    r = np.float32([[-1e30, -1e30, 1e30, 1e30], [0, 0, 1e9, 1e9], [0, 0, np.nan, 1]])
    y = floats(0, 0, np.nan).reshape(3, 1, 1, 1)
    expect("y = RoiAlign(x, r, i)", y, x=normal(1, 1, 4, 4), r=r, i=ints(0, 0, 0))


def test_max_roi_pool_agrees_with_onnxruntime():
    r = np.hstack([np.arange(40)[:, None] % 2, regions(40)]).astype(np.float32)
    feeds = {"x": normal(2, 3, 9, 11), "r": r}
    model = make_model("y = MaxRoiPool<pooled_shape = [2, 4], spatial_scale = 0.5>(x, r)", feeds)
    check(model, feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize(("most", "overlap", "score"), [(7, 0.3, -9), (99, 0, 0), (0, 1, 0)])
def test_suppression_agrees_with_onnxruntime(centred, most, overlap, score):
    # Rounded scores tie with each other and with the threshold.
    feeds = {"b": np.abs(regions(120)).reshape(2, 60, 4), "s": normal(2, 3, 60).round(1)}
    constants = {"m": ints(most), "o": floats(overlap), "t": floats(score)}
    nodes = f"k = NonMaxSuppression<center_point_box = {centred}>(b, s, m, o, t)  y = Neg(k)"
    model = make_model(nodes, feeds, constants)
    check(model, feeds, run_onnxruntime(model, feeds))


def test_no_boxes_and_scores_that_are_nan_select_nothing():
    for count in (0, 2):
        feeds = {"b": normal(1, count, 4), "s": np.full((1, 1, count), np.nan, np.float32)}
        expect("y = NonMaxSuppression(b, s, m)", np.zeros((0, 3), np.int64), m=ints(5), **feeds)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = RoiAlign(x, r, one)", "a region is in image 1 of a batch of 1"),
        ("y = RoiAlign<output_height = 0>(x, r, one)", "two positive sizes"),
        ("y = RoiAlign<sampling_ratio = 99999>(x, r, one)", "must be at most 1024"),
        ("y = MaxRoiPool<pooled_shape = [1, 1]>(x, r)", "must have 5 numbers, but has 4"),
        ("y = NonMaxSuppression(b, b)", "numbers of boxes and of scores differ: 2 and 4"),
        ("y = NonMaxSuppression(b, s, one, two)", "iou_threshold must lie between 0 and 1"),
    ],
)
def test_bad_nodes_are_refused(nodes, message):
    feeds = {"x": normal(1, 1, 3, 3), "r": normal(1, 4), "b": normal(1, 2, 4), "s": normal(1, 1, 2)}
    expect_refusal(nodes, feeds | {"one": ints(1), "two": floats(2)}, message)
