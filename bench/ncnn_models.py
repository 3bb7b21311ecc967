"""Converts the convolutional models for ncnn, with pnnx. Existing conversions are kept.

Converting needs scripts/requirements/export.txt.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import catalog

CONVOLUTIONAL = [model for model in catalog.NINE if model.name not in ("vit_small", "minilm_l6")]


def files_of(path: Path) -> tuple[Path, Path]:
    """The graph and the weights converted from an ONNX file."""
    return path.with_suffix(".ncnn.param"), path.with_suffix(".ncnn.bin")


def failure_log(path: Path) -> Path:
    """What pnnx said, if it could not convert an ONNX file."""
    return path.with_suffix(".ncnn.log")


def was_tried(path: Path) -> bool:
    return all(file.exists() for file in files_of(path)) or failure_log(path).exists()


def convert(pnnx: Path, path: Path, shape: catalog.Shape) -> bool:
    # pnnx writes many other files beside the model.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        copy = Path(shutil.copy(path, Path(folder) / "model.onnx"))
        command = [str(pnnx), copy.name, f"inputshape=[{','.join(map(str, shape))}]", "fp16=0"]
        result = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        if result.returncode != 0 or not was_tried(copy):
            failure_log(path).write_bytes(result.stdout + result.stderr)
            return False
        for source, target in zip(files_of(copy), files_of(path), strict=True):
            source.replace(target)
    return True


def _find_pnnx() -> Path:
    # Importing the package would import PyTorch, which its program does not need.
    package = importlib.util.find_spec("pnnx")
    if package is None or package.origin is None:
        sys.exit(f"{sys.executable} lacks pnnx; scripts/requirements/export.txt has it")
    return Path(package.origin).with_name("pnnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=catalog.FOLDER)
    parser.add_argument("--check", action="store_true", help="only fail if any is left to convert")
    arguments = parser.parse_args()
    for model in CONVOLUTIONAL:
        path = model.path(arguments.folder)
        if was_tried(path):
            continue
        if arguments.check:
            sys.exit(f"{path} is not yet converted for ncnn")
        if convert(_find_pnnx(), path, model.shape):
            print(f"Converted {path} for ncnn", flush=True)
        else:
            print(f"pnnx cannot convert {path}; see {failure_log(path)}", flush=True)


if __name__ == "__main__":
    main()
