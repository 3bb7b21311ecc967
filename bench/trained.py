"""The trained models that bench.export_trained writes, as cases to benchmark."""

import dataclasses
import sys
from pathlib import Path

import numpy as np

from bench import catalog
from bench.cases import Case, of_file
from bench.catalog import Feeds
from bench.engines import ENGINES, Infer

NAMES = (
    "minilm_l6",
    "piper",
    "kokoro",
    "resnet50",
    "detr",
    "whisper_tiny",
    "distilgpt2",
    "rapidocr_detector",
    "rapidocr_classifier",
    "rapidocr_recognizer",
    "magika",
    "silero_vad",
)
# Timing the steps of one generation again and again would replay their plans, which no real
# generation does. The suite `language` times generations.
TIMED = tuple(name for name in NAMES if name != "distilgpt2")
DECODED_TOKENS = 50

TOLERANCES = {
    # Its vocoder magnifies rounding 300 times, so the order of a sum can take it past 1e-4.
    "piper": 5e-4,
    # Only types, shapes and finiteness. It takes the phase of values that are rounding noise, so
    # onnxruntime's own levels give unrelated samples. Its test compares the two sides of that step.
    "kokoro": sys.float_info.max,
}


def path_of(name: str) -> Path:
    return catalog.TRAINED_FOLDER / f"{name}.onnx"


def decode(infer: Infer, prompt: Feeds, tokens: int) -> list[Feeds]:
    """The inputs of each step of greedy decoding, from the prompt's on."""
    steps = [prompt]
    while len(steps) < tokens:
        logits, *cache = infer(steps[-1])
        length = cache[0].shape[2]
        step: Feeds = {
            "input_ids": logits[:, -1:].argmax(-1),
            "position_ids": np.array([[length]]),
            "attention_mask": np.ones((1, length + 1), np.int64),
        }
        steps.append(step | {f"past_{i}": each for i, each in enumerate(cache)})
    return steps


def case_of(name: str) -> Case:
    case = of_file(path_of(name))
    if name != "distilgpt2":
        return dataclasses.replace(case, tolerance=TOLERANCES.get(name, case.tolerance))
    infer = ENGINES["onnxruntime"].open(case.path, case.calls, 1)
    steps = decode(infer, case.calls[0], DECODED_TOKENS)
    return Case(name, case.path, steps)
