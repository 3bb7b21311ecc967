"""What queued runs, one huge input and pickling leave a process with."""

import multiprocessing
import pickle
import queue
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import catalog, report
from bench.engines import ENGINES
from bench.first_run import megabytes

_QUEUED = 150
_LATER_RUNS = 40


def _warm_session(engine: str, model: catalog.Model, folder: Path) -> Any:
    session = ENGINES[engine].package().InferenceSession(model.path(folder, free=True))
    session.run(None, model.feeds())
    return session


def _queued(engine: str, folder: Path) -> dict[str, float]:
    model = catalog.MODELS["resnet50"]
    session, feeds = _warm_session(engine, model, folder), model.feeds()
    names = [output.name for output in session.get_outputs()]
    done: queue.Queue[float] = queue.Queue()
    before, start = megabytes("VmRSS:"), time.perf_counter()
    for _ in range(_QUEUED):
        session.run_async(names, feeds, lambda *_: done.put(megabytes("VmRSS:")), None)
    submitting = time.perf_counter() - start
    most = max(done.get() for _ in range(_QUEUED))
    return {
        f"Submitting {_QUEUED} runs of resnet50, ms": 1e3 * submitting,
        "Until the last has called back, s": time.perf_counter() - start,
        "Added meanwhile, MB": most - before,
    }


def _huge_input(engine: str, folder: Path) -> dict[str, float]:
    model = catalog.MODELS["mobilenet_v1"]
    session = _warm_session(engine, model, folder)
    before = megabytes("VmRSS:")
    session.run(None, model.feeds((1, 3, 4096, 4096)))
    after = megabytes("VmRSS:")
    for _ in range(_LATER_RUNS):
        session.run(None, model.feeds())
    return {
        "Added by an image of side 4096 in mobilenet_v1, MB": after - before,
        f"Of which are left after {_LATER_RUNS} usual ones, MB": megabytes("VmRSS:") - before,
    }


def _pickled(engine: str, folder: Path) -> dict[str, float]:
    if engine != "pellucid":
        return {}
    session = _warm_session(engine, catalog.MODELS["resnet50"], folder)
    before = megabytes("VmRSS:")
    pickle.dumps(session)
    return {"Left after pickling resnet50, MB": megabytes("VmRSS:") - before}


def _in_fresh_process(
    measure: Callable[[str, Path], dict[str, float]], engine: str, folder: Path
) -> dict[str, float]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, (engine, folder))


def table(folder: Path, _rounds: int) -> str:
    rows = [["", "Pellucid", "onnxruntime"]]
    for measure in (_queued, _huge_input, _pickled):
        ours, theirs = (_in_fresh_process(measure, e, folder) for e in ("pellucid", "onnxruntime"))
        for title, figure in ours.items():
            rows.append([title, f"{figure:.1f}", f"{theirs[title]:.1f}" if theirs else ""])
    return report.markdown(rows)
