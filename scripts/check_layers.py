"""Checks that includes point one way: a layer may include only the layers that it links."""

import re
import sys
from collections.abc import Container
from pathlib import Path

from scripts.sources import ROOT, cpp_files, included_files

_LAYER = re.compile(r"^pellucid_layer\(([\w/]+)[^)]*?(?:USES\s+([a-z/\s]+)|\))", re.MULTILINE)


def allowed_layers(root: Path) -> dict[str, set[str]]:
    """What each layer may include, following the links in src/CMakeLists.txt."""
    allowed = {"include": {"include"}, "kernels": {"kernels"}}
    for name, uses in _LAYER.findall((root / "src/CMakeLists.txt").read_text(encoding="utf-8")):
        allowed[name] = {name, "include"}.union(*(allowed[used] for used in uses.split()))
        if name == "cpu":
            allowed[name].add("kernels")
    # The module is loaded at run time, so nothing may include it.
    library = set(allowed)
    allowed["gpu/cuda"] = {"gpu/cuda", "gpu/device", "include"}
    allowed["examples"] = {"examples", "include"}
    allowed["c_api"] = allowed.get("session", set()) | {"c_api"}
    allowed["cli"] = library | {"cli"}
    allowed["python"] = library | {"c_api", "python"}
    return allowed


def layer_of(file: Path, layers: Container[str]) -> str:
    """The layer of a path relative to the root: the innermost folder that is one."""
    if file.parts[0] != "src":
        return file.parts[0]
    folders = [folder.as_posix() for folder in file.relative_to("src").parents]
    return next((folder for folder in folders if folder in layers), folders[0])


def violations(root: Path) -> list[str]:
    """A message for each include that points up or sideways."""
    allowed = allowed_layers(root)
    search = [root / "include", root / "src", root / "python", root]
    found = []
    for file in cpp_files(root):
        source = file.relative_to(root)
        layer = layer_of(source, allowed)
        if layer == "tests":
            continue
        for header in included_files(file, search):
            target = header.relative_to(root)
            if layer_of(target, allowed) not in allowed.get(layer, ()):
                found.append(f"{source}: layer {layer} may not include {target}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(violations(ROOT)) or 0)
