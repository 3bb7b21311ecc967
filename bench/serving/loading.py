"""Loading from the cache: how long it takes, and what worker processes then share."""

import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Barrier
from pathlib import Path

from bench import catalog, report, startup
from bench.cases import Case
from bench.engines import ENGINES
from bench.rounds import Timing, turns

_WORKERS = 8
_MODELS = ("mobilenet_v2", "efficientnet_b0", "resnet18", "resnet50", "vit_small", "minilm_l6")


@contextmanager
def _cache_in(folder: str) -> Iterator[None]:
    os.environ["PELLUCID_CACHE_DIR"] = folder
    try:
        yield
    finally:
        del os.environ["PELLUCID_CACHE_DIR"]


def _short_case(name: str, folder: Path) -> Case:
    model = catalog.MODELS[name]
    shape = (1, 16) if isinstance(model, catalog.TextModel) else (1, 3, 64, 64)
    return Case(name, model.path(folder, free=True), [model.feeds(shape)])


def _seconds(engine: str, case: Case, cache: str = "") -> float:
    with _cache_in(cache):
        return startup.in_fresh_process(engine, case, 0)["seconds"]


def time_table(folder: Path, rounds: int) -> str:
    rows = [["Model", "Filling ms", "From the cache ms", "Without ms", "onnxruntime ms"]]
    rows[0] += ["vs onnxruntime", "Without the cache"]
    ratios = []
    for name in _MODELS:
        case = _short_case(name, folder)
        with tempfile.TemporaryDirectory() as cache:
            ways = {"cached": ("pellucid", cache), "plain": ("pellucid", "")}
            ways["peer"] = ("onnxruntime", "")
            _seconds("onnxruntime", case)
            filling = _seconds("pellucid", case, cache)
            times: dict[str, list[float]] = {way: [] for way in ways}
            for way in turns(list(ways), rounds):
                times[way].append(_seconds(ways[way][0], case, ways[way][1]))
        cached, plain, peer = map(Timing, times.values())
        ratios.append(cached.speedup_over(peer).median)
        rows.append(
            [name, f"{1e3 * filling:.0f}", *map(report.milliseconds, (cached, plain, peer))]
        )
        rows[-1] += [str(cached.speedup_over(peer)), f"{plain.speedup_over(peer).median:.2f}"]
    rows.append(
        ["**Geometric mean**", *[""] * 4, f"**{statistics.geometric_mean(ratios):.2f}**", ""]
    )
    return report.markdown(rows)


def _proportional_megabytes() -> float:
    lines = Path("/proc/self/smaps_rollup").read_text(encoding="utf-8").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


def _work(engine: str, case: Case, barrier: Barrier, added: "Queue[float]") -> None:
    def settled() -> float:
        barrier.wait()
        megabytes = _proportional_megabytes()
        barrier.wait()
        return megabytes

    ENGINES[engine].package()
    before = settled()
    run = ENGINES[engine].load(case.path, case.calls[0], 1)
    run()
    added.put(settled() - before)


def _added_by(workers: int, engine: str, case: Case, cache: str = "") -> float:
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(workers, timeout=120)
    added: Queue[float] = context.Queue()
    with _cache_in(cache):
        for _ in range(workers):
            context.Process(target=_work, args=(engine, case, barrier, added)).start()
    total = sum(added.get(timeout=300) for _ in range(workers))
    for process in context.active_children():
        process.join()
    return total


def sharing_table(folder: Path, _rounds: int) -> str:
    """The eight fill the cache, all at once."""
    rows = [["Model", "One worker MB", "Eight, with the cache", "Over one", "Eight in onnxruntime"]]
    for name in ("mobilenet_v2", "resnet50", "vit_small", "minilm_l6"):
        case = _short_case(name, folder)
        one = _added_by(1, "pellucid", case)
        with tempfile.TemporaryDirectory() as cache:
            eight = _added_by(_WORKERS, "pellucid", case, cache)
        peer = _added_by(_WORKERS, "onnxruntime", case)
        rows.append([name, f"{one:.0f}", f"{eight:.0f}", f"{eight / one:.2f}", f"{peer:.0f}"])
    return report.markdown(rows)
