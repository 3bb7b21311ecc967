"""Casts among all element types, and the narrow types and strings on their way through a model."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pellucid
from model_checks import LEVELS, check, floats, ints, load, make_model
from operator_checks import expect
from pellucid import errors

COVERED = {"BitCast"}

NAN, INF = np.nan, np.inf
FLOAT8S = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
FINITE_FLOATS = {ml_dtypes.float4_e2m1fn: 4, ml_dtypes.float6_e2m3fn: 6, ml_dtypes.float6_e3m2fn: 6}
SUB_BYTE_BITS = FINITE_FLOATS | {
    ml_dtypes.int4: 4,
    ml_dtypes.uint4: 4,
    ml_dtypes.int2: 2,
    ml_dtypes.uint2: 2,
}
NARROW = [*FLOAT8S, *SUB_BYTE_BITS, ml_dtypes.float8_e8m0fnu]
HALVES = [np.float16, ml_dtypes.bfloat16]

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")


def number_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def strings(*values):
    return np.array(values, object)


def cast(x, dtype, opset=25, **attributes):
    node = helper.make_node("Cast", ["x"], ["y"], to=number_of(dtype), **attributes)
    (y,) = load(make_model([node], {"x": x}, opset=opset), LEVELS[0]).run(None, {"x": x})
    assert y.dtype == dtype
    return y


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(2 ** SUB_BYTE_BITS.get(dtype, 8 * size)).astype(f"u{size}").view(dtype)


def hard_cases(dtype):
    """Each value of the type, each midpoint and its neighbours, and some beyond the range."""
    values = every_value(dtype).astype(float)
    values = np.unique(values[np.isfinite(values)])
    values = np.append(values, 2 * values[-1] - values[-2])
    middles = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    around = [np.nextafter(middles, np.float32(end)) for end in (-INF, INF)]
    return np.hstack([values.astype(np.float32), middles, *around, floats(-0.0, 3e38, -INF, 1e-44)])


def assert_identical(actual, expected):
    """Tells the two zeros apart, but not two NaNs."""
    actual, expected = actual.astype(float), expected.astype(float)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(*(np.signbit(x[x == 0]) for x in (actual, expected)))


@pytest.mark.parametrize("dtype", NARROW + HALVES)
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_every_value_widens_exactly_and_comes_back(dtype, wide):
    x = every_value(dtype)
    assert_identical(cast(x, wide), x)
    assert_identical(cast(x.astype(wide), dtype, saturate=0), x)


@pytest.mark.parametrize("dtype", HALVES)
def test_a_half_keeps_every_bit_through_float32(dtype):
    x = every_value(dtype)
    assert cast(cast(x, np.float32), dtype).tobytes() == x.tobytes()
    low_payload = np.full(17, 0x7F800001, np.uint32).view(np.float32)
    assert np.isnan(cast(low_payload, dtype).astype(float)).all()


@pytest.mark.parametrize("dtype", [*FLOAT8S, *HALVES, *FINITE_FLOATS])
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_floats_round_to_nearest_even(dtype, wide):
    x = hard_cases(dtype)
    assert_identical(cast(x.astype(wide), dtype, saturate=0), x.astype(dtype))
    if dtype not in HALVES:
        largest = float(ml_dtypes.finfo(dtype).max)
        assert_identical(cast(x.astype(wide), dtype), x.clip(-largest, largest).astype(dtype))


def test_a_double_is_rounded_once():
    assert cast(np.array([1.0625 + 1e-12]), ml_dtypes.float8_e4m3fn)[0] == 1.125


def test_infinity_saturates_in_types_with_one_zero_from_opset_24():
    x, dtype = floats(INF, -INF, 1e9), ml_dtypes.float8_e4m3fnuz
    assert_identical(cast(x, dtype, 23), floats(NAN, NAN, 240))
    assert_identical(cast(x, dtype, 24), floats(240, -240, 240))


@pytest.mark.parametrize(
    ("mode", "rounded"), [("up", [1, 2, 2, 4]), ("down", [1, 1, 1, 2]), ("nearest", [1, 1, 2, 2])]
)
def test_powers_of_two(mode, rounded):
    x, dtype = floats(1, 1.49, 1.5, 2.01, NAN, 0, 3e38, INF), ml_dtypes.float8_e8m0fnu
    ends = [2.0**-127, 2.0**127, 2.0**127]
    assert_identical(cast(x, dtype, round_mode=mode), floats(*rounded, NAN, *ends))
    assert_identical(cast(x, dtype, round_mode=mode, saturate=0), floats(*rounded, *[NAN] * 4))


def test_integers_of_few_bits_round_and_wrap():
    assert cast(floats(0.5, 1.5, -2.6, 9, NAN), ml_dtypes.int4).tolist() == [0, 2, -3, -7, 0]
    assert cast(ints(-1, 2**60 + 3), ml_dtypes.uint4).tolist() == [15, 3]
    assert cast(np.array([-1, 7], ml_dtypes.int4), np.uint8).tolist() == [255, 7]
    assert cast(floats(0.5, 1, -2, 2, 7), ml_dtypes.int2).tolist() == [0, 1, -2, -2, -1]
    assert cast(ints(-1, 6), ml_dtypes.uint2).tolist() == [3, 2]


@pytest.mark.parametrize(
    ("numbers", "texts"),
    [
        (floats(0.1, -2, 1e-7, NAN, INF, -INF), "0.1 -2 0.0000001 NaN INF -INF"),
        (np.array([1 / 3, 1e20]), "0.3333333333333333 100000000000000000000"),
        (np.array([5e-324]), "0." + "0" * 323 + "5"),
        (ints(-(2**63), 2**53 + 1), "-9223372036854775808 9007199254740993"),
        (np.array([2**64 - 1], np.uint64), "18446744073709551615"),
        (np.array([True, False]), "1 0"),
        (np.float16([1.5]), "1.5"),
        (np.array([-8], ml_dtypes.int4), "-8"),
    ],
)
def test_numbers_become_text_and_come_back(numbers, texts):
    assert cast(numbers, object).tolist() == texts.split()
    assert_identical(cast(strings(*texts.split()), numbers.dtype), numbers)
    assert cast(cast(strings(*texts.split()), numbers.dtype), object).tolist() == texts.split()


def test_other_spellings_of_numbers():
    texts = strings("+inf", "nAn", " 1E2 ", "+.5", "1e60", "-1e-60")
    assert_identical(cast(texts, np.float32), floats(INF, NAN, 100, 0.5, INF, -0.0))
    assert cast(strings("100.5", "-1e3", "200"), np.int8).tolist() == [100, -128, -56]


@pytest.mark.parametrize("text", ["", "1x", "one", "+-1", "1 2"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_text_that_is_no_number_is_named(text, dtype):
    with pytest.raises(errors.InvalidArgument) as error:
        cast(strings("1", text), dtype)
    assert f"cannot read '{text}' as a number" in str(error.value)


@pytest.mark.parametrize(
    ("x", "dtype"),
    [
        (floats(1, -2.5), np.int32),
        (ints(1 << 62), np.float64),
        (np.float16([1.5]), ml_dtypes.bfloat16),
        (np.uint8([56, 200]), ml_dtypes.float8_e4m3fn),
        (np.array([-1, 3], ml_dtypes.int4), ml_dtypes.uint4),
    ],
)
def test_bit_cast(x, dtype):
    expect(f"y = BitCast<to = {number_of(dtype)}>(x)", x.view(dtype), 26, x=x)


def test_any_byte_but_zero_is_true():
    nodes = "b = BitCast<to = 9>(x)  y = Cast<to = 7>(b)"
    expect(nodes, ints(0, 1, 1), 26, x=np.uint8([0, 1, 2]))


@pytest.mark.parametrize(
    ("nodes", "error", "cause"),
    [
        ("y = BitCast<to = 7>(x)", errors.InvalidGraph, "float32 as int64"),
        ('y = Cast<to = 24, round_mode = "odd">(x)', errors.InvalidGraph, "unknown value 'odd'"),
        ("y = Cast<to = 99>(x)", errors.InvalidGraph, "no element type"),
        ("y = Cast<to = 14>(x)", errors.NotImplemented, "complex64"),
    ],
)
def test_bad_casts(nodes, error, cause):
    feeds = {"x": floats(1)}
    with pytest.raises(error, match=cause):
        load(make_model(nodes, feeds, opset=26), LEVELS[0]).run(None, feeds)


@pytest.mark.parametrize("dtype", FLOAT8S)
def test_is_nan_of_float8(dtype):
    x = every_value(dtype)
    expect("y = IsNaN(x)", np.isnan(x.astype(float)), 20, x=x)


MOVES = [
    ("y = Identity(x)", lambda x: x),
    ("y = Shape(x)", lambda x: ints(2, 3)),
    ("y = Size(x)", lambda x: np.int64(6)),
    ("s = Constant<value_ints = [3, 2]>()  y = Reshape(x, s)", lambda x: x.reshape(3, 2)),
    ("y = Flatten<axis = 0>(x)", lambda x: x.reshape(1, 6)),
    ("a = Constant<value_ints = [0]>()  t = Unsqueeze(x, a)  y = Squeeze(t)", lambda x: x),
    ("y = Transpose(x)", lambda x: x.T),
    ("y = Concat<axis = 1>(x, x)", lambda x: np.hstack([x, x])),
    ("y, z = Split<axis = 1, num_outputs = 2>(x)", lambda x: (x[:, :2], x[:, 2:])),
    (
        "a = Constant<value_ints = [0, 1]>()  b = Constant<value_ints = [2, 3]>()"
        "y = Slice(x, a, b)",
        lambda x: x[:, 1:],
    ),
    ("s = Constant<value_ints = [2, 1, 1]>()  y = Expand(x, s)", lambda x: np.stack([x, x])),
    ("r = Constant<value_ints = [2, 2]>()  y = Tile(x, r)", lambda x: np.tile(x, (2, 2))),
    (
        'p = Constant<value_ints = [0, 1, 0, 0]>()  y = Pad<mode = "edge">(x, p)',
        lambda x: x[:, [0, 0, 1, 2]],
    ),
    ("i = Constant<value_ints = [1, 1, 0]>()  y = Gather(x, i)", lambda x: x[[1, 1, 0]]),
    ("i = Constant<value_ints = [2, 0]>()  y = Gather<axis = 1>(x, i)", lambda x: x[:, [2, 0]]),
    (
        "i = Constant<value = int64[1, 2] {1, 0}>()  y = GatherElements(x, i)",
        lambda x: x[[[1, 0]], [0, 1]],
    ),
    (
        "c = Constant<value = bool[2, 1, 1] {1, 0}>()  i = Constant<value_int = 0>()"
        "t = Gather(x, i)  y = Where(c, x, t)",
        lambda x: np.stack([x, x[[0, 0]]]),
    ),
]
# Some too long to lie inside a std::string.
WORDS = strings(["a" * 40, "", "é"], ["b", "c" * 50, "a" * 40])


@pytest.mark.parametrize(("nodes", "move"), MOVES)
@pytest.mark.parametrize(
    "dtype",
    [object, ml_dtypes.float8_e5m2, ml_dtypes.float6_e3m2fn, ml_dtypes.int4, ml_dtypes.int2],
)
def test_strings_and_narrow_types_are_moved(nodes, move, dtype):
    x = WORDS if dtype is object else ints([1, -2, 3], [4, 5, -6]).astype(dtype)
    expect(nodes, move(x), 25, x=x)


def test_the_zero_of_strings_is_empty():
    expect("y = Trilu(x)", np.where(np.triu(np.ones((2, 3))), WORDS, ""), x=WORDS)
    expect("y = NonZero(x)", np.array(np.nonzero(WORDS != "")), x=WORDS)
    expect("y = Pad(x, p)", strings("", "a"), x=strings("a"), p=ints(1, 0))
    fill = np.array("z" * 30, object)
    expect("y = Pad(x, p, v)", strings("a", "z" * 30), x=strings("a"), p=ints(0, 1), v=fill)


def test_strings_are_compared_by_their_text():
    expect("y = Equal(x, w)", WORDS == "a" * 40, 19, x=WORDS, w=strings("a" * 40))


def test_constants_of_strings_and_narrow_types():
    expect('y = Constant<value_string = "one">()', np.array("one", object))
    expect('y = Constant<value_strings = ["a", "b"]>()', strings("a", "b"))
    value = np.array([-3], ml_dtypes.int4)
    node = helper.make_node("ConstantOfShape", ["s"], ["y"], value=numpy_helper.from_array(value))
    expect([node], value.repeat(3), 21, s=ints(3))


@pytest.mark.parametrize("level", LEVELS)
def test_identity_of_a_sequence(level):
    x, y = (helper.make_tensor_sequence_value_info(n, TensorProto.FLOAT, None) for n in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y])
    (items,) = load(helper.make_model(graph), level).run(None, {"x": [floats(1), floats(2, 3)]})
    assert [item.tolist() for item in items] == [[1], [2, 3]]


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("encoding", ["raw", "typed", "external", "sparse"])
def test_narrow_tensors_are_read_and_written(dtype, encoding, tmp_path):
    values = (np.uint8([1, 63, 0, 38, 57]) & 2 ** SUB_BYTE_BITS.get(dtype, 8) - 1).view(dtype)
    model = make_model("y = Cast<to = 11>(w)", {}, {"w": values}, opset=25)
    weight = model.graph.initializer[0]
    if encoding == "typed":
        is_float6 = SUB_BYTE_BITS.get(dtype) == 6
        weight.int32_data.extend(values.tobytes() if is_float6 else weight.raw_data)
        weight.ClearField("raw_data")
    if encoding == "sparse":
        where = ints(0, 1, 3, 4)
        parts = numpy_helper.from_array(values[where], "w"), numpy_helper.from_array(where)
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [5]))
        model.graph.ClearField("initializer")
    path = tmp_path / "m.onnx"
    onnx.save(model, path, save_as_external_data=encoding == "external", size_threshold=0)

    options = pellucid.SessionOptions()
    options.graph_optimization_level = LEVELS[0]
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    assert_identical(pellucid.InferenceSession(path, options).run(None, {})[0], values)
    saved = onnx.load(tmp_path / "saved.onnx")
    assert saved.graph.initializer[0].raw_data == numpy_helper.from_array(values).raw_data
    check(saved, {}, [values.astype(float)], rtol=0, atol=0)
