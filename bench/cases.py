"""What is timed: a file with its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import catalog, networks
from bench.accuracy import TOLERANCE
from bench.catalog import Feeds, Shape

_OTHER_SHAPES: dict[str, list[Shape]] = {
    "mobilenet_v1": [(1, 3, 320, 320)],
    "mobilenet_v2": [(8, 3, 224, 224)],
    "efficientnet_b0": [(1, 3, 161, 275)],
    "resnet18": [(8, 3, 224, 224), (1, 3, 225, 299)],
    "resnet50": [(1, 3, 127, 127)],
    "vit_small": [(1, 3, 160, 160)],
    "minilm_l6": [(8, 64), (1, 16), (1, 512)],
    "attention_cnn": [(1, 3, 75, 101)],
}
# So many lengths that a small cache of plans does not hold them all.
_LONGEST = 128


@dataclass(frozen=True)
class Case:
    """Timed runs go round `calls`, and each makes `calls_a_run` of them."""

    name: str
    path: Path
    calls: Sequence[Feeds]
    calls_a_run: int = 1
    tolerance: float = TOLERANCE


def usual(model: catalog.Model, folder: Path) -> Case:
    return Case(model.name, model.path(folder), [model.feeds()])


def path_of(name: str, folder: Path) -> Path:
    model = catalog.MODELS.get(name)
    return model.path(folder) if model else networks.path_of(name, folder)


def named(name: str, folder: Path) -> Case:
    """Any model of a group."""
    model = catalog.MODELS.get(name)
    return usual(model, folder) if model else of_file(networks.path_of(name, folder))


def at_other_shapes(model: catalog.Model, folder: Path) -> list[Case]:
    path = model.path(folder, free=True)
    cases = [
        Case(f"{model.name} {'x'.join(map(str, shape))}", path, [model.feeds(shape)])
        for shape in _OTHER_SHAPES.get(model.name, [])
    ]
    if isinstance(model, catalog.TextModel):
        # A run pairs a short text with a long one, so that all runs have as many tokens.
        shorter = np.random.default_rng(0).permutation(range(1, _LONGEST // 2 + 1)).tolist()
        calls = [model.feeds((1, n)) for short in shorter for n in (short, _LONGEST + 1 - short)]
        cases.append(Case(f"{model.name} 1x1 to 1x{_LONGEST}", path, calls, calls_a_run=2))
    return cases


def of_file(path: Path) -> Case:
    """NAME.onnx, with the inputs in NAME.npz."""
    return Case(path.stem, path, [read_feeds(path.with_suffix(".npz"))])


def read_feeds(path: Path) -> Feeds:
    with np.load(path) as arrays:
        return dict(arrays)


def write_feeds(path: Path, feeds: Feeds) -> None:
    np.savez(path, allow_pickle=False, **feeds)
