"""Scores a folder of inputs on a Dask cluster, with one session and one trace for each worker.

    python examples/6_score_on_dask.py model.onnx inputs results
    pellucid profile results/traces/*.json

Each NAME.npz in the inputs holds one feed, by input name, and gives NAME.npz in the results. The
workers must see both folders. The model reaches them inside the pickled session.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, LocalCluster, Worker, WorkerPlugin, as_completed, get_worker

import pellucid as ort


class Scorer(WorkerPlugin):
    """Dask unpickles a copy on each worker, also on one that joins later."""

    name = "pellucid"

    def __init__(self, session: ort.InferenceSession) -> None:
        self.session = session

    def setup(self, worker: Worker) -> None:
        self.session.start_profiling()


def session_of(worker: Worker) -> ort.InferenceSession:
    scorer = worker.plugins[Scorer.name]
    assert isinstance(scorer, Scorer)
    return scorer.session


def score(source: Path, results: Path) -> None:
    session = session_of(get_worker())
    with np.load(source) as feed:
        values = session.run(None, dict(feed))
    names = (output.name for output in session.get_outputs())
    outputs: dict[str, Any] = dict(zip(names, values, strict=True))
    np.savez(results / source.name, **outputs)


def end_profiling(dask_worker: Worker) -> str:
    return session_of(dask_worker).end_profiling()


@contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[Client]:
    if scheduler:
        with Client(scheduler) as client:
            yield client
        return
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # Without a dashboard the scheduler still serves its health, by default on a fixed port.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def score_all(client: Client, sources: list[Path], results: Path) -> int:
    """Returns the number of inputs that failed. They do not stop the others."""
    futures = client.map(score, sources, results=results, pure=False)
    source_of = dict(zip(futures, sources, strict=True))
    failures = 0
    for future in as_completed(futures):
        if future.status != "finished":
            print(f"{source_of[future]}: {future.exception() or future.status}", file=sys.stderr)
            failures += 1
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--scheduler", help="a cluster's address; default: start a local cluster")
    parser.add_argument("--workers", type=int, default=2, help="of the local cluster")
    arguments = parser.parse_args()

    inputs, results = arguments.inputs.resolve(), arguments.results.resolve()
    sources = sorted(inputs.glob("*.npz"))
    if not sources:
        parser.error(f"there is no .npz file in {inputs}")
    if results == inputs:
        parser.error("the results would overwrite the inputs")
    if arguments.workers < 1:
        parser.error("--workers must be at least 1")
    traces = results / "traces"
    traces.mkdir(parents=True, exist_ok=True)

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1  # Dask already runs a task on each core.
    options.profile_file_prefix = str(traces / "worker")
    session = ort.InferenceSession(arguments.model, options)

    with connect(arguments.scheduler, arguments.workers) as client:
        client.register_plugin(Scorer(session))
        failures = score_all(client, sources, results)
        for worker, trace in client.run(end_profiling).items():
            print(f"{worker} wrote {trace}")
        client.unregister_worker_plugin(Scorer.name)
    print(f"Scored {len(sources) - failures} of {len(sources)} inputs into {results}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
