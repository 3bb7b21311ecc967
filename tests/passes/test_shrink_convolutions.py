"""A 1 x 1 convolution runs on the side of a pooling or a Resize that has fewer pixels."""

import numpy as np
import onnx
import pytest

import pellucid
from model_checks import assert_same, floats, ints, make_model, normal

CONSTANTS = {"w": normal(24, 32, 1, 1) / 4, "wide": normal(24, 70, 1, 1) / 6, "b": normal(24)}
CONSTANTS |= {"w3": normal(24, 32, 3, 3) / 16, "counting": np.ones((24, 32, 1, 1), np.float32)}
CONSTANTS |= {"infinite": np.where(normal(24, 32, 1, 1) > 2, np.inf, 0.3).astype(np.float32)}
CONSTANTS |= {"twice": floats(1, 1, 2, 2), "thrice": floats(1, 1, 3, 3)}
CONSTANTS |= {"halved": floats(1, 1, 0.5, 0.5), "deeper": floats(1, 2, 2, 2)}
CONSTANTS |= {"sizes": ints(2, 32, 12, 12), "region": floats(0, 0, -1, -1, 1, 1, 2, 2)}
CONSTANTS |= {"w64": normal(24, 64, 1, 1) / 6, "zero": ints(0), "six": ints(6), "one": ints(1)}
POOL = "AveragePool<kernel_shape = [2, 2], strides = [2, 2]>"
PADDED_POOL = (
    "AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], "
    "count_include_pad = 1>"
)
LINEAR = 'Resize<mode = "linear">'
CROP = 'Resize<coordinate_transformation_mode = "tf_crop_and_resize", extrapolation_value = 3.0>'

MOVED = {
    f"c = Conv(x, w, b)  y = {POOL}(c)": "AveragePool Conv",
    f"c = Conv(x, w)  y = {PADDED_POOL}(c)": "AveragePool Conv",
    "c = Conv(x, w, b)  y = GlobalAveragePool(c)": "GlobalAveragePool Conv",
    "r = Resize(x, , twice)  y = Conv(r, counting, b)": "Conv Resize",
    f"r = {LINEAR}(x, , , sizes)  y = Conv(r, w, b)": "Conv Resize Add",
    'r = Resize<mode = "cubic">(x, , thrice)  y = Conv(r, w)': "Conv Resize",
    f"r = {LINEAR}(x, , twice)  j = Concat<axis = 1>(r, skip, skip)  y = Conv(j, wide, b)": (
        "Conv Resize Concat Conv Add"
    ),
    f"""r = Resize(x, , twice)  s = {LINEAR}(x, , , sizes)  t = Slice(skip, zero, six, one)
        j = Concat<axis = -3>(r, t, s)  y = Conv(j, wide, b)""": (
        "Slice Conv Resize Conv Resize Add Conv Add"
    ),
}


def feeds_of():
    return {"x": normal(2, 32, 6, 6), "skip": normal(2, 19, 12, 12)}


def operators(model, folder):
    path = folder / "saved.onnx"
    level = pellucid.GraphOptimizationLevel.ORT_ENABLE_BASIC
    pellucid.optimize_model(model.SerializeToString(), path, level=level)
    nodes = onnx.load(path).graph.node
    assert len({node.name for node in nodes}) == len(nodes)
    return " ".join(node.op_type for node in nodes)


def assert_as_written(model, feeds):
    expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
    assert_same(pellucid.InferenceSession(model).run(None, feeds), expected)


@pytest.mark.parametrize("nodes", MOVED)
def test_the_convolution_moves_to_fewer_pixels(nodes, tmp_path):
    feeds = feeds_of()
    model = make_model(nodes, feeds, CONSTANTS)
    assert operators(model, tmp_path) == MOVED[nodes]
    assert_as_written(model, feeds)
    feeds["x"][0, 3, 0, :2] = np.inf, -np.inf
    feeds["x"][0, 5, 5, 5] = np.nan
    feeds["x"][1, 7, 3, 3] = np.inf
    assert_as_written(model, feeds)


def test_zeros_give_exactly_the_bias():
    feeds = {"x": np.zeros((1, 32, 5, 7), np.float32)}
    model = make_model(f"r = {LINEAR}(x, , thrice)  y = Conv(r, w, b)", feeds, CONSTANTS)
    (y,) = pellucid.InferenceSession(model).run(None, feeds)
    assert (y == CONSTANTS["b"].reshape(24, 1, 1)).all()


@pytest.mark.parametrize(
    "nodes",
    [
        f"c = Conv(x, w3, b)  y = {POOL}(c)",
        f"c = Conv(x, w, b)  y = {PADDED_POOL}(c)",
        f"c = Conv<pads = [1, 1, 1, 1]>(x, w, b)  y = {POOL}(c)",
        f"c = Conv(x, counting)  y = {POOL}(c)",
        f"c = Conv(x, infinite)  y = {POOL}(c)",
        f"c = Conv(x, w)  p = {POOL}(c)  y = Floor(p)",
        "c = Conv(x, w)  p = GlobalAveragePool(c)  y = Mul(c, p)",
        "r = Resize(x, , halved)  y = Conv(r, w)",
        "r = Resize(x, , deeper)  y = Conv(r, w64)",
        f"r = {LINEAR}(x, , thrice)  y = Conv(r, counting)",
        f"r = {CROP}(x, region, twice)  y = Conv(r, w)",
        "r = Resize(x, , twice)  c = Conv(r, w)  y = Concat<axis = 1>(c, r)",
    ],
)
def test_an_order_that_matters_is_kept(nodes, tmp_path):
    feeds = feeds_of()
    model = make_model(nodes, feeds, CONSTANTS)
    assert operators(model, tmp_path) == " ".join(node.op_type for node in model.graph.node)
    assert_as_written(model, feeds)


def test_parts_of_different_sizes_are_refused_and_not_broadcast():
    feeds = feeds_of()
    nodes = "r = Resize(x, , twice)  j = Concat<axis = 1>(r, skip, skip)  y = Conv(j, wide)"
    model = make_model(nodes, feeds, CONSTANTS)
    model.graph.input[1].type.tensor_type.shape.dim[2].dim_param = "height"
    with pytest.raises(pellucid.errors.RuntimeException, match="sizes off the joined axis differ"):
        pellucid.InferenceSession(model).run(None, feeds | {"skip": normal(2, 19, 1, 12)})
