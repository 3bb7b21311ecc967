"""Compares what a client answers on the two engines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import trained
from bench.engines import BenchmarkError
from bench.rounds import check


def check_answer(actual: Any, expected: Any) -> None:
    """Real numbers may be off by the benchmark's share of the largest. All else must be equal."""
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys():
        for key, value in expected.items():
            check_answer(actual[key], value)
    elif np.size(expected) == 0 or (isinstance(expected, str) and not expected):
        raise BenchmarkError("its answer on onnxruntime is empty, which proves nothing")
    elif np.asarray(expected).dtype.kind == "f":
        check("its answer", [np.asarray(actual)], [np.asarray(expected)])
    elif actual != expected:
        raise BenchmarkError(f"it answers {actual!r}, and on onnxruntime {expected!r}")


def check_speech(actual: NDArray[np.float64], expected: NDArray[np.float64]) -> None:
    """By the root mean square. In a long speech the vocoder magnifies the rounding of some sample
    so much that onnxruntime's own levels are nearly as far apart there as the engines."""
    if actual.shape != expected.shape:
        raise BenchmarkError(f"it gives {actual.size} samples, and on onnxruntime {expected.size}")
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    if not error <= (allowed := trained.TOLERANCES["piper"]):
        raise BenchmarkError(f"its speech is off by {error:.2g}; {allowed:g} is allowed")
