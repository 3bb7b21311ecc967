"""Writes trained models as ONNX with their inputs: from Hugging Face, and from three packages.

Needs scripts/requirements/export.txt and applications.txt. Existing files are kept.
"""

import importlib.metadata
import json
import shutil
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import timm
import torch
import transformers

from bench import catalog
from bench.cases import write_feeds
from bench.export_models import prepare_torch, write

_SENTENCES = [
    "The ferry leaves at dawn, unless the wind turns north and the harbour master objects.",
    "How many grams of yeast go into 2.5 kg of rye flour?",
    "No.",
]
# "The ferry leaves at dawn, unless the wind turns north."
_PHONEMES = "ðə fˈɛɹi lˈiːvz æt dˈɔːn, ʌnlˈɛs ðə wˈɪnd tˈɜːnz nˈɔːɹθ."  # noqa: RUF001


class Outputs(torch.nn.Module):  # type: ignore[misc]
    """A transformers model with positional inputs, and the named outputs only."""

    def __init__(self, inner: Any, inputs: list[str], outputs: list[str], **fixed: Any) -> None:
        super().__init__()
        self.inner, self.inputs, self.outputs, self.fixed = inner, inputs, outputs, fixed

    def forward(self, *values: Any) -> Any:
        result = self.inner(**dict(zip(self.inputs, values, strict=True)), **self.fixed)
        return tuple(result[name] for name in self.outputs)


class DecodingStep(torch.nn.Module):  # type: ignore[misc]
    """Takes tokens and each layer's keys and values; gives the logits and those, extended."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, input_ids: Any, position_ids: Any, mask: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.inner(
            input_ids, past_key_values=cache, position_ids=position_ids, attention_mask=mask
        )
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))


def take(published: str, feeds: catalog.Feeds, path: Path) -> None:
    """For a model that is published as ONNX, and is taken as it is."""
    write_feeds(path.with_suffix(".npz"), feeds)
    unfinished = path.with_suffix(".part")
    shutil.copyfile(published, unfinished)
    unfinished.rename(path)


def write_with_dynamo(network: Any, feeds: catalog.Feeds, opset: int, path: Path) -> None:
    write_feeds(path.with_suffix(".npz"), feeds)
    arguments = tuple(map(torch.from_numpy, feeds.values()))
    program = torch.onnx.export(
        network.eval(), arguments, input_names=list(feeds), opset_version=opset, dynamo=True
    )
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(program.model_proto.SerializeToString())
    unfinished.rename(path)


def blurred_noise(grain: int, size: tuple[int, int]) -> Any:
    return torch.nn.functional.interpolate(torch.randn(1, 3, grain, grain), size, mode="bicubic")


def resnet50(path: Path) -> None:
    """Its inputs are noise at three grains, which excite different filters."""
    feeds = {"input": torch.cat([blurred_noise(n, (224, 224)) for n in (7, 40, 224)]).numpy()}
    write_feeds(path.with_suffix(".npz"), feeds)
    write(timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True), feeds, None, path)


def detr(path: Path) -> None:
    feeds = {"pixel_values": blurred_noise(12, (480, 640)).numpy()}
    write_feeds(path.with_suffix(".npz"), feeds)
    network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    axes = {"pixel_values": {0: "batch", 2: "height", 3: "width"}}
    write(Outputs(network, list(feeds), ["logits", "pred_boxes"]), feeds, axes, path)


def whisper_tiny(path: Path) -> None:
    """The encoder on 30 seconds of a rising tone, and the decoder on one sentence."""
    repository = "openai/whisper-tiny"
    processor = transformers.WhisperProcessor.from_pretrained(repository)
    seconds = np.arange(30 * 16000) / 16000
    sound = np.sin(200 * seconds**2) * np.sin(9 * seconds)
    features = processor.feature_extractor(sound, sampling_rate=16000, return_tensors="np")
    feeds = {
        "input_features": features.input_features,
        "decoder_input_ids": processor.tokenizer(_SENTENCES[0], return_tensors="np").input_ids,
    }
    network = transformers.WhisperForConditionalGeneration.from_pretrained(repository)
    write_with_dynamo(Outputs(network, list(feeds), ["logits"], use_cache=False), feeds, 23, path)


def distilgpt2(path: Path) -> None:
    """One step of decoding. Its inputs are those of the first: a prompt, and an empty cache."""
    repository = "distilbert/distilgpt2"
    network = transformers.AutoModelForCausalLM.from_pretrained(repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    prompt = tokenizer(_SENTENCES[0], return_tensors="np").input_ids
    sizes = network.config

    def feeds_after(past: int) -> catalog.Feeds:
        cached = np.zeros((1, sizes.n_head, past, sizes.n_embd // sizes.n_head), np.float32)
        return {
            "input_ids": prompt,
            "position_ids": past + np.arange(prompt.size)[np.newaxis],
            "attention_mask": np.ones((1, past + prompt.size), np.int64),
        } | {f"past_{i}": cached for i in range(2 * sizes.n_layer)}

    axes = {name: {2: "past"} if "past" in name else {1: "tokens"} for name in feeds_after(0)}
    axes["attention_mask"] = {1: "total"}
    write_feeds(path.with_suffix(".npz"), feeds_after(0))
    write(DecodingStep(network), feeds_after(3), axes, path)


def minilm_l6(path: Path) -> None:
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    feeds = tokenizer(_SENTENCES, padding=True, return_token_type_ids=True, return_tensors="np")
    take(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"), dict(feeds), path)


def piper(path: Path) -> None:
    """With both noise scales at zero, so that its speech can be compared."""
    repository, name = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    settings = Path(huggingface_hub.hf_hub_download(repository, f"{name}.json"))
    numbers = json.loads(settings.read_text())["phoneme_id_map"]
    ids = [numbers[symbol][0] for symbol in "_".join(f"^{_PHONEMES}$")]
    feeds: catalog.Feeds = {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    take(huggingface_hub.hf_hub_download(repository, name), feeds, path)


def kokoro(path: Path) -> None:
    """With a seeded style vector for a voice."""
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    tokenizer = Path(huggingface_hub.hf_hub_download(repository, "tokenizer.json"))
    numbers = json.loads(tokenizer.read_text())["model"]["vocab"]
    feeds: catalog.Feeds = {
        "input_ids": np.array([[0, *(numbers[x] for x in _PHONEMES.partition(",")[0]), 0]]),
        "style": 0.1 * np.random.default_rng(0).standard_normal((1, 256), np.float32),
        "speed": np.ones(1, np.float32),
    }
    take(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"), feeds, path)


def take_from_packages(folder: Path) -> None:
    """With inputs of the shapes that each package gives them."""
    random = np.random.default_rng(0)

    def image(batch: int, height: int, width: int) -> catalog.Feeds:
        """Dark marks on a light ground."""
        rows, columns = np.ogrid[:height, :width]
        ink = random.random((batch, 1, height // 4, width // 4)).repeat(4, 2).repeat(4, 3) < 0.4
        ink &= (abs(rows % 96 - 24) < 12) & (columns % 160 > 16)
        return {"x": (1 - 2 * ink.astype(np.float32)).repeat(3, 1)}

    text = np.frombuffer(Path(__file__).read_bytes()[:2048], np.uint8)
    sound: catalog.Feeds = {
        "input": 0.1 * random.standard_normal((1, 576), np.float32),
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000),
    }
    models: list[tuple[str, str, str, catalog.Feeds]] = [
        ("rapidocr_detector", "rapidocr", "*_det_*.onnx", image(1, 736, 960)),
        ("rapidocr_classifier", "rapidocr", "*_cls_*.onnx", image(6, 48, 192)),
        ("rapidocr_recognizer", "rapidocr", "*_rec_*.onnx", image(6, 48, 320)),
        ("magika", "magika", "model.onnx", {"bytes": text.astype(np.int32)[np.newaxis]}),
        ("silero_vad", "silero-vad", "silero_vad.onnx", sound),
    ]
    for name, package, pattern, feeds in models:
        (file,) = (each for each in importlib.metadata.files(package) or [] if each.match(pattern))
        if not (path := folder / f"{name}.onnx").exists():
            take(str(file.locate()), feeds, path)


def main() -> None:
    catalog.TRAINED_FOLDER.mkdir(parents=True, exist_ok=True)
    prepare_torch()
    for export in (minilm_l6, piper, kokoro, resnet50, detr, distilgpt2, whisper_tiny):
        if not (path := catalog.TRAINED_FOLDER / f"{export.__name__}.onnx").exists():
            torch.manual_seed(0)
            export(path)
    take_from_packages(catalog.TRAINED_FOLDER)


if __name__ == "__main__":
    main()
