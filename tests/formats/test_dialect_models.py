"""Whole models as onnxruntime's optimizer saves them, and their channels in blocks (NCHWc)."""

import subprocess

import numpy as np
import onnx
import pytest

from dialect_checks import (
    NCHWC,
    check_portable,
    check_translated,
    foreign_model,
    load,
    operators_of,
    saved_by_onnxruntime,
)
from model_checks import floats, ints, make_model, normal, run_onnxruntime
from pellucid import errors

SAVED_LEVELS = ["ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"]


def weights(*shape):
    return normal(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


def block_of_onnxruntime(folder):
    """What it pads one output channel to; None where it has no such layout."""
    feeds = {"x": normal(1, 3, 4, 4)}
    saved = saved_by_onnxruntime(
        make_model("y = Conv(x, w)", feeds, {"w": weights(1, 3, 3, 3)}), folder
    )
    blocked = any(node.domain == NCHWC for node in saved.graph.node)
    return saved.graph.initializer[0].dims[0] if blocked else None


def network(opset):
    """Has every operator of that layout, and channels that fill no whole block."""
    upsample = {9: "Upsample(e, twice)", 10: "Resize(e, twice)"}.get(
        opset,
        'Resize<mode = "linear", coordinate_transformation_mode = "half_pixel">(e, none, twice)',
    )
    nodes = f"""
        a0 = Conv<pads = [1, 1, 1, 1]>(x, w0, b0)  a1 = Sigmoid(a0)
        a2 = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(a1)
        b1 = Conv<group = 20, pads = [1, 1, 1, 1]>(a2, w1)  b2 = LeakyRelu<alpha = 0.2>(b1)
        b3 = Conv(b2, w2, b0)  b4 = Add(b3, a2)  b5 = Relu(b4)
        c = Conv(b5, w3)  d = Conv<group = 2>(c, w4)  p = GlobalAveragePool(d)  q = Add(c, p)
        r = BatchNormalization(q, s, s, s, variance)  t = Tanh(r)  u = Mul(t, d)
        e = Concat<axis = 1>(u, c)  f = {upsample}
        g = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(f)
        h = Conv(g, w5)  y = Transpose<perm = [0, 2, 3, 1]>(h)
        i = Softplus(b5)  j = Conv(i, w3)  z = GlobalMaxPool(j)"""
    constants = {
        "w0": weights(20, 3, 3, 3), "b0": normal(20), "w1": weights(20, 1, 3, 3),
        "w2": weights(20, 20, 1, 1), "w3": weights(32, 20, 1, 1), "w4": weights(32, 16, 1, 1),
        "w5": weights(5, 64, 1, 1), "s": normal(32), "variance": normal(32) ** 2 + 1,
        "twice": floats(1, 1, 2, 2), "none": floats(),
    }  # fmt: skip
    feeds = {"x": normal(2, 3, 8, 8)}
    return make_model(nodes, feeds, constants, "yz", opset), feeds


def transformer(opset):
    def norm(x, y):
        return f"""{y}m = ReduceMean<axes = [-1]>({x})  {y}d = Sub({x}, {y}m)  {y}p = Pow({y}d, two)
            {y}v = ReduceMean<axes = [-1]>({y}p)  {y}e = Add({y}v, tiny)  {y}s = Sqrt({y}e)
            {y}n = Div({y}d, {y}s)  {y}g = Mul({y}n, gamma)  {y} = Add({y}g, beta)"""

    nodes = f"""{norm("x", "n")}
        k = Transpose<perm = [0, 2, 1]>(n)  s = MatMul(n, k)  s2 = Div(s, two)
        p = Softmax<axis = 2>(s2)  a = MatMul(p, n)  b = MatMul(a, w)  c = Add(b, beta)
        d = Div(c, root)  e = Erf(d)  f = Add(e, one)  g = Mul(c, f)  h = Mul(g, half)
        i = MatMul(h, w)  j = Add(i, gamma)  l = Add(j, n)  {norm("l", "o")}
        t = Sigmoid(o)  y = Mul(o, t)"""
    numbers = {"two": 2, "tiny": 1e-5, "root": 2**0.5, "one": 1, "half": 0.5}
    constants = {name: np.float32(value) for name, value in numbers.items()}
    constants |= {"gamma": normal(8), "beta": normal(8, seed=1), "w": weights(8, 8)}
    feeds = {"x": normal(2, 5, 8)}
    return make_model(nodes, feeds, constants, opset=opset), feeds


@pytest.mark.parametrize("level", SAVED_LEVELS)
@pytest.mark.parametrize(
    ("make", "opset"),
    [
        (network, 9),
        (network, 10),
        (network, 11),
        (network, 19),
        (transformer, 11),
        (transformer, 17),
    ],
)
def test_a_saved_model_gives_what_its_source_gives(make, opset, level, tmp_path):
    model, feeds = make(opset)
    saved = saved_by_onnxruntime(model, tmp_path, level)
    if level == "ORT_ENABLE_EXTENDED":
        assert any(node.domain for node in saved.graph.node)
    expected = run_onnxruntime(model, feeds)
    portable = check_translated(saved, feeds, expected, tmp_path, block_of_onnxruntime(tmp_path))
    assert not operators_of(portable) & {"Pad", "Slice"}


@pytest.mark.parametrize(("blocks", "channels"), [(-1, -1), (2, 16), (1, 16), (2, 8)])
def test_reshapes_around_a_broadcast_must_keep_the_channels(blocks, channels, tmp_path):
    nodes = f"""r = {NCHWC}.ReorderInput(x)  p = {NCHWC}.GlobalMaxPool(r)
        a = Reshape(r, split)  b = Reshape(p, split)  s = Add(a, b)  t = Reshape(s, joined)
        y = {NCHWC}.ReorderOutput<channels = 16>(t)"""
    x = normal(1, 16, 3, 3)
    shapes = {"split": ints(0, blocks, 0, 0, 8), "joined": ints(0, channels, 0, 0)}
    model = foreign_model(nodes, {"x": x}, shapes)
    if channels in (-1, 8 * blocks):
        check_translated(model, {"x": x}, [x + x.max((2, 3), keepdims=True)], tmp_path)
    else:
        with pytest.raises(errors.InvalidGraph, match="numbers of blocked channels differ"):
            load(model)


def quantized_network():
    """In the form of QuantizeLinear and DequantizeLinear pairs around each operator."""
    steps = [
        "Identity(x)",
        "Conv<pads = [1, 1, 1, 1]>(v0, w)",
        "MaxPool<kernel_shape = [2, 2]>(v1)",
        "Sigmoid(v2)",
        "Mul(v2, v3)",
        "Conv<pads = [1, 1, 1, 1]>(v4, w)",
        "Add(v5, v2)",
        "LeakyRelu(v6)",
        "Concat<axis = 1>(v7, v5)",
        "AveragePool<kernel_shape = [2, 2]>(v8)",
        "GlobalAveragePool(v9)",
        "Flatten(v10)",
        "Gemm(v11, m)",
    ]
    nodes = "w = DequantizeLinear(w8, fine, none)  m = DequantizeLinear(m8, fine, none)"
    for i, step in enumerate(steps):
        nodes += f"""  f{i} = {step}  q{i} = QuantizeLinear(f{i}, step, zero)
            v{i} = DequantizeLinear(q{i}, step, zero)"""
    constants = {
        "step": np.float32(0.04),
        "zero": np.uint8(128),
        "fine": np.float32(0.01),
        "none": np.int8(0),
    }
    constants |= {"w8": np.int8(normal(4, 4, 3, 3) * 15), "m8": np.int8(normal(8, 3) * 15)}
    feeds = {"x": normal(1, 4, 6, 6)}
    return make_model(nodes, feeds, constants, [f"v{len(steps) - 1}"], 13), feeds


@pytest.mark.parametrize("level", SAVED_LEVELS[2:])
def test_a_saved_quantized_model(level, tmp_path):
    model, feeds = quantized_network()
    saved = saved_by_onnxruntime(model, tmp_path, level)
    assert {"QLinearAdd", "QGemm"} <= operators_of(saved)
    # A result halfway between two levels may go to either.
    check_translated(saved, feeds, run_onnxruntime(model, feeds), tmp_path, atol=0.041)


def in_blocks(plain, block, blocks_inputs):
    """Pads a filter and reorders it, under the shape that it declares."""
    outputs, inputs, *window = plain.shape
    inner = block if blocks_inputs else 1
    padded = np.pad(plain, [(0, -outputs % block), (0, -inputs % inner), (0, 0), (0, 0)])
    tiles = padded.reshape(-1, block, padded.shape[1] // inner, inner, *window)
    return tiles.transpose(0, 2, 4, 5, 3, 1).reshape(padded.shape)


def two_convolutions(block, channels):
    """A blocked model with these numbers of channels, its input, and the plain model's output."""
    first, middle, last = channels
    feeds = {"x": normal(1, first, 5, 5)}
    plain = {"v": weights(middle, first, 3, 3), "w": weights(last, middle, 2, 1), "b": normal(last)}
    source = make_model("s = Conv(x, v)  t = Sigmoid(s)  y = Conv(t, w, b)", feeds, plain)
    reorders = first >= block
    nodes = f"""{f"r = {NCHWC}.ReorderInput(x)" if reorders else ""}
        t = {NCHWC}.Conv<activation = "Sigmoid">({"r" if reorders else "x"}, v)
        u = {NCHWC}.Conv(t, w, b)  y = {NCHWC}.ReorderOutput<channels = {last}>(u)"""
    blocked = {"v": in_blocks(plain["v"], block, reorders), "w": in_blocks(plain["w"], block, True)}
    blocked["b"] = np.pad(plain["b"], (0, -last % block))
    return foreign_model(nodes, feeds, blocked), feeds, run_onnxruntime(source, feeds)


@pytest.mark.parametrize(
    ("block", "channels", "clue"),
    [
        (8, (3, 24, 16), r"a filter of shape \[\d+, \d+, ., .\]"),
        (8, (20, 16, 16), r"a filter of shape \[16, 24, 3, 3\] on a blocked input"),
        (16, (12, 16, 16), r"a filter of shape \[16, 12, 3, 3\] on a plain input"),
        (16, (3, 20, 5), "the padding of 5 channels to 16"),
        (16, (24, 16, 16), "the padding of 24 channels to 32"),
    ],
)
def test_the_file_reveals_its_block_size(block, channels, clue, tmp_path):
    model, feeds, expected = two_convolutions(block, channels)
    for given in None, block:
        portable = check_translated(model, feeds, expected, tmp_path, given)
    first, middle, last = channels
    shapes = {tuple(tensor.dims) for tensor in portable.graph.initializer}
    assert shapes == {(middle, first, 3, 3), (last, middle, 2, 1), (last,)}
    contradiction = f"given as {24 - block}, but {clue}.* shows that it is {block}"
    with pytest.raises(errors.InvalidArgument, match=contradiction):
        load(model, block=24 - block)


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("channels", [(3, 32, 16), (16, 28, 13)])
def test_a_block_size_that_the_file_does_not_reveal_is_asked_for(block, channels, tmp_path):
    model, feeds, expected = two_convolutions(block, channels)
    with pytest.raises(errors.InvalidArgument, match=r"--nchwc-block .* pellucid\.nchwc_block"):
        load(model)
    check_translated(model, feeds, expected, tmp_path, block)


@pytest.mark.parametrize("block", [8, 16])
def test_the_reshapes_around_a_broadcast_reveal_the_block_size(block, tmp_path):
    feeds, plain = {"x": normal(1, 3, 5, 5)}, weights(32, 3, 1, 1)
    nodes = f"""a = {NCHWC}.Conv(x, w)  b = {NCHWC}.GlobalMaxPool(a)
        c = Reshape(a, split)  d = Reshape(b, split)  e = Add(c, d)  f = Reshape(e, merge)
        y = {NCHWC}.ReorderOutput<channels = 32>(f)"""
    constants = {
        "w": in_blocks(plain, block, False),
        "split": ints(0, -1, 0, 0, block),
        "merge": ints(0, -1, 0, 0),
    }
    a = np.einsum("oi,nihw->nohw", plain[..., 0, 0], feeds["x"])
    expected = [a + a.max((2, 3), keepdims=True)]
    check_translated(foreign_model(nodes, feeds, constants), feeds, expected, tmp_path)


def test_channels_that_only_a_run_tells_and_weights_that_are_zero(tmp_path):
    feeds, plain = {"x": normal(1, 3, 3, 12)}, weights(8, 12, 1, 1)
    plain[:, -2:] = plain[-1] = 0
    nodes = f"""r = {NCHWC}.ReorderInput<channels_last = 1>(x)
        t = {NCHWC}.Conv<activation = "Sigmoid">(r, w)
        y = {NCHWC}.ReorderOutput<channels = 8>(t)"""
    model = foreign_model(nodes, feeds, {"w": in_blocks(plain, 8, True)})
    expected = [1 / (1 + np.exp(-np.einsum("oi,nhwi->nohw", plain[..., 0, 0], feeds["x"])))]
    check_translated(model, feeds, expected, tmp_path)
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_param = "channels"
    check_translated(model, feeds, expected, tmp_path)


@pytest.mark.parametrize(
    ("nodes", "error", "cause"),
    [
        ("y = Identity(t)", errors.NotImplemented, "output 'y', which is in NCHWc blocks"),
        (
            "y = Softmax(t)",
            errors.NotImplemented,
            r"\(Softmax\): this operator on a value in NCHWc",
        ),
        ("y = Add(t, x)", errors.InvalidGraph, "'x' is not in NCHWc blocks"),
        ("y = N.Conv(t, x)", errors.NotImplemented, "filter that is not an initializer"),
        ("y = N.Conv(t, w)", errors.InvalidGraph, "fits neither"),
        ("y = N.Conv<group = 3>(t, w)", errors.InvalidGraph, "'group' 3"),
        (
            "y = N.ReorderOutput<channels = 9>(t)",
            errors.InvalidGraph,
            "9 channels to 8 fits neither",
        ),
        ("y = N.ReorderOutput<channels = 0>(t)", errors.InvalidGraph, "must be positive"),
        (
            "u = N.Other(t)  y = N.ReorderOutput<channels = 8>(u)",
            errors.NotImplemented,
            r"\(Other\)",
        ),
    ],
)
def test_a_blocked_value_is_never_misread(nodes, error, cause):
    nodes = f"t = N.Conv(x, w)  {nodes}".replace("N.", f"{NCHWC}.")
    with pytest.raises(error, match=cause):
        load(foreign_model(nodes, {"x": normal(1, 3, 4, 4)}, {"w": weights(8, 3, 1, 1)}))


def test_the_session_entry_is_checked():
    with pytest.raises(ValueError, match=r'pellucid\.nchwc_block is "8" or "16", not \'4\''):
        load(two_convolutions(8, (3, 8, 8))[0], block=4)


def test_the_commands(pellucid_program, tmp_path):
    def run(*arguments):
        command = [pellucid_program, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    model, feeds, expected = two_convolutions(16, (3, 32, 16))
    onnx.save(model, tmp_path / "m.onnx")
    for command in (
        "run",
        "verify",
        "diff",
        "show --plan",
        "profile --runs 2",
        "optimize -o out.onnx",
    ):
        refused = run(*command.split(), "m.onnx")
        assert (refused.returncode, "--nchwc-block" in refused.stderr) == (2, True)
        assert run(*command.split(), "m.onnx", "--nchwc-block", "16").returncode == 0
    check_portable(tmp_path / "out.onnx", feeds, expected)
    for command in "bench", "doctor":
        assert "--nchwc-block" in run(command, "--help").stdout
    # These show the file as it is, and so need no block size.
    for arguments in ["show"], ["show", "--shapes"], ["diff", "out.onnx"]:
        assert "ReorderOutput" in run(*arguments, "m.onnx").stdout
    assert "takes 8|16, not '4'" in run("run", "m.onnx", "--nchwc-block", "4").stderr
