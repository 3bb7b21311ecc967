"""Fixtures for the tests of the Python package."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import pellucid


@pytest.fixture
def python(tmp_path):
    """Writes scripts and runs Python. Given `packages`, it sees only those and Pellucid."""

    def run(*arguments, packages=None, **scripts):
        for name, text in scripts.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
        folder = Path(pellucid.__file__).absolute().parents[1]
        if packages is not None:
            folder = tmp_path / "packages"
            folder.mkdir(exist_ok=True)
            for package in (pellucid, *packages):
                if not (link := folder / package.__name__).exists():
                    link.symlink_to(Path(package.__file__).absolute().parent)
        environment = os.environ | {"PYTHONPATH": str(folder)}
        command = [sys.executable, *([] if packages is None else ["-S"]), *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        )

    return run
