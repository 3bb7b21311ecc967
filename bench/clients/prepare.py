"""Writes the models of the clients that do not export their own. Existing files are kept.

Needs scripts/requirements/export.txt, applications.txt and genai.txt.
"""

import importlib.metadata
import json
import shutil
from functools import partial
from pathlib import Path

import onnx
import onnx.compose
import onnx.parser
from huggingface_hub import hf_hub_download

from bench.clients import files
from bench.language.export_genai import build
from bench.language.files import write_once

_TOKENIZER = """
<ir_version: 7, opset_import: ["" : 11, "ai.onnx.contrib" : 1]>
tokenize (string[1] text) => (int64[1, n] ids, int64[1, n] types, int64[1, n] mask) {
    flat_ids, flat_types, flat_mask = ai.onnx.contrib.BertTokenizer <do_lower_case = 1> (text)
    ids = Unsqueeze <axes = [0]> (flat_ids)
    types = Unsqueeze <axes = [0]> (flat_types)
    mask = Unsqueeze <axes = [0]> (flat_mask)
}
"""


def piper(folder: Path) -> None:
    """sherpa-onnx reads a voice's settings from the model's metadata and a list of tokens."""
    repository, name = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = json.loads(Path(hf_hub_download(repository, f"{name}.json")).read_text("utf-8"))
    model = onnx.load(hf_hub_download(repository, name))
    metadata = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us"}
    numbers = {"n_speakers": 1, "has_espeak": 1, "sample_rate": voice["audio"]["sample_rate"]}
    onnx.helper.set_model_props(model, metadata | {key: str(n) for key, n in numbers.items()})
    onnx.save(model, folder / "model.onnx")
    tokens = "".join(f"{symbol} {ids[0]}\n" for symbol, ids in voice["phoneme_id_map"].items())
    (folder / "tokens.txt").write_text(tokens, "utf-8")


def silero(folder: Path) -> None:
    published = importlib.metadata.files("silero-vad") or []
    (model,) = (each for each in published if each.name == "silero_vad.onnx")
    shutil.copyfile(str(model.locate()), folder / "model.onnx")


def tokenizing_minilm(folder: Path) -> None:
    """MiniLM behind a tokenizer of onnxruntime-extensions, so that it takes text."""
    repository = "Xenova/all-MiniLM-L6-v2"
    encoder = onnx.load(hf_hub_download(repository, "onnx/model.onnx"))
    vocabulary = Path(hf_hub_download(repository, "vocab.txt")).read_bytes()
    tokenizer = onnx.parser.parse_model(_TOKENIZER)
    tokenizer.ir_version = encoder.ir_version
    tokenizer.graph.node[0].attribute.append(onnx.helper.make_attribute("vocab_file", vocabulary))
    links = [("ids", "input_ids"), ("types", "token_type_ids"), ("mask", "attention_mask")]
    onnx.save(onnx.compose.merge_models(tokenizer, encoder, links), folder / "model.onnx")


if __name__ == "__main__":
    write_once(files.PIPER, piper)
    write_once(files.SILERO, silero)
    write_once(files.TOKENIZING_MINILM, tokenizing_minilm)
    write_once(files.SMOLLM2, partial(build, "135M", "int4"))
