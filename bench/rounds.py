"""Times several engines on one model, in turns."""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bench.accuracy import TOLERANCE, Outputs, relative_error
from bench.engines import BenchmarkError, Run
from bench.intervals import Estimate, estimate


@dataclass(frozen=True)
class Timing:
    """The median time of a run in each round, in seconds."""

    rounds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> float:
        """Half the rounds' interquartile range, as a share of the median."""
        if len(self.rounds) < 2:
            return 0
        low, _, high = statistics.quantiles(self.rounds, method="inclusive")
        return (high - low) / 2 / self.median

    def speedup_over(self, peer: "Timing") -> Estimate:
        """Compares round with round, so that what slows both for a while cancels."""
        pairs = zip(self.rounds, peer.rounds, strict=True)
        return estimate(theirs / ours for ours, theirs in pairs)


def wait_until_idle(patience: float = 10) -> None:
    """Sleeps until the process uses no processor: an engine's workers spin on after its turn."""
    # Long enough to span the scheduler's ticks, at which other threads' time is counted.
    window = 0.02
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(window)
        if time.process_time() - before < window / 20:
            return
    raise BenchmarkError(f"an engine's threads are still busy {patience:g} s after its turn")


def take_turn(run: Run, seconds: float) -> float:
    """The median time of the runs that fit in `seconds`, after a quarter as long to warm up."""
    wait_until_idle()
    _time_runs(run, seconds / 4, at_least=1)
    return statistics.median(_time_runs(run, seconds, at_least=3))


def turns(names: Sequence[str], rounds: int) -> Iterator[str]:
    """Each has a turn a round, and they take turns to begin."""
    for number in range(rounds):
        first = number % len(names)
        yield from (*names[first:], *names[:first])


def check(name: str, actual: Outputs, expected: Outputs, tolerance: float = TOLERANCE) -> None:
    if (error := relative_error(actual, expected)) > tolerance:
        raise BenchmarkError(
            f"{name} is off by {error:.2g} of the largest output; {tolerance:g} is allowed"
        )


def time_in_turns(runs: Mapping[str, Run], rounds: int, turn_seconds: float) -> dict[str, Timing]:
    times: dict[str, list[float]] = {name: [] for name in runs}
    for name in turns(list(runs), rounds):
        times[name].append(take_turn(runs[name], turn_seconds))
    return {name: Timing(each) for name, each in times.items()}


def _time_runs(run: Run, seconds: float, at_least: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(times) < at_least:
        run()
        times.append(time.perf_counter() - start)
    return times
