"""The time to the first token, the memory after it, and that memory's course over many steps."""

import json
import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from bench import report
from bench.engines import BenchmarkError
from bench.language.rows import CONTENDERS, OURS, Row

# Short, so that its logits and activations count for little beside the weights.
_MOST_PROMPT = 16
_SETTLING_STEPS = 100
LONG_RUN = 2000


def in_fresh_process(row: Row, engine: str, threads: int, steps: list[int]) -> Any:
    """What bench.language.fresh_process measures."""
    # Tokenized here, since the engine would reuse the memory that a tokenizer had freed.
    prompt = row.prompt_tokens()[:_MOST_PROMPT]
    result = subprocess.run(
        [sys.executable, "-m", "bench.language.fresh_process"],
        input=pickle.dumps((row, engine, threads, prompt, steps)),
        # NumPy's own workers would spin for a while after its import.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        check=False,
    )
    if result.returncode != 0:
        cause = result.stderr.decode(errors="replace")
        raise BenchmarkError(f"{row.name}: {CONTENDERS[engine].title} failed:\n{cause}")
    return json.loads(result.stdout)


def _startup_cells(row: Row, engine: str, threads: int) -> dict[str, str]:
    for path in row.folder(engine).iterdir():
        path.read_bytes()  # Into the page cache.
    costs = in_fresh_process(row, engine, threads, [1])
    (resident,), (cache,) = costs["resident"], costs["cache"]
    file = row.file_bytes(engine) / 1e6
    return {
        "Row": row.name,
        "Engine": CONTENDERS[engine].title,
        "First token, ms": f"{1e3 * costs['seconds']:.0f}",
        "Resident MB": f"{resident:.0f}",
        "File MB": f"{file:.0f}",
        "Cache MB": f"{cache:.1f}",
        "Resident / (file + cache)": f"{resident / (file + cache):.2f}",
    }


def print_startup(rows: Sequence[Row], threads: int) -> None:
    print(
        f"From the start of loading to the first token, once in a new process on "
        f"{report.threads_title(threads)},\nand the rise of resident memory since the imports, "
        "after one step more.\n"
    )
    cells = [_startup_cells(row, engine, threads) for row in rows for engine in row.engines]
    print(report.markdown_of(list(cells[0]), cells), flush=True)


def _growth_cells(row: Row, threads: int, steps: int) -> dict[str, str]:
    settling = min(_SETTLING_STEPS, steps)
    costs = in_fresh_process(row, OURS, threads, [settling, max(steps - settling, 1)])
    (early, late), (early_cache, late_cache) = costs["resident"], costs["cache"]
    # A step that is fed its past holds the present beside it.
    copies = 1 if row.kind == "shared" else 2
    return {
        "Row": row.name,
        f"After {settling} steps": f"{early:.0f}",
        "At the end": f"{late:.0f}",
        "Growth": f"{late - early:.1f}",
        "Growth of past and present": f"{copies * (late_cache - early_cache):.1f}",
    }


def print_growth(rows: Sequence[Row], threads: int, steps: int) -> None:
    print(f"Pellucid's resident memory over {steps} steps, in MB since the imports.\n")
    cells = [_growth_cells(row, threads, steps) for row in rows]
    print(report.markdown_of(list(cells[0]), cells), flush=True)
