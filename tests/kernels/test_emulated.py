"""The builds for processors that the host is not. `make test-cross` makes them and runs these."""

import json
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest

from model_checks import normal, run_onnxruntime

pytestmark = pytest.mark.emulated

ROOT = Path(__file__).parents[2]
MOBILENET = ROOT / "models" / "demo_mobilenet_v1.onnx"


def build_for(architecture):
    return ROOT / "build" / ("release" if architecture == platform.machine() else "cross")


@pytest.mark.parametrize(
    ("architecture", "processor", "instruction_set"),
    [
        ("aarch64", "cortex-a72", "neon"),
        ("x86_64", "Nehalem", "baseline"),
        ("x86_64", "max", "avx2"),
    ],
)
def test_mobilenet_gives_onnxruntimes_answer(tmp_path, architecture, processor, instruction_set):
    model = onnx.load(MOBILENET)
    name, image = model.graph.input[0].name, normal(1, 3, 224, 224)
    np.save(tmp_path / "image.npy", image)
    emulator = [f"qemu-{architecture}", "-cpu", processor, "-L", f"/usr/{architecture}-linux-gnu"]
    program = [*emulator, build_for(architecture) / "pellucid"]
    arguments = ["--input", f"{name}={tmp_path}/image.npy", "--output", tmp_path / "out", "--json"]
    report = subprocess.check_output([*program, "run", MOBILENET, *arguments])

    assert json.loads(report)["instruction_set"] == instruction_set
    (saved,) = (tmp_path / "out").iterdir()
    (expected,) = run_onnxruntime(model, {name: image})
    np.testing.assert_allclose(np.load(saved), expected, atol=1e-4 * np.abs(expected).max())


@dataclass
class Instruction:
    address: int
    name: str
    operands: str

    def branch_target(self):
        is_branch = re.fullmatch(r"b|b\..+|[ct]bn?z", self.name)
        return int(re.search(r"(\w+) <", self.operands)[1], 16) if is_branch else None

    def stores_a_result(self):
        return self.name.startswith("st") and not re.search(r"\[(sp|x29)\b", self.operands)

    def moves_a_vector_on_the_stack(self):
        return bool(re.match(r"(q\d+|\{v\d+).*\[(sp|x29)\b", self.operands))


def neon_functions(pattern):
    """The instructions of each function whose name matches."""
    folder = build_for("aarch64") / "src/kernels/CMakeFiles/pellucid_kernels_neon.dir"
    floats = folder / "Unity/unity_float_cxx.cxx.o"
    command = ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", floats]
    for block in subprocess.check_output(command, text=True).split("\n\n"):
        if name := re.search(pattern, block.partition("\n")[0]):
            lines = re.findall(r"^ +(\w+):\t(\S+)\t?(.*)$", block, re.MULTILINE)
            yield name[0], [Instruction(int(address, 16), *rest) for address, *rest in lines]


def inner_loops(code):
    """The instructions on the shortest cycles through the multiply-adds."""
    place = {each.address: i for i, each in enumerate(code)}

    def successors(i):
        if code[i].name not in ("b", "ret") and i + 1 < len(code):
            yield i + 1
        if code[i].branch_target() in place:
            yield place[code[i].branch_target()]

    def shortest_cycle(start):
        paths, seen = [[start]], set()
        for path in paths:
            for following in successors(path[-1]):
                if following == start:
                    return [code[i] for i in path]
                if following not in seen:
                    seen.add(following)
                    paths.append([*path, following])
        return []

    cycles = [shortest_cycle(i) for i, each in enumerate(code) if each.name == "fmla"]
    # A cycle that stores its sums is an outer one.
    inner = [cycle for cycle in cycles if not any(each.stores_a_result() for each in cycle)]
    return [each for cycle in inner for each in cycle]


@pytest.mark.parametrize("pattern", [r"multiply_tiles<[^>]*Storage\)0>", r"convolve_pixels<.*?>"])
def test_neon_inner_loops_fuse_and_spill_nothing(pattern):
    functions = dict(neon_functions(pattern))
    assert len(functions) > 10
    for name, code in functions.items():
        loop = inner_loops(code)
        assert "fmla" in {each.name for each in loop}, name
        assert [each for each in loop if each.name in ("fmul", "fadd", "bl")] == [], name
        assert [each for each in loop if each.moves_a_vector_on_the_stack()] == [], name
