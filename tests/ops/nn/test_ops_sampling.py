"""GridSample and AffineGrid."""

import itertools

import numpy as np
import pytest

from media_checks import expect_refusal
from model_checks import LEVELS, check, ints, load, make_model, normal, run_onnxruntime
from operator_checks import IMAGE, check_every_version_and_type, expect

COVERED = {"GridSample", "AffineGrid"}

MODES = ["nearest", "linear", "cubic"]
PADDINGS = ["zeros", "border", "reflection"]


def test_every_version_and_element_type():
    corners = np.float32([[[[-1, -1], [1, -1], [1, 1], [3, 0]]]])
    arguments = {"X": IMAGE, "grid": corners, "align_corners": 1}
    check_every_version_and_type("GridSample", arguments, np.array([[[[3.0, 1, 2, 0]]]]))
    theta = np.array([[[2.0, 0, 1], [0, 4, 3]]])
    grid = np.array([[[[0.0, 3], [2, 3]]]])
    check_every_version_and_type("AffineGrid", [theta, ints(1, 1, 1, 2)], grid)


def grid_sample(mode, padding="zeros", aligned=0):
    attributes = f'mode = "{mode}", padding_mode = "{padding}", align_corners = {aligned}'
    return f"y = GridSample<{attributes}>(x, grid)"


@pytest.mark.parametrize(("mode", "padding"), list(itertools.product(MODES, PADDINGS)))
def test_grid_sample_agrees_with_onnxruntime(mode, padding):
    shapes = [((2, 3, 5, 4), (2, 19, 17, 2)), ((1, 2, 3, 4, 5), (1, 2, 3, 4, 3))]
    for (x, grid), aligned in itertools.product(shapes[: 1 + (mode != "cubic")], (0, 1)):
        feeds = {"x": normal(*x), "grid": normal(*grid) * 1.5}
        model = make_model(grid_sample(mode, padding, aligned), feeds, opset=20)
        check(model, feeds, run_onnxruntime(model, feeds), atol=2e-5)


@pytest.mark.parametrize("mode", MODES)
def test_a_grid_of_any_rank_samples_each_axis_by_itself(mode):
    def sample(x, grid):
        feeds = {"x": x[None, None], "grid": grid.reshape(1, -1, *[1] * (x.ndim - 1), x.ndim)}
        model = make_model(grid_sample(mode, "reflection"), feeds, opset=20)
        return load(model, LEVELS[0]).run(None, feeds)[0].ravel()

    lines, grid = [normal(size) for size in (2, 3, 4, 5)], normal(9, 4)
    expected = np.prod([sample(line, grid[:, 3 - i].copy()) for i, line in enumerate(lines)], 0)
    actual = sample(np.einsum("i,j,k,l->ijkl", *lines), grid)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_coordinates_that_are_not_finite():
    x, grid = np.float32([[[1, 2]]]), np.float32([[[np.inf], [-1e30], [np.nan]]])
    expect(grid_sample("linear", "border"), np.float32([[[2, 1, np.nan]]]), 20, x=x, grid=grid)
    expect(grid_sample("nearest"), np.float32([[[0, 0, 0]]]), 20, x=x, grid=grid)


def test_the_nearest_element_is_not_rounded():
    x, grid = ints(2**60 + 1, 3)[None, None], np.float32([[[-0.9]]])
    expect(grid_sample("nearest"), x[..., :1], 20, x=x, grid=grid)


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (3, 1, 2, 5, 3)])
def test_affine_grid_agrees_with_onnxruntime(aligned, size):
    feeds = {"theta": normal(size[0], len(size) - 2, len(size) - 1), "size": ints(*size)}
    model = make_model(f"y = AffineGrid<align_corners = {aligned}>(theta, size)", feeds, opset=20)
    check(model, feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = GridSample(x, x)", "numbers of spatial axes and of coordinates differ: 2 and 3"),
        ("y = GridSample(x, theta)", "the grid must have rank 4"),
        ('y = GridSample<mode = "area">(x, x)', "unknown value 'area'"),
        ("y = AffineGrid(theta, size)", "theta must hold matrices of 2 by 3"),
    ],
)
def test_bad_nodes_are_refused(nodes, message):
    feeds = {"x": normal(1, 1, 3, 3), "theta": normal(1, 3, 4), "size": ints(1, 1, 2, 2)}
    expect_refusal(nodes, feeds, message, 20)
