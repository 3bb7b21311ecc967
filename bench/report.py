"""The results of a benchmark, as Markdown."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from bench.intervals import Estimate
from bench.rounds import Timing

Summarize: TypeAlias = Callable[[list[float]], float]

# Some processors are many times slower on subnormal numbers, so this model can swamp a mean.
_OUTLIER = "subnormal_conv"
# This one measures the cost of a call, not of arithmetic, so it is in no mean.
_CALL_COST = "five_ops"

_RIVALS = ("onnxruntime", "OpenVINO")
_FASTER = "the faster"


@dataclass(frozen=True)
class Result:
    """One model's timings by engine. The first engine is compared with the others."""

    model: str
    gflop: float | None
    timings: Mapping[str, Timing]
    notes: Sequence[str] = ()

    def speedup_over(self, peer: str) -> Estimate | None:
        (_, ours), *others = self.timings.items()
        names = _RIVALS if peer == _FASTER else (peer,)
        # The faster over the whole benchmark: the faster of each round would be favoured by noise.
        timings = [timing for name, timing in others if name in names]
        return ours.speedup_over(min(timings, key=lambda each: each.median)) if timings else None


def legend(first: str, rounds: int, turn_seconds: float) -> str:
    return (
        f"Float32. A time is the median of {rounds} interleaved rounds of {turn_seconds:g} s, "
        "± half their interquartile range.\n"
        f"\"vs\" is the median over the rounds of the peer's time over {first}'s: "
        f"above 1, {first} is faster.\n"
        f'"The faster" is of {" and ".join(_RIVALS)}; six rounds or more give its 95% interval.\n'
        f"A mean is over the models that the peer ran, but for {_CALL_COST}, the cost of a call.\n"
        f'"Of peak" is {first}\'s rate in convolutions and matrix products, counted by the direct '
        "method,\nover the rate measured on registers alone. Winograd's method can pass 100%."
    )


def threads_title(threads: int) -> str:
    return f"{threads} thread{'s' if threads > 1 else ''}"


def table(results: Sequence[Result], peak_gflops: float) -> str:
    engines = list(dict.fromkeys(engine for result in results for engine in result.timings))
    peers = engines[1:]
    if any(rival in peers for rival in _RIVALS):
        peers.append(_FASTER)
    times = [f"{engine} ms" for engine in engines]
    rows = [["Model", "GFLOP", *times, *(f"vs {peer}" for peer in peers), "Of peak"]]
    rows += [_row(result, engines, peers, peak_gflops) for result in results]

    counted = [result for result in results if result.model != _CALL_COST]
    summaries: list[tuple[str, Summarize, list[Result]]]
    summaries = [("Geometric mean", statistics.geometric_mean, counted)]
    if 1 < len(usual := [each for each in counted if each.model != _OUTLIER]) < len(counted):
        summaries.append((f"Without {_OUTLIER}", statistics.geometric_mean, usual))
    summaries.append(("Least", min, counted))
    if peers and len(counted) > 1:
        for title, summarize, group in summaries:
            ratios = [_summary(summarize, group, peer) for peer in peers]
            rows.append([f"**{title}**", "", *[""] * len(engines), *ratios, ""])
    notes = [f"{result.model}: {note}." for result in results for note in result.notes]
    return "\n\n".join([markdown(rows), *notes])


def _row(result: Result, engines: Sequence[str], peers: Sequence[str], peak: float) -> list[str]:
    def speedup(peer: str) -> str:
        if (ratio := result.speedup_over(peer)) is None:
            return ""
        return str(ratio) if peer == _FASTER else f"{ratio.median:.2f}"

    timings, gflop = result.timings, result.gflop
    return [
        result.model,
        f"{gflop:.2f}" if gflop else "",
        *(milliseconds(timings[engine]) if engine in timings else "" for engine in engines),
        *map(speedup, peers),
        f"{gflop / timings[engines[0]].median / peak:.0%}" if gflop else "",
    ]


def _summary(summarize: Summarize, results: Sequence[Result], peer: str) -> str:
    ratios = [ratio.median for result in results if (ratio := result.speedup_over(peer))]
    return f"**{summarize(ratios):.2f}**" if ratios else ""


def milliseconds(timing: Timing) -> str:
    value = timing.median * 1e3
    digits = f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
    return f"{digits} ± {timing.spread:.0%}"


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading. The first column is set to the left, the rest to the right."""
    rows = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    padded = [[row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows]
    padded.insert(1, ["-" * first, *(":".rjust(width, "-") for width in widths)])
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def markdown_of(titles: Sequence[str], rows: Sequence[Mapping[str, str]]) -> str:
    """From rows that have their cells by title. A column that no row has is left out."""
    titles = [title for title in titles if any(title in row for row in rows)]
    return markdown([titles, *([row.get(title, "") for title in titles] for row in rows)])
