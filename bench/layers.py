"""Single layers of many kinds and shapes, each a model of its own."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray
from onnx import helper, numpy_helper

from bench.catalog import Feeds

Shape: TypeAlias = Sequence[int]
# Made only when the layer's turn comes.
Array: TypeAlias = Callable[[], NDArray[Any]]


def normal(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    return lambda: np.random.default_rng(shape).standard_normal(shape, np.float32).astype(dtype)


def integers(limit: int, *shape: int, dtype: DTypeLike = np.int64) -> Array:
    return lambda: np.random.default_rng(shape).integers(1, limit, shape).astype(dtype)


def given(values: object, dtype: DTypeLike = np.int64) -> Array:
    return lambda: np.array(values, dtype)


@dataclass(frozen=True)
class Layer:
    kind: str
    title: str
    op_type: str
    # The fed inputs come first. None leaves an input out.
    fed: Sequence[Array]
    constants: Sequence[Array | None]
    attributes: dict[str, Any]

    def model_and_feeds(self) -> tuple[bytes, Feeds]:
        feeds = {f"x{i}": make() for i, make in enumerate(self.fed)}
        names = [f"c{i}" if make else "" for i, make in enumerate(self.constants)]
        outputs = ["y", "indices"] if self.op_type == "TopK" else ["y"]
        graph = helper.make_graph(
            [helper.make_node(self.op_type, [*feeds, *names], outputs, **self.attributes)],
            self.kind,
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in feeds.items()
            ],
            [onnx.ValueInfoProto(name="y")],
            [
                numpy_helper.from_array(make(), name)
                for name, make in zip(names, self.constants, strict=True)
                if make
            ],
        )
        model = helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", 23)])
        return model.SerializeToString(), feeds


def _layer(
    kind: str,
    op_type: str,
    title: str,
    fed: Sequence[Array],
    constants: Sequence[Array | None] = (),
    **attributes: Any,
) -> Layer:
    settings = (f"{name} {value}" for name, value in attributes.items() if name != "pads")
    return Layer(
        kind, ", ".join([f"{op_type} {title}", *settings]), op_type, fed, constants, attributes
    )


def _text(shape: Shape) -> str:
    return "×".join(map(str, shape))  # noqa: RUF001


def _convolution(
    channels: int,
    filters: int,
    size: Shape,
    kernel: int | Shape,
    *,
    groups: int = 1,
    stride: int = 1,
    dilation: int = 1,
) -> Layer:
    rank = len(size)
    taps = [kernel] * rank if isinstance(kernel, int) else kernel
    kind = "depthwise" if groups == channels > 1 else "grouped" if groups > 1 else "convolution"
    return Layer(
        kind,
        f"Conv {channels}→{filters} on {_text(size)}, "
        + f"kernel {kernel if isinstance(kernel, int) else _text(kernel)}"
        + "".join(
            f", {name} {value}"
            for name, value in (("groups", groups), ("stride", stride), ("dilation", dilation))
            if value > 1
        ),
        "Conv",
        [normal(1, channels, *size)],
        [normal(filters, channels // groups, *taps), normal(filters)],
        {
            "group": groups,
            "strides": [stride] * rank,
            "dilations": [dilation] * rank,
            "pads": [dilation * (count // 2) for count in taps] * 2,
        },
    )


def _convolutions() -> Iterator[Layer]:
    maps = ((32, 112), (64, 56), (256, 14), (512, 7))
    for (channels, side), kernel, stride in itertools.product(maps, (1, 3, 5), (1, 2)):
        yield _convolution(channels, channels, (side, side), kernel, stride=stride)
    for channels, filters, kernel, stride in (
        (3, 32, 3, 2),
        (3, 64, 7, 2),
        (1, 16, 3, 1),
        (32, 3, 3, 1),
    ):
        yield _convolution(channels, filters, (224, 224), kernel, stride=stride)
    for side, dilation in ((56, 2), (33, 4), (33, 12), (24, 12), (24, 24), (24, 36)):
        yield _convolution(256, 128, (side, side), 3, dilation=dilation)
    for (channels, side), width in itertools.product(((128, 56), (512, 14)), (2, 4, 8, 16, 32)):
        yield _convolution(channels, channels, (side, side), 3, groups=channels // width)
    for (channels, side), kernel, (stride, dilation) in itertools.product(
        ((96, 56), (576, 14)), (3, 5, 7), ((1, 1), (2, 1), (1, 2))
    ):
        yield _convolution(
            channels,
            channels,
            (side, side),
            kernel,
            groups=channels,
            stride=stride,
            dilation=dilation,
        )
    yield _convolution(32, 64, (56, 56), 3, groups=32)
    for kernel, dilation in ((3, 1), (7, 3), (11, 5)):
        yield _convolution(128, 128, (2048,), kernel, dilation=dilation)
    yield _convolution(32, 32, (16000,), 5, dilation=2)
    yield _convolution(512, 512, (1000,), 3, stride=2)
    for channels, side, taps in ((160, 17, (1, 7)), (160, 17, (7, 1)), (384, 8, (1, 3))):
        yield _convolution(channels, channels, (side, side), taps)
    yield _convolution(512, 512, (500,), 31, groups=512)
    yield _convolution(32, 32, (8, 28, 28), 3)
    yield _convolution(64, 64, (8, 28, 28), 3, groups=64)
    for channels, size, kernel, stride in (
        (128, (32, 32), 4, 2),
        (64, (64, 64), 2, 2),
        (256, (256,), 16, 8),
    ):
        rank = len(size)
        yield _layer(
            "convolution",
            "ConvTranspose",
            f"{channels} on {_text(size)}, kernel {kernel}",
            [normal(1, channels, *size)],
            [normal(channels, channels // 2, *[kernel] * rank)],
            strides=[stride] * rank,
        )


def _products() -> Iterator[Layer]:
    shapes = (
        (1, 1024, 4096),
        (8, 768, 768),
        (128, 384, 1536),
        (512, 768, 768),
        (10000, 32, 10),
        (10000, 100, 1),
        (64, 8192, 64),
    )
    for rows, depth, columns in shapes:
        a, b, title = normal(rows, depth), normal(depth, columns), _text((rows, depth, columns))
        yield _layer("product", "MatMul", f"{title} by a constant", [a], [b])
        yield _layer("product", "MatMul", title, [a, b])
        yield _layer("product", "Gemm", title, [a, normal(columns, depth)], transB=1)
    for batch, rows, depth, columns in ((192, 49, 32, 49), (12, 128, 128, 64), (4096, 4, 4, 4)):
        yield _layer(
            "product",
            "MatMul",
            f"{batch} of {_text((rows, depth, columns))}",
            [normal(batch, rows, depth), normal(batch, depth, columns)],
        )
    for shape in ((1, 12, 128, 64), (64, 3, 49, 32), (1, 8, 1024, 40)):
        yield _layer("attention", "Attention", _text(shape), [normal(*shape)] * 3)


def _windows() -> Iterator[Layer]:
    for shape in ((1, 64, 112, 112), (1, 512, 14, 14)):
        x, on = [normal(*shape)], _text(shape)
        for op_type, (kernel, stride) in itertools.product(
            ("MaxPool", "AveragePool"), ((2, 2), (3, 2), (5, 1))
        ):
            yield _layer(
                "pooling",
                op_type,
                on,
                x,
                kernel_shape=[kernel] * 2,
                strides=[stride] * 2,
                pads=[(kernel - 1) // 2] * 4,
            )
        yield _layer("pooling", "GlobalAveragePool", on, x)
    for shape, mode, scale in itertools.product(
        ((1, 64, 56, 56), (1, 3, 256, 256)), ("nearest", "linear", "cubic"), (2, 0.5)
    ):
        scales = given([1, 1, scale, scale], np.float32)
        yield _layer(
            "resizing",
            "Resize",
            f"{_text(shape)} by {scale}",
            [normal(*shape)],
            [None, scales],
            mode=mode,
        )
    for mode, channels in itertools.product(("linear", "nearest"), (3, 32)):
        yield _layer(
            "resizing",
            "GridSample",
            _text((channels, 96, 96)),
            [normal(1, channels, 96, 96), normal(1, 96, 96, 2)],
            mode=mode,
        )


def _reductions() -> Iterator[Layer]:
    for shape, axis in (((512, 1024), 1), ((512, 1024), 0), ((50000, 8), 1), ((16, 64, 512), 1)):
        x, on = [normal(*shape)], _text(shape)
        for op_type in ("ReduceSum", "ReduceMax", "ReduceL2", "ReduceLogSumExp", "CumSum"):
            axes = given(axis if op_type == "CumSum" else [axis])
            yield _layer("reduction", op_type, f"{on}, axis {axis}", x, [axes])
        for op_type in ("ArgMax", "Softmax"):
            yield _layer("reduction", op_type, on, x, axis=axis)
        yield _layer("reduction", "TopK", f"5 of {on}", x, [given([5])], axis=axis)
    yield _layer(
        "reduction", "LayerNormalization", _text((512, 768)), [normal(512, 768)], [normal(768)]
    )


def _movements() -> Iterator[Layer]:
    move = functools.partial(_layer, "movement")
    for shape, axis, count in (
        ((30000, 384), 0, 512),
        ((100000,), 0, 100000),
        ((2048, 256), 1, 128),
    ):
        yield move(
            "Gather",
            f"{count} of {_text(shape)}",
            [normal(*shape), integers(shape[axis], count)],
            axis=axis,
        )
    table, picks = normal(512, 512), integers(512, 512, 512)
    for axis in (0, 1):
        yield move("GatherElements", "512 by 512", [table, picks], axis=axis)
        yield move(
            "ScatterElements", "512 by 512", [table, picks, table], axis=axis, reduction="max"
        )
        yield move("Concat", "512 by 512", [table] * 3, axis=axis)
    yield move("GatherND", "of elements", [table, integers(512, 100000, 2)])
    yield move("GatherND", "of rows", [table, integers(512, 2048, 1)])
    yield move(
        "ScatterND",
        "of elements",
        [table, integers(512, 100000, 2), normal(100000)],
        reduction="max",
    )
    yield move("ScatterND", "of rows", [table, integers(512, 512, 1), table], reduction="max")
    yield move("Tile", "512 by 512", [table], [given([2, 2])])
    yield move("Trilu", "512 by 512", [table])
    yield move(
        "Slice",
        "of every other column",
        [table],
        [given([0]), given([512]), given([1]), given([2])],
    )
    for perm in ([0, 2, 3, 1], [0, 2, 1, 3]):
        yield move("Transpose", "of 4, 64, 56, 56", [normal(4, 64, 56, 56)], perm=perm)


def _elementwise() -> Iterator[Layer]:
    count = 1 << 18
    pairs = (
        ("float32", "int64"),
        ("float32", "int32"),
        ("float32", "uint8"),
        ("float32", "bool"),
        ("float32", "float16"),
        ("float32", "float64"),
        ("int64", "float32"),
        ("int64", "int32"),
        ("int64", "bool"),
        ("uint8", "float32"),
        ("bool", "int64"),
        ("float64", "float32"),
    )
    for source, target in pairs:
        yield _layer(
            "cast",
            "Cast",
            f"{source} to {target}",
            [integers(100, count, dtype=source)],
            to=helper.np_dtype_to_tensor_dtype(np.dtype(target)),
        )
    for dtype, op_type in itertools.product(
        ("float32", "float64", "int32", "int64"), ("Add", "Mul", "Div", "Max", "Less", "Equal")
    ):
        x = integers(100, 512, 512, dtype=dtype)
        yield _layer("arithmetic", op_type, dtype, [x, x])
        yield _layer(
            "arithmetic", op_type, f"{dtype} with a row", [x, integers(100, 512, dtype=dtype)]
        )
    positive, flags = integers(50, count, dtype="float32"), given(np.arange(count) % 3 == 0, bool)
    for exponent in (2, 0.5, 1.7, -1):
        yield _layer(
            "arithmetic", "Pow", f"to {exponent}", [positive], [given(exponent, np.float32)]
        )
    yield _layer("arithmetic", "Pow", "to a tensor", [positive, normal(count)])
    yield _layer("arithmetic", "Mod", "int64", [integers(100, count)], [given(7)])
    for op_type in (
        "Exp",
        "Log",
        "Tanh",
        "Erf",
        "Sin",
        "Atan",
        "Round",
        "Sign",
        "Softplus",
        "IsNaN",
    ):
        yield _layer("arithmetic", op_type, "float32", [positive])
    yield _layer("arithmetic", "And", "bool", [flags, flags])
    yield _layer("arithmetic", "Not", "bool", [flags])
    for dtype in ("float32", "int64"):
        yield _layer(
            "arithmetic", "Where", dtype, [flags, *[integers(100, count, dtype=dtype)] * 2]
        )


def all_layers() -> list[Layer]:
    families = (_convolutions, _products, _windows, _reductions, _movements, _elementwise)
    return [layer for family in families for layer in family()]
