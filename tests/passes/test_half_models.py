"""Models in float16 and bfloat16 compute in float32, and keep their halves where that shows."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import pellucid
from model_checks import LEVELS, assert_same, check, floats, load, make_model, normal, run_traced

F16 = np.float16


def optimized(model, folder, **options):
    path = folder / "saved.onnx"
    pellucid.optimize_model(model.SerializeToString(), path, **options)
    return onnx.load(path)


def operators(graph):
    names = []
    for node in graph.node:
        names.append(node.op_type.split("_")[0])
        names += [name for each in node.attribute for name in operators(each.g)]
    return names


def declared(model, feeds):
    """The model with the types of its outputs, which the checker wants."""
    results = load(model, LEVELS[0]).run(None, feeds)
    for output, result in zip(model.graph.output, results, strict=True):
        number = helper.np_dtype_to_tensor_dtype(result.dtype)
        output.CopyFrom(helper.make_tensor_value_info(output.name, number, result.shape))
    return model


def saved_twice(model, feeds, folder):
    """The optimized model, which is valid, computes the same, and has nothing left to rewrite."""
    saved = optimized(declared(model, feeds), folder)
    onnx.checker.check_model(saved, full_check=True)
    assert optimized(saved, folder).SerializeToString() == saved.SerializeToString()
    assert_same(*(load(m, LEVELS[-1]).run(None, feeds) for m in (saved, model)), 0, 0)
    return saved


POSITIVE = normal(4) ** 2 + 1
NETWORKS = {
    "convolution": (
        """p = Pad(x, pads)  c = Conv(p, w)  n = BatchNormalization(c, s, b, b, s)  r = Relu(n)
        g = GlobalAveragePool(r)  y = Flatten(g)""",
        normal(1, 4, 5, 5),
        {"w": normal(4, 4, 3, 3), "s": POSITIVE, "b": normal(4), "pads": [0, 0, 1, 1] * 2},
    ),
    "attention": (
        """e = Gather(table, ids)  a = Add(x, e)  k = Transpose<perm = [0, 1, 3, 2]>(a)
        p = MatMul(a, k)  two = Constant<value = float {2}>()  like = CastLike(two, p)
        d = Div(p, like)  w = Softmax(d)  v = MatMul(w, a)  y = LayerNormalization(v, s)""",
        normal(1, 2, 3, 4),
        {"table": normal(9, 4), "ids": [7, 0, 2], "s": POSITIVE},
    ),
    "branches": (
        """n = Neg(x)  u = RandomUniform<shape = [1]>()  c = LessOrEqual(u, u)
        t = If<then_branch = a () => (r) { p = MatMul(n, w)  r = Relu(p) },
               else_branch = b () => (r) { r = MatMul(x, w) }>(c)
        y = Tanh(t)""",
        normal(3, 4),
        {"w": normal(4, 4)},
    ),
    "loop": (
        """last, all = Loop<body = a (int64 i, bool go, TYPE[3, 4] h) => (on, next, each) {
            on = Identity(go)  p = MatMul(h, w)  next = Tanh(p)  each = Add(next, x) }>(count, , x)
        y = Add(all, last)""",
        normal(3, 4),
        {"w": normal(4, 4), "count": 3},
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("half", [F16, ml_dtypes.bfloat16])
def test_a_half_model_is_its_float32_twin_between_two_casts(name, half, tmp_path):
    nodes, x, constants = NETWORKS[name]

    def build(dtype):
        def typed(value):
            is_real = np.asarray(value).dtype.kind == "f"
            return value.astype(half).astype(dtype) if is_real else value

        feeds = {"x": typed(x)}
        text = nodes.replace("TYPE", np.dtype(dtype).name.removesuffix("32"))
        weights = {key: typed(value) for key, value in constants.items()}
        return make_model(text, feeds, weights, opset=22), feeds

    (narrow, feeds), (wide, wide_feeds) = build(half), build(np.float32)
    (expected,) = load(wide, LEVELS[-1]).run(None, wide_feeds)
    assert_same(load(narrow, LEVELS[-1]).run(None, feeds), [expected.astype(half)], 0, 0)
    saved = saved_twice(narrow, feeds, tmp_path)
    steps = operators(saved.graph)
    assert steps.count("Cast") == 2
    assert [step for step in steps if step != "Cast"] == operators(optimized(wide, tmp_path).graph)
    assert all(numpy_helper.to_array(each).dtype != half for each in saved.graph.initializer)


def test_half_arithmetic_is_rounded_at_the_models_own_casts_alone(tmp_path):
    x = floats(1 + 2**-20, 300, 7e4)
    nodes = "h = Cast<to = 10>(x)  m = Mul(h, h)  d = Div(m, h)  y = Cast<to = 1>(d)"
    model = make_model(nodes, {"x": x})
    saved_twice(model, {"x": x}, tmp_path)
    outputs, steps = run_traced(model, {"x": x}, LEVELS[-1], tmp_path)
    assert_same(outputs, [floats(1, 300, np.nan)], 0, 0)
    assert [step["kernel"] for step in steps] == ["elementwise"]
    kept = optimized(model, tmp_path, disabled_passes=["widen_halves"])
    assert_same(load(kept, LEVELS[0]).run(None, {"x": x}), [floats(1, np.inf, np.nan)], 0, 0)


def test_masked_attention_in_halves_is_one_step(tmp_path):
    nodes = """p = MatMul(x, x)  f = Where(hidden, least, p)  s = Softmax(f)  n = IsNaN(s)
        w = Where(n, zero, s)  y = MatMul(w, x)"""
    feeds = {"x": F16(normal(2, 8, 8)), "hidden": normal(8, 8) > 1}
    model = make_model(nodes, feeds, {"least": F16(-65504), "zero": F16(0)}, opset=22)
    steps = run_traced(model, feeds, LEVELS[-1], tmp_path)[1]
    assert [step["kernel"] for step in steps if step["op_name"] != "Cast"] == ["attention"]


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ("y = Cast<to = 1>(h)", floats(F16(0.1), np.inf)),
        ("y = CastLike(h, x)", floats(F16(0.1), np.inf)),
        ("y = BitCast<to = 5>(h)", F16([0.1, np.inf]).view(np.int16)),
        ("t = Neg(h)  y = BitCast<to = 5>(t)", F16([-0.1, -np.inf]).view(np.int16)),
        ("y = IsInf(h)", [False, True]),
        ("y = Equal(h, tenth)", [True, False]),
        ("t = Abs(given)  y = Equal(h, t)", [True, False]),
    ],
)
def test_what_inspects_the_models_own_cast_sees_it_rounded(reader, expected, tmp_path):
    feeds = {"x": floats(0.1, 1e6), "given": F16([0.1, 1])}
    nodes = f"h = Cast<to = 10>(x)  z = Sign(h)  {reader}"
    model = make_model(nodes, feeds, {"tenth": F16(0.1)}, "yz", opset=26)
    check(model, feeds, [expected, F16([1, 1])], rtol=0, atol=0)
    saved_twice(model, feeds, tmp_path)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(x, x)  z = Mul(y, y)",
        "t = Add(x, x)  y = Identity(t)  z = Identity(t)",
        "t = Add(x, x)  y = Cast<to = 16>(t)  z = Add(y, y)",
        "t = Add(x, x)  s = Shape(t)  k = ConstantOfShape<value = float16[1] {15360}>(s)"
        "y = Add(k, t)  z = CastLike(s, y)",
        "b = BitCast<to = 5>(x)  h = BitCast<to = 10>(b)  y, z = Split<num_outputs = 2>(h)",
        "t = Add(x, x)  s = SplitToSequence(t)  u = ConcatFromSequence<axis = 0>(s)"
        "y = Neg(u)  z = SequenceLength(s)",
        """t = Add(x, x)  y = Neg(t)  z = If<then_branch = a () => (r) { r = BitCast<to = 5>(t) },
            else_branch = b () => (r) { u = Neg(t)  r = Cast<to = 5>(u) }>(c)""",
        """t = Add(x, x)  y, z = If<then_branch = a () => (r, s) { r = Identity(t) s = Neg(r) },
            else_branch = b () => (r, s) { r = Identity(x)  s = Identity(x) }>(c)""",
    ],
)
def test_exact_arithmetic_is_the_same_widened(nodes, tmp_path):
    feeds = {"x": F16([1, -2.5, 3, 0]), "c": np.array(True)}
    model = make_model(nodes, feeds, None, "yz", opset=26)
    check(model, feeds, load(model, LEVELS[0]).run(None, feeds), rtol=0, atol=0)
    saved_twice(model, feeds, tmp_path)


@pytest.mark.parametrize("half", [F16, ml_dtypes.bfloat16])
def test_gelu_is_fused_though_its_constant_was_rounded(half, tmp_path):
    nodes = """d = Div(x, root)  e = Erf(d)  f = Add(e, one)  g = Mul(x, f)  y = Mul(g, half)
        z = Sub(x, root)"""
    constants = {"root": half(2**0.5), "one": half(1), "half": half(0.5)}
    feeds = {"x": np.array([2**0.5], half)}
    model = make_model(nodes, feeds, constants, "yz")
    check(model, feeds, np.array([[1.303], [0]], half), rtol=2**-7, atol=0)
    assert "Gelu" in " ".join(operators(saved_twice(model, feeds, tmp_path).graph))


def test_halves_that_are_only_moved_stay(tmp_path):
    model = make_model("t = Transpose(x)  y = Concat<axis = 0>(t, t)", {"x": F16([[1, 2]])})
    assert operators(optimized(model, tmp_path).graph) == ["Transpose", "Concat"]


def test_a_default_can_be_overridden_and_a_value_asked_for():
    feeds = {"x": F16([1, 2]), "w": F16([5, 5])}
    session = load(make_model("t = Mul(x, w)  y = Neg(t)", feeds, {"w": F16([3, 4])}), LEVELS[-1])
    assert_same(session.run(None, feeds), [F16([-5, -10])])
    assert_same(session.run(["t"], {"x": feeds["x"]}), [F16([3, 8])])
