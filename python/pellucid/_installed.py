"""An installed onnxruntime, whose tools for writing models stay in use when Pellucid stands in."""

import importlib.machinery
import importlib.util
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

NAME = "onnxruntime"

_EXTENSION = "onnxruntime_pybind11_state"
# Under replacement its own name belongs to Pellucid's module.
_EXTENSION_ALIAS = f"_installed_{NAME}.{_EXTENSION}"
_loading = threading.Lock()


def find_folder() -> Path | None:
    """The package that `import onnxruntime` would give without Pellucid."""
    for entry in sys.path:
        spec = importlib.machinery.PathFinder.find_spec(NAME, [entry])
        # Neither the stand-in for workers nor a mere folder of that name is a package with a file.
        if spec is not None and spec.origin is not None and spec.submodule_search_locations:
            return Path(spec.origin).parent
    return None


def not_installed(what: str) -> ModuleNotFoundError:
    # With the name of `what`, `from onnxruntime import tools` would put its own words instead.
    return ModuleNotFoundError(
        f"{what} is one of onnxruntime's tools, which Pellucid does not replace: "
        f"pip install {NAME}. Models will still run on Pellucid.",
        name=NAME,
    )


def keep_loaded_extension() -> None:
    """Before onnxruntime's modules are forgotten, since a process can load this one only once."""
    loaded = sys.modules.get(f"{NAME}.capi.{_EXTENSION}")
    if loaded is not None and not loaded.__name__.startswith("pellucid."):
        sys.modules.setdefault(_EXTENSION_ALIAS, loaded)


def _extension(wanted_for: str) -> ModuleType:
    with _loading:
        if _EXTENSION_ALIAS not in sys.modules:
            folder = find_folder()
            path = [] if folder is None else [str(folder / "capi")]
            spec = importlib.machinery.PathFinder.find_spec(_EXTENSION_ALIAS, path)
            if spec is None or spec.loader is None:
                raise not_installed(wanted_for)
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            sys.modules[_EXTENSION_ALIAS] = module
        return sys.modules[_EXTENSION_ALIAS]


def native_function(name: str) -> Callable[..., Any]:
    """A function of onnxruntime's extension, which is not loaded until one of them is called."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        return getattr(_extension(name), name)(*arguments, **keywords)

    call.__name__ = call.__qualname__ = name
    return call
