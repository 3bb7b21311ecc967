"""Runs clang-tidy on every C++ source, skipping those that have passed as they are now."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from scripts.sources import ROOT, cpp_files, included_files

CLANG_TIDY = "clang-tidy-19"
# A build without the CUDA toolkit leaves these out.
NEED_CUDA = (ROOT / "src/gpu/cuda", ROOT / "tests/gpu/simulator/mocks")
# And one without onnxruntime's headers, these.
NEED_HEADERS = ROOT / "tests/c_api"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pellucid" / "tidy"


@dataclass(frozen=True)
class Unit:
    """A source file and the flags that decide what it means."""

    file: Path
    flags: list[str]

    def inputs(self, root: Path) -> set[Path]:
        """The file, the project's headers that it reaches, and the configurations that apply."""
        search = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        reached: set[Path] = set()
        waiting = [self.file]
        while waiting:
            file = waiting.pop()
            if file not in reached and file.is_relative_to(root):
                reached.add(file)
                waiting += included_files(file, search)
        folders = {folder for file in reached for folder in file.parents}
        configurations = (each / ".clang-tidy" for each in folders if each.is_relative_to(root))
        return reached | set(filter(Path.is_file, configurations))

    def key(self, root: Path, tool_version: str) -> str:
        """Changes with anything that could change the verdict, but not with the checkout's path."""
        contents = {
            str(file.relative_to(root)): file.read_text(encoding="utf-8").replace(str(root), ".")
            for file in self.inputs(root)
        }
        flags = [flag.replace(str(root), ".") for flag in self.flags]
        text = json.dumps([tool_version, flags, contents], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()


def meaningful_flags(command: str) -> list[str]:
    """Leaves out warnings and code generation, where g++ has flags that clang rejects."""
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    kept = ("-I", "-isystem", "-D", "-std=", "-march=")
    targets = re.findall(r"/(\w+-linux-gnu)-g\+\+", command)
    return [f"--target={each}" for each in targets] + [w for w in words if w.startswith(kept)]


def compiled_in(build: Path) -> dict[Path, Unit]:
    """By source: a folder's unity file, or the source itself for one instruction set."""
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    units: dict[Path, Unit] = {}
    for entry in entries:
        unit = Unit(Path(entry["file"]).resolve(), meaningful_flags(entry["command"]))
        sources = included_files(unit.file, []) if unit.file.suffix == ".cxx" else [unit.file]
        units |= dict.fromkeys(sources, unit)
    return units


def units_of(build: Path, files: list[Path], cross: Path | None = None) -> list[Unit]:
    """Those that cover `files`. The build `cross` has the other architecture's kernels."""
    units = (compiled_in(cross) if cross else {}) | compiled_in(build)
    if not any(file.suffix == ".cu" for file in units):
        files = [file for file in files if not any(map(file.is_relative_to, NEED_CUDA))]
    if not any(file.is_relative_to(NEED_HEADERS) for file in units):
        files = [file for file in files if not file.is_relative_to(NEED_HEADERS)]
    if unbuilt := [str(file) for file in files if file not in units]:
        sys.exit(f"{build} does not compile {', '.join(unbuilt)}")
    return list({units[file].file: units[file] for file in files}.values())


def passes(unit: Unit, mark: Path) -> bool:
    """Checks the unit, and either prints its findings or leaves `mark`."""
    command = [CLANG_TIDY, "--quiet", str(unit.file), "--", *unit.flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        mark.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder configured with tests and Python")
    parser.add_argument("files", type=Path, nargs="*", help="default: every source")
    parser.add_argument("--cross", type=Path, help="a folder configured for the other architecture")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    files = [file.resolve() for file in arguments.files or cpp_files() if file.suffix == ".cpp"]
    # Later lines name the host's processor.
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True).splitlines()[0]
    CACHE.mkdir(parents=True, exist_ok=True)
    units = units_of(arguments.build, files, arguments.cross)
    marked = [(unit, CACHE / unit.key(ROOT, version)) for unit in units]
    changed = [(unit, mark) for unit, mark in marked if not mark.exists()]
    print(f"clang-tidy: checking {len(changed)} of {len(marked)} translation units", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        failures = list(pool.map(lambda pair: passes(*pair), changed)).count(False)
    if failures:
        print(f"clang-tidy: {failures} translation units have findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
