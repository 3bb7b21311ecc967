"""A session frees a weight once it is packed, and has it back for whatever needs it later."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import pellucid
from model_checks import assert_same, load, make_model, normal, run_onnxruntime
from resident_memory import NEW_LENGTH, resident_rise

# The nodes, the shape of x, and that of w. No size is a whole number of vectors.
PRODUCTS = {
    "matmul": ("y = MatMul(x, w)", (3, 203), (203, 301)),
    "batched": ("y = MatMul(x, w)", (3, 5, 101), (3, 101, 99)),
    "transposed": ("y = Gemm<transB = 1>(x, w)", (3, 203), (301, 203)),
    "grouped": ("y = Conv<group = 3>(x, w)", (1, 111, 6, 5), (63, 37, 5, 3)),
    "phases": ("y = ConvTranspose<strides = [2, 3]>(x, w)", (1, 61, 4, 5), (61, 37, 3, 4)),
    "reshaped too": (
        "s = Shape(x)  v = Reshape(w, s)  t = MatMul(x, w)  y = MatMul(t, v)",
        (203, 203),
        (203, 203),
    ),
    "also added": ("t = MatMul(x, w)  y = Add(t, w)", (203, 203), (203, 203)),
    "on both sides": ("t = MatMul(x, w)  y = MatMul(w, t)", (203, 203), (203, 203)),
}


def warm_session(nodes, input_shape, weight_shape):
    feeds, weight = {"x": normal(*input_shape, seed=1)}, normal(*weight_shape) / 16
    model = make_model(nodes, feeds, {"w": weight})
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session = pellucid.InferenceSession(model.SerializeToString())
    assert_same(session.run(None, feeds), run_onnxruntime(model, feeds), atol=1e-4)
    return session, model, feeds, weight


@pytest.mark.parametrize("product", PRODUCTS)
def test_a_weight_asked_for_after_a_run_is_the_models(product):
    session, _, feeds, weight = warm_session(*PRODUCTS[product])
    np.testing.assert_array_equal(session.run(["w"], feeds)[0], weight)


@pytest.mark.parametrize("product", PRODUCTS)
def test_a_session_pickled_after_a_run_has_its_weights(product):
    session, _, feeds, _ = warm_session(*PRODUCTS[product])
    copy = pickle.loads(pickle.dumps(session))
    np.testing.assert_array_equal(copy.run(None, feeds)[0], session.run(None, feeds)[0])


def test_plans_that_pack_a_weight_in_other_ways_start_from_the_models():
    # The direct method for one pixel, then each of Winograd's.
    session, model, _, _ = warm_session("y = Conv(x, w)", (1, 96, 3, 3), (96, 96, 3, 3))

    def compare(side):
        feeds = {"x": normal(1, 96, side, side)}
        assert_same(session.run(None, feeds), run_onnxruntime(model, feeds), atol=1e-4)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(compare, [34, 8, 3, 4, 6, 18]))


BRANCH = """If<then_branch = a () => (r) { r = MatMul(%s, w) },
               else_branch = b () => (r) { r = Neg(x) }>(c)"""


@pytest.mark.parametrize("overridable", [False, True])
@pytest.mark.parametrize(
    "nodes", [f"t = MatMul(x, w)  y = {BRANCH % 't'}", f"t = {BRANCH % 'x'}  y = MatMul(t, w)"]
)
def test_a_branch_shares_a_weight_with_the_graph_around_it(nodes, overridable):
    feeds, weight = {"x": normal(3, 203), "c": np.array(True)}, normal(203, 203) / 16
    model = make_model(nodes, feeds | ({"w": weight} if overridable else {}), {"w": weight})
    session = pellucid.InferenceSession(model.SerializeToString())
    for _ in range(2):
        assert_same(session.run(None, feeds), [feeds["x"] @ weight @ weight], atol=1e-4)


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_a_loop_has_its_own_weight_after_packing_it(level):
    # Without iterations, the shape of the stacked output is inferred from the body and its weight.
    nodes = """y = Loop<body = b (int64 i, bool c) => (bool d, r) {
        d = Identity(c)  v = Identity(w)  r = MatMul(x, v) }>(n, "")"""
    x, weight = normal(3, 203), normal(203, 101) / 16
    model = make_model(nodes, {"x": x, "n": np.array(2)})
    body = model.graph.node[0].attribute[0].g
    body.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    session = load(model, getattr(pellucid.GraphOptimizationLevel, level))
    for count in [2, 0, 1]:
        expected = np.broadcast_to(x @ weight, (count, 3, 101))
        assert_same(session.run(None, {"x": x, "n": np.array(count)}), [expected], atol=1e-4)
    copy = pickle.loads(pickle.dumps(session))
    assert_same(copy.run(None, {"x": x, "n": np.array(1)}), [expected], atol=1e-4)


@pytest.mark.parametrize("as_nodes", [False, True], ids=["initializers", "Constant nodes"])
@pytest.mark.parametrize("count", [1, 64])
def test_weights_are_in_memory_once(tmp_path, count, as_nodes):
    weights = {f"w{i}": normal(4096, 4096 // count, seed=i) for i in range(count)}
    nodes = "  ".join(f"y{name} = MatMul(x, {name})" for name in weights)
    nodes += f"  y = Concat<axis = 1>({', '.join(f'y{name}' for name in weights)})"
    model = make_model(nodes, {"x": normal(1, 4096)}, weights)
    if as_nodes:
        for tensor in model.graph.initializer:
            constant = onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
            model.graph.node.insert(0, constant)
        model.graph.ClearField("initializer")
    total = sum(weight.nbytes for weight in weights.values())
    assert total <= resident_rise(model, {"x": normal(1, 4096)}, tmp_path) < 1.5 * total


@pytest.mark.parametrize(
    ("dtype", "nodes"),
    [
        (
            np.int8,
            """q = QuantizeLinear(x, s, u)  a = DequantizeLinear(q, s, u)
               b = DequantizeLinear(w, s)  y = MatMul(a, b)""",
        ),
        (np.float16, "b = Cast<to = 1>(w)  y = MatMul(x, b)"),
        (np.float16, "c = Cast<to = 1>(w)  b = Transpose(c)  y = MatMul(x, b)"),
    ],
)
def test_a_new_length_unpacks_no_weight(tmp_path, dtype, nodes):
    feeds, weight = {"x": normal(3, 4096)}, (9 * normal(4096, 4096)).astype(dtype)
    model = make_model(nodes, feeds, {"w": weight, "s": np.float32(0.1), "u": np.uint8(128)})
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    assert resident_rise(model, feeds, tmp_path, NEW_LENGTH) < weight.nbytes / 2


def test_a_profile_counts_weights_as_packed():
    feeds = {"x": normal(1, 512)}
    weight = normal(512, 1024).astype(np.float16).astype(np.float32)
    model = make_model("y = MatMul(x, w)", feeds, {"w": weight})
    node = pellucid.profile(model, feeds).to_dataframe().iloc[0]
    assert weight.nbytes / 2 <= node["bytes"] < weight.nbytes * 0.6
