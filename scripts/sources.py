"""Finds the project's C++ files and what they include."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

_FOLDERS = ("include", "src", "c_api", "cli", "python", "examples", "tests")
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def cpp_files(root: Path = ROOT) -> list[Path]:
    """Every source and header."""
    files = (file for folder in _FOLDERS for file in (root / folder).rglob("*"))
    return sorted(file for file in files if file.suffix in (".cpp", ".cu", ".h"))


def included_files(file: Path, search: list[Path]) -> list[Path]:
    """The files that `file` includes directly, of those beside it or under `search`."""
    found = []
    for name in _INCLUDE.findall(file.read_text(encoding="utf-8")):
        candidates = (folder / name for folder in (file.parent, *search))
        if header := next(filter(Path.is_file, candidates), None):
            found.append(header.resolve())
    return found
