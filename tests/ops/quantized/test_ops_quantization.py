"""The quantizing operators and the products of quantized tensors, one at a time."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import pellucid
from model_checks import LEVELS, assert_same, check, floats, load, make_model, normal
from model_checks import run_onnxruntime as onnxruntime
from operator_checks import expect
from pellucid.errors import Fail, InvalidArgument, InvalidGraph

COVERED = {
    "ConvInteger",
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    "MatMulInteger",
    "QLinearConv",
    "QLinearMatMul",
    "QuantizeLinear",
}

QUANTIZE = "y = QuantizeLinear(x, s, z)"
DEQUANTIZE = "y = DequantizeLinear(x, s, z)"
DYNAMIC = "y, z, u = DynamicQuantizeLinear(x)"
LINEAR = "(a, sa, za, b, sb, zb, sy, zy"
BYTES = [np.int8, np.uint8]
ONE = np.array(1, np.float32)


def scalar(value, dtype=np.float32):
    return np.array(value, dtype)


def integers(dtype, *shape, seed=0):
    limits = ml_dtypes.iinfo(dtype)
    rng = np.random.default_rng([seed, *shape])
    return np.asarray(rng.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def scales(*shape):
    return np.asarray(np.abs(normal(*shape, seed=5)) / 20 + 0.01, np.float32)


def by_reference(model, feeds):
    return pellucid.ReferenceEvaluator(model.SerializeToString()).run(None, feeds)


@pytest.mark.parametrize("opset", [10, 13, 19, 21, 23, 24, 25, 27])
@pytest.mark.parametrize("dtype", BYTES)
def test_quantizing_rounds_to_even_and_saturates(opset, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = floats(1, 3, -1, -3, 5.1, 1e30, -np.inf, np.inf, np.nan)
    y = np.array([3, 5, 3, 1, 6, most, least, most, least], dtype)
    expect(QUANTIZE, y, opset, x=x, s=scalar(2), z=scalar(3, dtype))
    expect(DEQUANTIZE, (y.astype(np.float32) - 3) * 2, opset, x=y, s=scalar(2), z=scalar(3, dtype))


@pytest.mark.parametrize(
    "dtype", [*BYTES, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4], ids=str
)
@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ("", ()),
        ("", (1,)),
        ("", (7,)),
        ("<axis = 0>", (3,)),
        ("<axis = -1>", (10,)),
        ("<block_size = 2>", (3, 4, 10)),
        ("<axis = -1, block_size = 4>", (3, 7, 3)),
        ("<axis = 0, block_size = 5>", (1, 7, 10)),
    ],
)
def test_every_granularity(dtype, attributes, shape):
    parameters = {"s": scales(*shape), "z": integers(dtype, *shape)}
    for operator, x in [("Quantize", normal(3, 7, 10)), ("Dequantize", integers(dtype, 3, 7, 10))]:
        feeds = {"x": x, **parameters}
        model = make_model(f"y = {operator}Linear{attributes}(x, s, z)", feeds, opset=21)
        expected = ReferenceEvaluator(model).run(None, feeds)
        check(model, feeds, expected, rtol=0, atol=0)
        assert_same(by_reference(model, feeds), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("precision", "scale", "y"),
    [
        (0, np.float32, 2057),
        (0, np.float16, 2056),
        (TensorProto.FLOAT, np.float16, 2057),
        (TensorProto.BFLOAT16, np.float32, 2064),
    ],
)
def test_the_division_has_the_precision_of_the_scale_unless_another_is_named(precision, scale, y):
    """As written, since the optimizer computes halves in float32."""
    feeds = {"x": floats(2057), "s": scalar(1, scale), "z": scalar(0, np.int16)}
    model = make_model(f"y = QuantizeLinear<precision = {precision}>(x, s, z)", feeds, opset=23)
    assert_same(load(model, LEVELS[0]).run(None, feeds), [np.array([y], np.int16)])


def test_output_types():
    to_int8 = f"y = QuantizeLinear<output_dtype = {TensorProto.INT8}>(x, s)"
    expect(to_int8, np.array([-2, 127], np.int8), 21, x=np.array([-2, 300], np.int32), s=ONE)
    to_half = f"y = DequantizeLinear<output_dtype = {TensorProto.FLOAT16}>(x, s)"
    expect(to_half, np.array([-6], np.float16), 23, x=np.array([-3], np.int32), s=scalar(2))
    power = scalar(0.25, ml_dtypes.float8_e8m0fnu)
    expect("y = DequantizeLinear(x, s)", floats(3), 24, x=np.array([12], np.int8), s=power)


@pytest.mark.parametrize(("saturate", "beyond"), [(1, 57344), (0, np.inf)])
def test_small_floats_saturate_on_request(saturate, beyond):
    nodes = f"q = QuantizeLinear<saturate = {saturate}>(x, s, z)  y = DequantizeLinear(q, s, z)"
    zero = scalar(0, ml_dtypes.float8_e5m2)
    expect(nodes, floats(1.25, -beyond), 21, x=floats(1.3, -1e6), s=ONE, z=zero)


@pytest.mark.parametrize("offset", [0, 9, -9])
@pytest.mark.parametrize("size", [1, 37, 70_001])
def test_dynamic_quantization_is_that_of_onnxruntime(offset, size):
    feeds = {"x": normal(size) + offset}
    model = make_model(DYNAMIC, feeds, outputs="yzu")
    check(model, feeds, onnxruntime(model, feeds), rtol=0, atol=0)


def test_dynamic_quantization_of_zeros_nan_and_nothing():
    zero = scalar(0, np.uint8)
    expect(DYNAMIC, (np.zeros(3, np.uint8), ONE, zero), x=floats(0, 0, 0))
    expect(DYNAMIC, (np.zeros(0, np.uint8), ONE, zero), x=floats())
    expect(DYNAMIC, (np.array([0, 255, 0], np.uint8), ONE, zero), x=floats(np.nan, 255, np.nan))


@pytest.mark.parametrize("left", BYTES)
@pytest.mark.parametrize("right", BYTES)
@pytest.mark.parametrize(
    ("a", "za", "b", "zb"),
    [
        ((5, 70), (), (70, 19), ()),
        ((2, 5, 8), (1,), (8, 19), (19,)),
        ((5, 8), (5,), (8, 5), (5,)),
        ((2, 5, 8), (2, 5, 1), (2, 8, 3), (2, 1, 3)),
        ((2, 1, 5, 8), (), (3, 8, 4), (4,)),
        ((8,), (), (2, 8, 3), ()),
        ((3, 8), (), (8,), ()),
        ((3, 0), (), (0, 2), ()),
    ],
)
def test_integer_matmul_is_exact(left, right, a, za, b, zb):
    feeds = {"a": integers(left, *a), "b": integers(right, *b)}
    feeds |= {"za": integers(left, *za, seed=1), "zb": integers(right, *zb, seed=2)}
    by_row = feeds["za"].reshape(-1, 1) if len(za) == 1 else feeds["za"]
    y = (feeds["a"].astype(np.int32) - by_row) @ (feeds["b"].astype(np.int32) - feeds["zb"])
    expect("y = MatMulInteger(a, b, za, zb)", y, **feeds)


def test_an_integer_sum_wraps_around():
    depth = 70_000
    a, b = np.full((1, depth), 255, np.uint8), np.full((depth, 1), -128, np.int8)
    expect("y = MatMulInteger(a, b)", np.array([[-128 * 255 * depth + 2**32]], np.int32), a=a, b=b)


CONVOLUTIONS = [
    ("", (2, 8, 5, 5), (6, 8, 1, 1)),
    ("<pads = [1, 2, 0, 1], strides = [2, 1]>", (1, 3, 7, 6), (5, 3, 3, 2)),
    ('<group = 2, auto_pad = "SAME_LOWER">', (2, 4, 5, 5), (6, 2, 2, 3)),
    ("<group = 4, dilations = [2]>", (1, 4, 9), (4, 1, 3)),
]


def convolve(attributes, x, w):
    feeds = {"x": x.astype(float), "w": w.astype(float)}
    model = make_model(f"y = Conv{attributes}(x, w)", feeds)
    return by_reference(model, feeds)[0]


def along(values, axis, rank):
    return values.reshape(-1, *[1] * (rank - axis - 1))


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("attributes", "x", "w"), CONVOLUTIONS)
def test_integer_convolution_is_exact_and_pads_with_the_zero_point(dtype, attributes, x, w):
    x, w, zx, zw = (integers(dtype, *shape) for shape in (x, w, (), w[:1]))
    y = convolve(attributes, x.astype(int) - zx, w.astype(int) - along(zw, 0, w.ndim))
    nodes = f"y = ConvInteger{attributes}(x, w, zx, zw)"
    expect(nodes, y.astype(np.int32), x=x, w=w, zx=zx, zw=zw)


def check_linear(nodes, a, constants, real, opset):
    """A result may differ from the exact one only where that is all but a tie."""
    limits = np.iinfo(constants["zy"].dtype)
    steps = np.clip(real / constants["sy"] + constants["zy"], limits.min, limits.max)
    assert len(np.unique(np.rint(steps))) > 5
    for feeds, fixed in [({"a": a}, constants), ({"a": a, **constants}, {})]:
        model = make_model(nodes, feeds, fixed, opset=opset)
        runs = [load(model, level).run(None, feeds) for level in LEVELS]
        for (y,) in [*runs, by_reference(model, feeds)]:
            assert y.dtype == constants["zy"].dtype
            np.testing.assert_allclose(y, steps, rtol=0, atol=0.501)


def linear_constants(dtype, b, channels):
    constants = {"sa": scalar(0.02), "za": integers(dtype), "b": integers(dtype, *b)}
    constants |= {"sb": scales(*channels), "zb": integers(dtype, *channels, seed=1)}
    return constants | {"sy": scalar(1.5), "zy": integers(dtype, seed=2)}


@pytest.mark.parametrize("opset", [10, 21])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(("attributes", "x", "w"), CONVOLUTIONS)
def test_linear_convolution(opset, per_channel, dtype, attributes, x, w):
    c = linear_constants(dtype, w, w[:1] if per_channel else ())
    c["bias"] = integers(np.int16, w[0]).astype(np.int32)
    a = integers(dtype, *x)
    sums = convolve(
        attributes, a.astype(int) - c["za"], c["b"].astype(int) - along(c["zb"], 0, len(w))
    )
    real = (sums + along(c["bias"], 1, len(w))) * along(c["sa"] * c["sb"], 1, len(w))
    check_linear(f"y = QLinearConv{attributes}{LINEAR}, bias)", a, c, real, opset)


@pytest.mark.parametrize("opset", [10, 21])
@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("b", "channels"), [((9, 6), ()), ((9, 6), (6,)), ((9, 6), (1, 6)), ((2, 9, 6), (2, 1, 6))]
)
def test_linear_matmul(opset, dtype, b, channels):
    c, a = linear_constants(dtype, b, channels), integers(dtype, 2, 5, 9)
    real = ((a.astype(float) - c["za"]) * c["sa"]) @ ((c["b"].astype(float) - c["zb"]) * c["sb"])
    check_linear(f"y = QLinearMatMul{LINEAR})", a, c, real, opset)


X, U = normal(2, 3), integers(np.uint8, 2, 3)
IMAGE = integers(np.uint8, 1, 2, 2, 2)
ZERO = scalar(0, np.uint8)


@pytest.mark.parametrize(
    ("nodes", "inputs", "message"),
    [
        ("QuantizeLinear", [X, scales(2)], "the size of the axis and the number of scales differ"),
        ("QuantizeLinear", [X, scales(2, 3)], "the scale"),
        ("QuantizeLinear", [X, scales(3), ZERO], "the zero point"),
        ("QuantizeLinear", [X, ONE, U[0]], "the zero point"),
        ("QuantizeLinear<axis = 2>", [X, scales(3)], "axis"),
        ("QuantizeLinear<block_size = 2>", [X, scales(2, 1)], "blocks and of scales differ"),
        ("QuantizeLinear<block_size = -2>", [X, scales(2, 2)], "must not be negative"),
        ("QuantizeLinear<output_dtype = 3>", [X, ONE, ZERO], "but the zero point is uint8"),
        ("QuantizeLinear<output_dtype = 99>", [X, ONE], "no element type"),
        ("QuantizeLinear<precision = 6>", [X, ONE], "'precision'"),
        ("DequantizeLinear", [U, ONE, scalar(0, np.int8)], "the zero point"),
        ("DequantizeLinear", [U, ZERO], "the scale"),
        ("MatMulInteger", [U, U], "the columns of A and the rows of B differ"),
        ("MatMulInteger", [U, X.T], "the second factor"),
        ("MatMulInteger", [U, U.T, U[0]], "zero point"),
        ("MatMulInteger", [U, U.T, ZERO, U.T], "zero point"),
        ("ConvInteger", [IMAGE, IMAGE, U[0, :2]], "zero point"),
        ("ConvInteger", [IMAGE, IMAGE, ZERO, U[0]], "zero point"),
        ("QLinearMatMul", [U, ONE, ZERO, U.T, ONE, ZERO, scales(2), ZERO], "the output's scale"),
        ("QLinearConv", [IMAGE, ONE, ZERO] * 2 + [ONE, ZERO, floats(1)], "the bias"),
    ],
)
def test_bad_input_is_named(nodes, inputs, message):
    feeds = {f"x{i}": value for i, value in enumerate(inputs)}
    model = make_model(f"y = {nodes}({', '.join(feeds)})", feeds, opset=23)
    for level in LEVELS:
        with pytest.raises((Fail, InvalidArgument, InvalidGraph), match=message):
            load(model, level).run(None, feeds)
