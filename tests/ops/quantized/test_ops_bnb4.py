"""MatMulBnb4 against onnxruntime."""

import numpy as np
import pytest

from expert_models import bnb4
from model_checks import LEVELS, check, load, run_onnxruntime
from pellucid import errors

COVERED = {"com.microsoft.MatMulBnb4"}


def check_case(case, tolerance=1e-5):
    expected = run_onnxruntime(case.model(), case.feeds)
    check(case.model(), case.feeds, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("table", [0, 1])
def test_every_entry_of_both_tables(table):
    case = bnb4((16,), 16, 1, quant_type=table)
    case.feeds["x"] = np.eye(16, dtype=np.float32)
    case.constants = {"w": np.arange(1, 256, 34, np.uint8), "s": np.ones(1, np.float32)}
    check_case(case, 0)


@pytest.mark.parametrize("rows", [(), (1,), (0,), (2, 7)])
@pytest.mark.parametrize(
    ("depth", "columns", "block"), [(1, 1, 16), (37, 19, 16), (40, 19, 64), (320, 70, 64)]
)
def test_blocks_and_bytes_may_straddle_rows(rows, depth, columns, block):
    check_case(bnb4(rows, depth, columns, block_size=block))


def test_the_backward_pass_multiplies_by_the_transpose():
    # onnxruntime's CPU kernel misreads the weights for it, so its forward pass reveals them.
    (weights,) = run_onnxruntime(bnb4((40,)).model(), {"x": np.eye(40, dtype=np.float32)})
    case = bnb4(transB=0, training_mode=1)
    case.constants = bnb4().constants
    check(case.model(), case.feeds, [case.feeds["x"] @ weights.T])


@pytest.mark.parametrize("depth", [40, 128])
def test_float16(depth):
    check_case(bnb4(depth=depth, dtype=np.float16), 2e-3)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"quant_type": 2}, r"'quant_type' must be 0 \(FP4\) or 1"),
        ({"block_size": 8}, "power of two from 16"),
        ({"block_size": 32}, "absmax must have 24 elements"),
        ({"N": 20}, "B must have 400 elements"),
        ({"N": 0}, "must be positive"),
        ({"N": 2**62}, "out of range"),
        ({"K": 19, "N": 40}, "the columns of A and the rows of B differ: 40 and 19"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(attributes, cause):
    case = bnb4()
    case.attributes |= attributes
    with pytest.raises((errors.InvalidGraph, errors.RuntimeException), match=f"Bnb4.*{cause}"):
        load(case.model(), LEVELS[-1]).run(None, case.feeds)
