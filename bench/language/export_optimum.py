"""Writes SmolLM2, flan-t5-small and whisper-tiny with optimum. Existing files are kept.

Needs scripts/requirements/export.txt and, in front of it, optimum.txt.
"""

import logging
import shutil
import sys
from functools import partial
from pathlib import Path

from onnxruntime import quantization
from onnxruntime.quantization import matmul_nbits_quantizer

from bench.language import files


def export(repository: str, task: str, target: Path) -> None:
    # This optional package came with a newer transformers, and does not suit the one in use.
    sys.modules["kernels"] = None  # type: ignore[assignment]
    from optimum.exporters.onnx import main_export

    main_export(repository, target, task=f"{task}-with-past", do_validation=False)
    # An encoder-decoder's merged decoder has both of these.
    if (target / "decoder_model_merged.onnx").exists():
        for name in ("decoder_model.onnx", "decoder_with_past_model.onnx"):
            (target / name).unlink()


def quantize_to_int8(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(
        source / "model.onnx", target / "model.onnx", weight_type=quantization.QuantType.QInt8
    )
    shutil.copy(source / "tokenizer.json", target)


def quantize_to_int4(source: Path, target: Path) -> None:
    quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        str(source / "model.onnx"), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(target / "model.onnx"), use_external_data_format=True)
    shutil.copy(source / "tokenizer.json", target)


def main() -> None:
    folder, size = files.parse_export_arguments(__doc__)
    logging.disable(logging.WARNING)  # The quantizers have a line for every tensor.
    source = folder / files.smollm2(size, "optimum_float32")
    files.write_once(source, partial(export, files.smollm2_repository(size), "text-generation"))
    for form, quantize in (("optimum_int8", quantize_to_int8), ("optimum_int4", quantize_to_int4)):
        files.write_once(folder / files.smollm2(size, form), partial(quantize, source))
    for name, repository, task in (
        (files.FLAN_T5, "google/flan-t5-small", "text2text-generation"),
        (files.WHISPER, "openai/whisper-tiny", "automatic-speech-recognition"),
    ):
        files.write_once(folder / name, partial(export, repository, task))


if __name__ == "__main__":
    main()
