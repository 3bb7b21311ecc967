"""The results of a race, as Markdown."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.race import Timing

# Some processors are many times slower on subnormal numbers, so this model can swamp a mean.
_OUTLIER = "subnormal_conv"


@dataclass(frozen=True)
class Result:
    """One model's timings by engine. The first engine is compared with the others."""

    model: str
    gflop: float
    timings: Mapping[str, Timing]

    @property
    def seconds(self) -> float:
        return next(iter(self.timings.values())).median

    def speedup_over(self, peer: str) -> float:
        return self.timings[peer].median / self.seconds


def legend(first: str, rounds: int, turn_seconds: float) -> str:
    return (
        f"Float32. A time is the median of {rounds} interleaved rounds of {turn_seconds:g} s, "
        "± half their interquartile range.\n"
        f"\"vs\" is the peer's time over {first}'s: above 1, {first} is faster.\n"
        f'"Of peak" is {first}\'s rate in convolutions and matrix products, counted by the direct '
        "method,\nover the rate measured on registers alone. Winograd's method can pass 100%."
    )


def table(results: Sequence[Result], peak_gflops: float) -> str:
    engines = list(results[0].timings)
    peers = engines[1:]
    times = [f"{engine} ms" for engine in engines]
    rows = [["Model", "GFLOP", *times, *(f"vs {peer}" for peer in peers), "Of peak"]]
    rows += [
        [
            result.model,
            f"{result.gflop:.2f}",
            *map(_milliseconds, result.timings.values()),
            *(f"{result.speedup_over(peer):.2f}" for peer in peers),
            f"{result.gflop / result.seconds / peak_gflops:.0%}",
        ]
        for result in results
    ]
    means = {"Geometric mean": results}
    if len(usual := [result for result in results if result.model != _OUTLIER]) < len(results):
        means[f"Without {_OUTLIER}"] = usual
    if peers and len(results) > 1:
        for title, group in means.items():
            ratios = [f"**{_mean_speedup(group, peer):.2f}**" for peer in peers]
            rows.append([f"**{title}**", "", *[""] * len(engines), *ratios, ""])
    return _markdown(rows)


def _mean_speedup(results: Sequence[Result], peer: str) -> float:
    return statistics.geometric_mean(result.speedup_over(peer) for result in results)


def _milliseconds(timing: Timing) -> str:
    milliseconds = timing.median * 1e3
    digits = f"{milliseconds:.0f}" if milliseconds >= 99.95 else f"{milliseconds:#.3g}"
    return f"{digits} ± {timing.spread:.0%}"


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading. The first column is set to the left, the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    padded = [[row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows]
    padded.insert(1, ["-" * first, *(":".rjust(width, "-") for width in widths)])
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
