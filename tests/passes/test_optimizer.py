"""Fusions from end to end: which nodes share a step, and that the step computes what they did."""

import pytest
from onnx.reference import ReferenceEvaluator

from model_checks import LEVELS, assert_same, check, floats, make_model, normal, run_traced

IMAGE = {"x": normal(2, 6, 9, 7)}
# For each product: its node, its feeds, its weights, and the shape of one value for each channel.
PRODUCTS = {
    "dense": ("Conv<pads = [1, 1, 1, 1]>(x, w)", IMAGE, normal(6, 6, 3, 3) / 7, (6, 1, 1)),
    "pointwise": ("Conv(x, w)", IMAGE, normal(6, 6, 1, 1) / 2, (6, 1, 1)),
    "depthwise": (
        "Conv<group = 6, pads = [1, 1, 1, 1]>(x, w)",
        IMAGE,
        normal(6, 1, 3, 3) / 3,
        (6, 1, 1),
    ),
    "matmul": ("MatMul(x, w)", {"x": normal(2, 5, 19)}, normal(19, 19) / 4, (19,)),
    "gemm": (
        "Gemm<transB = 1>(x, w)",
        {"x": normal(5, 19)},
        normal(19, 19) / 4,
        (19,),
    ),
}
NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "three": 3, "root": 2**0.5}
NUMBERS |= {"cubic": 0.044715, "slope": 0.7978845608}
# From p to y, as exporters write them. `c` has a value for each channel.
EPILOGUES = {
    "bias": "y = Add(c, p)",
    "residual_relu": "a = Add(p, x)  y = Relu(a)",
    "bias_residual": "a = Add(c, p)  y = Add(x, a)",
    "residual_bias_tanh": "a = Add(p, x)  b = Add(a, c)  y = Tanh(b)",
    "clip": "most = Constant<value = float {0.75}>()  y = Clip(p, zero, most)",
    "open_clip": "y = Clip(p, , half)",
    "prelu": "y = PRelu(p, c)",
    "leaky_relu": "y = LeakyRelu<alpha = 1.5>(p)",
    "sigmoid": "y = Sigmoid(p)",
    "hard_sigmoid": "y = HardSigmoid<alpha = 0.4, beta = 0.3>(p)",
    "hard_swish": "y = HardSwish(p)",
    "silu": "s = Sigmoid(p)  y = Mul(p, s)",
    "gelu": "y = Gelu(p)",
    "approximate_gelu": 'y = Gelu<approximate = "tanh">(p)',
    "bias_gelu_by_erf": """a = Add(c, p)  d = Div(a, root)  e = Erf(d)  f = Add(e, one)
        g = Mul(a, f)  y = Mul(g, half)""",
    "gelu_by_tanh": """a = Pow(p, three)  b = Mul(a, cubic)  d = Add(p, b)  e = Mul(d, slope)
        f = Tanh(e)  g = Add(f, one)  h = Mul(p, half)  y = Mul(h, g)""",
}


def build(product, epilogue, more_feeds=None, outputs="y"):
    node, feeds, weights, channels = PRODUCTS[product]
    constants = {name: floats(value).reshape(()) for name, value in NUMBERS.items()}
    constants |= {"w": weights, "c": normal(*channels)}
    feeds = feeds | (more_feeds or {})
    return make_model(f"p = {node}  {epilogue}", feeds, constants, outputs, opset=20), feeds


def run_and_list_steps(model, feeds, level, folder):
    """The outputs, and the source nodes of each step that stands for any."""
    outputs, nodes = run_traced(model, feeds, level, folder)
    steps = [node["source_nodes"] for node in nodes]
    return outputs, [step for step in steps if step]


def computing_nodes(model):
    nodes = enumerate(model.graph.node)
    return [f"{node.op_type}_{index}" for index, node in nodes if node.op_type != "Constant"]


@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("product", PRODUCTS)
def test_a_product_and_its_epilogue_are_one_step(product, epilogue, tmp_path):
    model, feeds = build(product, EPILOGUES[epilogue])
    expected = ReferenceEvaluator(model).run(None, feeds)
    outputs, steps = run_and_list_steps(model, feeds, LEVELS[-1], tmp_path)
    assert_same(outputs, expected)
    assert steps == [computing_nodes(model)]

    outputs, steps = run_and_list_steps(model, feeds, LEVELS[0], tmp_path)
    assert_same(outputs, expected)
    assert all([name] in steps for name in computing_nodes(model))


@pytest.mark.parametrize("product", PRODUCTS)
def test_unusual_epilogues_are_right_whether_fused_or_not(product):
    shape = PRODUCTS[product][1]["x"].shape
    add = "a = Add(p, z)  y = Relu(a)"
    for epilogue, more_feeds, outputs in [
        (add, {"z": normal(3, *shape)}, "y"),
        (add, {"z": normal(*[1] * (len(shape) + 1))}, "y"),
        (add, {"z": normal(*shape[:-1], 1)}, "y"),
        (add, {"z": normal(*shape[1:])}, "y"),
        (add, {"z": normal(*shape)}, "pay"),
        ("y = Add(p, half)", {}, "y"),
        ("y = Add(p, p)", {}, "y"),
        ("y = Clip(p, one, zero)", {}, "y"),
        ("y = PRelu(p, x)", {}, "y"),
        ("y = Clip(p, z)", {"z": normal()}, "y"),
        ("a = Add(p, c)  y = PRelu(a, c)", {"c": normal(*PRODUCTS[product][3], seed=1)}, "y"),
        ("y = Relu(p)", {"w": -PRODUCTS[product][2]}, "y"),
    ]:
        print(epilogue, {name: value.shape for name, value in more_feeds.items()})
        model, feeds = build(product, epilogue, more_feeds, outputs)
        check(model, feeds, ReferenceEvaluator(model).run(None, feeds))


@pytest.mark.parametrize("factors", ["alpha = 0.5", "beta = 2.0", "alpha = -1.0, beta = 0.0"])
def test_a_scaled_gemm_does_not_scale_its_epilogue(factors):
    feeds = {"x": normal(5, 19)}
    nodes = f"p = Gemm<{factors}>(x, w, c)  a = Add(p, x)  y = Relu(a)"
    model = make_model(nodes, feeds, {"w": normal(19, 19) / 4, "c": normal(19)})
    check(model, feeds, ReferenceEvaluator(model).run(None, feeds))


def test_batch_norm_is_named_in_the_step_of_its_conv(tmp_path):
    scale, shift, mean, root = normal(4, 6)
    nodes = "p = Conv(x, w)  n = BatchNormalization(p, s, b, m, v)  y = Relu(n)"
    constants = {"w": normal(6, 6, 1, 1), "s": scale, "b": shift, "m": mean, "v": root**2 + 1}
    model = make_model(nodes, IMAGE, constants)
    outputs, steps = run_and_list_steps(model, IMAGE, LEVELS[-1], tmp_path)
    assert_same(outputs, ReferenceEvaluator(model).run(None, IMAGE))
    assert steps == [computing_nodes(model)]
