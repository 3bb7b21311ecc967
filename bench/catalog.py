"""The benchmark models: their names, files and inputs. As a program, fails if any is missing."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Feeds: TypeAlias = dict[str, NDArray[Any]]
Shape: TypeAlias = tuple[int, ...]

FOLDER = Path(__file__).resolve().parent.parent / "models"
TRAINED_FOLDER = FOLDER / "trained"


@dataclass(frozen=True)
class Model:
    """A model comes in two files: the one that is timed, and one whose sizes are free."""

    name: str
    shape: Shape
    input_name: str = "input"

    def path(self, folder: Path = FOLDER, *, free: bool = False) -> Path:
        return folder / f"{self.name}{'_free' if free else ''}.onnx"

    def feeds(self, shape: Shape | None = None) -> Feeds:
        """Seeded inputs, by default of the shape that is timed."""
        rng = np.random.default_rng(0)
        return {self.input_name: rng.standard_normal(shape or self.shape, dtype=np.float32)}


class TextModel(Model):
    """Its batch and length are free even in the file that is timed, so that is the only one."""

    def path(self, folder: Path = FOLDER, *, free: bool = False) -> Path:
        return super().path(folder)

    def feeds(self, shape: Shape | None = None) -> Feeds:
        batch, length = shape or self.shape
        ids = np.random.default_rng(0).integers(5, 1000, (batch, length), dtype=np.int64)
        # The first sentence fills the length, and each further one has more padding.
        lengths = length - length * np.arange(batch) // batch
        mask = np.arange(length) < lengths[:, np.newaxis]
        return {self.input_name: ids, "attention_mask": mask.astype(np.int64)}


_IMAGE = (1, 3, 224, 224)

NINE = (
    Model("mobilenet_v1", _IMAGE),
    Model("mobilenet_v2", _IMAGE),
    Model("efficientnet_b0", _IMAGE),
    Model("resnet18", _IMAGE),
    Model("resnet50", _IMAGE),
    Model("vit_small", _IMAGE),
    TextModel("minilm_l6", (1, 128), "input_ids"),
    Model("attention_cnn", (1, 3, 112, 112)),
    Model("subnormal_conv", (1, 256, 14, 14), "X"),
)

MODELS = {model.name: model for model in (*NINE, Model("five_ops", (10,), "X"))}


def missing_files(models: Iterable[Model], folder: Path = FOLDER) -> list[Path]:
    paths = {model.path(folder, free=free) for model in models for free in (False, True)}
    return sorted(path for path in paths if not path.is_file())


if __name__ == "__main__":
    missing = ", ".join(path.name for path in missing_files(NINE))
    sys.exit(f"{FOLDER} lacks {missing}" if missing else 0)
