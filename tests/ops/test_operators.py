"""Each operator in every opset and element type that its specification allows, and its edges."""

import math
import runpy
from pathlib import Path

import numpy as np
import onnx.defs
import pytest
from onnx import TensorProto, helper

from model_checks import LEVELS, assert_same, floats, ints, load, make_model, normal
from operator_checks import (
    IMAGE,
    ONE,
    OPSETS,
    SIGNED,
    THREE,
    A,
    B,
    check_every_version_and_type,
    expect,
    split_arguments,
)
from pellucid import _native, errors

F32 = np.float32
NAN, INF = np.nan, np.inf


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def erf(x):
    return np.vectorize(math.erf)(x)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def standardize(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


# For each operator: its arguments by the specification's names, or in order, and its result. An
# argument becomes an input or an attribute, whichever the opset has. Arrays of float64 stand for
# the element type under test, and must be representable in every type that the operator allows.
POOL = {"X": IMAGE, "kernel_shape": [1, 2], "strides": [1, 2]}
NORM = {"X": A, "Scale": B[0], "B": B[1]}
EXAMPLES = {
    "Abs": ([A], A),
    "Add": ([A, B], A + B),
    "And": ([A > 2, B > 1], (A > 2) & (B > 1)),
    "ArgMax": ({"data": A, "axis": 1, "keepdims": 0}, A.argmax(1)),
    "ArgMin": ({"data": A, "axis": 1, "keepdims": 0}, A.argmin(1)),
    "AveragePool": (POOL, IMAGE.reshape(1, 1, 3, 2, 2).mean(-1)),
    "BatchNormalization": (
        {"X": A, "scale": B[0], "B": B[1], "is_test": 1}
        | {"mean": B[2], "var": A[0], "input_mean": B[2], "input_var": A[0]},
        (A - B[2]) / np.sqrt(A[0] + 1e-5) * B[0] + B[1],
    ),
    "Cast": ({"input": A, "to": TensorProto.BOOL}, A != 0),
    "CastLike": ([A, np.array(True)], A != 0),
    "Ceil": ([SIGNED / 2], np.ceil(SIGNED / 2)),
    "Clip": ({"input": A, "min": ONE + 1, "max": THREE}, A.clip(2, 3)),
    "Concat": ({"inputs": (A, B), "axis": 1}, np.hstack([A, B])),
    "ConstantOfShape": ([ints(2, 3)], np.zeros((2, 3), F32)),
    "Conv": ([IMAGE, B.reshape(1, 1, 3, 4)], (A * B).sum().reshape(1, 1, 1, 1)),
    "Cos": ([A], np.cos(A)),
    "Div": ([A * B, B], A),
    "Dropout": ({"data": A, "is_test": 1}, A),
    "Elu": ([SIGNED], np.where(SIGNED < 0, np.expm1(SIGNED), SIGNED)),
    "Equal": ([A % 2, B % 2], A % 2 == B % 2),
    "Erf": ([A - 1], erf(A - 1)),
    "Exp": ([A], np.exp(A)),
    "Expand": ([A, ints(2, 1, 4)], np.stack([A, A])),
    "Flatten": ([IMAGE], A.reshape(1, 12)),
    "Floor": ([SIGNED / 2], np.floor(SIGNED / 2)),
    "Gather": ([A, ints(2, 0)], A[[2, 0]]),
    "GatherElements": ([A, ints([2, 0, 1, 0])], A[[[2, 0, 1, 0]], range(4)]),
    "Gelu": ([SIGNED], SIGNED * (1 + erf(SIGNED / 2**0.5)) / 2),
    "Gemm": ({"A": A, "B": B, "C": A[:, :3], "transB": 1}, A @ B.T + A[:, :3]),
    "GlobalAveragePool": ([IMAGE], IMAGE.mean(keepdims=True)),
    "GlobalMaxPool": ([IMAGE], IMAGE.max(keepdims=True)),
    "Greater": ([A, B], A > B),
    "GreaterOrEqual": ([A, B], A >= B),
    "HardSigmoid": ([SIGNED * 2], (SIGNED * 0.4 + 0.5).clip(0, 1)),
    "HardSwish": ([SIGNED * 2], SIGNED * 2 * (SIGNED / 3 + 0.5).clip(0, 1)),
    "Identity": ([A], A),
    "IsNaN": ([np.array([1, NAN, INF])], np.array([False, True, False])),
    "LayerNormalization": (NORM, standardize(A) * B[0] + B[1]),
    "LeakyRelu": ([SIGNED], np.maximum(SIGNED, SIGNED / 100)),
    "Less": ([A, B], A < B),
    "LessOrEqual": ([A, B], A <= B),
    "Log": ([A], np.log(A)),
    "LogSoftmax": ([A], np.log(softmax(A))),
    "MatMul": ([A, B.T], A @ B.T),
    "Max": ([A, B], np.maximum(A, B)),
    "MaxPool": (POOL, IMAGE.reshape(1, 1, 3, 2, 2).max(-1)),
    "Mean": ([A, B], (A + B) / 2),
    "Min": ([A, B], np.minimum(A, B)),
    "Mod": ({"A": A, "B": B, "fmod": 1}, A % B),
    "Mul": ([A, B], A * B),
    "Neg": ([SIGNED], -SIGNED),
    "NonZero": ([A - 1], np.array(np.nonzero(A - 1))),
    "Not": ([A > 2], A <= 2),
    "Or": ([A > 2, B > 1], (A > 2) | (B > 1)),
    "PRelu": ([A, B], A),
    "Pad": ({"data": A, "pads": ints(1, 0, 0, 2)}, np.pad(A, [(1, 0), (0, 2)])),
    "Pow": ([A, B], A**B),
    "RMSNormalization": ([A, B[0]], A / np.sqrt((A**2).mean(-1, keepdims=True) + 1e-5) * B[0]),
    "Range": ([ONE, THREE * 3, THREE], np.array([1.0, 4, 7])),
    "Reciprocal": ([A], 1 / A),
    "ReduceMax": ({"data": A, "axes": ints(1)}, A.max(1, keepdims=True)),
    "ReduceMean": ({"data": A * 4, "axes": ints(1)}, A.sum(1, keepdims=True)),
    "ReduceMin": ({"data": A, "axes": ints(0), "keepdims": 0}, A.min(0)),
    "ReduceProd": ({"data": A, "axes": ints(1)}, A.prod(1, keepdims=True)),
    "ReduceSum": ({"data": A, "axes": ints(0), "keepdims": 0}, A.sum(0)),
    "Relu": ([SIGNED], SIGNED.clip(0)),
    "Reshape": ([A, ints(0, -1, 2)], A.reshape(3, 2, 2)),
    "Resize": ({"X": A, "roi": floats(), "scales": floats(1, 2)}, A.repeat(2, 1)),
    "Round": ([SIGNED / 2], np.round(SIGNED / 2)),
    "Shape": ([A], ints(3, 4)),
    "Sigmoid": ([SIGNED], sigmoid(SIGNED)),
    "Sign": ([A - 1], np.sign(A - 1)),
    "Sin": ([A], np.sin(A)),
    "Size": ([A], np.array(12)),
    "Slice": ({"data": A, "starts": ints(1), "ends": ints(-1), "axes": ints(1)}, A[:, 1:-1]),
    "Softmax": ([A], softmax(A)),
    "Softplus": ([SIGNED], np.logaddexp(0, SIGNED)),
    "Split": ({"input": A, "split": ints(1, 2)}, (A[:1], A[1:])),
    "Sqrt": ([A], np.sqrt(A)),
    "Squeeze": ({"data": IMAGE, "axes": ints(1)}, A[None]),
    "Sub": ([A + B, B], A),
    "Sum": ([A, B, A], A + B + A),
    "Tanh": ([SIGNED], np.tanh(SIGNED)),
    "Tile": ([A, ints(2, 3)], np.tile(A, (2, 3))),
    "Transpose": ([A], A.T),
    "Trilu": ([A], np.triu(A)),
    "Unsqueeze": ({"data": A, "axes": ints(2, 0)}, A[None, :, None]),
    "Where": ([A > 2, A, B], np.where(A > 2, A, B)),
    "Xor": ([A > 2, B > 1], (A > 2) ^ (B > 1)),
}


COVERED = {*EXAMPLES, "Constant", "If"}


def test_every_operator_is_tested_by_its_family():
    files = Path(__file__).parent.glob("*/test_ops_*.py")
    families = (runpy.run_path(file)["COVERED"] for file in files)
    assert COVERED.union(*families) == set(_native.operator_schemas())


@pytest.mark.parametrize("operator", EXAMPLES)
def test_every_version_and_element_type(operator):
    check_every_version_and_type(operator, *EXAMPLES[operator])


KEEP_NAN = """Abs Add AveragePool BatchNormalization Ceil Clip Conv Cos Div Elu Erf Exp Floor Gelu
    Gemm GlobalAveragePool GlobalMaxPool HardSigmoid HardSwish LayerNormalization LeakyRelu Log
    LogSoftmax MatMul Max MaxPool Mean Min Mod Mul Neg PRelu Pow RMSNormalization Reciprocal
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Round Sigmoid Sign Sin Softmax Softplus
    Sqrt Sub Sum Tanh"""


@pytest.mark.parametrize("operator", KEEP_NAN.split())
def test_nan_reaches_the_output_from_every_place(operator):
    inputs, attributes = split_arguments(onnx.defs.get_schema(operator), EXAMPLES[operator][0])
    feeds = {f"x{i}": x.astype(F32) if x.dtype == float else x for i, x in enumerate(inputs)}
    node = helper.make_node(operator, feeds, ["y"], **attributes)
    session = load(make_model([node], feeds, opset=OPSETS[-1]), LEVELS[-1])
    for place in range(feeds["x0"].size):
        x = feeds["x0"].copy()
        x.flat[place] = NAN
        assert np.isnan(session.run(None, feeds | {"x0": x})[0]).any(), place


@pytest.mark.parametrize("operator", sorted(set(EXAMPLES) - {"ConstantOfShape", "Range"}))
def test_unsupported_element_type_is_refused(operator):
    inputs, attributes = split_arguments(onnx.defs.get_schema(operator), EXAMPLES[operator][0])
    constants = {f"x{i}": x for i, x in enumerate(inputs)} | {"x0": inputs[0].astype(np.complex64)}
    node = helper.make_node(operator, constants, ["y"], **attributes)
    with pytest.raises(errors.NotImplemented, match="complex64"):
        load(make_model([node], {}, constants, opset=OPSETS[-1]), LEVELS[0])


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value = double[2] {1, 2}", np.array([1.0, 2])),
        ("value_float = 1.5", F32(1.5)),
        ("value_floats = [1.5, 2.0]", floats(1.5, 2)),
        ("value_int = 3", np.int64(3)),
        ("value_ints = [3, 4]", ints(3, 4)),
    ],
)
def test_constant(attribute, expected):
    expect(f"y = Constant<{attribute}>()", expected)


def test_sparse_constant():
    values = onnx.numpy_helper.from_array(floats(7, 8), "values")
    sparse = helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(ints(1, 2)), [2, 2])
    expect([helper.make_node("Constant", [], ["y"], sparse_value=sparse)], floats([0, 7], [8, 0]))


@pytest.mark.parametrize("level", LEVELS)
def test_shapes_that_depend_on_data_change_from_run_to_run(level):
    nodes = """found = NonZero(x)  picked = Gather(x, found)  count = Size(found)
        many = Greater(count, one)
        y = If<then_branch = a () => (r) { t = Transpose(picked)  r = MatMul(t, picked) },
               else_branch = b () => (r) { r = Neg(picked) }>(many)"""
    session = load(make_model(nodes, {"x": normal(4)}, {"one": np.int64(1)}), level)
    for x in floats([0, 2, 0, 3], [0, 0, 5, 0], [0, 0, 0, 0], [1, 2, 3, 4], [6, 7, 0, 0]):
        picked = x[x != 0][None]
        assert_same(
            session.run(None, {"x": x}), [picked.T @ picked if x.sum() > x.max() else -picked]
        )


def test_opset_6_broadcasts_at_an_axis():
    x, b = normal(2, 3, 3), normal(3)
    expect("y = Add<broadcast = 1, axis = 1>(x, b)", x + b[:, None], 6, x=x, b=b)
    expect("y = Add<broadcast = 1>(x, b)", x + b, 6, x=x, b=b)
    expect("y = Less<broadcast = 1, axis = 1>(x, b)", x < b[:, None], 6, x=x, b=b)
    expect("y = PRelu(x, b)", np.where(x < 0, x * b[:, None], x), 6, x=x, b=b)
    expect("y = PRelu(x, b)", np.where(x < 0, x * b, x), 7, x=x, b=b)


def test_batch_norm_of_opset_7_that_is_not_spatial():
    x, (s, b, m, v) = normal(2, 3, 4), normal(4, 3, 4) ** 2 + F32(0.5)
    y = (x - m) / np.sqrt(v + F32(1e-5)) * s + b
    expect("y = BatchNormalization<spatial = 0>(x, s, b, m, v)", y, 7, x=x, s=s, b=b, m=m, v=v)


def test_dropout_mask_is_bool_from_opset_10():
    x = normal(3)
    expect("y, z = Dropout(x)", (x, np.ones(3, F32)), 9, x=x)
    expect("y, z = Dropout(x)", (x, np.ones(3, bool)), 10, x=x)


def test_integers_are_exact_and_never_trap():
    least, big = np.iinfo(np.int64).min, 2**53 + 1
    a, b = ints(7, -7, 7, -7, least), ints(2, 2, -2, -2, -1)
    expect("y = Div(a, b)", ints(3, -3, -3, 3, least), a=a, b=b)
    expect("y = Mod(a, b)", ints(1, 1, -1, -1, 0), a=a, b=b)
    expect("y = Mod<fmod = 1>(a, b)", ints(1, -1, 1, -1, 0), a=a, b=b)
    expect("y = Pow(a, b)", ints(3**39, 0, -1), a=ints(3, 2, -1), b=ints(39, -1, -3))
    expect("y = MatMul(a, b)", ints([big + 2]), a=ints([big, 1]), b=ints([1], [2]))
    expect("y = Add(a, a)  z = Mul(a, a)", (np.int8([-56]), np.int8([16])), a=np.int8([100]))
    expect("y = ReduceSum(a)", ints(big + 2), a=ints(big, 2))
    expect("y = Clip(a, b)", ints(big), a=ints(0), b=np.array(big))
    expect("y = Cast<to = 6>(a)", np.int32([2**31 - 1, -(2**31), 0]), a=floats(INF, -1e20, NAN))


def test_reductions_of_nothing():
    nodes = (
        "y = ReduceMax(x)  z = ReduceMin(x)  u = ReduceSum(x)  v = ReduceProd(x)  w = ReduceMean(x)"
    )
    expect(nodes, tuple(floats([value]) for value in (-INF, INF, 0, 1, NAN)), x=normal(2, 0))


def test_mean_of_no_integers():
    expect("y = ReduceMean(x)", ints(0), x=ints())


def test_arg_extremes_point_at_nan():
    expect("y = ArgMax(x)  z = ArgMin(x)", (ints(1), ints(1)), x=floats(2, NAN, 3, 1))


def test_gemm_with_beta_0_ignores_c():
    expect("y = Gemm<beta = 0.0>(a, a, c)", floats([9]), a=floats([3]), c=floats(NAN))


def test_infinities():
    x = floats(-INF, INF)
    expect("y = Clip(x, least)", floats(0, INF), x=x, least=floats(0).reshape(()))
    expect("y = Sigmoid(x)  z = Tanh(x)  u = Erf(x)", (floats(0, 1), *[floats(-1, 1)] * 2), x=x)
    expect("y = Exp(x)  z = Relu(x)  u = Softplus(x)", (floats(0, INF),) * 3, x=x)
    expect("y = Softmax(x)", floats(0, 0.5, 0.5), x=floats(-INF, 1e30, 1e30))


BAD_NODES = [
    ("y = Add(x, row)", "do not broadcast"),
    ("y = Add(x, i)", "must have one type"),
    ("y = Add(x)", "number of inputs must be 2"),
    ("y = Sigmoid(i)", "cannot be of type int64"),
    ("y = MatMul(x, x)", "columns of A and the rows of B differ"),
    ("y = Softmax<axis = 2>(x)", "axis 2"),
    ("y = Concat(x, x)", "'axis'"),
    ("y = Transpose<perm = [0, 0]>(x)", "no permutation"),
    ("y = Reshape(x, i)", "cannot reshape"),
    ("y = Expand(row, i)", "do not broadcast"),
    ("y = Expand(empty, i)", "do not broadcast"),
    ("y = Gather(x, i)", "index 5 is out of range"),
    ("y = Div(i, zero)", "division by zero"),
    ("y = Slice(x, zero, i, zero, zero)", "step must not be 0"),
    ("y = Squeeze(x, zero)", "its size is not 1"),
    ("y, z = Split<axis = 1>(x)", "into 2 equal parts"),
    ("y = Pad(x, i)", "two amounts for each"),
    ("y = Range(zero, i, zero)", "delta must not be 0"),
    ("y = Clip<min = 0.0>(x)", "Clip has no attribute 'min'"),
    ("y = Conv<group = 2>(image, image)", "channels"),
    ("y = Conv<strides = [0, 1]>(image, image)", "'strides'"),
    ("y = MaxPool<kernel_shape = [9, 9]>(image)", "does not fit"),
    ('y = Resize<mode = "area">(x, , , i)', "unknown value 'area'"),
]


@pytest.mark.parametrize(("nodes", "cause"), BAD_NODES)
@pytest.mark.parametrize("level", LEVELS)
def test_a_node_that_cannot_run_is_named_with_the_cause(nodes, cause, level):
    feeds = {"x": normal(2, 3), "row": normal(4), "image": normal(2, 2, 3, 3)}
    feeds |= {"i": ints(5), "zero": ints(0), "empty": normal(0)}
    kinds = (errors.InvalidGraph, errors.InvalidArgument, errors.RuntimeException)
    for model, given in [(make_model(nodes, feeds), feeds), (make_model(nodes, {}, feeds), {})]:
        with pytest.raises(kinds, match=f"node '{model.graph.node[0].op_type}_0'.*{cause}"):
            load(model, level).run(None, given)
