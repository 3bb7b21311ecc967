"""Timing a statement."""

import os
import sys
from collections.abc import Callable
from timeit import Timer
from typing import Any

import numpy as np

# With `max_time`, a batch takes up to about this share of it.
_BATCH_SHARE = 0.1


def unit_test_going() -> bool:
    """Whether UNITTEST_GOING is 1, which asks an example to do less work."""
    return os.environ.get("UNITTEST_GOING") == "1"


def measure_time(
    stmt: str | Callable[[], object],
    context: dict[str, Any] | None = None,
    repeat: int = 10,
    number: int = 50,
    div_by_number: bool = True,
    max_time: float | None = None,
    warmup: int = 1,
) -> dict[str, float]:
    """Times `repeat` batches of `number` calls, or calls for `max_time`. Times are in seconds."""
    if max_time is not None and not div_by_number:
        raise ValueError("max_time needs div_by_number, since its batches differ in size")
    if repeat < 1 or number < 1:
        raise ValueError(f"repeat and number are at least 1, not {repeat} and {number}")
    context = {} if context is None else context
    timer = Timer(stmt, globals=context)
    warmup_time = timer.timeit(warmup) if warmup > 0 else 0

    if max_time is None:
        calls, seconds = [number] * repeat, timer.repeat(repeat, number)
    else:
        calls, seconds = _batches_within(timer, max_time)
        repeat, number = 1, sum(calls)
    times = np.divide(seconds, calls if div_by_number else 1)
    average = float(np.average(times, weights=calls))
    return {
        "average": average,
        "deviation": float(np.sqrt(np.average((times - average) ** 2, weights=calls))),
        "min_exec": float(times.min()),
        "max_exec": float(times.max()),
        "repeat": repeat,
        "number": number,
        "ttime": float(times.sum()) if max_time is None else sum(seconds),
        **(
            {"size": len(context["values"])}
            if "values" in context
            else {"context_size": sys.getsizeof(context)}
        ),
        "warmup_time": warmup_time,
    }


def _batches_within(timer: Timer, budget: float) -> tuple[list[int], list[float]]:
    calls, seconds = [1], [timer.timeit(1)]
    while sum(seconds) < budget:
        calls.append(calls[-1] * (2 if seconds[-1] < budget * _BATCH_SHARE / 2 else 1))
        seconds.append(timer.timeit(calls[-1]))
    return calls, seconds
