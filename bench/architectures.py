"""Builds the networks of bench.networks in PyTorch, with random weights, and their inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import timm
import torchvision
import transformers
from torch import nn

from bench import catalog, unets
from bench.export_models import Axes, LastHiddenState, settle_activations, text_axes


@dataclass(frozen=True)
class Built:
    network: Any
    feeds: catalog.Feeds
    free_axes: Axes | None = None


class Calling(nn.Module):  # type: ignore[misc]
    """A network whose forward pass is `call(inner, *inputs)`."""

    def __init__(self, inner: Any, call: Callable[..., Any]) -> None:
        super().__init__()
        self.inner, self.call = inner, call

    def forward(self, *inputs: Any) -> Any:
        return self.call(self.inner, *inputs)


def _on_noise(network: Any, *shape: int) -> Built:
    return Built(settle_activations(network, shape), catalog.Model("", shape).feeds())


def _classifier(timm_name: str, size: int = 224) -> Built:
    return _on_noise(timm.create_model(timm_name), 1, 3, size, size)


def _levit() -> Built:
    model = catalog.Model("levit_128", (1, 3, 224, 224))
    # Its tokens grow alike, so the statistics of a few images would not fit another.
    network = settle_activations(timm.create_model(model.name), model.shape, samples=64)
    return Built(network, model.feeds())


def _segmenter(name: str, size: int) -> Built:
    network = torchvision.models.get_model(name, weights_backbone=None)
    return _on_noise(Calling(network, lambda net, x: net(x)["out"]), 1, 3, size, size)


def _ssdlite() -> Built:
    def boxes_and_scores(net: Any, image: Any) -> Any:
        return tuple(net.head(list(net.backbone(image).values())).values())

    network = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None)
    return _on_noise(Calling(network, boxes_and_scores), 1, 3, 320, 320)


def _segformer() -> Built:
    network = transformers.SegformerForSemanticSegmentation(
        transformers.SegformerConfig(num_labels=150)
    )
    return _on_noise(Calling(network, lambda net, x: net(x).logits), 1, 3, 384, 384)


def _yolos() -> Built:
    configuration = transformers.YolosConfig(
        hidden_size=192,
        num_attention_heads=3,
        intermediate_size=768,
        image_size=[320, 416],
        use_mid_position_embeddings=False,
        num_labels=91,
    )
    network = transformers.YolosForObjectDetection(configuration)
    return _on_noise(Calling(network, lambda net, x: net(x)[:2]), 1, 3, 320, 416)


def _swin2sr() -> Built:
    """The lightweight variant, which doubles the size."""
    configuration = transformers.Swin2SRConfig(
        embed_dim=60, depths=[6] * 4, num_heads=[6] * 4, upsampler="pixelshuffledirect"
    )
    network = transformers.Swin2SRForImageSuperResolution(configuration)
    return _on_noise(Calling(network, lambda net, x: net(x).reconstruction), 1, 3, 48, 48)


def _diffusion_unet() -> Built:
    rng = np.random.default_rng(0)
    feeds: catalog.Feeds = {
        "sample": rng.standard_normal((1, 4, 32, 32), dtype=np.float32),
        "timestep": np.array([500], np.float32),
        "text": rng.standard_normal((1, 77, unets.TEXT_FEATURES), dtype=np.float32),
    }
    return Built(unets.DiffusionUNet(), feeds)


def _hifigan() -> Built:
    """HiFi-GAN V2, on a spectrogram of a second and a half."""
    configuration = transformers.SpeechT5HifiGanConfig(
        upsample_initial_channel=128,
        upsample_rates=[8, 8, 2, 2],
        upsample_kernel_sizes=[16, 16, 4, 4],
        normalize_before=False,
    )
    network = transformers.SpeechT5HifiGan(configuration)
    # With the library's small initial weights the signal would fade to nothing.
    for layer in network.modules():
        if isinstance(layer, nn.Conv1d | nn.ConvTranspose1d):
            layer.reset_parameters()
    return _on_noise(network, 1, 128, 80)


def _wav2vec2() -> Built:
    """The base model with three layers, on two seconds of sound."""
    configuration = transformers.Wav2Vec2Config(num_hidden_layers=3)
    network = transformers.Wav2Vec2ForCTC(configuration)
    return _on_noise(Calling(network, lambda net, x: net(x).logits), 1, 32000)


def _text(model_type: str, loader: Any = transformers.AutoModel, **settings: Any) -> Built:
    # A small vocabulary, and few layers where they are wide, keep the files small.
    configuration = transformers.AutoConfig.for_model(
        model_type, vocab_size=2000, use_cache=False, **settings
    )
    feeds = catalog.TextModel(model_type, (1, 128), "input_ids").feeds()
    return Built(LastHiddenState(loader.from_config(configuration)), feeds, text_axes(feeds))


BUILDERS: dict[str, Callable[[], Built]] = {
    "convnext_nano": partial(_classifier, "convnext_nano"),
    "densenet121": partial(_classifier, "densenet121"),
    "ghostnet_100": partial(_classifier, "ghostnet_100"),
    "inception_v3": partial(_classifier, "inception_v3", 299),
    "mixer_s16_224": partial(_classifier, "mixer_s16_224"),
    "mobilenetv3_large_100": partial(_classifier, "mobilenetv3_large_100"),
    "mobilevit_xs": partial(_classifier, "mobilevit_xs", 256),
    "regnety_008": partial(_classifier, "regnety_008"),
    "resnext50_32x4d": partial(_classifier, "resnext50_32x4d"),
    "shufflenet_v2_x1_0": lambda: _on_noise(
        torchvision.models.shufflenet_v2_x1_0(), 1, 3, 224, 224
    ),
    "swin_tiny_patch4_window7_224": partial(_classifier, "swin_tiny_patch4_window7_224"),
    "deeplabv3_mobilenet_v3_large": partial(_segmenter, "deeplabv3_mobilenet_v3_large", 520),
    "unet": lambda: _on_noise(unets.SegmentationUNet(), 1, 3, 256, 256),
    "hifigan": _hifigan,
    "distilbert": partial(_text, "distilbert", n_layers=3),
    "gpt2": partial(_text, "gpt2", n_layer=3, attn_implementation="eager"),
    "llama": partial(
        _text,
        "llama",
        num_hidden_layers=3,
        hidden_size=512,
        intermediate_size=1376,
        num_attention_heads=8,
        num_key_value_heads=4,
    ),
    "efficientnetv2_b0": partial(_classifier, "tf_efficientnetv2_b0"),
    "levit_128": _levit,
    "res2net50": partial(_classifier, "res2net50_26w_4s"),
    "fcn_resnet50": partial(_segmenter, "fcn_resnet50", 128),
    "segformer_b0": _segformer,
    "ssdlite": _ssdlite,
    "yolos_tiny": _yolos,
    "swin2sr": _swin2sr,
    "diffusion_unet": _diffusion_unet,
    "wav2vec2": _wav2vec2,
    "t5_encoder": partial(_text, "t5", transformers.AutoModelForTextEncoding),
    "mobilebert": partial(_text, "mobilebert"),
}
