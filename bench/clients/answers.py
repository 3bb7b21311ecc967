"""Compares what a client answers on the two engines."""

from typing import Any

import numpy as np

from bench.engines import BenchmarkError
from bench.rounds import check


def check_answer(actual: Any, expected: Any, tolerance: float) -> None:
    """Real numbers may be off by a share of the largest. All else must be equal."""
    if isinstance(actual, dict) and isinstance(expected, dict) and actual.keys() == expected.keys():
        for key, value in expected.items():
            check_answer(actual[key], value, tolerance)
    elif np.size(expected) == 0 or (isinstance(expected, str) and not expected):
        raise BenchmarkError("its answer on onnxruntime is empty, which proves nothing")
    elif np.asarray(expected).dtype.kind == "f":
        check("its answer", [np.asarray(actual)], [np.asarray(expected)], tolerance)
    elif actual != expected:
        raise BenchmarkError(f"it answers {actual!r}, and on onnxruntime {expected!r}")
