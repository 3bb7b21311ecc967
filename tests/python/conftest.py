"""Fixtures for every test. `PYTHONPATH=<build folder>/python` chooses the build under test."""

import sysconfig
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def pellucid_program() -> Path:
    """The `pellucid` program that was built or installed together with the package."""
    import pellucid

    # Not resolved: in a build folder the package's files are links to the sources.
    package = Path(pellucid.__file__).absolute().parent
    build = package.parent.parent
    folder = build if (build / "CMakeCache.txt").exists() else Path(sysconfig.get_path("scripts"))
    program = folder / "pellucid"
    if not program.is_file():
        pytest.fail(f"{program} does not exist: build the target pellucid_cli")
    return program
