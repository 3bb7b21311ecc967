"""Exports further architectures with seeded random weights, for `python -m bench --files`.

Needs scripts/requirements/export.txt. Nothing is downloaded, and existing files are kept.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
import transformers

from bench import catalog
from bench.cases import write_feeds
from bench.export_models import LastHiddenState, image_network, prepare_torch, text_axes, write

_IMAGE_SIZES = {
    "convnext_nano": 224,
    "densenet121": 224,
    "ghostnet_100": 224,
    "inception_v3": 299,
    "mixer_s16_224": 224,
    "mobilenetv3_large_100": 224,
    "mobilevit_xs": 256,
    "regnety_008": 224,
    "resnext50_32x4d": 224,
    "swin_tiny_patch4_window7_224": 224,
}

# Three layers and a small vocabulary keep the files small; further layers would be alike.
_TEXT_SETTINGS: dict[str, dict[str, Any]] = {
    "distilbert": {"n_layers": 3},
    "gpt2": {"n_layer": 3, "attn_implementation": "eager"},
    "llama": {
        "num_hidden_layers": 3,
        "hidden_size": 512,
        "intermediate_size": 1376,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
    },
}


def text_network(name: str) -> Any:
    configuration = transformers.AutoConfig.for_model(
        name, vocab_size=2000, use_cache=False, **_TEXT_SETTINGS[name]
    )
    return LastHiddenState(transformers.AutoModel.from_config(configuration))


def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    if name in _TEXT_SETTINGS:
        feeds = catalog.TextModel(name, (1, 128), "input_ids").feeds()
        network, axes = text_network(name), text_axes(feeds)
    else:
        model = catalog.Model(name, (1, 3, _IMAGE_SIZES[name], _IMAGE_SIZES[name]))
        feeds, network, axes = model.feeds(), image_network(name, model.shape), None
    write_feeds(path.with_suffix(".npz"), feeds)
    write(network, feeds, axes, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=catalog.FOLDER / "others")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    prepare_torch()
    for name in (*_IMAGE_SIZES, *_TEXT_SETTINGS):
        if not (path := folder / f"{name}.onnx").exists():
            export(name, path)


if __name__ == "__main__":
    main()
