"""Exports public architectures from timm and transformers, with seeded random weights.

Needs scripts/requirements/export.txt. Nothing is downloaded, and existing files are kept.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any, TypeAlias

import timm
import torch
import transformers

from bench import catalog

Axes: TypeAlias = dict[str, dict[int, str]]

_TIMM_NAMES = {
    "mobilenet_v1": "mobilenetv1_100",
    "mobilenet_v2": "mobilenetv2_100",
    "efficientnet_b0": "efficientnet_b0",
    "resnet18": "resnet18",
    "resnet50": "resnet50",
    "vit_small": "vit_small_patch16_224",
}


class LastHiddenState(torch.nn.Module):  # type: ignore[misc]
    """A text model with its first output only."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.inner(input_ids=input_ids, attention_mask=attention_mask)[0]


class ResizableVit(torch.nn.Module):  # type: ignore[misc]
    """A ViT that stretches its position embedding to the image.

    timm's own way antialiases, which opset 17 cannot express.
    """

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, image: Any) -> Any:
        vit = self.inner
        patches = vit.patch_embed.proj(image)
        grid = vit.pos_embed[:, 1:].transpose(1, 2).reshape(1, -1, *vit.patch_embed.grid_size)
        patches = patches + torch.nn.functional.interpolate(grid, patches.shape[2:], mode="bicubic")
        first = (vit.cls_token + vit.pos_embed[:, :1]).expand(image.shape[0], -1, -1)
        tokens = torch.cat([first, patches.flatten(2).transpose(1, 2)], dim=1)
        return vit.forward_head(vit.norm(vit.blocks(tokens)))


def settle_activations(network: Any, shape: catalog.Shape, samples: int = 4) -> Any:
    """Makes a new network's activations like a trained one's, for noise of that shape."""
    noise = torch.randn(samples, *shape[1:])
    normalizes = False
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
            normalizes = True
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, 0.3, 0.2)
        elif isinstance(layer, torch.nn.Linear) and not layer.weight.any():
            # Some heads begin at zero, which would hide every error before them.
            layer.reset_parameters()
    # Real batch statistics keep the activations in a normal range.
    if normalizes:
        with torch.no_grad():
            network.train()(noise)
    return network


def minilm_network() -> Any:
    configuration = transformers.BertConfig(
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=12,
        intermediate_size=1536,
        attn_implementation="eager",
    )
    return LastHiddenState(transformers.BertModel(configuration))


def text_axes(feeds: catalog.Feeds) -> Axes:
    return {name: {0: "batch", 1: "tokens"} for name in feeds}


def prepare_torch() -> None:
    # The rounding of the batch statistics would otherwise depend on the number of cores.
    torch.set_num_threads(1)
    # The tracer warns of every shape that a model inspects.
    warnings.filterwarnings("ignore")


def write(network: Any, feeds: catalog.Feeds, free_axes: Axes | None, path: Path) -> None:
    if path.exists():
        return
    # An interrupted export must not pass for a model.
    unfinished = path.with_suffix(".part")
    torch.onnx.export(
        network.eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        unfinished,
        input_names=list(feeds),
        dynamic_axes=free_axes,
        opset_version=17,
        dynamo=False,
    )
    unfinished.rename(path)
    print(f"Exported {path}", flush=True)


def seeded_network(model: catalog.Model) -> Any:
    torch.manual_seed(0)
    if isinstance(model, catalog.TextModel):
        return minilm_network()
    return settle_activations(timm.create_model(_TIMM_NAMES[model.name]), model.shape)


def export(model: catalog.Model, folder: Path) -> None:
    network, feeds = seeded_network(model), model.feeds()
    if isinstance(model, catalog.TextModel):
        write(network, feeds, text_axes(feeds), model.path(folder))
        return
    write(network, feeds, None, model.path(folder))
    if isinstance(network, timm.models.VisionTransformer):
        network = ResizableVit(network)
    axes = {model.input_name: {0: "batch", 2: "height", 3: "width"}}
    write(network, feeds, axes, model.path(folder, free=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=catalog.FOLDER)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    prepare_torch()
    for name in (*_TIMM_NAMES, "minilm_l6"):
        if catalog.missing_files([catalog.MODELS[name]], folder):
            export(catalog.MODELS[name], folder)


if __name__ == "__main__":
    main()
