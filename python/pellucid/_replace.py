"""Standing in for onnxruntime in code that cannot be edited."""

import importlib.machinery
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

# The release whose interface is followed. Libraries compare it with their minimum.
_VERSION = "1.32.0"
_NAME = "onnxruntime"
_SHIM = Path(__file__).absolute().with_name("_shim")


def _list_as_installed() -> None:
    """Answers libraries that ask `importlib.metadata` whether onnxruntime is there."""
    # Too slow to import for every user of the package.
    import importlib.metadata

    class Distribution(importlib.metadata.Distribution):
        def read_text(self, filename: str) -> str | None:
            return f"Name: {_NAME}\nVersion: {_VERSION}\n" if filename == "METADATA" else None

        def locate_file(self, path: str | os.PathLike[str]) -> Path:
            return _SHIM / path

    class Finder:
        def find_spec(self, *_: object, **__: object) -> None:
            return None

        def find_distributions(
            self, context: importlib.metadata.DistributionFinder.Context | None = None
        ) -> Iterator[Distribution]:
            if context is not None and context.name == _NAME:
                yield Distribution()

    sys.meta_path.append(Finder())


class _BackendFinder:
    """Gives `onnxruntime.backend` on demand, since it imports the onnx package."""

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name != f"{_NAME}.backend":
            return None
        return importlib.util.spec_from_file_location(name, _SHIM / "_backend.py")


def _make_package() -> ModuleType:
    """A module of its own, since it has another version and none of Pellucid's other submodules."""
    import pellucid

    spec = importlib.machinery.ModuleSpec(_NAME, None, origin=pellucid.__file__, is_package=True)
    package = importlib.util.module_from_spec(spec)
    vars(package).update(
        {name: getattr(pellucid, name) for name in pellucid.__all__},
        __all__=pellucid.__all__,
        __doc__=f"Pellucid {pellucid.__version__}, standing in for onnxruntime.",
        __file__=pellucid.__file__,
        __version__=_VERSION,
        __pellucid_version__=pellucid.__version__,
    )
    return package


def replace_onnxruntime() -> None:
    """From now on `import onnxruntime` gives Pellucid, here and in `multiprocessing` workers.

    Call it before importing the libraries that use onnxruntime.
    """
    if hasattr(sys.modules.get(_NAME), "__pellucid_version__"):
        return
    if sys.modules.get(_NAME) is not None:
        warnings.warn(
            "onnxruntime is imported already, and the modules that imported it go on using it",
            stacklevel=2,
        )
    for name in list(sys.modules):
        if name.startswith(f"{_NAME}."):
            del sys.modules[name]
    sys.modules[_NAME] = _make_package()
    for name, module in list(sys.modules.items()):
        if name.startswith(("pellucid.capi", "pellucid.datasets")):
            sys.modules[_NAME + name.removeprefix("pellucid")] = module
    if str(_SHIM) not in sys.path:
        sys.path.insert(1, str(_SHIM))  # Scripts take the first entry for their own folder.
    sys.meta_path.insert(0, _BackendFinder())
    _list_as_installed()
