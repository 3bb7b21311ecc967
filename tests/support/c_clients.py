"""What the tests of the C interface need of onnxruntime: its headers, and its real libraries."""

import importlib.util
import os
import subprocess
from pathlib import Path

import pytest

import pellucid
from scripts.sources import ROOT

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
RELEASE = _CACHE / "pellucid/src/onnxruntime-1.24.2"
HEADERS = RELEASE / "include/onnxruntime/core/session"
BUILT = Path(pellucid.__file__).absolute().parents[2] / "tests/c_api"
OURS = Path(pellucid.get_library_path())

needs_headers = pytest.mark.skipif(not RELEASE.exists(), reason="run scripts/setup.sh headers")


def reference_library():
    (package,) = importlib.util.find_spec("onnxruntime").submodule_search_locations
    (library,) = Path(package).glob("capi/libonnxruntime.so*")
    return library


def with_library(library, folder):
    """An environment in which a program finds `library` as onnxruntime."""
    (folder / "libonnxruntime.so.1").symlink_to(library)
    return os.environ | {"LD_LIBRARY_PATH": str(folder)}


def link_run_model(library, folder):
    """Builds tests/c_api/run_model.c. The library's own needs may be newer than this system."""
    program, source = folder / "run_model", ROOT / "tests/c_api/run_model.c"
    command = ["cc", f"-I{HEADERS}", source, library, "-Wl,--allow-shlib-undefined", "-o", program]
    subprocess.run(command, check=True)
    return program
