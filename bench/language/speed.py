"""Tokens a second, each turn in a new session, so that no step has a length seen before."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bench import report
from bench.language.accuracy import agreement
from bench.language.decoders import Decoder, Resumable, best_token, continue_greedily
from bench.language.rows import CONTENDERS, OURS, REFERENCE, Row
from bench.rounds import Timing, turns, wait_until_idle

_WARM_UP_TOKENS = 8


@dataclass(frozen=True)
class Turn:
    """Times are in seconds."""

    prompt: float
    steps: float
    tokens: list[int]

    @property
    def whole(self) -> float:
        return self.prompt + self.steps


def warm_up(decoder: Decoder, row: Row) -> None:
    """Leaves the engine's packing of weights out of the times. It is in the report `startup`."""
    token = best_token(decoder.start(row.prompt_tokens()[:_WARM_UP_TOKENS]))
    if row.prompt + row.steps > _WARM_UP_TOKENS + 1:
        decoder.step(token)


def _saved_prompt(row: Row, engine: str, threads: int) -> tuple[Any, int]:
    decoder: Resumable = row.open(engine, threads)
    token = best_token(decoder.start(row.prompt_tokens()))
    return decoder.save(), token


def take_turn(row: Row, engine: str, threads: int, saved: tuple[Any, int] | None) -> Turn:
    decoder, prompt = row.open(engine, threads), row.prompt_tokens()
    warm_up(decoder, row)
    if saved:
        decoder.restore(saved[0])
    wait_until_idle()
    start = time.perf_counter()
    token = saved[1] if saved else best_token(decoder.start(prompt))
    middle = time.perf_counter()
    tokens = continue_greedily(decoder, token, row.steps)
    return Turn(middle - start, time.perf_counter() - middle, [token, *tokens])


def measure(
    row: Row, thread_counts: Sequence[int], rounds: int
) -> dict[int, dict[str, list[Turn]]]:
    saved = {
        engine: _saved_prompt(row, engine, max(thread_counts))
        for engine in (row.engines if row.resumes else ())
    }
    results: dict[int, dict[str, list[Turn]]] = {}
    for threads in thread_counts:
        results[threads] = {engine: [] for engine in row.engines}
        for engine in turns(row.engines, rounds):
            results[threads][engine].append(take_turn(row, engine, threads, saved.get(engine)))
        print(f"{row.name}, {report.threads_title(threads)}: measured", file=sys.stderr)
    return results


def _cells(row: Row, part: str, taken: Mapping[str, Sequence[Turn]]) -> dict[str, str]:
    title, tokens = {
        "prompt": (f"prompt of {row.prompt}", row.prompt),
        "steps": (f"{row.steps} steps after {row.prompt}", row.steps),
        "whole": (f"encoder and {row.steps + 1} tokens", row.steps + 1),
    }[part]
    times = {name: Timing([getattr(turn, part) for turn in each]) for name, each in taken.items()}
    cells = {"Row": f"{row.name}, {title}"}
    for name, timing in times.items():
        cells[CONTENDERS[name].title] = f"{tokens / timing.median:.1f} ± {timing.spread:.0%}"
    peers = [timing for name, timing in times.items() if name != OURS]
    if OURS in times and peers:
        fastest = min(peers, key=lambda timing: timing.median)
        cells["vs the fastest"] = str(times[OURS].speedup_over(fastest))
    if part != "prompt" and OURS in taken and REFERENCE in taken:
        cells["Same tokens"] = agreement(taken[OURS][0].tokens, taken[REFERENCE][0].tokens)
    return cells


def table(results: Sequence[tuple[Row, Mapping[str, Sequence[Turn]]]]) -> str:
    titles = ["Row", *(each.title for each in CONTENDERS.values()), "vs the fastest", "Same tokens"]
    return report.markdown_of(
        titles, [_cells(row, part, taken) for row, taken in results for part in row.parts]
    )


def print_report(rows: Sequence[Row], thread_counts: Sequence[int], rounds: int) -> None:
    print(
        f"Tokens a second: the median of {rounds} interleaved rounds, each in a new session, "
        "± half their interquartile range.\n"
        "\"vs\" is the median over the rounds of the fastest peer's time over Pellucid's.\n"
        '"Same tokens" counts the greedy tokens up to the first that differs from onnxruntime\'s.',
        flush=True,
    )
    results = [(row, measure(row, thread_counts, rounds)) for row in rows]
    for threads in thread_counts:
        print(f"\n{report.threads_title(threads)}:\n")
        print(table([(row, taken[threads]) for row, taken in results]), flush=True)
