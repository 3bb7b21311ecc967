"""Starts a client on one of the engines, and learns from the loader which it has really used."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import pellucid
from bench.clients.answers import check_answer
from bench.engines import BenchmarkError

ROOT = Path(__file__).resolve().parents[2]
PELLUCID, ONNXRUNTIME = "Pellucid", "onnxruntime"

_ENGINE_FILE = re.compile(r"libonnxruntime(\.so|_providers)|onnxruntime_pybind11_state")


@dataclass(frozen=True)
class Turn:
    """One run of a client. Its folder is shared with the other turns."""

    engine: str
    threads: int
    folder: Path

    def start(self, command: Sequence[str | Path]) -> tuple[str, float]:
        """What the command prints, with the errors first, and the seconds that it takes."""
        log = self.folder / "loader"
        # Where glibc's loader lists every library that it opens.
        environment = os.environ | {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(log)}
        began = time.perf_counter()
        ended = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False
        )
        seconds = time.perf_counter() - began
        if ended.returncode != 0:
            raise BenchmarkError(
                f"it ended with status {ended.returncode} on {self.engine}:\n{ended.stderr[-3000:]}"
            )
        loaded: list[str] = []
        for each in self.folder.glob(f"{log.name}.*"):
            loaded += re.findall(r"calling init: (.+)", each.read_text(errors="replace"))
            each.unlink()
        if (engines := engines_among(loaded)) != {self.engine}:
            names = " and ".join(sorted(engines)) or "no engine"
            raise BenchmarkError(f"it loaded {names} when it was to run on {self.engine}")
        return ended.stderr + ended.stdout, seconds


@dataclass(frozen=True)
class Outcome:
    answer: Any
    seconds: float


Run: TypeAlias = Callable[[Turn], Outcome]


@dataclass(frozen=True)
class Client:
    run: Run
    # Takes Pellucid's answer and onnxruntime's.
    check: Callable[[Any, Any], None] = check_answer


def engines_among(libraries: Sequence[str]) -> set[str]:
    ours = Path(pellucid.get_library_path()).resolve()
    package = Path(pellucid.__file__).absolute().parent.resolve()
    engines = set()
    for path in (Path(library).resolve() for library in libraries):
        if path == ours or path.parent == package:
            engines.add(PELLUCID)
        elif _ENGINE_FILE.match(path.name):
            engines.add(ONNXRUNTIME)
    return engines
