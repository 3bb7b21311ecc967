"""Fixtures for every test. `PYTHONPATH=<build folder>/python` chooses the build under test."""

import os
import sysconfig
from pathlib import Path

import pytest

# Before any test imports onnxruntime, or starts a process that does.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--cuda",
        choices=["gpu", "simulated", "mocked"],
        help="run only the tests marked `cuda`: on a GPU, or a stand-in from tests/gpu/simulator",
    )


def _package_folder():
    import pellucid

    # Not resolved: in a build folder the package's files are links to the sources.
    return Path(pellucid.__file__).absolute().parent


def pytest_configure(config):
    device = config.getoption("--cuda")
    os.environ.pop("PELLUCID_CUDA_MODULE", None)
    if device is None:
        # The other tests mean the same on every machine.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif device != "gpu":
        module = _package_folder().parents[1] / "tests/gpu/simulator" / f"lib{device}_cuda.so"
        os.environ["PELLUCID_CUDA_MODULE"] = str(module)


def pytest_collection_modifyitems(config, items):
    on_device = config.getoption("--cuda") is not None
    items[:] = [item for item in items if bool(item.get_closest_marker("cuda")) == on_device]


@pytest.fixture(autouse=True, scope="session")
def cuda_device(request):
    """The value of --cuda. Without a GPU its tests are skipped; a stand-in must work."""
    from pellucid._providers import cuda_obstacle

    device = request.config.getoption("--cuda")
    if device is not None and (obstacle := cuda_obstacle()):
        (pytest.skip if device == "gpu" else pytest.fail)(obstacle)
    return device


@pytest.fixture(scope="session")
def pellucid_program() -> Path:
    """The `pellucid` program that was built or installed together with the package."""
    build = _package_folder().parents[1]
    folder = build if (build / "CMakeCache.txt").exists() else Path(sysconfig.get_path("scripts"))
    program = folder / "pellucid"
    if not program.is_file():
        pytest.fail(f"{program} does not exist: build the target pellucid_cli")
    return program
