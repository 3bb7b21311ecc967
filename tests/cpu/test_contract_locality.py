"""The contract for rounding, rule 1: an output depends only on the inputs that define it.

NaN in the reference evaluator shows which outputs an input reaches.
"""

import re

import numpy as np
import pytest

import pellucid
from model_checks import EVERY_LEVEL, floats, ints, load, make_model, normal, run_traced

Level = pellucid.GraphOptimizationLevel
OUTLIERS = [np.nan, np.inf, -np.inf, -9999, 1e9, 3e38, 200]
PADS = "pads = [1, 1, 1, 1]"


def weights(*shape):
    return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def conv(attributes, x, *w):
    return f"y = Conv<{attributes}>(x, w, b)", x, {"w": weights(*w), "b": normal(w[0])}


def conv_transpose(attributes, x, *w):
    return f"y = ConvTranspose<{attributes}>(x, w, b)", x, {"w": weights(*w), "b": normal(x[1])}


# By a pattern for the kernel's name: the nodes, the input's shape and the constants.
CASES = {
    "conv_winograd_f[24]": conv(PADS, (2, 32, 22, 19), 35, 32, 3, 3),
    "conv_winograd_f[24] deep": conv(PADS, (1, 200, 7, 8), 200, 200, 3, 3),
    "conv_winograd_f[24]s2": conv(f"{PADS}, strides = [2, 2]", (1, 96, 37, 40), 96, 96, 3, 3),
    "conv_winograd_f[24] wide padding": conv("pads = [4, 0, 0, 3]", (1, 32, 21, 22), 32, 32, 3, 3),
    "conv_winograd_f[24] folded, in place": (
        """n = Neg(x)  p = Pad(x, pads)  c = Conv(p, w)  d = BatchNormalization(c, s, b, b, s)
        e = Add(d, n)  y = LeakyRelu(e)""",
        (1, 32, 20, 20),
        {"w": weights(32, 32, 3, 3), "s": normal(32) ** 2 + 1, "b": normal(32, seed=1)}
        | {"pads": ints(0, 0, 1, 1, 0, 0, 1, 1)},
    ),
    "conv_winograd_f[24] grouped": conv(f"{PADS}, group = 2", (1, 96, 20, 19), 96, 48, 3, 3),
    "conv_winograd_line": conv("pads = [0, 3, 0, 3]", (1, 48, 10, 31), 48, 48, 1, 7),
    "conv_winograd_line down": conv("dilations = [2, 1]", (1, 64, 20, 12), 64, 64, 3, 1),
    "conv_winograd_line square": conv("pads = [2, 2, 2, 2]", (2, 32, 18, 19), 32, 32, 5, 5),
    "conv_square_groups": conv(f"{PADS}, group = 8", (1, 32, 14, 15), 32, 4, 3, 3),
    "conv_direct": conv("dilations = [2, 1], strides = [1, 2]", (1, 5, 20, 20), 20, 5, 3, 4),
    "conv_pointwise": conv("group = 1", (1, 9, 12, 12), 20, 9, 1, 1),
    "conv_grouped": conv(f"{PADS}, group = 3", (1, 12, 14, 14), 30, 4, 3, 3),
    "conv_depthwise": conv(f"{PADS}, group = 21", (1, 21, 14, 30), 21, 1, 3, 3),
    "conv_depthwise dilated": conv("dilations = [2, 2], group = 21", (1, 21, 14, 30), 21, 1, 3, 3),
    "conv_narrow_groups": conv(f"{PADS}, group = 16", (1, 48, 14, 14), 32, 3, 3, 3),
    "conv_by_taps": conv("dilations = [9, 8], pads = [9, 8, 9, 8]", (1, 32, 10, 10), 20, 32, 3, 3),
    "conv_winograd_f[24] dilated": conv(
        "dilations = [2, 2], pads = [2, 2, 2, 2]", (1, 48, 22, 23), 48, 48, 3, 3
    ),
    "conv_planar": conv(PADS, (1, 3, 12, 50), 2, 3, 3, 3),
    "conv_gated": (
        "g = Mul(x, gate)  y = Conv(g, w, b)",
        (1, 8, 12, 12),
        {"gate": normal(1, 8, 1, 1), "w": weights(20, 8, 1, 1), "b": normal(20)},
    ),
    "conv_transpose": conv_transpose("strides = [2, 3]", (1, 12, 12, 12), 12, 12, 3, 4),
    "conv_transpose_depthwise": conv_transpose(
        "strides = [2, 2], group = 16", (1, 16, 12, 12), 16, 1, 3, 3
    ),
    "gemm": (
        "p = MatMul(x, w)  y = Add(p, b)",
        (2, 3, 9, 11),
        {"w": weights(11, 20), "b": normal(20)},
    ),
    "pool": (f"y = AveragePool<kernel_shape = [3, 3], {PADS}>(x)", (1, 20, 12, 12), {}),
    "pool planar": ("y = AveragePool<kernel_shape = [2, 5]>(x)", (1, 1, 12, 50), {}),
    "pool maximum": ("y = MaxPool<kernel_shape = [3, 2], strides = [2, 2]>(x)", (1, 9, 14, 14), {}),
    "resize": ('y = Resize<mode = "cubic">(x, , s)', (1, 3, 14, 14), {"s": floats(1, 1, 3, 1.5)}),
    "reduce_columns": ("y = ReduceMean<axes = [1]>(x)", (1, 7, 12, 12), {}),
    "softmax": ("y = Softmax(x)", (1, 2, 12, 13), {}),
    "normalize": ("y = LayerNormalization(x, s, s)", (1, 2, 12, 13), {"s": normal(13)}),
    "attention": (
        "s = MatMul(x, k)  p = Softmax(s)  y = MatMul(p, v)",
        (1, 2, 20, 8),
        {"k": weights(1, 2, 8, 30), "v": normal(1, 2, 30, 8)},
    ),
}


class Case:
    def __init__(self, name, folder):
        nodes, shape, constants = CASES[name]
        self.x = normal(*shape)
        model = make_model(nodes, {"x": self.x}, constants)
        steps = run_traced(model, {"x": self.x}, Level.ORT_ENABLE_ALL, folder)[1]
        assert any(re.fullmatch(name.split()[0], step["kernel"]) for step in steps)
        self.reference = pellucid.ReferenceEvaluator(model)
        self.sessions = [load(model, level) for level in EVERY_LEVEL]

    def expected(self, place, value):
        """The outputs that `place` does not reach are not NaN with NaN for `value`."""
        return self.reference.run(None, {"x": np.where(place, np.float32(value), self.x)})[0]

    def results(self, x):
        return [session.run(None, {"x": x})[0] for session in self.sessions]


def random_box(shape, random, least, most):
    """A box of pixels, as a mask of all channels."""
    box = np.zeros(shape, bool)
    sizes = [min(random.integers(least, most + 1), size - 1) for size in shape[2:]]
    top, left = (random.integers(a - b + 1) for a, b in zip(shape[2:], sizes, strict=True))
    box[..., top : top + sizes[0], left : left + sizes[1]] = True
    return box


@pytest.mark.parametrize("name", CASES)
def test_an_outlier_disturbs_only_the_outputs_that_read_it(name, tmp_path):
    case, random = Case(name, tmp_path), np.random.default_rng(1)
    for one_channel in (False, True):
        place = random_box(case.x.shape, random, 1, 3)
        if one_channel:
            place[:, np.arange(place.shape[1]) != random.integers(place.shape[1])] = False
        expected = case.expected(place, np.nan)
        apart = ~np.isnan(expected)
        assert apart.any()
        for outlier in OUTLIERS:
            for y in case.results(np.where(place, np.float32(outlier), case.x)):
                np.testing.assert_allclose(
                    y[apart], expected[apart], 2e-5, 2e-5, err_msg=str(outlier)
                )
                assert not np.isnan(outlier) or np.isnan(y[~apart]).all()


@pytest.mark.parametrize("name", [n for n in CASES if n.startswith(("conv", "pool", "resize"))])
def test_a_window_of_zeros_gives_exactly_the_bias(name, tmp_path):
    case, random = Case(name, tmp_path), np.random.default_rng(2)
    zeros = random_box(case.x.shape, random, 7, 9)
    inside = ~np.isnan(case.expected(~zeros, np.nan))
    assert inside.any()
    results = case.results(np.where(zeros, np.float32(0), case.x * 100))
    for y, biases in zip(results, case.results(np.zeros_like(case.x)), strict=True):
        np.testing.assert_array_equal(y[inside], biases[inside])
    if "folded" not in name:
        np.testing.assert_array_equal(results[-1][inside], case.expected(zeros, 0)[inside])


def check_against_own_terms(x, w, attributes=PADS):
    model = make_model(f"y = Conv<{attributes}>(x, w)", {"x": x}, {"w": w})
    terms = make_model(f"y = Conv<{attributes}>(x, w)", {"x": x}, {"w": np.abs(w)})
    (expected,) = pellucid.ReferenceEvaluator(model).run(None, {"x": x})
    (size,) = pellucid.ReferenceEvaluator(terms).run(None, {"x": np.abs(x)})
    (y,) = load(model, Level.ORT_ENABLE_ALL).run(None, {"x": x})
    assert (np.abs(y - expected) <= 1e-5 * size).all()


@pytest.mark.parametrize("taps", [3, 5, 7, 11])
@pytest.mark.parametrize("dilation", [1, 3])
def test_a_sequence_whose_loudness_jumps(taps, dilation):
    random = np.random.default_rng(taps)
    loudness = np.repeat(10 ** random.uniform(-2, 2, 100), random.integers(1, 30, 100))
    x = normal(1, 64, len(loudness)) * loudness.astype(np.float32)
    check_against_own_terms(x, weights(64, 64, taps), f"dilations = [{dilation}]")


@pytest.mark.parametrize("width", [4, 48])
@pytest.mark.parametrize("size", [3, 5])
def test_a_bright_spot_does_not_hide_behind_another_group(width, size):
    x = normal(1, 96, 20, 20)
    x[:, :width] *= 1e6
    x[:, width:, 9, 9] = 1e6
    check_against_own_terms(x, weights(96, width, size, size), f"{PADS}, group = {96 // width}")


def lighten_first_channel(w):
    w[:, 0] *= 1e-5


def drop_centres(w):
    w[:, :, 1, 1] = 0


def split_in_two(w):
    w[:16, :16] = w[16:, 16:] = 0


@pytest.mark.parametrize("change", [lighten_first_channel, drop_centres, split_in_two])
def test_a_bright_spot_does_not_hide_behind_large_values_of_little_weight(change):
    w, x = weights(32, 32, 3, 3), normal(1, 32, 24, 24)
    change(w)
    if change is drop_centres:
        x[:, :, 1::3, 1::3] = 1e6
    else:
        x[:, 0] = 1e5
        x[0, 20, 9, 9] = 1e5
    check_against_own_terms(x, w)


@pytest.mark.parametrize("size", [5, 6, 7])
def test_a_bright_pixel_that_every_window_of_a_tile_has(size):
    w, random = weights(200, 200, 3, 3), np.random.default_rng(size)
    w *= random.random(w.shape) < 0.7
    x = normal(1, 200, size, size)
    x[0, 3, size - 1, size - 1] = x[0, 5, 1, 1] = 1e8
    check_against_own_terms(x, w)


@pytest.mark.parametrize("kind", ["ignored channel", "zero tap", "lattice", "one channel"])
def test_one_channel_that_dwarfs_the_others(kind):
    w, x = weights(64, 64, 3, 3), normal(1, 64, 28, 28)
    if kind == "ignored channel":
        w[:8, 0], x[:, 0], x[0, 1, 13, 13] = 0, -9999, -9999
    elif kind == "one channel":
        w *= normal(*w.shape, seed=1) > -0.25
        x[:, 1:] = 0
    else:
        w[:, 0, 1, 1] *= kind == "lattice"
        x[:, 0, ::3, ::3] = -9999
    check_against_own_terms(x, w)


@pytest.mark.parametrize("queries", [3, 100])
@pytest.mark.parametrize("window", ["", ", left_window_size = 2"])
@pytest.mark.parametrize("outlier", [np.nan, np.inf])
def test_attention_reads_no_key_or_value_that_it_hides(queries, window, outlier):
    feeds = {name: normal(1, 2, queries, 8, seed=i) for i, name in enumerate("qkv")}
    model = make_model(f"y = Attention<is_causal = 1{window}>(q, k, v)", feeds, opset=25)
    (expected,) = pellucid.ReferenceEvaluator(model).run(None, feeds)
    for name in "kv":
        for row in (0, queries // 2, queries - 1):
            spoiled = feeds | {name: feeds[name].copy()}
            spoiled[name][:, :, row, 3] = outlier
            apart = [i for i in range(queries) if i < row or (window and i > row + 2)]
            for level in EVERY_LEVEL:
                (y,) = load(model, level).run(None, spoiled)
                np.testing.assert_allclose(y[:, :, apart], expected[:, :, apart], 2e-5, 2e-5)


def test_the_root_of_a_sum_of_squares_is_a_number():
    x = normal(1, 32, 20, 20) * (normal(1, 32, 20, 20, seed=1) > 1.5) * (normal(20, 20) > 0)
    w = weights(32, 32, 3, 3) ** 6
    model = make_model(f"q = Mul(x, x)  c = Conv<{PADS}>(q, w)  y = Sqrt(c)", {"x": x}, {"w": w})
    (expected,) = pellucid.ReferenceEvaluator(model).run(None, {"x": x})
    for level in EVERY_LEVEL:
        np.testing.assert_allclose(load(model, level).run(None, {"x": x})[0], expected, 1e-5, 0)
