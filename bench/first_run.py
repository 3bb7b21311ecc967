"""Loads a model and runs it once, in a process of its own. Prints the costs as JSON."""

import argparse
import json
import time
from pathlib import Path

from bench.cases import read_feeds
from bench.engines import ENGINES


def megabytes(field: str) -> float:
    # Unlike getrusage's peak, this one does not begin at the parent's.
    lines = Path("/proc/self/status").read_text(encoding="utf-8").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def processor_seconds_asleep(seconds: float) -> float:
    before = time.process_time()
    time.sleep(seconds)
    return time.process_time() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("idle_seconds", type=float)
    arguments = parser.parse_args()
    engine, feeds = ENGINES[arguments.engine], read_feeds(arguments.inputs)
    engine.package()
    before = megabytes("VmRSS:")

    start = time.perf_counter()
    run = engine.load(arguments.model, feeds, arguments.threads)
    run()
    seconds = time.perf_counter() - start

    settling, idle = (processor_seconds_asleep(arguments.idle_seconds) for _ in range(2))
    peak = megabytes("VmHWM:")
    costs = {"seconds": seconds, "peak": peak, "added": peak - before}
    print(json.dumps(costs | {"settling": settling, "idle": idle}))


if __name__ == "__main__":
    main()
