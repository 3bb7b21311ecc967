"""Wherever the project imports onnxruntime, that package's telemetry is off already."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pellucid
from scripts.sources import ROOT

STAND_IN = """
import os
print("switch:", os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
os._exit(0)
"""
COLLECT = ["-m", "pytest", "-s", "--collect-only", "-p", "no:cacheprovider"]


@pytest.mark.parametrize(
    "words",
    [
        ["-m", "bench.quantized"],
        ["-c", "from bench.engines import ENGINES; ENGINES['onnxruntime'].package()"],
        [*COLLECT, "tests/profile/test_trace.py"],
        [*COLLECT, "-p", "fuzz.seeds", "--seeds={folder}", "tests/profile/test_trace.py"],
    ],
    ids=["quantizer", "benchmark", "tests", "fuzzers' seeds"],
)
def test_the_switch_is_set_before_the_import(words, tmp_path):
    (tmp_path / "onnxruntime.py").write_text(STAND_IN)
    folders = [tmp_path, Path(pellucid.__file__).absolute().parents[1], ROOT / "tests"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    del environment["ORT_DISABLE_TELEMETRY"]
    command = [sys.executable, *(word.format(folder=tmp_path / "seeds") for word in words)]
    assert "switch: 1\n" in subprocess.check_output(command, cwd=ROOT, env=environment, text=True)


def test_only_the_benchmarks_and_the_tests_import_it():
    statement = re.compile(r"^\s*(import|from) onnxruntime\b", re.MULTILINE)
    files = [
        path for name in ("examples", "python", "scripts") for path in (ROOT / name).rglob("*.py")
    ]
    assert files
    assert [path for path in files if statement.search(path.read_text())] == []
