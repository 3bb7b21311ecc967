"""The files of the language models. As a program, fails if any is missing."""

import argparse
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

MODELS = Path(__file__).resolve().parents[2] / "models"
SIZES = ("135M", "360M", "1.7B")
FORMS = ("int4", "float32", "float16", "q4_0", "optimum_float32", "optimum_int8", "optimum_int4")
FLAN_T5 = "flan_t5_small"
WHISPER = "whisper_tiny"


def folder_in(models: Path) -> Path:
    return models / "language"


def smollm2(size: str, form: str) -> str:
    """The name of one export of SmolLM2."""
    return f"smollm2_{size.lower()}_{form}"


def smollm2_repository(size: str) -> str:
    return f"HuggingFaceTB/SmolLM2-{size}-Instruct"


def parse_export_arguments(description: str) -> tuple[Path, str]:
    """The folder to write to, and SmolLM2's size."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--size", choices=SIZES, default=SIZES[0], help="of SmolLM2")
    parser.add_argument("--folder", type=Path, default=MODELS, help="the models' folder")
    arguments = parser.parse_args()
    return folder_in(arguments.folder), arguments.size


def write_once(target: Path, write: Callable[[Path], None]) -> None:
    """Has `write` fill a folder, which takes its name only when it is complete."""
    if target.exists():
        return
    unfinished = target.with_name(f"{target.name}.part")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    write(unfinished)
    unfinished.rename(target)
    print(f"Wrote {target}", flush=True)


if __name__ == "__main__":
    folder, size = parse_export_arguments(__doc__)
    names = [*(smollm2(size, form) for form in FORMS), FLAN_T5, WHISPER]
    missing = ", ".join(name for name in names if not (folder / name).is_dir())
    sys.exit(f"{folder} lacks {missing}" if missing else 0)
