"""Builds the example models, with seeded weights. As a program, writes them into a folder."""

# This file needs the onnx package alone, so that it can run before Pellucid is built.

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

_Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


class _Builder:
    """Collects nodes and weights. Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []

    def weight(self, name: str, values: ArrayLike) -> str:
        self._weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def node(self, op_type: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def model(self, name: str, inputs: _Shapes, outputs: _Shapes, opset: int) -> onnx.ModelProto:
        graph = helper.make_graph(
            self._nodes, name, _declare(inputs), _declare(outputs), self._weights
        )
        opsets = [helper.make_opsetid("", opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        onnx.checker.check_model(model)
        return model


def _declare(shapes: _Shapes) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    ]


def five_ops() -> onnx.ModelProto:
    """|x| - (x + 1)(x + 3) as five unnamed nodes: measures the cost of a call and of a node."""
    graph = _Builder()
    graph.node("Add", ["X", graph.weight("one", [1])], "a")
    graph.node("Abs", ["X"], "b")
    graph.node("Add", ["X", graph.weight("three", [3])], "c")
    graph.node("Mul", ["a", "c"], "d")
    graph.node("Sub", ["b", "d"], "Y")
    return graph.model("reference", {"X": [None]}, {"Y": [None]}, opset=18)


def attention_cnn(*, free: bool = False) -> onnx.ModelProto:
    """A face-recognition stem with spatial attention: 14 nodes, input N x 3 x 112 x 112."""
    rng = np.random.default_rng(0)
    graph = _Builder()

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
    inputs: _Shapes = {"input": ["None", 3, "height", "width"] if free else ["None", 3, 112, 112]}
    outputs: _Shapes = {"output": ["None", 64, None, None] if free else ["None", 64, 56, 56]}
    return graph.model("reference", inputs, outputs, opset=11)


def subnormal_conv(*, free: bool = False) -> onnx.ModelProto:
    """A 3x3 Conv, 256 to 256 channels on 14 x 14, half of whose weights are subnormal."""
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((256, 256, 3, 3)).astype(np.float32)
    without_exponent = (normal.view(np.uint32) & np.uint32(0x807FFFFF)).view(np.float32)
    graph = _Builder()
    graph.weight("W", np.where(rng.random(normal.shape) < 0.5, normal, without_exponent))
    graph.weight("B", np.zeros(256))
    graph.node("Conv", ["X", "W", "B"], "Y", kernel_shape=[3, 3], pads=[1] * 4)
    shape = ("batch", 256, "height", "width") if free else (1, 256, 14, 14)
    return graph.model("reference", {"X": shape}, {"Y": [None] * 4}, opset=18)


# The output channels and the stride of each depthwise-separable block.
_BLOCKS = (
    *((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)),
    *((512, 1),) * 5,
    *((1024, 2), (1024, 1)),
)
_CLASSES = 1000


def mobilenet_v1() -> onnx.ModelProto:
    """The network of Howard et al. (2017), from a 1 x 3 x 224 x 224 image to 1000 scores."""
    rng = np.random.default_rng(0)
    graph = _Builder()
    relu6_bounds = [graph.weight("zero", 0), graph.weight("six", 6)]

    def layer(name: str, source: str, shape: tuple[int, int, int], stride: int, group: int) -> str:
        """Conv, BatchNormalization and ReLU6."""
        filters, depth, size = shape
        # Filters of zero mean answer to contrast. Others would pass on the rectifier's constant
        # offset, which drowns the image within a few layers. The length makes up for the variance
        # that the rectifier removes.
        weights = rng.standard_normal((filters, depth * size * size))
        weights -= weights.mean(axis=1, keepdims=True)
        weights *= 1.7 / np.linalg.norm(weights, axis=1, keepdims=True)
        conv = graph.node(
            "Conv",
            [source, graph.weight(f"{name}.weight", weights.reshape(filters, depth, size, size))],
            f"{name}.conv",
            name=f"{name}.conv",
            group=group,
            kernel_shape=[size] * 2,
            pads=[size // 2] * 4,
            strides=[stride] * 2,
        )
        statistics = [
            graph.weight(f"{name}.scale", rng.uniform(0.9, 1.1, filters)),
            graph.weight(f"{name}.shift", rng.normal(0, 0.02, filters)),
            graph.weight(f"{name}.mean", rng.normal(0, 0.02, filters)),
            graph.weight(f"{name}.variance", rng.uniform(0.9, 1.1, filters)),
        ]
        norm = graph.node(
            "BatchNormalization", [conv, *statistics], f"{name}.norm", name=f"{name}.norm"
        )
        return graph.node("Clip", [norm, *relu6_bounds], name, name=f"{name}.relu6")

    channels = 32
    value = layer("stem", "input", (channels, 3, 3), stride=2, group=1)
    for number, (filters, stride) in enumerate(_BLOCKS, start=1):
        value = layer(f"block{number}.depthwise", value, (channels, 1, 3), stride, group=channels)
        value = layer(f"block{number}.pointwise", value, (filters, channels, 1), stride=1, group=1)
        channels = filters
    value = graph.node("GlobalAveragePool", [value], "pooled", name="pool")
    value = graph.node("Flatten", [value], "features", name="flatten")
    classifier = [
        graph.weight("classifier.weight", rng.normal(0, channels**-0.5, (_CLASSES, channels))),
        graph.weight("classifier.bias", rng.normal(0, 0.02, _CLASSES)),
    ]
    graph.node("Gemm", [value, *classifier], "scores", name="classifier", transB=1)
    inputs, outputs = {"input": [1, 3, 224, 224]}, {"scores": [1, _CLASSES]}
    return graph.model("mobilenet_v1", inputs, outputs, opset=17)


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {
    "five_ops": five_ops,
    "attention_cnn": attention_cnn,
    "attention_cnn_free": lambda: attention_cnn(free=True),
    "subnormal_conv": subnormal_conv,
    "subnormal_conv_free": lambda: subnormal_conv(free=True),
    "demo_mobilenet_v1": mobilenet_v1,
}


def write(folder: Path, name: str) -> Path:
    """Saves one of `MODELS` under its name."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}.onnx"
    onnx.save(MODELS[name](), path)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=MODELS)
    arguments = parser.parse_args()
    for chosen in [arguments.only] if arguments.only else MODELS:
        write(arguments.folder, chosen)
