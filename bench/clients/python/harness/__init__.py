"""What the scripts beside this folder share. Like them, it knows only onnxruntime.

Each takes the number of threads as its argument, and prints its answer and its time as JSON.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from transformers import AutoProcessor

MODELS = Path(__file__).absolute().parents[4] / "models/clients"
SENTENCES = [
    "The lighthouse keeper climbed the stairs every evening to light the lamp.",
    "A compiler translates a program into instructions that a processor can follow.",
    "Bread rises because yeast turns sugar into gas, which the dough holds in small bubbles.",
    "The train to the coast leaves at noon.",
    "Bees tell each other where the flowers are by dancing in the dark of the hive.",
    "She repaired the bicycle with a spoon, a patch and a good deal of patience.",
    "Glaciers carve valleys so slowly that nobody has ever seen one at work.",
    "The library lends telescopes as well as books.",
]

_TIMED_RUNS = 7


def session_options() -> Any:
    """With the threads that were asked for, which PyTorch gets too."""
    threads = int(sys.argv[1])
    torch.set_num_threads(threads)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return options


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """A folder of models/clients/, which `write` fills the first time."""
    folder = MODELS / name
    if not folder.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=MODELS) as partial:
            written = Path(partial, name)
            written.mkdir()
            write(written)
            written.rename(folder)
    return folder


def load_with_optimum(model_class: Any, repository: str) -> tuple[Any, Any]:
    """A model that optimum has exported, and its tokenizer or processor."""

    def export(folder: Path) -> None:
        model_class.from_pretrained(repository, export=True).save_pretrained(folder)
        AutoProcessor.from_pretrained(repository).save_pretrained(folder)

    folder = cached(f"optimum-{repository.rpartition('/')[2]}", export)
    model = model_class.from_pretrained(folder, session_options=session_options())
    return model, AutoProcessor.from_pretrained(folder)


def report(infer: Callable[[], Any], describe: Callable[[Any], object]) -> None:
    """Prints what `describe` makes of a result of `infer`, and the median time after that run."""
    answer = describe(infer())
    seconds = []
    for _ in range(_TIMED_RUNS):
        start = time.perf_counter()
        infer()
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"answer": answer, "seconds": statistics.median(seconds)}))
