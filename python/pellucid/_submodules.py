"""Finds the submodules of the package that stands in for onnxruntime."""

import importlib.abc
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from pellucid import _installed, _native
from pellucid._installed import NAME

SHIM = Path(__file__).absolute().with_name("_shim")

# onnxruntime-genai looks for capi/libonnxruntime.so* in the package's first folder, so that must be
# Pellucid's. Spelt like this it gets a finder of its own, which hides the modules that lie there.
PACKAGE_PATH = f"{Path(_native.__file__).absolute().parent}{os.sep}."

_TRANSFORMERS = f"{NAME}.transformers"
_TRANSFORMERS_PATH = f"{PACKAGE_PATH}{os.sep}transformers"
_TOOLS = (f"{NAME}.quantization", f"{NAME}.tools", _TRANSFORMERS)
_OWN_FILES = {
    f"{NAME}.backend": "_backend.py",
    # optimum cannot be imported without it.
    f"{_TRANSFORMERS}.io_binding_helper": "_io_binding_helper.py",
}


class _Absent(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        raise _installed.not_installed(module.__name__)


class _Finder:
    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in _OWN_FILES:
            return importlib.util.spec_from_file_location(name, SHIM / _OWN_FILES[name])
        if name in _TOOLS and (folder := _installed.find_folder()):
            return PathFinder.find_spec(name, [str(folder)])
        if name == _TRANSFORMERS:
            return importlib.util.spec_from_file_location(
                name, SHIM / "_transformers.py", submodule_search_locations=[_TRANSFORMERS_PATH]
            )
        is_tool = name in _TOOLS or name.startswith(f"{_TRANSFORMERS}.")
        return ModuleSpec(name, _Absent()) if is_tool else None


def _finder_for(entry: str) -> _Finder:
    if entry not in (PACKAGE_PATH, _TRANSFORMERS_PATH):
        raise ImportError(path=entry)
    return _Finder()


def install_finder() -> None:
    sys.path_hooks.insert(0, _finder_for)
