"""Loads a model and generates, in a process of its own. Reads a pickled task, and prints JSON."""

import json
import pickle
import sys
import time

from bench.first_run import megabytes
from bench.language.decoders import best_token, continue_greedily
from bench.language.rows import CONTENDERS, Row


def measure(
    row: Row, engine: str, threads: int, prompt: list[int], steps: list[int]
) -> dict[str, object]:
    """Memory is noted after each of the stretches of `steps`."""
    CONTENDERS[engine].package()
    before = megabytes("VmRSS:")

    start = time.perf_counter()
    decoder = row.open(engine, threads, len(prompt) + sum(steps))
    token = best_token(decoder.start(prompt))
    seconds = time.perf_counter() - start

    resident, cache = [], []
    for count in steps:
        token = continue_greedily(decoder, token, count)[-1]
        resident.append(megabytes("VmRSS:") - before)
        cache.append(decoder.cache_bytes() / 1e6)
    return {"seconds": seconds, "resident": resident, "cache": cache}


if __name__ == "__main__":
    print(json.dumps(measure(*pickle.load(sys.stdin.buffer))))
