"""Elementwise functions, bitwise operators, reductions, running totals, determinants and losses."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

from math_checks import gives, kernels_of, matches_onnxruntime, one_node, refuses
from model_checks import LEVELS, check, floats, ints, load, make_model, normal
from operator_checks import SIGNED, A, B, check_every_version_and_type

F32 = np.float32
NAN, INF = np.nan, np.inf
LABELS = ints(2, 0, 3)
LOG_SOFTMAX = A - np.log(np.exp(A).sum(1, keepdims=True))
BITS, SHIFTS = A.astype(int) * 5, B.astype(int)
TRIPLES = np.array([[3.0, 4], [12, 5]])
ROWS = {"axes": ints(1), "keepdims": 0}

EXAMPLES = {
    "Acos": ([SIGNED / 2], np.arccos(SIGNED / 2)),
    "Acosh": ([A], np.arccosh(A)),
    "Asin": ([SIGNED / 2], np.arcsin(SIGNED / 2)),
    "Asinh": ([SIGNED], np.arcsinh(SIGNED)),
    "Atan": ([SIGNED], np.arctan(SIGNED)),
    "Atanh": ([SIGNED / 4], np.arctanh(SIGNED / 4)),
    "Cosh": ([SIGNED], np.cosh(SIGNED)),
    "Sinh": ([SIGNED], np.sinh(SIGNED)),
    "Expm1": ([SIGNED], np.expm1(SIGNED)),
    "Log1p": ([A], np.log1p(A)),
    "LogCumSumExp": ({"X": A, "axis": -1}, np.log(np.exp(A).cumsum(1))),
    "Tan": ([SIGNED], np.tan(SIGNED)),
    "IsInf": ([np.array([1, 0, -2.0])], np.zeros(3, bool)),
    "Celu": ({"X": SIGNED, "alpha": 2.0}, np.where(A < 3, 2 * np.expm1(SIGNED / 2), SIGNED)),
    "Mish": ([SIGNED], SIGNED * np.tanh(np.log1p(np.exp(SIGNED)))),
    "Selu": ([SIGNED], 1.050701 * np.where(A < 3, 1.6732632 * np.expm1(SIGNED), SIGNED)),
    "Shrink": ({"input": A, "lambd": 2.0, "bias": 1.0}, np.where(A > 2, A - 1, 0)),
    "Softsign": ([SIGNED], SIGNED / (1 + abs(SIGNED))),
    "Swish": ({"X": SIGNED, "alpha": 2.0}, SIGNED / (1 + np.exp(-2 * SIGNED))),
    "ThresholdedRelu": ({"X": A, "alpha": 2.0}, A * (A > 2)),
    "Hardmax": ([B], np.eye(4)[[3, 2, 0]]),
    "ReduceL1": ({"data": A} | ROWS, A.sum(1)),
    "ReduceL2": ({"data": TRIPLES} | ROWS, np.array([5.0, 13])),
    "ReduceLogSum": ({"data": A} | ROWS, np.log(A.sum(1))),
    "ReduceLogSumExp": ({"data": A} | ROWS, np.log(np.exp(A).sum(1))),
    "ReduceSumSquare": ({"data": A} | ROWS, (A * A).sum(1)),
    "BitShift": ({"X": A * 5, "Y": B[0], "direction": "LEFT"}, (BITS << SHIFTS[0]) * 1.0),
    "BitwiseAnd": ([A * 5, B[0]], (BITS & SHIFTS[0]) * 1.0),
    "BitwiseOr": ([A * 5, B[0]], (BITS | SHIFTS[0]) * 1.0),
    "BitwiseXor": ([A * 5, B[0]], (BITS ^ SHIFTS[0]) * 1.0),
    "BitwiseNot": ([ints(0, -1, 1 << 40)], ~ints(0, -1, 1 << 40)),
    "CumSum": ([A, np.array(1)], A.cumsum(1)),
    "CumProd": ([A, np.array(0)], A.cumprod(0)),
    "Det": ([A[:2, :2]], np.array(1.0)),
    "EyeLike": ({"input": A, "k": 1}, np.eye(3, 4, 1)),
    "NegativeLogLikelihoodLoss": ([A, LABELS], -A[range(3), LABELS].mean()),
    "SoftmaxCrossEntropyLoss": ([A, LABELS], (-LOG_SOFTMAX[range(3), LABELS].mean(), LOG_SOFTMAX)),
}
COVERED = set(EXAMPLES)

REDUCTIONS = {
    "ReduceL1": lambda x, **how: abs(x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "ReduceLogSum": lambda x, **how: np.log(x.sum(**how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.exp(x).sum(**how)),
    "ReduceSumSquare": lambda x, **how: (x * x).sum(**how),
}


@pytest.mark.parametrize("operator", EXAMPLES)
def test_every_version_and_type(operator):
    check_every_version_and_type(operator, *EXAMPLES[operator])


@pytest.mark.parametrize("operator", REDUCTIONS)
def test_reduction_of_a_transposed_view_over_each_set_of_axes(operator):
    x = normal(3, 1, 19, 5) + (5 if operator == "ReduceLogSum" else 0)
    for count in range(5):
        for axes in itertools.combinations(range(4), count):
            keeps = count % 2
            nodes = f"""t = Transpose<perm = [0, 3, 1, 2]>(x)
                y = {operator}<keepdims = {keeps}, noop_with_empty_axes = 1>(t, axes)"""
            expected = REDUCTIONS[operator](x.transpose(0, 3, 1, 2), axis=axes, keepdims=keeps)
            check(
                make_model(nodes, {"x": x}, {"axes": ints(*axes)}, opset=18), {"x": x}, [expected]
            )


@pytest.mark.parametrize("operator", ["ReduceL1", "ReduceL2", "ReduceSumSquare"])
def test_large_norms_have_a_tuned_kernel(operator, tmp_path):
    feeds = {"x": normal(301, 257)}
    model = make_model(f"y = {operator}<axes = [1]>(x)", feeds)
    check(model, feeds, [REDUCTIONS[operator](feeds["x"], axis=1, keepdims=True)])
    assert kernels_of(operator, model, feeds, tmp_path) == {"reduce_rows"}


def test_log_sum_exp_neither_overflows_nor_loses_infinities():
    x = np.array([[1e4, 1e4], [-1e4, -1e4], [-INF, -INF], [INF, 1], [NAN, 1], [-INF, 2]])
    expected = np.array([1e4 + np.log(2), np.log(2) - 1e4, -INF, INF, NAN, 2])
    gives(expected, "ReduceLogSumExp", x, ints(1), keepdims=0)


def test_integers_stay_exact():
    large = (1 << 60) + 1
    gives(ints(large + 2), "ReduceL1", ints(-large, 2))
    gives(ints((1 << 60) + (1 << 31) + 1), "ReduceSumSquare", ints(-(1 << 30) - 1))
    gives(ints(large, large + 2), "CumSum", ints(large, 2), 0)


def test_special_values():
    x = floats(-INF, NAN, INF, 1)
    for negative, positive in itertools.product([0, 1], repeat=2):
        expected = np.array([negative, 0, positive, 0], bool)
        for dtype in (F32, np.float16, np.float64):
            gives(
                expected,
                "IsInf",
                x.astype(dtype),
                detect_negative=negative,
                detect_positive=positive,
            )
    gives(floats(0, 1, 0, 0), "Hardmax", x)
    gives(floats(0, 0, INF, 0), "ThresholdedRelu", x)
    gives(floats(-INF, 0, INF, 1), "Shrink", x)
    gives(floats(0, 1e4), "Mish", floats(-1e4, 1e4))


@pytest.mark.parametrize("name", ["E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ"])
def test_every_float8_is_classified(name):
    dtype = helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value("FLOAT8" + name))
    x = np.arange(256, dtype=np.uint8).view(dtype)
    gives(np.isinf(x.astype(F32)), "IsInf", x)
    gives(np.isnan(x.astype(F32)), "IsNaN", x)


def test_hardmax_flattens_before_opset_13():
    for opset, axis in itertools.product([11, 13], range(3)):
        matches_onnxruntime("Hardmax", normal(2, 3, 4).round(), axis=axis, opset=opset)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_a_shift_by_the_width_or_more_gives_zero(dtype):
    bits, ones = np.iinfo(dtype).bits, np.array(np.iinfo(dtype).max, dtype)
    distances = np.array([bits - 1, bits, 64, 255], dtype)
    gives(np.array([1 << bits - 1, 0, 0, 0], dtype), "BitShift", ones, distances, direction="LEFT")
    gives(np.array([1, 0, 0, 0], dtype), "BitShift", ones, distances, direction="RIGHT")
    gives(np.array(0, dtype), "BitwiseNot", ones)


@pytest.mark.parametrize(("exclusive", "reverse"), list(itertools.product([0, 1], repeat=2)))
def test_running_totals(exclusive, reverse):
    x, how = normal(3, 4, 5), {"exclusive": exclusive, "reverse": reverse}
    for axis in (0, 1, -1):
        matches_onnxruntime("CumSum", x, np.int32(axis), **how)
    products = [[[2, 6, 30], [30, 15, 5]], [[1, 2, 6], [15, 5, 1]]][exclusive][reverse]
    gives(ints(*products), "CumProd", ints(2, 3, 5), 0, opset=26, **how)


def test_determinants():
    for size in (0, 1, 2, 7):
        x = normal(2, 3, size, size).astype(float)
        gives(np.linalg.det(x), "Det", x)
    gives(floats(-1, 0, NAN), "Det", F32([[[0, 1], [1, 0]], [[0, 1], [0, 2]], [[0, NAN], [0, 1]]]))
    gives(np.array(1.0), "Det", np.diag([1e200, 1e200, 1e-200, 1e-200]))


@pytest.mark.parametrize("k", [-(2**63), -3, -2, 0, 4, 5, 2**63 - 1])
def test_eye_like(k):
    expected = np.eye(3, 5, max(-9, min(k, 9)), np.int16)
    gives(expected, "EyeLike", normal(3, 5), k=k, dtype=TensorProto.INT16)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("operator", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(operator, reduction):
    scores, labels = normal(2, 4, 3, 5), np.random.default_rng(0).integers(0, 4, (2, 3, 5))
    for weights, ignored in itertools.product([[], [abs(normal(4))]], [{}, {"ignore_index": 2}]):
        matches_onnxruntime(
            operator, scores, labels, *weights, reduction=reduction, opset=13, **ignored
        )


def test_ignored_labels_add_nothing():
    scores, labels = F32([[-INF, NAN]]), ints(-100)
    gives(F32(0), "NegativeLogLikelihoodLoss", scores, labels, ignore_index=-100, reduction="sum")
    gives(F32(NAN), "NegativeLogLikelihoodLoss", scores, labels, ignore_index=-100)


@pytest.mark.parametrize(
    ("message", "operator", "inputs", "attributes"),
    [
        ("direction", "BitShift", [np.uint8(1)] * 2, {}),
        ("unknown value 'UP'", "BitShift", [np.uint8(1)] * 2, {"direction": "UP"}),
        ("must have one type", "BitwiseOr", [np.uint8(1), np.int8(1)], {}),
        ("axis 2", "CumSum", [A, 2], {}),
        ("must be one element", "CumSum", [A, ints()], {}),
        ("rank 1 or more", "CumSum", [1.0, 0], {}),
        ("rows and columns differ: 3 and 4", "Det", [A], {}),
        ("must have rank 2", "EyeLike", [A[0]], {}),
        ("'dtype' must be", "EyeLike", [A], {"dtype": TensorProto.STRING}),
        ("label 4 is out of range", "SoftmaxCrossEntropyLoss", [A, LABELS + 1], {}),
        ("label -1 is out of range", "NegativeLogLikelihoodLoss", [A, LABELS - 1], {}),
        ("labels differ: 3 and 2", "NegativeLogLikelihoodLoss", [A, LABELS[:2]], {}),
        ("weights differ: 4 and 3", "SoftmaxCrossEntropyLoss", [A, LABELS, A[:, 0]], {}),
    ],
)
def test_bad_input_is_refused(message, operator, inputs, attributes):
    refuses(message, operator, inputs, attributes)


@pytest.mark.parametrize("dtype", [F32, np.float64])
@pytest.mark.parametrize(
    ("nodes", "x", "expected"),
    [
        ("y = Expm1(x)", [1e-20, -INF], [1e-20, -1]),
        ("y = Log1p(x)", [1e-20, -1, -2], [1e-20, -INF, NAN]),
        ("y = ReduceLogSumExp(x)", [0, -50], [np.exp(-50)]),
        ("y = LogCumSumExp(x)", [-INF, -INF, 0, -50], [-INF, -INF, 0, np.exp(-50)]),
        ("y = LogCumSumExp(x)", [1e4, 0, INF, INF, NAN, 0], [1e4, 1e4, INF, INF, NAN, NAN]),
    ],
)
def test_logarithms_and_powers_near_zero_and_at_the_ends(nodes, x, expected, dtype):
    feeds = {"x": np.array(x, dtype)}
    check(make_model(nodes, feeds, opset=29), feeds, [np.array(expected, dtype)], atol=0)


def test_log_softmax_of_doubles_near_zero():
    feeds, expected = {"x": np.array([0.0, -50])}, np.array([-np.exp(-50), -50])
    check(make_model("y = LogSoftmax(x)", feeds), feeds, [expected], atol=0)


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_shifts_of_signed_integers(dtype):
    bits = np.iinfo(dtype).bits
    x, by = np.array([[-5], [5]], dtype), np.array([1, bits - 1, bits, -1], dtype)
    right = [[-3, -1, -1, -1], [2, 0, 0, 0]]
    left = [[-10, -1 << bits - 1, 0, 0], [10, -1 << bits - 1, 0, 0]]
    gives(np.array(right, dtype), "BitShift", x, by, direction="RIGHT", opset=28)
    gives(np.array(left, dtype), "BitShift", x, by, direction="LEFT", opset=28)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_modulo_of_floats_has_the_sign_of_the_divisor():
    x = floats(0, -0.0, 5.5, -5.5, 4, -2, INF, -INF, NAN)
    model, feeds = one_node("Mod", [x[:, None], x], opset=28)
    expected = np.mod(x[:, None], x)
    for level in LEVELS:
        (y,) = load(model, level).run(None, feeds)
        np.testing.assert_array_equal(y, expected)
        np.testing.assert_array_equal(np.signbit(y[y == 0]), np.signbit(expected[y == 0]))
