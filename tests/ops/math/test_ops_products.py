"""Gemm on stacks of vectors, GroupedMatMul, and the gated activations between such products."""

import math

import numpy as np
import pytest

from math_checks import gives, one_node, refuses
from model_checks import check, ints, make_model, normal
from network_checks import check_layer
from operator_checks import SIGNED, A, B, check_every_version_and_type

EXPERTS = np.stack([B.T, A.T])
CHOICES = ints([1, 0], [0, 0], [1, 1])
EXAMPLES = {
    "GeGLU": ([SIGNED, B], SIGNED * (1 + np.vectorize(math.erf)(SIGNED / 2**0.5)) / 2 * B),
    "SwiGLU": ({"A": SIGNED, "B": B, "alpha": 2.0}, SIGNED / (1 + np.exp(-2 * SIGNED)) * B),
    "GroupedMatMul": ([A, EXPERTS, CHOICES], np.einsum("mk,mskn->msn", A, EXPERTS[CHOICES])),
}
COVERED = set(EXAMPLES)


@pytest.mark.parametrize("operator", EXAMPLES)
def test_every_version_and_type(operator):
    check_every_version_and_type(operator, *EXAMPLES[operator])


@pytest.mark.parametrize("rows", [(), (5,), (2, 5), (3, 1, 7)])
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_gemm_of_any_rank(rows, transposed, alpha, tmp_path):
    a, b, c = normal(*rows, 6), normal(6, 19), normal(*rows[-1:], 19)
    expected = alpha * a @ b + c
    if transposed:
        a, b = a.swapaxes(-1, -2).copy() if rows else a, b.T.copy()
    how = {"transA": transposed, "transB": transposed, "alpha": alpha, "opset": 29}
    gives(expected, "Gemm", a, b, c, **how)
    kernel = "gemv" if (rows, transposed, alpha) == ((), 0, 1) else "gemm"
    check_layer(*one_node("Gemm", [a, b, c], **how), [expected], kernel, tmp_path)


@pytest.mark.parametrize("rows", [(), (2, 5)])
def test_gemm_of_any_rank_with_what_is_folded_and_fused_around_it(rows):
    x = (normal(*rows, 6) * 8).round() / 4
    w = (normal(19, 6) * 20).astype(np.int8)
    constants = {"w": w, "s": np.float32(0.25), "z": np.int8(0), "c": normal(19), "k": normal(1)}
    nodes = """q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)
        b = DequantizeLinear(w, s)  g = Gemm<transB = 1>(a, b, c)  m = Mul(g, k)  y = Relu(m)"""
    expected = np.maximum((x @ (w.T * np.float32(0.25)) + constants["c"]) * constants["k"], 0)
    check(make_model(nodes, {"x": x}, constants, opset=29), {"x": x}, [expected])


def test_grouped_product_with_transposed_weights_and_a_bias():
    x, w, bias, groups = normal(3, 4), normal(2, 5, 4), normal(2, 5), CHOICES.astype(np.int32)
    expected = np.einsum("mk,msnk->msn", x, w[groups]) + bias[groups]
    gives(expected, "GroupedMatMul", x, w, groups, bias, transB=1, opset=29)
    gives(bias[groups], "GroupedMatMul", x[:, :0], w[..., :0], groups, bias, transB=1, opset=29)


@pytest.mark.parametrize(
    ("message", "operator", "inputs", "attributes"),
    [
        ("A must have rank 2", "Gemm", [A[None], B.T], {"opset": 28}),
        ("B must have rank 2", "Gemm", [A, EXPERTS], {}),
        ("index -1 is out of range", "GroupedMatMul", [A, EXPERTS, -CHOICES], {}),
        ("index 2 is out of range", "GroupedMatMul", [A, EXPERTS, 2 * CHOICES], {}),
        ("differ: 3 and 2", "GroupedMatMul", [A, EXPERTS, CHOICES[:2]], {}),
        ("differ: 4 and 3", "GroupedMatMul", [A, EXPERTS, CHOICES], {"transB": 1}),
        ("the bias must have shape", "GroupedMatMul", [A, EXPERTS, CHOICES, A], {}),
        ("B must have shape", "SwiGLU", [A, B[:1]], {}),
        ("unknown value 'erf'", "GeGLU", [A, B], {"approximate": "erf"}),
    ],
)
def test_bad_input(message, operator, inputs, attributes):
    refuses(message, operator, inputs, {"opset": 29} | attributes)
