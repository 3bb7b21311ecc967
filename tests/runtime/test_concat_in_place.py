"""The inputs of a Concat of channels are written side by side, and read where they lie."""

import numpy as np
import pytest

import pellucid
from model_checks import LEVELS, assert_same, ints, load, make_model, normal, run_traced

WIDTH = 20
CONSTANTS = {f"w{i}": normal(WIDTH, WIDTH, 1, 1, seed=i) / 4 for i in range(3)}
CONSTANTS |= {f"from{k}": normal(WIDTH, k * WIDTH, 1, 1) / 6 for k in (2, 3, 4)}
CONSTANTS |= {"to2": normal(2 * WIDTH, WIDTH, 1, 1) / 4, "full": normal(WIDTH, WIDTH, 3, 3) / 12}
CONSTANTS |= {"each": normal(WIDTH, 1, 3, 3) / 3, "each5": normal(WIDTH, 1, 5, 4) / 4}
CONSTANTS |= {"row": normal(WIDTH, WIDTH, 1, 7) / 12, "column": normal(WIDTH, WIDTH, 7, 1) / 12}
CONSTANTS |= {"bias": normal(WIDTH), "slopes": normal(WIDTH, 1, 1)}
CONSTANTS |= {"zero": ints(0), "third": ints(2), "groups": ints(2, WIDTH), "both": ints(2 * WIDTH)}
JOIN = "Concat<axis = 1>"
SAME = "pads = [1, 1, 1, 1]"
DEPTHWISE = f"Conv<group = {WIDTH}, {SAME}>"

# Each makes `j` from `a`. Then the kernels of its Concats, and the layout copies that it takes.
BLOCKS = {
    "branches": (
        f"""b = Conv(a, w1, bias)  r = Relu(b)  p = MaxPool<kernel_shape = [3, 3], {SAME}>(a)
        q = AveragePool<kernel_shape = [3, 3], {SAME}>(p)  s = Sigmoid(a)
        j = {JOIN}(r, p, q, s)""",
        ["view"],
        0,
    ),
    "ghost": (
        f"""d = {DEPTHWISE}(a, each, bias)  p = PRelu(d, slopes)
        e = Conv<group = {WIDTH}, pads = [2, 2, 2, 1]>(a, each5)  j = {JOIN}(p, a, e)""",
        ["view"],
        0,
    ),
    "gated": (
        f"g = GlobalMaxPool(a)  m = Mul(a, g)  b = Conv(m, w1)  c = Neg(b)  j = {JOIN}(c, b)",
        ["view"],
        None,
    ),
    "growing": (
        f"""b = Softmax<axis = 1>(a)  k = {JOIN}(a, b)  r = Relu(k)  c = Conv(r, from2)
        l = {JOIN}(a, b, c)  d = Conv(l, from3)  j = {JOIN}(a, b, c, d)""",
        ["copy", "view", "view"],
        None,
    ),
    "nested": (
        f"b = Conv(a, w1)  k = {JOIN}(a, b)  c = Conv(k, from2)  j = {JOIN}(c, k)",
        ["view", "view"],
        0,
    ),
    "split with a residual": (
        f"""t = Conv(a, to2)  u, v = Split<axis = 1>(t)  b = Conv(v, w1)  c = Add(b, v)
        j = {JOIN}(u, v, c)""",
        ["view"],
        0,
    ),
    "long wait": (
        "b0 = Neg(a)  "
        + "".join(f"b{i + 1} = Conv(b{i}, w1)  " for i in range(12))
        + f"j = {JOIN}(a, b12)",
        ["copy"],
        0,
    ),
    "other residual": (
        f"b = Conv(a, w1)  c = Conv(b, w2)  d = Add(c, b)  e = Abs(a)  j = {JOIN}(d, e)",
        ["copy"],
        0,
    ),
    "repeated and crossed": (
        f"""b = Conv(a, w1)  k = {JOIN}(a, b, a)  l = {JOIN}(b, a)  c = Conv(k, from3)
        d = Conv(l, from2)  j = {JOIN}(c, d, x)""",
        None,
        None,
    ),
    "overwritten afterwards": (
        f"""b = Conv(a, w1)  k = {JOIN}(a, b)  n = Neg(k)  c = Conv(n, from2)  d = Mul(c, b)
        j = {JOIN}(d, c)""",
        ["view", "view"],
        0,
    ),
    "3 x 3": (
        f"b = Conv<{SAME}>(a, full)  c = Conv<{SAME}>(b, full)  j = {JOIN}(a, c, b)",
        ["view"],
        0,
    ),
    "along lines": (
        f"""b = Conv<pads = [0, 3, 0, 3]>(a, row)  c = Conv<pads = [3, 0, 3, 0]>(b, column)
        j = {JOIN}(c, a, b)""",
        ["view"],
        0,
    ),
    "graph break": (
        f"""z = NonZero(x)  f = Cast<to = 1>(z)  n = ReduceMax<keepdims = 0>(f)  b = Conv(a, w1)
        c = Mul(b, n)  j = {JOIN}(a, b, c)""",
        None,
        None,
    ),
    "shuffle": (
        f"""b = Conv(a, w1)  k = {JOIN}(a, b)  s = Shape(k)  n = Gather(s, zero)
        p = Shape<start = 2>(k)  f = Concat<axis = 0>(n, groups, p)  g = Reshape(k, f)
        t = Transpose<perm = [0, 2, 1, 3, 4]>(g)  h = Concat<axis = 0>(n, both, p)
        r = Reshape(t, h)  u, v = Split<axis = 1>(r)  d = {DEPTHWISE}(v, each)  j = {JOIN}(u, d)""",
        ["view", "copy"],
        1,
    ),
}


def model_of(block, outputs=("y",)):
    nodes = f"a = Conv(x, w0)  {BLOCKS[block][0]}  y = Tanh(j)"
    model = make_model(nodes, {"x": normal(1, WIDTH, 1, 1)}, CONSTANTS, outputs)
    for axis in (0, 2, 3):
        model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
    return model


def assert_near(actual, expected):
    assert_same(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("block", [name for name, block in BLOCKS.items() if block[1]])
def test_inputs_are_not_copied(block, tmp_path):
    _, kernels, layout_copies = BLOCKS[block]
    _, steps = run_traced(model_of(block), {"x": normal(2, WIDTH, 9, 11)}, LEVELS[-1], tmp_path)
    joins = [step for step in steps if step["op_name"] == "Concat" and step["kernel"] != "planned"]
    assert [step["kernel"] for step in joins] == kernels
    if layout_copies is not None:
        # The input and the output take one each.
        assert sum(step["op_name"] == "LayoutCopy" for step in steps) == layout_copies + 2


@pytest.mark.parametrize("block", BLOCKS)
def test_each_shape_gives_what_a_first_run_gives(block):
    model = model_of(block)
    session = load(model, LEVELS[-1])
    for batch, height, width in [(1, 9, 11), (1, 9, 12), (3, 1, 1), (2, 24, 20), (1, 1, 5)]:
        feeds = {"x": normal(batch, WIDTH, height, width)}
        actual = session.run(None, feeds)
        assert_near(actual, pellucid.ReferenceEvaluator(model).run(None, feeds))
        np.testing.assert_array_equal(actual, load(model, LEVELS[-1]).run(None, feeds))


@pytest.mark.parametrize("block", BLOCKS)
def test_parts_can_be_requested_and_bound(block):
    names = ["a", "j", "y"]
    model = model_of(block, names)
    feeds = {"x": normal(2, WIDTH, 5, 7)}
    expected = dict(zip(names, pellucid.ReferenceEvaluator(model).run(None, feeds), strict=True))
    session = load(model, LEVELS[-1])
    for wanted in (["a"], ["y", "a"], ["j"], names):
        assert_near(session.run(wanted, feeds), [expected[name] for name in wanted])

    binding = session.io_binding()
    binding.bind_cpu_input("x", feeds["x"])
    bound = {name: np.zeros_like(value) for name, value in expected.items()}
    for name, array in bound.items():
        binding.bind_ortvalue_output(name, pellucid.OrtValue.ortvalue_from_numpy(array))
    session.run_with_iobinding(binding)
    assert_near(bound.values(), expected.values())


@pytest.mark.parametrize("block", ["3 x 3", "along lines"])
def test_tiles_that_take_the_direct_method_read_a_part(block, tmp_path):
    model = model_of(block, ["j"])
    feeds = {"x": normal(2, WIDTH, 24, 20)}
    feeds["x"][1, 3, 9, 9] = np.nan
    actual, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert sum("winograd" in step["kernel"] for step in steps) == 2
    assert_near(actual, pellucid.ReferenceEvaluator(model).run(None, feeds))


def test_parts_of_a_volume():
    nodes = f"""a = Conv(x, w)  d = Conv<group = {WIDTH}, pads = [1, 1, 1, 1, 1, 1]>(a, each)
        j = {JOIN}(a, d)  y = Tanh(j)"""
    feeds = {"x": normal(2, WIDTH, 4, 5, 9)}
    constants = {"w": normal(WIDTH, WIDTH, 1, 1, 1) / 4, "each": normal(WIDTH, 1, 3, 3, 3) / 5}
    model = make_model(nodes, feeds, constants)
    expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
    assert_near(load(model, LEVELS[-1]).run(None, feeds), expected)


@pytest.mark.parametrize(
    "ending",
    ["y = Tanh(j)", f"d = Neg(x)  k = {JOIN}(j, d)  t = Tanh(k)  y = {JOIN}(t, b)"],
)
def test_weights_that_are_overridden_may_change_the_parts(ending):
    nodes = f"a = Conv(x, w0)  b = Conv(x, w1)  c = Conv(x, w2)  j = {JOIN}(a, b, c)  {ending}"
    feeds = {"x": normal(1, WIDTH, 4, 5), "w0": CONSTANTS["w0"], "w2": CONSTANTS["w2"]}
    model = make_model(nodes, feeds, CONSTANTS)
    for declared in model.graph.input[1:]:
        declared.type.tensor_type.shape.dim[0].dim_param = declared.name
    feeds |= {"w0": normal(WIDTH - 8, WIDTH, 1, 1), "w2": normal(WIDTH + 8, WIDTH, 1, 1)}
    expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
    assert_near(load(model, LEVELS[-1]).run(None, feeds), expected)
