"""Builds the small benchmark models, with the onnx package alone."""

import argparse
from pathlib import Path

import numpy as np
import onnx

from bench import catalog
from bench.builder import Builder, Shapes, save


def five_ops() -> onnx.ModelProto:
    """|x| - (x + 1)(x + 3) as five unnamed nodes: measures the cost of a call and of a node."""
    graph = Builder()
    graph.node("Add", ["X", graph.weight("one", [1])], "a")
    graph.node("Abs", ["X"], "b")
    graph.node("Add", ["X", graph.weight("three", [3])], "c")
    graph.node("Mul", ["a", "c"], "d")
    graph.node("Sub", ["b", "d"], "Y")
    return graph.model("reference", {"X": [None]}, {"Y": [None]}, opset=18)


def attention_cnn(*, free: bool = False) -> onnx.ModelProto:
    """A face-recognition stem with spatial attention: 14 nodes, input N x 3 x 112 x 112."""
    rng = np.random.default_rng(0)
    graph = Builder()

    def conv(
        source: str, output: str, shape: tuple[int, int, int], stride: int = 1, bias: bool = True
    ) -> None:
        filters, channels, size = shape
        weights = rng.standard_normal((filters, channels, size, size))
        inputs = [source, graph.weight(f"{output}_w", weights / np.sqrt(channels * size * size))]
        if bias:
            inputs.append(graph.weight(f"{output}_b", rng.standard_normal(filters) * 0.1))
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        graph.node("Conv", inputs, output, dilations=[1, 1], group=1, **window)

    for name in ("slope1", "slope2"):
        graph.weight(name, rng.uniform(0.05, 0.4, (64, 1, 1)))
    for name in ("scale", "var"):
        graph.weight(name, rng.uniform(0.5, 1.5, 64))
    for name in ("shift", "mean"):
        graph.weight(name, rng.standard_normal(64) * 0.1)
    conv("input", "r0", (64, 3, 3))
    graph.node("PRelu", ["r0", "slope1"], "r1")
    graph.node("ReduceMean", ["r1"], "r2", axes=[1], keepdims=1)
    graph.node("ReduceMax", ["r1"], "r3", axes=[1], keepdims=1)
    graph.node("Concat", ["r2", "r3"], "r4", axis=1)
    conv("r4", "r5", (1, 2, 7), bias=False)
    graph.node("Sigmoid", ["r5"], "r6")
    graph.node("Mul", ["r6", "r1"], "r7")
    statistics = ["scale", "shift", "mean", "var"]
    graph.node("BatchNormalization", ["r7", *statistics], "r8", epsilon=1e-5, momentum=0.9)
    conv("r8", "r9", (64, 64, 3))
    graph.node("PRelu", ["r9", "slope2"], "r10")
    conv("r10", "r11", (64, 64, 3), stride=2)
    conv("r7", "r12", (64, 64, 1), stride=2)
    graph.node("Add", ["r11", "r12"], "output")
    # The batch dimension is really named "None" in files of this family.
    inputs: Shapes = {"input": ["None", 3, "height", "width"] if free else ["None", 3, 112, 112]}
    outputs: Shapes = {"output": ["None", 64, None, None] if free else ["None", 64, 56, 56]}
    return graph.model("reference", inputs, outputs, opset=11)


def subnormal_conv(*, free: bool = False) -> onnx.ModelProto:
    """A 3x3 Conv, 256 to 256 channels on 14 x 14, half of whose weights are subnormal."""
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((256, 256, 3, 3)).astype(np.float32)
    without_exponent = (normal.view(np.uint32) & np.uint32(0x807FFFFF)).view(np.float32)
    graph = Builder()
    graph.weight("W", np.where(rng.random(normal.shape) < 0.5, normal, without_exponent))
    graph.weight("B", np.zeros(256))
    graph.node("Conv", ["X", "W", "B"], "Y", kernel_shape=[3, 3], pads=[1] * 4)
    shape = ("batch", 256, "height", "width") if free else (1, 256, 14, 14)
    return graph.model("reference", {"X": shape}, {"Y": [None] * 4}, opset=18)


def write_all(folder: Path) -> None:
    save(five_ops(), catalog.MODELS["five_ops"].path(folder))
    for build in (attention_cnn, subnormal_conv):
        for free in (False, True):
            save(build(free=free), catalog.MODELS[build.__name__].path(folder, free=free))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=catalog.FOLDER)
    write_all(parser.parse_args().folder)
