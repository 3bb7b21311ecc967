"""The contract for rounding, rules 2 and 3: what is exact stays so, and halves round visibly."""

import ml_dtypes
import numpy as np
import pytest

import pellucid
from model_checks import EVERY_LEVEL, assert_same, floats, ints, load, make_model, normal

F32 = np.float32
PADS = "pads = [1, 1, 1, 1]"


def check_exactly(model, feeds, expected=None):
    expected = expected or pellucid.ReferenceEvaluator(model).run(None, feeds)
    for level in EVERY_LEVEL:
        assert_same(load(model, level).run(None, feeds), expected, 0, 0)


def whole(random, shape, least=-4, most=4):
    return random.integers(least, most + 1, shape).astype(F32)


# The nodes, and the shapes of their input and weights.
SUMS = {
    "3 x 3": (f"s = Conv<{PADS}>(x, w)", (1, 32, 20, 20), (32, 32, 3, 3)),
    "stride 2": ("s = Conv<strides = [2, 2]>(x, w)", (1, 96, 37, 37), (96, 96, 3, 3)),
    "depthwise": ("s = Conv<group = 12>(x, w)", (1, 12, 14, 14), (12, 1, 7, 7)),
    "planar": ("s = Conv(x, w)", (1, 1, 12, 50), (1, 1, 7, 7)),
    "transposed": ("s = ConvTranspose<strides = [2, 2]>(x, w)", (1, 9, 8, 8), (9, 9, 3, 3)),
    "matmul": ("s = MatMul(x, w)", (60, 41), (41, 20)),
    "gemm": ("s = Gemm<transB = 1>(x, w)", (60, 41), (20, 41)),
}
READERS = [
    "y = Identity(q)",
    "y = Floor(q)",
    "y = Cast<to = 6>(q)",
    "y = GreaterOrEqual(q, one)",
    "t = Transpose(q)  r = Relu(t)  y = Ceil(r)",
    "h = Add(q, half)  y = Round(h)",
    "y = QuantizeLinear(q, two)",
    "b = QuantizeLinear(s, d)  y = DequantizeLinear(b, d)",
]
NUMBERS = {"one": F32(1), "half": F32(0.5), "two": F32(2)}


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("kind", ["ones", "integers", "sixteenths"])
def test_sums_of_small_integers_and_their_quotients(name, kind):
    nodes, x_shape, w_shape = SUMS[name]
    random = np.random.default_rng(len(name + kind))
    feeds = {"x": whole(random, x_shape, 0, 3)}
    w = np.ones(w_shape, F32) if kind == "ones" else whole(random, w_shape)
    w /= 16 if kind == "sixteenths" else 1
    (sums,) = pellucid.ReferenceEvaluator(make_model(nodes, feeds, {"w": w}, "s")).run(None, feeds)
    for reader in READERS:
        constants = NUMBERS | {"w": w, "d": F32(random.choice([6, 7, 10, 14, 49, 82]))}
        rest = f"q = Div(s, d)  {reader}"
        alone = pellucid.ReferenceEvaluator(make_model(rest, {"s": sums}, constants))
        check_exactly(
            make_model(f"{nodes}  {rest}", feeds, constants), feeds, alone.run(None, {"s": sums})
        )


@pytest.mark.parametrize("reader", READERS[1:6])
@pytest.mark.parametrize(
    "nodes",
    [
        "s = MatMul(x, w)  q = Div(s, d)",
        "s = MatMul(x, w)  u = Add(s, d)  q = Div(u, d)",
        "n = BatchNormalization<epsilon = 0.0>(x, ds, zeros, zeros, ones)  q = Div(n, d)",
    ],
)
def test_a_quotient_that_a_jump_reads_is_not_folded_into_any_weights(nodes, reader):
    # Only the first row of weights meets anything but zeros.
    x = np.zeros((300, 8), F32)
    x[:, 0] = np.arange(300) * 41
    w = normal(8, 8)
    w[0] = 1
    constants = NUMBERS | {"w": w, "d": F32(41), "ds": w[:, 0].copy()}
    constants |= {"ones": np.ones(8, F32), "zeros": np.zeros(8, F32)}
    model = make_model(f"{nodes}  {reader}", {"x": x}, constants)
    check_exactly(model, {"x": x})


@pytest.mark.parametrize("reader", ["y = Identity(n)", "l = LeakyRelu(n)  y = Floor(l)"])
def test_a_normalization_with_an_exact_root_is_not_folded_into_a_counting_filter(reader):
    feeds = {"x": np.ones((1, 4, 8, 8), F32)}
    constants = {"w": np.ones((4, 4, 5, 5), F32), "one": np.ones(4, F32), "zero": np.zeros(4, F32)}
    constants["square"] = np.full(4, 1e4, F32)
    nodes = f"c = Conv(x, w)  n = BatchNormalization(c, one, zero, zero, square)  {reader}"
    check_exactly(make_model(nodes, feeds, constants), feeds, [np.ones((1, 4, 4, 4), F32)])


def test_a_fold_that_would_show_is_a_near_miss():
    feeds = {"x": normal(3, 8)}
    model = make_model(
        "s = MatMul(x, w)  q = Div(s, d)  y = Floor(q)", feeds, {"w": normal(8, 8), "d": F32(3)}
    )
    passes = pellucid.optimize_model(model.SerializeToString()).passes
    (miss,) = next(each for each in passes if each.name == "fold_arithmetic").near_misses
    assert miss.reason == "another rounding could change the result of node 'Floor_2' (Floor)"


@pytest.mark.parametrize("value", [1, 3, 255, -0.375])
@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("y = ReduceMean<axes = [1]>(x)", lambda n: (3, n)),
        ("y = ReduceMean<axes = [0]>(x)", lambda n: (n, 19)),
        ("y = GlobalAveragePool(x)", lambda n: (1, 9, n, 1)),
        ("y = AveragePool<kernel_shape = [N, 3], pads = [1, 1, 1, 1]>(x)", lambda n: (1, 20, n, 4)),
        ("y = AveragePool<kernel_shape = [N, 7], pads = [1, 3, 1, 3]>(x)", lambda n: (1, 1, n, 40)),
        ("y = Mean(x, x, x)", lambda n: (n,)),
    ],
)
def test_the_mean_of_equal_values_is_that_value(nodes, shape, value):
    for count in (3, 7, 41, 47, 49, 55, 61, 83, 97):
        feeds = {"x": np.full(shape(count), value, F32)}
        model = make_model(nodes.replace("N", str(count)), feeds)
        for level in EVERY_LEVEL:
            assert (load(model, level).run(None, feeds)[0] == value).all()


@pytest.mark.parametrize(
    "nodes",
    [
        "y = InstanceNormalization(x, s, b)",
        "y = GroupNormalization<num_groups = 2>(x, s, b)",
        "y = BatchNormalization(x, s, b, mean, s)",
    ],
)
def test_a_value_at_its_mean_is_normalized_to_the_bias(nodes):
    feeds = {"x": np.full((1, 6, 41), 255, F32)}
    constants = {"s": normal(6) ** 2, "b": normal(6, seed=1), "mean": np.full(6, 255, F32)}
    expected = np.broadcast_to(constants["b"][:, None], (1, 6, 41))
    check_exactly(make_model(nodes, feeds, constants, opset=21), feeds, [expected])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resizing_keeps_the_pixels_that_it_lands_on(mode):
    feeds = {"x": normal(1, 3, 9, 9)}
    nodes = f'y = Resize<mode = "{mode}", coordinate_transformation_mode = "asymmetric">(x, , s)'
    model = make_model(nodes, feeds, {"s": floats(1, 1, 4, 2)})
    for level in EVERY_LEVEL:
        assert_same([load(model, level).run(None, feeds)[0][..., ::4, ::2]], [feeds["x"]], 0, 0)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("channels", [1, 16])
def test_sampling_keeps_a_flat_region(mode, padding, channels):
    grid = np.random.default_rng(0).uniform(-0.8, 0.8, (1, 40, 40, 2)).astype(F32)
    feeds = {"x": np.full((1, channels, 30, 30), 255, F32), "grid": grid}
    nodes = f'y = GridSample<mode = "{mode}", padding_mode = "{padding}">(x, grid)'
    expected = np.full((1, channels, 40, 40), 255, F32)
    check_exactly(make_model(nodes, feeds, opset=20), feeds, [expected])


def test_sines_and_cosines_peak_at_exactly_one():
    feeds = {"x": F32(np.arange(-400, 400) * np.pi / 2)}
    model = make_model("s = Sin(x)  c = Cos(x)  a = Abs(s)  b = Abs(c)  y = Max(a, b)", feeds)
    check_exactly(model, feeds, [np.ones(800, F32)])


def test_the_logarithm_counts_the_powers_of_two_as_float32_does():
    feeds = {"x": F32(2.0 ** np.arange(-120, 120))}
    check_exactly(make_model("y = Log(x)", feeds), feeds, [F32(np.log(2.0) * np.arange(-120, 120))])


def test_log_softmax_is_accurate_near_zero():
    feeds = {"x": np.stack([floats(gap, 0, -1, 0.5) for gap in range(3, 60)])}
    rest = np.exp(feeds["x"][:, 1:].astype(float) - feeds["x"][:, :1]).sum(axis=1)
    for level in EVERY_LEVEL:
        (y,) = load(make_model("y = LogSoftmax(x)", feeds), level).run(None, feeds)
        np.testing.assert_allclose(y[:, 0], -np.log1p(rest), 1e-5, 0)


@pytest.mark.parametrize("scales", [(1 / 16, 1 / 16, 1 / 8), (0.02, 0.25, 0.02), (0.1, 0.5, 0.1)])
@pytest.mark.parametrize("name", ["3 x 3", "depthwise", "matmul"])
def test_a_quantized_product_rounds_its_integer_sums(name, scales):
    nodes, x_shape, w_shape = SUMS[name]
    random = np.random.default_rng(3)
    x, w = whole(random, x_shape, 0, 6), whole(random, w_shape, -3, 3)
    floats_model = make_model(nodes, {"x": x}, {"w": w}, "s")
    (sums,) = pellucid.ReferenceEvaluator(floats_model).run(None, {"x": x - 3})
    feeds = {"x": np.uint8(x)}
    constants = dict(zip(["xs", "ws", "ys"], F32(scales), strict=True))
    constants |= {"w": np.int8(w), "xz": np.uint8(3), "wz": np.int8(0), "yz": np.uint8(128)}
    nodes = nodes.replace("s = ", "y = QLinear", 1).replace("x, w", "x, xs, xz, w, ws, wz, ys, yz")
    model = make_model(nodes, feeds, constants)
    # Every other sum, or every fourth, is a tie.
    multiplier = F32(scales[0]) * F32(scales[1]) / F32(scales[2])
    expected = [np.uint8((np.rint(sums * multiplier) + 128).clip(0, 255))]
    check_exactly(model, feeds, expected)
    assert_same(pellucid.ReferenceEvaluator(model).run(None, feeds), expected)


@pytest.mark.parametrize("name", ["3 x 3", "depthwise"])
def test_a_dynamically_quantized_convolution_scales_its_integer_sums(name):
    nodes, x_shape, w_shape = SUMS[name]
    nodes = nodes.replace("Conv", "ConvInteger").replace("x, w", "q, w, zero")
    nodes = f"""q, scale, zero = DynamicQuantizeLinear(x)  {nodes}  c = Cast<to = 1>(s)
        both = Mul(scale, ws)  m = Mul(c, both)  y = Relu(m)"""
    random = np.random.default_rng(4)
    feeds = {"x": normal(*x_shape)}
    constants = {"w": np.int8(whole(random, w_shape, -127, 127)), "ws": F32(0.013)}
    check_exactly(make_model(nodes, feeds, constants), feeds)


HALVES = {10: np.float16, 16: ml_dtypes.bfloat16}
STEPS = ["Mul(V, b)", "Add(V, b)", "Sub(b, V)", "Div(V, b)", "Neg(V)", "Max(V, b)", "Transpose(V)"]
INSPECTIONS = [
    "y = IsInf(V)",
    "d = Sub(V, V)  y = IsNaN(d)",
    "s = Mul(V, V)  l = Log(s)  y = IsInf(l)",
    "y = Equal(V, b)",
    "y = Greater(V, b)",
    "y = Floor(V)",
    "y = Sign(V)",
    "y = Cast<to = 6>(V)",
    "f = Cast<to = 1>(V)  y = IsInf(f)",
    "f = Floor(V)  y = Sub(V, f)",
    "bad = IsInf(V)  y = Where(bad, b, V)",
]


def half_feeds(random, half):
    """Values of every size that a float16 has, so that many results overflow or vanish."""
    values = random.standard_normal((2, 24, 24)) * 2.0 ** random.integers(-14, 14, (2, 24, 24))
    return {"a": values[0].astype(half), "b": values[1].astype(half)}


def check_as_written(nodes, feeds):
    check_exactly(make_model(nodes, feeds, opset=22), feeds)


@pytest.mark.parametrize("number", HALVES)
@pytest.mark.parametrize("inspection", INSPECTIONS)
def test_what_inspects_a_half_sees_what_the_type_would_hold(inspection, number):
    random = np.random.default_rng([number, len(inspection)])
    for length in (1, 1, 2, 3, 4):
        steps = [step.replace("V", f"v{i}") for i, step in enumerate(random.choice(STEPS, length))]
        nodes = "  ".join(f"v{i + 1} = {step}" for i, step in enumerate(steps))
        nodes = f"v0 = Identity(a)  {nodes}  {inspection.replace('V', f'v{length}')}"
        check_as_written(nodes, half_feeds(random, HALVES[number]))


@pytest.mark.parametrize("number", HALVES)
@pytest.mark.parametrize(
    "reader",
    [
        "m = Greater(a, b)  w = Where(m, p, b)  y = Div(w, b)",
        "y = ArgMax(p)",
        "y = Cast<to = 1>(p)",
        """k = ReduceMax<keepdims = 0>(a)  go = Cast<to = 9>(k)
        y = If(go) <then_branch = t () => (r) { r = IsInf(p) },
                    else_branch = e () => (r) { r = Less(p, a) }>""",
    ],
)
def test_other_readers_of_a_half_that_see_it_rounded(reader, number):
    check_as_written(
        f"p = Mul(a, b)  {reader}", half_feeds(np.random.default_rng(5), HALVES[number])
    )


@pytest.mark.parametrize("number", HALVES)
@pytest.mark.parametrize(
    "reader",
    [
        *(f"y = {step.replace('V', 'h')}" for step in STEPS),
        "t = Transpose(h)  n = Neg(t)  y = Cast<to = 1>(t)",
        "f = Cast<to = 1>(h)  y = Sub(x, f)",
        "y = ReduceMax(h, first)",
    ],
)
def test_the_models_own_cast_rounds_for_every_reader(reader, number):
    random = np.random.default_rng(6)
    feeds = {"x": normal(24, 24) * 6e4, "b": half_feeds(random, HALVES[number])["b"]}
    model = make_model(f"h = Cast<to = {number}>(x)  {reader}", feeds, {"first": ints(0)}, opset=22)
    check_exactly(model, feeds)


@pytest.mark.parametrize("limit", ["", "over = Greater(h, limit)  on = Not(over)"])
def test_a_loop_whose_state_is_compared_counts_in_halves(limit):
    nodes = f"""last = Loop<body = b (int64 i, bool go, float16 h) => (on, next) {{
        {limit or "on = Identity(go)"}  next = Add(h, one) }}>(count, start, x)
        {"y = Identity(last)" if limit else "y = Greater(last, limit)"}"""
    feeds = {"x": np.array(2040, np.float16)}
    constants = {"count": 50, "start": True, "one": np.float16(1), "limit": np.float16(2050)}
    check_exactly(
        make_model(nodes, feeds, constants), feeds, [np.float16(2048) if limit else False]
    )
