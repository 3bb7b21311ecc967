"""Runs the commands of docs/tutorial.md: on a small stand-in, and on its own trained model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from quantize_models import sentences, transformer

ROOT = Path(__file__).parents[2]


def write_stand_in(folder):
    onnx.save(transformer(), folder / "minilm.onnx")
    (folder / "samples").mkdir()
    for number, feeds in enumerate(sentences(12)):
        np.savez(folder / "samples" / str(number), **feeds)


def download(folder):
    python = Path(os.environ["EXPORT_PYTHON"]).absolute()
    subprocess.run([python, ROOT / "examples/tutorial_files.py"], cwd=folder, check=True)


@pytest.mark.parametrize(
    "prepare", [write_stand_in, pytest.param(download, marks=pytest.mark.trained_models)]
)
def test_the_tutorials_commands(prepare, pellucid_program, tmp_path):
    prepare(tmp_path)
    commands = re.findall(r"^\$ (pellucid .*)", (ROOT / "docs/tutorial.md").read_text(), re.M)
    assert [line.split()[1] for line in commands] == [
        *("bench", "profile", "doctor", "quantize", "verify", "bench")
    ]
    path = f"{pellucid_program.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": ""}
    printed = [
        subprocess.check_output(line, shell=True, cwd=tmp_path, env=environment, text=True)
        for line in commands
    ]
    assert "The outputs agree" in printed[0]
    assert "Attention" in printed[1]
    assert "quantization (" in printed[2]
    assert "minilm.int8.onnx runs" in printed[-1]
