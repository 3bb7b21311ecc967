"""Throughput and latency of one session under eight callers, whose shapes keep changing."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bench import catalog, report
from bench.catalog import Feeds, Shape
from bench.engines import ENGINES, Infer
from bench.rounds import Timing, check, turns, wait_until_idle

_CALLERS = 8
_CALLS = 64
_ENGINES = ("pellucid", "onnxruntime")


def _shapes(model: catalog.Model, random: np.random.Generator) -> list[Shape]:
    if isinstance(model, catalog.TextModel):
        return [(1, int(length)) for length in random.integers(8, 257, _CALLS)]
    return [(1, 3, int(h), int(w)) for h, w in random.integers(96, 257, (_CALLS, 2))]


def _serve(infer: Infer, calls: Sequence[Feeds]) -> tuple[float, list[float]]:
    """The seconds that all calls take, and those of each."""

    def latency(feeds: Feeds) -> float:
        start = time.perf_counter()
        infer(feeds)
        return time.perf_counter() - start

    wait_until_idle()
    start = time.perf_counter()
    with ThreadPoolExecutor(_CALLERS) as pool:
        latencies = list(pool.map(latency, calls))
    return time.perf_counter() - start, latencies


def _row(model: catalog.Model, folder: Path, rounds: int) -> list[str]:
    random = np.random.default_rng(0)
    traffic = [[model.feeds(each) for each in _shapes(model, random)] for _ in range(rounds + 1)]
    first = traffic.pop()
    sessions = {
        name: ENGINES[name].open(model.path(folder, free=True), first, 0) for name in _ENGINES
    }
    check(model.name, sessions["pellucid"](first[0]), sessions["onnxruntime"](first[0]))
    for infer in sessions.values():
        _serve(infer, first[: 2 * _CALLERS])
    seconds: dict[str, list[float]] = {name: [] for name in _ENGINES}
    latencies: dict[str, list[float]] = {name: [] for name in _ENGINES}
    for name in turns(_ENGINES, rounds):
        total, each = _serve(sessions[name], traffic[len(seconds[name])])
        seconds[name].append(total)
        latencies[name] += each
    ours, theirs = (Timing(seconds[name]) for name in _ENGINES)
    row = [model.name, *(f"{_CALLS / each.median:.1f}" for each in (ours, theirs))]
    row.append(str(ours.speedup_over(theirs)))
    for share in (0.5, 0.99):
        row += [f"{1e3 * np.quantile(latencies[name], share):.0f}" for name in _ENGINES]
    return row


def table(folder: Path, rounds: int) -> str:
    titles = ["Model", "Runs a second", "onnxruntime's", "vs onnxruntime"]
    titles += ["Median ms", "onnxruntime's", "p99 ms", "onnxruntime's"]
    models = [catalog.MODELS[name] for name in ("minilm_l6", "mobilenet_v2", "resnet50")]
    return report.markdown([titles, *(_row(model, folder, rounds) for model in models)])
