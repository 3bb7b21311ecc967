"""Each public name of onnxruntime is one of Pellucid's, or the manual says that it is missing."""

import enum
import importlib
import inspect
import re
from pathlib import Path

import onnxruntime
import pytest

import pellucid

PAGE = Path(__file__).parents[2] / "docs/onnxruntime.md"
MODULES = ["capi.onnxruntime_pybind11_state", "capi.onnxruntime_inference_collection"]


def public_names(owner):
    """Without what a module merely imports from elsewhere."""

    def is_its_own(value):
        home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        return not inspect.ismodule(owner) or (home or "onnxruntime").startswith("onnxruntime")

    named = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
    # Any subpackage that another test has imported is an attribute too.
    return {name for name, v in named.items() if is_its_own(v) and not hasattr(v, "__path__")}


def documented_as_missing():
    """By the first cell of their row."""
    section = PAGE.read_text().partition("## What is missing")[2]
    rows = {}
    for owner, names in re.findall(r"^\| `([\w.]+)`[^|]* \| (.*) \|$", section, re.MULTILINE):
        rows.setdefault(owner, set()).update(re.findall(r"`(\w+)`", names))
    return rows


MISSING = documented_as_missing()
CLASSES = [
    name
    for name in sorted(public_names(onnxruntime) & set(pellucid.__all__))
    if inspect.isclass(getattr(onnxruntime, name))
]


def lacking(theirs, ours):
    return {name for name in public_names(theirs) if not hasattr(ours, name)}


def test_the_package():
    assert public_names(onnxruntime) - set(pellucid.__all__) == MISSING["onnxruntime"]


@pytest.mark.parametrize("name", MODULES)
def test_an_inner_module(name):
    pair = (importlib.import_module(f"{top}.{name}") for top in ("onnxruntime", "pellucid"))
    assert lacking(*pair) - MISSING["onnxruntime"] == MISSING[name]


@pytest.mark.parametrize("name", CLASSES)
def test_a_class(name):
    theirs, ours = getattr(onnxruntime, name), getattr(pellucid, name)
    if issubclass(ours, enum.Enum):
        assert set(ours.__members__) == set(theirs.__members__)
        return
    assert lacking(theirs, ours) == MISSING.get(name, set())


def test_the_manual_lists_nothing_else():
    assert {"InferenceSession", "OrtValue", "SessionOptions"} <= set(CLASSES)
    assert set(MISSING) <= {"onnxruntime", *MODULES, *CLASSES}
