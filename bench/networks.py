"""The groups of the main benchmark, and their files. As a program, fails if a network is missing.

docs/benchmark.md has the rule for the networks that are held out.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from bench import catalog


@dataclass(frozen=True)
class Group:
    title: str
    names: tuple[str, ...]


CORE = Group("Core networks", tuple(model.name for model in catalog.NINE[:7]))
TUNED = Group(
    "Other networks tuned on",
    (
        "convnext_nano",
        "densenet121",
        "ghostnet_100",
        "inception_v3",
        "mixer_s16_224",
        "mobilenetv3_large_100",
        "mobilevit_xs",
        "regnety_008",
        "resnext50_32x4d",
        "shufflenet_v2_x1_0",
        "swin_tiny_patch4_window7_224",
        "deeplabv3_mobilenet_v3_large",
        "unet",
        "hifigan",
        "distilbert",
        "gpt2",
        "llama",
    ),
)
HELD_OUT = Group(
    "Networks held out",
    (
        "efficientnetv2_b0",
        "levit_128",
        "res2net50",
        "fcn_resnet50",
        "segformer_b0",
        "ssdlite",
        "yolos_tiny",
        "swin2sr",
        "diffusion_unet",
        "wav2vec2",
        "t5_encoder",
        "mobilebert",
    ),
)
SMALL = Group("Small models", tuple(name for name in catalog.MODELS if name not in CORE.names))

GROUPS = {"core": CORE, "tuned": TUNED, "held_out": HELD_OUT, "small": SMALL}
NAMES = tuple(name for group in GROUPS.values() for name in group.names)
# These have their inputs in NAME.npz. The catalog has the files and inputs of the rest.
EXPORTED = (*TUNED.names, *HELD_OUT.names)


def path_of(name: str, folder: Path = catalog.FOLDER) -> Path:
    """Those held out lie apart, so that `networks/*.onnx` does not reach them."""
    return folder / ("networks/held_out" if name in HELD_OUT.names else "networks") / f"{name}.onnx"


if __name__ == "__main__":
    missing = ", ".join(name for name in EXPORTED if not path_of(name).is_file())
    sys.exit(f"{catalog.FOLDER} lacks {missing}" if missing else 0)
