"""How far one engine's outputs are from another's."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Outputs: TypeAlias = Sequence[NDArray[Any]]

TOLERANCE = 1e-4


def relative_error(actual: Outputs, expected: Outputs) -> float:
    """The largest error as a share of the largest expected value, in the worst output.

    It is infinite where counts, types or shapes differ, or a value is not finite.
    """
    if len(actual) != len(expected):
        return math.inf
    return max(map(_error_of_output, actual, expected))


def _error_of_output(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return math.inf
    if not (np.isfinite(actual).all() and np.isfinite(expected).all()):
        return math.inf
    error = float(np.abs(actual.astype(np.float64) - expected).max(initial=0))
    largest = float(np.abs(expected).max(initial=0))
    if largest == 0:
        return math.inf if error else 0
    return error / largest
