"""Exports the networks beyond the catalog's, with seeded random weights, and their inputs.

Needs scripts/requirements/export.txt. Nothing is downloaded, and existing files are kept.
"""

import argparse
from pathlib import Path

import torch

from bench import catalog, networks
from bench.architectures import BUILDERS
from bench.cases import write_feeds
from bench.export_models import prepare_torch, write


def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    built = BUILDERS[name]()
    path.parent.mkdir(parents=True, exist_ok=True)
    write_feeds(path.with_suffix(".npz"), built.feeds)
    write(built.network, built.feeds, built.free_axes, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=catalog.FOLDER)
    folder = parser.parse_args().folder
    prepare_torch()
    for name in networks.EXPORTED:
        if not (path := networks.path_of(name, folder)).exists():
            export(name, path)


if __name__ == "__main__":
    main()
