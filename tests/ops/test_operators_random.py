"""Seeded combinations of attributes, against NumPy or, where it is right, onnxruntime."""

import itertools

import numpy as np
import pytest
from onnx import helper

from model_checks import check, floats, ints, make_model, normal, run_onnxruntime

TRIALS = 40


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def number(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def numbers(self, count, least, most):
        return [self.number(least, most) for _ in range(count)]

    def choice(self, *options):
        return options[self.number(0, len(options) - 1)]

    def tensor(self, *shape):
        return normal(*shape, seed=self.number(0, 999))

    def shape(self, least_rank=1):
        return self.numbers(self.number(least_rank, 4), 1, 5)

    def axes(self, rank, count=None):
        """Distinct, in any order, some of them negative."""
        chosen = self.rng.permutation(rank)[: count or self.number(1, rank)]
        return [int(axis) - rank * self.number(0, 1) for axis in chosen]

    def broadcast_of(self, shape):
        return [self.choice(1, size) for size in shape[self.number(0, len(shape)) :]]


def check_node(operator, inputs, expected=None, opset=21, outputs=("y",), **attributes):
    """The inputs after the first are fed, and then constant. Without `expected`, asks the peer."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    values = {name: x for name, x in zip(names, inputs, strict=True) if name}
    node = helper.make_node(operator, names, outputs, **attributes)
    print(helper.printable_node(node), [np.shape(x) for x in inputs])  # Shown beside a failure.
    model = make_model([node], values, None, outputs, opset)
    expected = run_onnxruntime(model, values) if expected is None else expected
    check(model, values, expected, atol=2e-5)
    first = {"x0": values.pop("x0")}
    check(make_model([node], first, values, outputs, opset), first, expected, atol=2e-5)


def draw_window(draw, rank, ceil_mode=0):
    """Attributes, sizes of the input, and for each axis the padding and the windows' positions."""
    kernel, strides, dilations = (draw.numbers(rank, 1, most) for most in (3, 3, 2))
    auto_pad = draw.choice("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    sizes, pads, positions = [], [], []
    for taps, stride, dilation in zip(kernel, strides, dilations, strict=True):
        extent = (taps - 1) * dilation + 1
        size = extent + draw.number(0, 5)
        before, after = draw.numbers(2, 0, taps - 1 if auto_pad == "NOTSET" else 0)
        if auto_pad.startswith("SAME"):
            total = max((size - 1) // stride * stride + extent - size, 0)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            after = total - before
        last = size + after - extent
        if ceil_mode and auto_pad == "NOTSET":
            last = min(last + stride - 1, size - 1)
        sizes.append(size)
        pads.append((before, after))
        positions.append(np.add.outer(range(-before, last + 1, stride), range(0, extent, dilation)))
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    attributes["auto_pad"] = auto_pad
    if auto_pad == "NOTSET":
        attributes["pads"] = np.transpose(pads).ravel().tolist()
    return attributes, sizes, pads, positions


def windows(x, pads, positions, padding, beyond=0.0):
    """[batch, channel, *outputs, tap], with `padding` around x and `beyond` after that."""
    x = np.pad(x.astype(float), [(0, 0), (0, 0), *pads], constant_values=padding)
    x = np.pad(x, [(0, 0), (0, 0)] + [(0, 3)] * len(pads), constant_values=beyond)
    for axis, (taps, (before, _)) in enumerate(zip(positions, pads, strict=True), start=2):
        x = np.moveaxis(x.take(taps + before, axis), axis + 1, -1)
    return x.reshape(*x.shape[: 2 + len(pads)], -1)


def conv(draw):
    attributes, sizes, pads, positions = draw_window(draw, draw.number(1, 3))
    group, channels, filters = draw.numbers(3, 1, 3)
    x = draw.tensor(2, group * channels, *sizes)
    w, b = draw.tensor(group * filters, channels, *attributes["kernel_shape"]), None
    taps = windows(x, pads, positions, 0)
    taps = taps.reshape(2, group, channels, *taps.shape[2:])
    y = np.einsum("ngc...t,gfct->ngf...", taps, w.reshape(group, filters, channels, -1))
    y = y.reshape(2, group * filters, *y.shape[3:])
    if draw.number(0, 1):
        b = draw.tensor(group * filters)
        y = (y.swapaxes(1, -1) + b).swapaxes(1, -1)
    check_node("Conv", [x, w, b], [y.astype(np.float32)], group=group, **attributes)


def pools(draw):
    ceil_mode, counts_padding = draw.numbers(2, 0, 1)
    attributes, sizes, pads, positions = draw_window(draw, draw.number(1, 3), ceil_mode)
    attributes["ceil_mode"] = ceil_mode
    x = draw.tensor(2, 3, *sizes)
    most = windows(x, pads, positions, -np.inf, -np.inf).max(-1)
    check_node("MaxPool", [x], [most.astype(np.float32)], 22, **attributes)
    counts = windows(np.ones_like(x), pads, positions, counts_padding).sum(-1)
    mean = (windows(x, pads, positions, 0).sum(-1) / counts).astype(np.float32)
    check_node("AveragePool", [x], [mean], 22, count_include_pad=counts_padding, **attributes)


def max_pool_indices(draw):
    rank = draw.number(1, 3)
    window = {"kernel_shape": draw.numbers(rank, 2, 3), "pads": draw.numbers(2 * rank, 0, 1)}
    x = draw.tensor(2, 2, *draw.numbers(rank, 3, 5))
    check_node("MaxPool", [x], outputs="yz", storage_order=draw.number(0, 1), **window)


def gemm(draw):
    rows, depth, columns = draw.numbers(3, 1, 9)
    a, b = draw.tensor(rows, depth), draw.tensor(depth, columns)
    c = draw.choice(None, draw.tensor(*draw.broadcast_of([rows, columns])))
    alpha, beta = draw.choice(1.0, -0.5), draw.choice(1.0, 0.0, 2.0)
    flips = {"transA": draw.number(0, 1), "transB": draw.number(0, 1)}
    inputs = [a.T if flips["transA"] else a, b.T if flips["transB"] else b, c]
    y = alpha * a @ b + (0 if c is None else beta * c)
    check_node("Gemm", inputs, [y], alpha=alpha, beta=beta, **flips)


def matmul(draw):
    batch, (rows, depth, columns) = draw.shape(), draw.numbers(3, 0, 4)
    a = draw.tensor(*draw.choice([depth], [*draw.broadcast_of(batch), rows, depth]))
    b = draw.tensor(*draw.choice([depth], [*draw.broadcast_of(batch), depth, columns]))
    check_node("MatMul", [a, b], [a @ b])


def broadcasting(draw):
    shape = draw.numbers(draw.number(0, 5), 0, 4)
    a, b, c = (draw.tensor(*draw.broadcast_of(shape)) for _ in range(3))
    check_node("Sub", [a, b], [a - b])
    check_node("Max", [a, b, c], [np.maximum(a, np.maximum(b, c))])
    check_node("Where", [np.asarray(a > 0), b, c], [np.where(a > 0, b, c)])
    check_node("Expand", [a, ints(*b.shape)], [a * np.ones_like(b)])


def reductions(draw):
    x, keepdims = draw.tensor(*draw.shape()), draw.number(0, 1)
    axes = draw.axes(x.ndim)
    for name in ("Sum", "Mean", "Max", "Min", "Prod"):
        y = getattr(np, name.lower())(x, tuple(axes), keepdims=bool(keepdims))
        check_node(f"Reduce{name}", [x, ints(*axes)], [y], keepdims=keepdims)
        check_node(f"Reduce{name}", [x], [y], 11, axes=axes, keepdims=keepdims)
    ties = {"select_last_index": draw.number(0, 1), "axis": axes[0], "keepdims": keepdims}
    check_node(draw.choice("ArgMax", "ArgMin"), [x.round()], **ties)


def normalizations(draw):
    x = draw.tensor(*draw.shape())
    (axis,) = draw.axes(x.ndim, 1)
    trailing = tuple(range(axis % x.ndim, x.ndim))
    for opset, axes in [(12, trailing), (13, axis)]:
        y = np.exp(x) / np.exp(x).sum(axes, keepdims=True)
        check_node("Softmax", [x], [y], opset, axis=axis)
        check_node("LogSoftmax", [x], [np.log(y)], opset, axis=axis)
    scale, bias = (draw.tensor(*draw.broadcast_of(x.shape)) for _ in range(2))
    mean, inverse = x.mean(trailing, keepdims=True), (x.var(trailing, keepdims=True) + 0.5) ** -0.5
    expected = [(x - mean) * inverse * scale + bias, mean, inverse]
    inputs, attributes = [x, scale, bias], {"axis": axis, "epsilon": 0.5}
    check_node("LayerNormalization", inputs, expected, outputs="yzu", **attributes)
    check_node("LayerNormalization", inputs, expected[:1], **attributes)


def slices(draw):
    x = draw.tensor(*draw.shape())
    axes = draw.axes(x.ndim)
    starts, ends = (ints(*draw.numbers(len(axes), -6, 6)) for _ in range(2))
    steps = ints(*[draw.choice(1, 1, 2, -1, -3) for _ in axes])
    check_node("Slice", [x, starts, ends, ints(*axes), steps])
    check_node("Slice", [x], None, 9, starts=starts.tolist(), ends=ends.tolist(), axes=axes)


def padding(draw):
    x, mode = draw.tensor(*draw.shape()), draw.choice("constant", "reflect", "edge", "wrap")
    axes = draw.axes(x.ndim)
    amounts, widths = np.reshape(draw.numbers(2 * len(axes), 0, 6), (2, -1)), [(0, 0)] * x.ndim
    for axis, width in zip(axes, amounts.T, strict=True):
        widths[axis] = width
    y = np.pad(x, widths, mode, **({"constant_values": 7} if mode == "constant" else {}))
    check_node("Pad", [x, amounts.ravel(), np.array(7, np.float32), ints(*axes)], [y], mode=mode)


def movement(draw):
    x = draw.tensor(*draw.shape())
    (axis,) = draw.axes(x.ndim, 1)
    size, perm = x.shape[axis], draw.rng.permutation(x.ndim).tolist()
    check_node("Transpose", [x], [x.transpose(perm)], perm=perm)
    indices = draw.rng.integers(-size, size, draw.numbers(draw.number(0, 2), 0, 3), np.int32)
    check_node("Gather", [x, indices], [x.take(indices, axis)], axis=axis)
    cuts = sorted(draw.numbers(2, 0, size))
    parts = np.split(x, cuts, axis)
    check_node("Split", [x, np.diff([0, *cuts, size])], parts, outputs="yzu", axis=axis)
    check_node("Concat", parts, [x], axis=axis)


@pytest.mark.parametrize(
    "trial",
    [
        *(conv, pools, max_pool_indices, gemm, matmul, broadcasting),
        *(reductions, normalizations, slices, padding, movement),
    ],
)
def test_random_attributes(trial):
    for seed in range(TRIALS):
        print("seed", seed)
        trial(Draw(seed))


# Exact in binary, and giving whole sizes, so that rounding decides no position.
SCALES = [floats(1, 1, *pair) for pair in [(2, 4), (0.5, 0.25), (1.5, 0.75), (1, 2)]]


@pytest.mark.parametrize(
    "mapping",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_resize(mapping):
    filters = [{"mode": "linear"}, {"mode": "cubic"}]
    filters += [{"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1}]
    filters += [{"nearest_mode": m} for m in ("round_prefer_floor", "round_prefer_ceil")]
    filters += [{"nearest_mode": m} for m in ("floor", "ceil")]
    x = normal(1, 2, 6, 8)
    for scales, attributes in itertools.product(SCALES, filters):
        sizes = (scales * x.shape).astype(np.int64)
        for inputs in ([x, None, scales], [x, None, None, sizes]):
            check_node("Resize", inputs, coordinate_transformation_mode=mapping, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_opset_10(mode):
    for scales in SCALES:
        check_node("Resize", [normal(1, 2, 6, 8), scales], opset=10, mode=mode)
