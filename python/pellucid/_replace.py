"""Standing in for onnxruntime in code that cannot be edited."""

import importlib.machinery
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from pellucid import _installed, _submodules
from pellucid._about import FOLLOWED_VERSION
from pellucid._installed import NAME
from pellucid._submodules import SHIM


def _list_as_installed() -> None:
    """Answers libraries that ask `importlib.metadata` whether onnxruntime is there."""
    # Too slow to import for every user of the package.
    import importlib.metadata

    class Distribution(importlib.metadata.Distribution):
        def read_text(self, filename: str) -> str | None:
            metadata = f"Name: {NAME}\nVersion: {FOLLOWED_VERSION}\n"
            return metadata if filename == "METADATA" else None

        def locate_file(self, path: str | os.PathLike[str]) -> Path:
            return SHIM / path

    class Finder:
        def find_spec(self, *_: object, **__: object) -> None:
            return None

        def find_distributions(
            self, context: importlib.metadata.DistributionFinder.Context | None = None
        ) -> Iterator[Distribution]:
            if context is not None and context.name == NAME:
                yield Distribution()

    sys.meta_path.append(Finder())


def _make_package() -> ModuleType:
    """A module of its own, since it has another version and none of Pellucid's other submodules."""
    import pellucid

    spec = importlib.machinery.ModuleSpec(NAME, None, origin=pellucid.__file__, is_package=True)
    spec.submodule_search_locations = [_submodules.PACKAGE_PATH]
    package = importlib.util.module_from_spec(spec)
    vars(package).update(
        {name: getattr(pellucid, name) for name in pellucid.__all__},
        __all__=pellucid.__all__,
        __doc__=f"Pellucid {pellucid.__version__}, standing in for onnxruntime.",
        __file__=pellucid.__file__,
        __version__=FOLLOWED_VERSION,
        __pellucid_version__=pellucid.__version__,
    )
    return package


def replace_onnxruntime() -> None:
    """From now on `import onnxruntime` gives Pellucid, here and in `multiprocessing` workers.

    Call it before importing the libraries that use onnxruntime.
    """
    if hasattr(sys.modules.get(NAME), "__pellucid_version__"):
        return
    if sys.modules.get(NAME) is not None:
        warnings.warn(
            "onnxruntime is imported already, and the modules that imported it go on using it",
            stacklevel=2,
        )
    _installed.keep_loaded_extension()
    for name in list(sys.modules):
        if name.startswith(f"{NAME}."):
            del sys.modules[name]
    sys.modules[NAME] = _make_package()
    for name, module in list(sys.modules.items()):
        if name.startswith(("pellucid.capi", "pellucid.datasets")):
            sys.modules[NAME + name.removeprefix("pellucid")] = module
    if str(SHIM) not in sys.path:
        sys.path.insert(1, str(SHIM))  # Scripts take the first entry for their own folder.
    _submodules.install_finder()
    _list_as_installed()
