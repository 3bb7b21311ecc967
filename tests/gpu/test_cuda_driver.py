"""Asking whether there is a GPU, with tests/gpu/simulator/driver.cpp as NVIDIA's driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import pellucid

BUILD = Path(pellucid.__file__).absolute().parents[2]
SIMULATOR = BUILD / "tests/gpu/simulator"
CUDA, MANAGEMENT = "libcuda.so.1", "libnvidia-ml.so.1"
MAPPED = """
maps = open("/proc/self/maps").read()
print([name for name in ("cudnn", "cublas", "libpellucid_cuda") if name in maps])"""

pytestmark = pytest.mark.cuda


@pytest.fixture
def said(cuda_device, tmp_path):
    """The lines that a program prints, with a "cuInit" for each start of the driver."""
    if cuda_device == "gpu":
        pytest.skip("it brings a driver of its own")

    def run(program, gpus, libraries=(CUDA, MANAGEMENT), **variables):
        for name in (CUDA, MANAGEMENT):
            if name in libraries:
                (tmp_path / name).symlink_to(SIMULATOR / "libsimulated_driver.so")
            else:
                (tmp_path / name).touch()  # Cannot be loaded, and hides a real one.
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "SIMULATED_GPUS": gpus}
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        command = [sys.executable, "-u", "-c", f"import os, pellucid\n{program}"]
        return subprocess.check_output(command, env=environment | variables, text=True).splitlines()

    return run


@pytest.fixture
def real_module():
    if not (BUILD / "libpellucid_cuda.so").exists():
        pytest.skip("it needs the module, which needs the CUDA toolkit")
    return {"PELLUCID_CUDA_MODULE": ""}


@pytest.mark.parametrize(
    ("gpus", "libraries", "visible", "starts"),
    [
        ("", (), None, []),
        ("", (CUDA,), None, ["cuInit"]),
        ("", (CUDA, MANAGEMENT), None, []),
        ("66", (CUDA, MANAGEMENT), None, []),
        *(("88", (CUDA, MANAGEMENT), hidden, []) for hidden in ("", "-1", "2,0", "none")),
    ],
)
def test_without_a_gpu_no_large_library_is_mapped(
    said, real_module, gpus, libraries, visible, starts
):
    variables = real_module | ({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    program = f"print(*pellucid.get_available_providers()){MAPPED}"
    assert said(program, gpus, libraries, **variables) == [*starts, "CPUExecutionProvider", "[]"]


@pytest.mark.parametrize(
    ("libraries", "reason"), [((), "no NVIDIA driver is installed"), ((CUDA,), "finds no GPU")]
)
def test_nor_is_one_mapped_for_a_session_that_falls_back(said, real_module, libraries, reason):
    program = f"print(pellucid._providers.cuda_obstacle()){MAPPED}"
    *_, obstacle, mapped = said(program, "", libraries, **real_module)
    assert reason in obstacle
    assert mapped == "[]"


@pytest.mark.parametrize("visible", ["1,0", "GPU-8932f937"])
def test_a_gpu_is_found_without_starting_the_driver(said, real_module, visible):
    program = "print(pellucid.get_device())"
    assert said(program, "89", CUDA_VISIBLE_DEVICES=visible, **real_module) == ["GPU"]


def test_a_module_that_cannot_be_loaded_offers_no_gpu(said):
    assert said("print(pellucid.get_device())", "8", PELLUCID_CUDA_MODULE="/no/such.so") == ["CPU"]


@pytest.mark.parametrize(("gpus", "is_started"), [("8", False), ("68", True)])
def test_a_child_can_use_the_gpu_unless_only_cuda_could_tell(said, gpus, is_started):
    program = """if True:
        print(*pellucid.get_available_providers())
        if os.fork() == 0:
            print(pellucid._providers.cuda_obstacle())
            os._exit(0)
        os.wait()"""
    providers, obstacle = said(program, gpus)
    assert providers == "CUDAExecutionProvider CPUExecutionProvider"
    assert "before this process was forked" in obstacle if is_started else obstacle == "None"
