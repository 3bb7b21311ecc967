"""Downloads two trained models from Hugging Face, and writes each as ONNX with its inputs.

Needs scripts/requirements/export.txt. Existing files are kept.
"""

import shutil
from pathlib import Path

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


def resnet50(path: Path) -> None:
    """Its inputs are noise at three grains, which excite different filters."""
    torch.manual_seed(0)
    images = [
        torch.nn.functional.interpolate(torch.randn(1, 3, grain, grain), 224, mode="bicubic")
        for grain in (7, 40, 224)
    ]
    feeds = {"input": torch.cat(images).numpy()}
    write_feeds(path.with_suffix(".npz"), feeds)
    write(timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True), feeds, None, path)


def minilm_l6(path: Path) -> None:
    """It is published as ONNX, and is taken as it is."""
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    feeds = tokenizer(_SENTENCES, padding=True, return_token_type_ids=True, return_tensors="np")
    write_feeds(path.with_suffix(".npz"), dict(feeds))
    unfinished = path.with_suffix(".part")
    shutil.copyfile(transformers.utils.cached_file(repository, "onnx/model.onnx"), unfinished)
    unfinished.rename(path)


def main() -> None:
    catalog.TRAINED_FOLDER.mkdir(parents=True, exist_ok=True)
    prepare_torch()
    for export in (resnet50, minilm_l6):
        if not (path := catalog.TRAINED_FOLDER / f"{export.__name__}.onnx").exists():
            export(path)


if __name__ == "__main__":
    main()
