"""Checks that includes point one way: a layer may include only the layers that it links."""

import re
import sys
from pathlib import Path

from scripts.sources import ROOT, cpp_files, included_files

_LAYER = re.compile(r"^pellucid_layer\((\w+)(?:\s+USES\s+([a-z_\s]+))?", re.MULTILINE)


def allowed_layers(root: Path) -> dict[str, set[str]]:
    """What each layer may include, following the links in src/CMakeLists.txt."""
    allowed = {"include": {"include"}, "cpu/kernels": {"cpu/kernels", "core", "include"}}
    for name, uses in _LAYER.findall((root / "src/CMakeLists.txt").read_text(encoding="utf-8")):
        allowed[name] = {name, "include"}.union(*(allowed[used] for used in uses.split()))
        if name == "cpu":
            allowed[name].add("cpu/kernels")
    # The module is loaded at run time, so nothing may include it.
    library = set(allowed)
    allowed["cuda"] = {"cuda", "device", "include"}
    allowed["examples"] = {"examples", "include"}
    return allowed | {front_end: library | {front_end} for front_end in ("cli", "python")}


def layer_of(file: Path) -> str:
    """The layer of a path relative to the root."""
    if file.is_relative_to("src/cpu/kernels"):
        return "cpu/kernels"
    return file.parts[1] if file.parts[0] == "src" else file.parts[0]


def violations(root: Path) -> list[str]:
    """A message for each include that points up or sideways."""
    allowed = allowed_layers(root)
    search = [root / "include", root / "src", root / "python", root]
    found = []
    for file in cpp_files(root):
        source = file.relative_to(root)
        if layer_of(source) == "tests":
            continue
        for header in included_files(file, search):
            target = header.relative_to(root)
            if layer_of(target) not in allowed.get(layer_of(source), ()):
                found.append(f"{source}: layer {layer_of(source)} may not include {target}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(violations(ROOT)) or 0)
