"""A detector in the manner of the small YOLO networks, with seeded random weights.

Unlike a classifier it has SiLU throughout, splits and joins its channels, pools with stride 1,
enlarges its maps, and decodes boxes at its end. Its nodes are those that PyTorch exports.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

_CLASSES = 80
# A side of a box is the mean of a distribution over so many distances.
_BINS = 16
_STRIDES = (8, 16, 32)


class _Map(NamedTuple):
    name: str
    channels: int


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._rng = np.random.default_rng(0)

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def op(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(shape, np.int64))

    def split(self, x: str, first: int, second: int) -> tuple[str, str]:
        name = self.op("Split", x, self.constant([first, second], np.int64), axis=1)
        self.nodes[-1].output.append(f"{name}_rest")
        return name, f"{name}_rest"

    def join(self, *maps: _Map) -> _Map:
        names, channels = zip(*maps, strict=True)
        return _Map(self.op("Concat", *names, axis=1), sum(channels))

    def linear(self, x: _Map, channels: int, size: int = 1, stride: int = 1) -> _Map:
        # This spread keeps the activations in a normal range.
        spread = 1.4 / np.sqrt(x.channels * size * size)
        weights = self.constant(self._rng.normal(0, spread, (channels, x.channels, size, size)))
        bias = self.constant(self._rng.normal(0.2, 0.2, channels))
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return _Map(self.op("Conv", x.name, weights, bias, **window), channels)

    def conv(self, x: _Map, channels: int, size: int = 1, stride: int = 1) -> _Map:
        y = self.linear(x, channels, size, stride).name
        return _Map(self.op("Mul", y, self.op("Sigmoid", y)), channels)

    def stage(self, x: _Map, channels: int, blocks: int = 1, *, residual: bool = False) -> _Map:
        """Half of the channels pass through the blocks, and every result is kept."""
        half = channels // 2
        parts = [_Map(name, half) for name in self.split(self.conv(x, channels).name, half, half)]
        for _ in range(blocks):
            y = self.conv(self.conv(parts[-1], half, 3), half, 3)
            parts.append(_Map(self.op("Add", parts[-1].name, y.name), half) if residual else y)
        return self.conv(self.join(*parts), channels)

    def pyramid(self, x: _Map) -> _Map:
        parts = [self.conv(x, x.channels // 2)]
        for _ in range(3):
            pooled = self.op("MaxPool", parts[-1].name, kernel_shape=[5, 5], pads=[2] * 4)
            parts.append(_Map(pooled, x.channels // 2))
        return self.conv(self.join(*parts), x.channels)

    def enlarge(self, x: _Map) -> _Map:
        scales = self.constant([1, 1, 2, 2])
        how = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return _Map(self.op("Resize", x.name, "", scales, mode="nearest", **how), x.channels)

    def branch(self, x: _Map, channels: int) -> _Map:
        return self.linear(self.conv(self.conv(x, channels, 3), channels, 3), channels)

    def decode(self, levels: Sequence[_Map], size: int) -> str:
        """For each cell of each level: the centre and size of a box, and each class's score."""
        heads = [self.join(self.branch(x, 4 * _BINS), self.branch(x, _CLASSES)) for x in levels]
        cells = self.op("Concat", *(self.reshape(name, 1, n, -1) for name, n in heads), axis=2)
        bins, classes = self.split(cells, 4 * _BINS, _CLASSES)
        bins = self.op("Transpose", self.reshape(bins, 1, 4, _BINS, -1), perm=[0, 2, 1, 3])
        distances = self.constant(np.arange(_BINS).reshape(1, _BINS, 1, 1))
        sides = self.op("Conv", self.op("Softmax", bins, axis=1), distances, kernel_shape=[1, 1])
        before, after = self.split(self.reshape(sides, 1, 4, -1), 2, 2)

        grids = [np.indices([size // stride] * 2)[::-1].reshape(2, -1) for stride in _STRIDES]
        anchors = self.constant(np.hstack(grids)[np.newaxis] + 0.5)
        low, high = self.op("Sub", anchors, before), self.op("Add", anchors, after)
        centres = self.op("Div", self.op("Add", low, high), self.constant(2))
        boxes = self.op("Concat", centres, self.op("Sub", high, low), axis=1)
        strides = self.constant([np.repeat(_STRIDES, [grid.shape[1] for grid in grids])])
        return self.op(
            "Concat", self.op("Mul", boxes, strides), self.op("Sigmoid", classes), axis=1
        )


def detector(input_name: str, size: int) -> onnx.ModelProto:
    """For one square image, whose `size` is a multiple of 32."""
    b = _Builder()
    x = b.conv(_Map(input_name, 3), 16, 3, 2)
    maps = []
    for channels, blocks in ((32, 1), (64, 2), (128, 2), (256, 1)):
        x = b.stage(b.conv(x, channels, 3, 2), channels, blocks, residual=True)
        maps.append(x)
    coarse = b.pyramid(x)
    middle = b.stage(b.join(b.enlarge(coarse), maps[2]), 128)
    levels = [b.stage(b.join(b.enlarge(middle), maps[1]), 64)]
    for beside in (middle, coarse):
        smaller = b.conv(levels[-1], levels[-1].channels, 3, 2)
        levels.append(b.stage(b.join(smaller, beside), beside.channels))
    result = b.decode(levels, size)

    cells = sum((size // stride) ** 2 for stride in _STRIDES)
    graph = helper.make_graph(
        b.nodes,
        "detector",
        [helper.make_tensor_value_info(input_name, TensorProto.FLOAT, [1, 3, size, size])],
        [helper.make_tensor_value_info(result, TensorProto.FLOAT, [1, 4 + _CLASSES, cells])],
        b.constants,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
