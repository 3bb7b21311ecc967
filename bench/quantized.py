"""Writes quantized and float16 variants of benchmark models, for `python -m bench --files`.

They are made by onnxruntime's own tools, as a user's would be. Existing files are kept.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.transformers import float16

from bench import catalog
from bench.cases import write_feeds
from bench.catalog import Feeds
from bench.detector import detector

DETECTOR = catalog.Model("detector", (1, 3, 640, 640))
MODELS = catalog.MODELS | {DETECTOR.name: DETECTOR}
USUAL_MODELS = ["mobilenet_v2", "resnet18", "resnet50", DETECTOR.name, "minilm_l6"]
_INT8 = quantization.QuantType.QInt8
_UINT8 = quantization.QuantType.QUInt8


class _Calibration:
    def __init__(self, feeds: Feeds) -> None:
        self._calls: Iterator[Feeds] = iter([feeds])

    def get_next(self) -> Feeds | None:
        return next(self._calls, None)


def _dynamic(source: Path, target: Path, _feeds: Feeds, **options: object) -> None:
    quantization.quantize_dynamic(source, target, **options)


def _static(source: Path, target: Path, feeds: Feeds, **options: object) -> None:
    quantization.quantize_static(source, target, _Calibration(feeds), **options)


def _float16(source: Path, target: Path, _feeds: Feeds) -> None:
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


_qdq = partial(_static, quant_format=quantization.QuantFormat.QDQ)
_qoperator = partial(_static, quant_format=quantization.QuantFormat.QOperator)

VARIANTS: dict[str, Callable[[Path, Path, Feeds], None]] = {
    "dynamic_int8": partial(_dynamic, weight_type=_INT8),
    "dynamic_int8_channels": partial(_dynamic, weight_type=_INT8, per_channel=True),
    "dynamic_uint8_channels": partial(_dynamic, weight_type=_UINT8, per_channel=True),
    "qdq_int8": partial(_qdq, activation_type=_INT8, weight_type=_INT8),
    "qdq_uint8_channels": partial(_qdq, activation_type=_UINT8, per_channel=True),
    "qoperator_uint8": partial(_qoperator, activation_type=_UINT8, weight_type=_UINT8),
    "qoperator_int8_channels": partial(_qoperator, activation_type=_INT8, per_channel=True),
    "float16": _float16,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.quantized", description=__doc__)
    parser.add_argument("folder", type=Path, help="where NAME_VARIANT.onnx and .npz are written")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=USUAL_MODELS)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--source", type=Path, default=catalog.FOLDER, help="the models' folder")
    arguments = parser.parse_args()

    logging.disable(logging.WARNING)  # The tools give advice for every tensor.
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.models:
        model = MODELS[name]
        if model is DETECTOR and not (source := model.path(arguments.source)).exists():
            source.parent.mkdir(parents=True, exist_ok=True)
            onnx.save(detector(model.input_name, model.shape[-1]), source.with_suffix(".part"))
            source.with_suffix(".part").rename(source)
        for variant in arguments.variants:
            target = arguments.folder / f"{name}_{variant}.onnx"
            if not target.exists():
                unfinished = target.with_suffix(".part")
                VARIANTS[variant](model.path(arguments.source), unfinished, model.feeds())
                unfinished.rename(target)
            write_feeds(target.with_suffix(".npz"), model.feeds())
            print(target)


if __name__ == "__main__":
    main()
