"""Small valid models of the kinds that inference engines are known to get wrong.

The expected values come from NumPy or from the specification, never from another engine.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from model_checks import LEVELS, assert_same, check, floats, ints, load, make_model, normal

NAN = np.nan
F32 = np.float32


def expect(nodes, feeds, constants=None, opset=17, atol=1e-5, **expected):
    model = make_model(nodes, feeds, constants, list(expected), opset)
    check(model, feeds, expected.values(), atol=atol)


def conv(x, w, dilation=1):
    extent = [(size - 1) * dilation + 1 for size in w.shape[2:]]
    windows = sliding_window_view(x, extent, axis=(2, 3))[..., ::dilation, ::dilation]
    return np.einsum("nchwij,fcij->nfhw", windows, w)


def pad_image(x, amount, **options):
    return np.pad(x, [(0, 0), (0, 0), (amount, amount), (amount, amount)], **options)


def batch_norm_parameters(names, channels, seed):
    scale, shift, mean, root = normal(4, channels, seed=seed)
    return dict(zip(names.split(), [scale, shift, mean, root**2 + 1], strict=True))


def batch_norm(x, parameters):
    scale, shift, mean, variance = (
        value.reshape(-1, *[1] * (x.ndim - 2)) for value in parameters.values()
    )
    return (x - mean) / np.sqrt(variance + F32(1e-5)) * scale + shift


# Windows.


@pytest.mark.parametrize("opset", [17, 19])
def test_average_pool_does_not_count_what_ceil_mode_adds(opset):
    expect(
        """y = AveragePool<ceil_mode = 1, count_include_pad = 1, kernel_shape = [2],
                           strides = [2]>(x)""",
        {"x": floats([[1, 2, 3, 4, 5]])},
        opset=opset,
        y=floats([[1.5, 3.5, 5]]),
    )


@pytest.mark.parametrize("opset", [12, 22])
def test_max_pool_starts_no_window_in_the_end_padding(opset):
    expect(
        "y = MaxPool<ceil_mode = 1, kernel_shape = [3], pads = [1, 1], strides = [3]>(x)",
        {"x": floats([[1, 2, 3, 4, 5]])},
        opset=opset,
        y=floats([[2, 5]]),
    )


def test_same_padding_follows_the_dilation():
    x, w = normal(1, 2, 7, 7), normal(4, 2, 3, 3)
    nodes = 'y = Conv<auto_pad = "SAME_UPPER", dilations = [2, 2]>(x, w)'
    expect(nodes, {"x": x}, {"w": w}, y=conv(pad_image(x, 2), w, dilation=2))


def test_pad_that_crops_before_conv():
    x, w = normal(1, 2, 6, 6), normal(3, 2, 3, 3)
    constants = {"p": ints(0, 0, -1, -1, 0, 0, -1, -1), "w": w}
    expect("t = Pad(x, p)  y = Conv(t, w)", {"x": x}, constants, y=conv(x[..., 1:-1, 1:-1], w))


def test_average_pool_counts_the_zeros_of_a_pad():
    expect(
        "t = Pad(x, p)  y = AveragePool<count_include_pad = 0, kernel_shape = [3, 3]>(t)",
        {"x": np.ones((1, 1, 3, 3), F32)},
        {"p": ints(0, 0, 1, 1, 0, 0, 1, 1)},
        y=floats([[[4, 6, 4], [6, 9, 6], [4, 6, 4]]]) / 9,
    )


def test_max_pool_sees_the_zeros_of_a_pad():
    expect(
        "t = Pad(x, p)  y = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(t)",
        {"x": -np.ones((1, 1, 4, 4), F32)},
        {"p": ints(0, 0, 1, 1, 0, 0, 1, 1)},
        y=np.zeros((1, 1, 2, 2), F32),
    )


# Constants that are shared, returned or overridden.


def test_convs_that_share_weights_keep_their_own_batch_norms():
    x, z, w = normal(1, 2, 4, 4), normal(1, 2, 4, 4, seed=1), normal(3, 2, 3, 3)
    first = batch_norm_parameters("s b m v", 3, seed=1)
    second = batch_norm_parameters("s2 b2 m2 v2", 3, seed=2)
    expect(
        """t = Conv(x, w)  y = BatchNormalization(t, s, b, m, v)
           u = Conv(z, w)  y2 = BatchNormalization(u, s2, b2, m2, v2)""",
        {"x": x, "z": z},
        {"w": w} | first | second,
        y=batch_norm(conv(x, w), first),
        y2=batch_norm(conv(z, w), second),
    )


def test_initializer_is_an_output():
    x, c = normal(1, 1, 2, 2), floats(0.5)
    expect(
        'y = Pad<mode = "reflect">(x, p)  z = Min(c, x)',
        {"x": x},
        {"p": ints(0, 0, 1, 1, 0, 0, 1, 1), "c": c},
        opset=14,
        y=pad_image(x, 1, mode="reflect"),
        z=np.minimum(c, x),
        c=c,
    )


@pytest.mark.parametrize("level", LEVELS)
def test_initializer_is_overridden(level):
    feeds = {"x": floats(1, 2), "c": floats(5, 5)}
    session = load(make_model("t = Add(c, c)  y = Mul(x, t)", feeds, {"c": floats(1, 1)}), level)
    for _ in range(2):
        assert_same(session.run(None, {"x": feeds["x"]}), [floats(2, 4)])
        assert_same(session.run(None, feeds), [floats(10, 20)])


def test_intermediates_are_outputs():
    x, c = normal(8), F32(1.702)
    gate = 1 / (1 + np.exp(-x * c))
    nodes = "t = Mul(x, c)  u = Sigmoid(t)  y = Mul(x, u)"
    expect(nodes, {"x": x}, {"c": c}, y=x * gate, u=gate, t=x * c)


# Chains that invite a wrong rewrite.


def test_cast_to_int_and_back_truncates():
    nodes = "t = Cast<to = 6>(x)  y = Cast<to = 1>(t)"
    expect(nodes, {"x": floats(-0.7, 0, 0.3, 1.5)}, opset=13, y=floats(0, 0, 0, 1))


def test_chain_of_no_ops_from_input_to_output():
    x = normal(2, 3)
    nodes = "t = Identity(x)  u = Div(a, b)  w = Mul(t, u)  y = Add(w, z)"
    expect(nodes, {"x": x}, {"a": F32(1), "b": F32(1), "z": F32(0)}, y=x)


def test_gemm_with_beta_then_batch_norm():
    x, w, c = normal(2, 3), normal(3, 4), normal(4)
    parameters = batch_norm_parameters("s b m v", 4, seed=1)
    expect(
        "t = Gemm<beta = 2.0>(x, w, c)  y = BatchNormalization(t, s, b, m, v)",
        {"x": x},
        {"w": w, "c": c} | parameters,
        y=batch_norm(x @ w + 2 * c, parameters),
    )


@pytest.mark.parametrize("rows", [3, 4])
def test_transpose_that_moves_nothing_before_matmul(rows):
    x, w, c = normal(rows, 4), normal(4, 5), normal(5)
    nodes = "t = Transpose<perm = [0, 1]>(x)  u = MatMul(t, w)  y = Add(u, c)"
    expect(nodes, {"x": x}, {"w": w, "c": c}, y=x @ w + c)


def test_two_transposes_compose_in_order():
    x = normal(2, 3, 4)
    nodes = "t = Transpose<perm = [1, 0, 2]>(x)  y = Transpose<perm = [0, 2, 1]>(t)"
    expect(nodes, {"x": x}, y=x.transpose(1, 2, 0))


@pytest.mark.parametrize(("shape", "keepdims"), [((4,), 1), ((4, 4), 0)])
def test_chains_that_resemble_layer_norm(shape, keepdims):
    x, s, b = normal(*shape), normal(4, seed=1), normal(4, seed=2)
    centered = x - x.mean(-1, keepdims=bool(keepdims))
    variance = (centered**2).mean(-1, keepdims=bool(keepdims))
    mean = f"ReduceMean<axes = [-1], keepdims = {keepdims}>"
    expect(
        f"""m = {mean}(x)  d = Sub(x, m)  q = Pow(d, two)  v = {mean}(q)  w = Add(v, e)
            r = Sqrt(w)  n = Div(d, r)  k = Mul(s, n)  y = Add(k, b)""",
        {"x": x},
        {"two": F32(2), "e": F32(1e-5), "s": s, "b": b},
        y=centered / np.sqrt(variance + F32(1e-5)) * s + b,
    )


def test_matmul_bias_clip():
    expect(
        "t = MatMul(x, w)  u = Add(t, b)  y = Clip(u, least, most)",
        {"x": floats([5, 5, 5], [-5, -5, -5], [1, 1, 1])},
        {"w": np.ones((3, 2), F32), "b": floats(1, 2), "least": F32(0), "most": F32(6)},
        y=floats([6, 6], [0, 0], [4, 5]),
    )


def test_relu_then_clip_with_a_negative_bound():
    expect(
        """t = Relu(x)  least = Constant<value = float {-1}>()  most = Constant<value = float {1}>()
           y = Clip(t, least, most)""",
        {"x": floats(-2, -0.5, 0.5, 2)},
        opset=11,
        y=floats(0, 0, 0.5, 1),
    )


def test_scale_raises_the_rank_before_matmul():
    w = normal(1, 4)
    nodes = "t = Mul(x, c)  y = MatMul(t, w)"
    expect(nodes, {"x": np.array(3, F32)}, {"c": floats(2), "w": w}, y=6 * w[0])


# Empty tensors.


def test_matmul_of_an_empty_matrix_by_a_vector():
    expect("y = MatMul(x, w)", {"x": normal(0, 2), "w": normal(2)}, y=floats())


def test_matmul_with_an_empty_inner_axis_still_adds_its_bias():
    feeds = {"x": normal(2, 0), "w": normal(0, 3)}
    nodes = "t = MatMul(x, w)  y = Add(t, c)"
    expect(nodes, feeds, {"c": floats(1, 2, 3)}, y=floats([1, 2, 3], [1, 2, 3]))


def test_reshapes_that_differ_in_allowzero():
    expect(
        "t = Reshape(x, a)  y = Reshape<allowzero = 1>(t, b)",
        {"x": normal(0, 6, 2)},
        {"a": ints(3, 2, -1), "b": ints(0, 0, 3)},
        y=normal(0, 0, 3),
    )


# NaN, and numbers that are hard to compute.


@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("length", [2, 4, 37])
def test_nan_anywhere_in_a_reduction(operator, length):
    x = np.where(np.eye(length, dtype=bool), F32(NAN), normal(length, length))
    for axis in (0, 1):
        nodes = f"y = {operator}<axes = [{axis}], keepdims = 0>(x)"
        expect(nodes, {"x": x}, y=np.full(length, NAN, F32))
    for row in (x[0], x[-1]):
        expect(f"y = {operator}(x)", {"x": row}, y=floats(NAN))


def test_nan_passes_through_activations():
    expect(
        "y = Relu(x)  z = Clip(x, least, most)  u = Max(x, least)  v = Max(least, x)",
        {"x": floats(NAN, 1, -2)},
        {"least": F32(0), "most": F32(6)},
        **dict.fromkeys("yzuv", floats(NAN, 1, 0)),
    )


def test_layer_norm_of_values_with_a_large_mean():
    expect(
        "y = LayerNormalization(x, s, b)",
        {"x": floats([40000, 40001, 40002, 40003])},
        {"s": np.ones(4, F32), "b": np.zeros(4, F32)},
        y=floats([-1.5, -0.5, 0.5, 1.5]) / np.sqrt(F32(1.25 + 1e-5)),
    )


def test_softplus_keeps_both_tails():
    x = floats(-18, -75, 200)
    expect("y = Softplus(x)", {"x": x}, atol=0, y=np.logaddexp(0, x.astype(float)).astype(F32))


# Details of an operator's definition.


def test_nearest_resize_on_a_tie():
    # Outputs 1 and 4 lie exactly between two inputs.
    expect(
        'y = Resize<mode = "nearest", nearest_mode = "round_prefer_ceil">(x, , , sizes)',
        {"x": np.arange(20, dtype=F32).reshape(1, 1, 1, 20)},
        {"sizes": ints(1, 1, 1, 6)},
        opset=13,
        y=floats([[[1, 5, 8, 11, 15, 18]]]),
    )


def test_slice_backward_stops_before_zero():
    constants = {"starts": ints(-1), "ends": ints(0), "axes": ints(0), "steps": ints(-1)}
    nodes = "y = Slice(x, starts, ends, axes, steps)"
    expect(nodes, {"x": floats(0, 1, 2, 3, 4)}, constants, y=floats(4, 3, 2, 1))


def test_softmax_before_opset_13_flattens():
    x = normal(2, 3, 4)
    expect("y = Softmax(x)", {"x": x}, opset=11, y=np.exp(x) / np.exp(x).sum((1, 2), keepdims=True))
