"""Builds a MobileNetV1 with seeded weights, with the onnx package alone."""

import argparse
from pathlib import Path

import numpy as np
import onnx

from bench.builder import Builder, save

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
    graph = Builder()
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the file to write")
    save(mobilenet_v1(), parser.parse_args().path)
