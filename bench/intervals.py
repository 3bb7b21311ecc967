"""Medians with their uncertainty."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    median: float
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        ends = " ({:.2f} to {:.2f})".format(*self.interval) if self.interval else ""
        return f"{self.median:.2f}{ends}"


def estimate(values: Iterable[float]) -> Estimate:
    """The median, and its 95% interval by the sign test. Five values or fewer give no interval."""
    ordered = sorted(values)
    count = len(ordered)
    interval, ways = None, 0
    for rank in range(count):
        # The chance that the true median is below ordered[rank] may be at most 1 in 40.
        ways += math.comb(count, rank)
        if 40 * ways > 2**count:
            break
        interval = ordered[rank], ordered[-1 - rank]
    return Estimate(statistics.median(ordered), interval)
