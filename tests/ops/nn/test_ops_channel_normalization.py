"""Normalizations of images by their own statistics."""

import itertools

import numpy as np
import pytest

from math_checks import gives, kernels_of, matches_onnxruntime, refuses
from model_checks import check, make_model, normal
from operator_checks import A, B, check_every_version_and_type


def standardize(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def lrn(x, size, alpha=1e-4, beta=0.75, bias=1.0):
    windows = [x[:, max(0, c - (size - 1) // 2) : c + size // 2 + 1] for c in range(x.shape[1])]
    return x / (bias + alpha / size * np.stack([(w * w).sum(1) for w in windows], 1)) ** beta


X, SCALE, BIAS = A[None], B[:, 0], B[:, 1]
BY_CHANNEL = standardize(X, 2) * SCALE[:, None] + BIAS[:, None]
EXAMPLES = {
    "InstanceNormalization": ([X, SCALE, BIAS], BY_CHANNEL),
    "GroupNormalization": ({"X": X, "scale": SCALE, "bias": BIAS, "num_groups": 3}, BY_CHANNEL),
    "LRN": ({"X": X, "size": 3, "alpha": 0.5}, lrn(X, 3, 0.5)),
    "LpNormalization": ([A], A / np.linalg.norm(A, axis=1, keepdims=True)),
    "MeanVarianceNormalization": ([X[..., None]], standardize(X[..., None], (0, 2, 3), 0)),
}
COVERED = set(EXAMPLES)


@pytest.mark.parametrize("operator", EXAMPLES)
def test_every_version_and_type(operator):
    check_every_version_and_type(operator, *EXAMPLES[operator])


@pytest.mark.parametrize("shape", [(2, 6), (2, 6, 7), (3, 6, 2, 3, 5)])
def test_group_parameters_are_by_group_then_by_channel(shape):
    x = normal(*shape)
    for groups, opset in itertools.product([1, 2], [18, 21]):
        count = groups if opset == 18 else 6
        scale, bias = normal(count), normal(count, seed=1)
        standard = standardize(x.reshape(shape[0], groups, -1), 2, 0.25).reshape(
            shape[0], count, -1
        )
        expected = (standard * scale[:, None] + bias[:, None]).reshape(shape)
        gives(
            expected,
            "GroupNormalization",
            x,
            scale,
            bias,
            num_groups=groups,
            epsilon=0.25,
            opset=opset,
        )


def test_a_large_mean_does_not_swamp_the_variance():
    x = normal(2, 3, 50).astype(float)
    gives(standardize(x, 2), "InstanceNormalization", x + 1e8, np.ones(3), np.zeros(3))
    gives(standardize(x, (0, 2), 0), "MeanVarianceNormalization", x + 1e8, axes=[0, -1])


def test_instance_normalization():
    for shape in [(2, 3, 1), (1, 3, 5, 7), (2, 3, 2, 3, 4)]:
        matches_onnxruntime("InstanceNormalization", normal(*shape), normal(3), normal(3, seed=1))


@pytest.mark.parametrize("size", [1, 2, 5, 8, 2**63 - 1])
def test_lrn(size):
    x = normal(2, 6, 3, 2)
    gives(lrn(x, size, 2.0), "LRN", x, size=size, alpha=2.0)
    gives(lrn(x, size, 2.0, 0.5, 3.0), "LRN", x, size=size, alpha=2.0, beta=0.5, bias=3.0)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("axis", range(4))
def test_lp_normalization_keeps_zeros(p, axis, tmp_path):
    x = normal(3, 1, 19, 5)
    x[0] = x[:, :, 0] = x[..., 0] = 0
    t = -x.transpose(0, 3, 1, 2)
    norms = np.linalg.norm(t, p, axis, keepdims=True)
    nodes = f"""n = Neg(x)  t = Transpose<perm = [0, 3, 1, 2]>(n)
        u = LpNormalization<p = {p}, axis = {axis}>(t)  y = Neg(u)"""
    model = make_model(nodes, {"x": x})
    check(model, {"x": x}, [-t / np.where(norms == 0, 1, norms)])
    assert kernels_of("LpNormalization", model, {"x": x}, tmp_path) == {"normalize"}


@pytest.mark.parametrize(
    ("message", "operator", "inputs", "attributes"),
    [
        ("parameters differ: 3 and 4", "InstanceNormalization", [X, SCALE, A[0]], {}),
        ("rank 2 or more", "InstanceNormalization", [SCALE, SCALE, BIAS], {}),
        ("do not divide into 2", "GroupNormalization", [X, SCALE, BIAS], {"num_groups": 2}),
        ("must be positive", "GroupNormalization", [X, SCALE, BIAS], {"num_groups": 0}),
        ("before opset 21", "GroupNormalization", [X, SCALE, BIAS], {"num_groups": 1, "opset": 18}),
        ("must be positive", "LRN", [X], {"size": 0}),
        ("must be 1 or 2", "LpNormalization", [X], {"p": 3}),
        ("axis 3", "MeanVarianceNormalization", [X], {}),
    ],
)
def test_bad_input_is_refused(message, operator, inputs, attributes):
    refuses(message, operator, inputs, attributes)
