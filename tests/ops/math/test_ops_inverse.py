"""onnxruntime's Inverse."""

import numpy as np
import pytest

from dialect_checks import MICROSOFT
from math_checks import gives, one_node, refuses
from model_checks import LEVELS, check, ints, load, normal, run_onnxruntime

COVERED = {"com.microsoft.Inverse"}


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (2, 3, 7, 7), (0, 3, 3), (2, 0, 0)])
def test_inverses_are_numpys(shape):
    x = normal(*shape).astype(float)
    gives(np.linalg.inv(x), "Inverse", x, domain=MICROSOFT)


def test_rows_are_swapped_to_find_a_pivot():
    x = np.eye(5)[[3, 0, 4, 1, 2]] + 1e-30 * np.eye(5)
    gives(x.T, "Inverse", x, domain=MICROSOFT)


def test_inverses_are_onnxruntimes():
    model, feeds = one_node(
        "Inverse", [normal(3, 4, 4) + np.float32(5 * np.eye(4))], domain=MICROSOFT
    )
    model.opset_import.add(domain=MICROSOFT, version=1)
    check(model, feeds, run_onnxruntime(model, feeds))


def test_float16_is_rounded_once():
    x = np.float16(normal(3, 4, 4))
    gives(np.float16(np.linalg.inv(x.astype(float))), "Inverse", x, domain=MICROSOFT)


def test_a_singular_matrix_spoils_only_its_own_inverse():
    x = np.float32([[[1, 2], [2, 4]], [[2, 0], [0, 4]]])
    model, feeds = one_node("Inverse", [x], domain=MICROSOFT)
    (y,) = load(model, LEVELS[-1]).run(None, feeds)
    assert not np.isfinite(y[0]).any()
    assert y[1].tolist() == [[0.5, 0], [0, 0.25]]


@pytest.mark.parametrize(
    ("message", "x"),
    [("rows and columns differ: 3 and 4", normal(3, 4)), ("rank", normal(3)), ("int64", ints([1]))],
)
def test_bad_input_is_refused(message, x):
    refuses(message, "Inverse", [x], {"domain": MICROSOFT})
