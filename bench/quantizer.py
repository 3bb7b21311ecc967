"""Compares `pellucid quantize` with onnxruntime's quantizer, at the error that the latter reaches.

Each tool gets the same samples, each result runs on its own tool's engine, and errors are taken on
further samples that neither has seen.
"""

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

import pellucid
from bench import report, trained
from bench.catalog import Feeds
from bench.engines import ENGINES
from bench.rounds import time_in_turns

_HEADING = ["Model", "onnxruntime's quantizer", "Its error", "Our error", "Ours in onnxruntime"]
_HEADING += ["Pellucid ms", "onnxruntime ms", "vs onnxruntime", "vs float32", "Seconds to find"]
_SIDE = 224
_WORDS = (30, 60)


def photographs(count: int) -> list[Feeds]:
    """Crops of the sample photographs of scikit-learn and Matplotlib, scaled as for ImageNet."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image
    from sklearn.datasets import load_sample_images

    images = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    images.append(Image.open(get_sample_data("grace_hopper.jpg")))
    random = np.random.default_rng(0)
    samples: list[Feeds] = []
    for choice in random.integers(len(images), size=count):
        image = images[choice]
        side = int(random.integers(_SIDE, min(image.size)))
        left, top = (int(random.integers(size - side)) for size in image.size)
        crop = image.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side))
        pixels = (np.asarray(crop) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        samples.append({"input": pixels.transpose(2, 0, 1)[np.newaxis].astype(np.float32, "C")})
    return samples


def passages(count: int) -> list[Feeds]:
    """Stretches of the language benchmark's text."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("Xenova/all-MiniLM-L6-v2")
    tokenizer.no_padding()
    words = (Path(__file__).parent / "language/text.txt").read_text(encoding="utf-8").split()
    random = np.random.default_rng(0)
    samples: list[Feeds] = []
    for start in random.integers(len(words) - _WORDS[1], size=count):
        text = " ".join(words[start : start + random.integers(*_WORDS)])
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        samples.append(
            {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        )
    return samples


class _Reader:
    def __init__(self, samples: Sequence[Feeds]) -> None:
        self.get_next = partial(next, iter(samples), None)


def _static_channels(source: Path, target: Path, samples: Sequence[Feeds]) -> None:
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(
        source, target, _Reader(samples), activation_type=unsigned, per_channel=True
    )


def _dynamic_channels(source: Path, target: Path, _samples: Sequence[Feeds]) -> None:
    quantization.quantize_dynamic(source, target, per_channel=True)


_Quantizer = Callable[[Path, Path, Sequence[Feeds]], None]
# For each model its samples, and the way of quantizing that onnxruntime advises for its kind.
_CASES: dict[str, tuple[Callable[[int], list[Feeds]], str, _Quantizer]] = {
    "resnet50": (photographs, "qdq_uint8_channels", _static_channels),
    "minilm_l6": (passages, "dynamic_int8_channels", _dynamic_channels),
}


def _outputs(engine: str, path: Path, samples: Sequence[Feeds]) -> np.ndarray:
    infer = ENGINES[engine].open(path, samples, 1)
    return np.concatenate([infer(feeds)[0].ravel() for feeds in samples])


def _save_for_any_batch(source: Path, target: Path) -> None:
    model = onnx.load(source)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    onnx.save(model, target)


def measure(name: str, folder: Path, arguments: argparse.Namespace) -> list[str]:
    make_samples, variant, quantize_theirs = _CASES[name]
    samples = make_samples(arguments.samples + arguments.unseen)
    given, unseen = samples[: arguments.samples], samples[arguments.samples :]
    source, ours, theirs = (folder / f"{each}.onnx" for each in (name, "ours", "theirs"))
    _save_for_any_batch(trained.path_of(name), source)
    exact = _outputs("pellucid", source, unseen)

    def error(engine: str, path: Path) -> float:
        difference = _outputs(engine, path, unseen) - exact
        return float(np.linalg.norm(difference) / np.linalg.norm(exact))

    quantize_theirs(source, theirs, given)
    budget = error("onnxruntime", theirs)
    options = pellucid.SessionOptions(intra_op_num_threads=arguments.threads)
    start = time.perf_counter()
    found = pellucid.quantize(source, ours, data=given, max_error=budget, sess_options=options)
    seconds = time.perf_counter() - start
    print(found, end="\n\n", file=sys.stderr)

    errors = [budget, error("pellucid", ours), error("onnxruntime", ours)]
    loads = {"ours": ("pellucid", ours), "theirs": ("onnxruntime", theirs)}
    runs = {
        key: ENGINES[engine].load(path, unseen[0], arguments.threads)
        for key, (engine, path) in (loads | {"float32": ("pellucid", source)}).items()
    }
    our_time, *others = time_in_turns(runs, arguments.rounds, 0.2).values()
    row = [name, variant, *(f"{each:.2g}" for each in errors)]
    row += map(report.milliseconds, (our_time, others[0]))
    return [*row, *(str(our_time.speedup_over(each)) for each in others), f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quantizer", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=_CASES, default=list(_CASES))
    parser.add_argument("--samples", type=int, default=32, help="for each quantizer")
    parser.add_argument("--unseen", type=int, default=24, help="samples for the errors")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # onnxruntime's tools give advice for every tensor.
    ENGINES["onnxruntime"].package().set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(name, Path(folder), arguments) for name in arguments.models]
    print(report.markdown([_HEADING, *rows]))


if __name__ == "__main__":
    main()
