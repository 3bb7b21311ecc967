"""What each rewrite looks for, mostly as PyTorch's exporters write it, in ONNX's text.

Every form maps `x`, of shape [batch, 4, 4, 4], to `y` of the same shape, so forms can be chained.
"""

from typing import NamedTuple

import numpy as np

from model_checks import floats, ints, normal

NUMBERS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "eps": 1e-2, "root": 2**0.5}
NUMBERS |= {"six": 6, "ceiling": 6}
NUMBERS |= {"cubic": 0.044715, "slope": 0.7978845608, "lowest": -np.inf, "minus_half": -0.5}
CONSTANTS = {name: floats(value).reshape(()) for name, value in NUMBERS.items()}
CONSTANTS |= {
    "factor": floats(0.7071068),
    "w1": normal(4, 4, 1, 1) / 2,
    "w3": normal(4, 4, 3, 3) / 6,
    "filters": normal(4, 1, 3, 3) / 3,
    "matrix": normal(4, 4) / 2,
    "plane": normal(4, 4, seed=1),
    "gamma": normal(4, seed=1),
    "beta": normal(4, seed=2),
    "mean": normal(4, seed=3),
    "variance": normal(4, seed=4) ** 2 + 1,
    "channel": np.abs(normal(4, 1, 1)) + 0.5,
    # The first row is wholly masked.
    "visible": np.tri(4, k=-1, dtype=bool),
    "causal": np.triu(np.full((4, 4), -np.inf, np.float32), 1),
    "around": ints(0, 0, 1, 1, 0, 0, 1, 1),
    "ahead": ints(0, 0, 1, 0, 0, 0, 0, 1),
    "index0": np.int64(0),
    "first": ints(0),
    "second": ints(1),
    "last": ints(-1),
    "end": ints(2**63 - 1),
    "cube": ints(4, 4, 4),
    "rows": ints(-1, 4),
    "matrices": ints(-1, 4, 4),
    "whole": ints(-1, 4, 4, 4),
    "third": ints(2),
    "pair": ints(2),
    "four": ints(4),
}


class Form(NamedTuple):
    nodes: str
    becomes: str
    """The operators after level `all` when the batch is fixed; `*` marks a fused node."""
    opsets: tuple[int, ...] = (13, 17, 18, 21)


OLD, NEW = (13, 17), (18, 21)
NORM = "BatchNormalization<epsilon = 0.25>"
STATISTICS = "gamma, beta, mean, variance"
SWAP = "Transpose<perm = [0, 1, 3, 2]>"
QKV = f"q = Tanh(x)  k = Sin(x)  v = Cos(x)  kt = {SWAP}(k)  "
ATTENTION = "Tanh Sin Cos Transpose *Attention"


def layer_norm(axes, scale):
    return f"""m = ReduceMean<axes = {axes}>(x)  d = Sub(x, m)  s = Pow(d, two)
        v = ReduceMean<axes = {axes}>(s)  e = Add(v, eps)  r = Sqrt(e)  n = Div(d, r)
        t = Mul(n, {scale})  y = Add(t, {scale})"""


def repeated(x, y):
    """Two heads become four."""
    return f"""{x}_s = Shape({x})  {x}_b = Gather({x}_s, first)  {x}_t = Gather({x}_s, third)
        {x}_u = Unsqueeze({x}, third)  {x}_f = Concat<axis = 0>({x}_b, pair, pair, {x}_t, four)
        {x}_e = Expand({x}_u, {x}_f)  {x}_g = Concat<axis = 0>({x}_b, four, {x}_t, four)
        {y} = Reshape({x}_e, {x}_g)"""


FORMS = {
    "shape_target": Form(
        """s = Shape(x)  b = Gather(s, index0)  u = Unsqueeze(b, first)
        t = Concat<axis = 0>(u, cube)  p = Transpose<perm = [0, 2, 1, 3]>(x)  y = Reshape(p, t)""",
        "Transpose",
    ),
    "duplicates": Form(
        "a = Elu<alpha = 0.5>(x)  b = Elu<alpha = 0.5>(x)  c = Elu(x)  y = Mean(a, b, c)",
        "Elu Elu Mean",
    ),
    "elementwise": Form(
        "a = Abs(x)  b = Mul(a, channel)  c = Exp(b)  y = Sub(c, a)", "*Elementwise"
    ),
    "conv_chain": Form(
        """a = Conv(x, w1)  b = Conv<group = 4, pads = [1, 1, 1, 1]>(a, filters)  c = Relu(b)
        y = Conv(c, w1)""",
        "*ConvChain",
    ),
    "gated_conv": Form(
        "g = GlobalMaxPool(x)  a = Mul(x, g)  y = Conv(a, w1)", "GlobalMaxPool *GatedConv"
    ),
    "duplicate_splits": Form(
        """a, b = Split<axis = 1>(x)  c, d = Split<axis = 1>(x)  y = Concat<axis = 1>(d, a)""",
        "Split Concat",
        OLD,
    ),
    "transposes": Form(f"t = Transpose<perm = [0, 2, 3, 1]>(x)  y = {SWAP}(t)", "Transpose"),
    "inverse_transposes": Form(f"t = {SWAP}(x)  u = {SWAP}(t)  y = Abs(u)", "Abs"),
    "reshapes": Form(
        "f = Flatten(x)  u = Unsqueeze(f, second)  r = Reshape(u, whole)  y = Abs(r)", "Abs"
    ),
    "batched_transpose": Form(
        "r = Reshape(x, matrices)  t = Transpose<perm = [0, 2, 1]>(r)  y = Reshape(t, whole)",
        "Transpose",
    ),
    "pad_conv": Form("p = Pad(x, around, zero)  y = Conv(p, w3)", "Conv"),
    "pad_padded_conv": Form("p = Pad(x, ahead)  y = Conv<pads = [0, 1, 1, 0]>(p, w3)", "Conv"),
    "pad_average": Form(
        "p = Pad(x, around)  y = AveragePool<kernel_shape = [3, 3]>(p)", "AveragePool"
    ),
    "pad_max": Form("p = Pad(x, around, lowest)  y = MaxPool<kernel_shape = [3, 3]>(p)", "MaxPool"),
    "conv_norm": Form(f"c = Conv(x, w1)  y = {NORM}(c, {STATISTICS})", "Conv"),
    "conv_arithmetic": Form(
        """c = Conv(x, w1, beta)  a = Mul(channel, c)  b = Sub(one, a)  d = Div(b, channel)
        e = Sub(d, half)  y = Add(e, channel)""",
        "Conv",
    ),
    "norm_arithmetic": Form(
        f"n = {NORM}(x, {STATISTICS})  a = Mul(n, channel)  y = Add(a, half)", "BatchNormalization"
    ),
    "gemm_norm": Form(
        f"""r = Reshape(x, rows)  g = Gemm<alpha = 0.5, beta = 2.0, transB = 1>(r, matrix, mean)
        n = {NORM}(g, {STATISTICS})  a = Mul(n, gamma)  y = Reshape(a, whole)""",
        "Reshape Gemm Reshape",
    ),
    "matmul_scale": Form("p = MatMul(x, matrix)  y = Div(p, variance)", "MatMul"),
    "layer_scale": Form(
        "p = MatMul(x, matrix)  a = Add(beta, p)  s = Mul(a, gamma)  y = Add(x, s)", "*FusedMatMul"
    ),
    "sliced_rows": Form(
        """p = MatMul(x, matrix)  a = Add(p, x)  s = Slice(a, first, second, third)
        y = Expand(s, cube)""",
        "Slice *FusedMatMul Expand",
    ),
    "gathered_row": Form(
        """p = MatMul(x, matrix)  n = LayerNormalization(p, gamma)  g = Gather<axis = 1>(n, index0)
        u = Unsqueeze(g, second)  y = Expand(u, cube)""",
        "Gather MatMul LayerNormalization Gather Unsqueeze Expand",
        (17, 18, 21),
    ),
    "pooled_conv": Form(
        "c = Conv(x, w1, beta)  p = GlobalAveragePool(c)  y = Expand(p, cube)",
        "GlobalAveragePool Conv Expand",
    ),
    "conv_epilogue": Form("c = Conv(x, w1)  a = Add(c, x)  y = Relu(a)", "*FusedConv"),
    "silu": Form("s = Sigmoid(x)  y = Mul(x, s)", "*Silu"),
    "hard_swish": Form("s = HardSigmoid<alpha = 0.16666667>(x)  y = Mul(x, s)", "*HardSwish"),
    "hard_swish_by_clip": Form(
        "a = Add(x, three)  c = Clip(a, zero, ceiling)  m = Mul(x, c)  y = Div(m, six)",
        "*HardSwish",
    ),
    "gelu_script": Form(
        "d = Div(x, root)  e = Erf(d)  a = Add(e, one)  m = Mul(x, a)  y = Mul(m, half)", "*Gelu"
    ),
    "gelu_dynamo": Form(
        "d = Div(x, root)  e = Erf(d)  a = Add(e, one)  m = Mul(half, a)  y = Mul(x, m)", "*Gelu"
    ),
    "gelu_tanh_script": Form(
        """s = Mul(x, x)  c = Mul(x, s)  m = Mul(cubic, c)  a = Add(x, m)  i = Mul(slope, a)
        t = Tanh(i)  b = Add(one, t)  p = Mul(x, b)  y = Mul(half, p)""",
        "*GeluTanh",
    ),
    "gelu_tanh_dynamo": Form(
        """c = Pow(x, three)  m = Mul(cubic, c)  a = Add(x, m)  i = Mul(slope, a)  t = Tanh(i)
        b = Add(t, one)  p = Mul(half, b)  y = Mul(x, p)""",
        "*GeluTanh",
    ),
    "layer_norm": Form(layer_norm([-1], "gamma"), "*LayerNorm", OLD),
    "layer_norm_of_planes": Form(layer_norm([-2, -1], "plane"), "*LayerNorm", OLD),
    "layer_norm_by_hand": Form(
        """m = ReduceMean(x, last)  d = Sub(x, m)  c = Sub(x, m)  s = Mul(d, d)
        v = ReduceMean(s, last)  e = Add(eps, v)  r = Pow(e, minus_half)  y = Mul(r, c)""",
        "*LayerNorm",
        NEW,
    ),
    "rms_norm_script": Form(
        """s = Pow(x, two)  v = ReduceMean<axes = [-1], keepdims = 1>(s)  e = Add(v, eps)
        r = Sqrt(e)  i = Div(one, r)  n = Mul(x, i)  y = Mul(gamma, n)""",
        "*RmsNorm",
        OLD,
    ),
    "rms_norm_dynamo": Form(
        """s = Pow(x, two)  v = ReduceMean<keepdims = 1>(s, last)  e = Add(v, eps)  r = Sqrt(e)
        i = Reciprocal(r)  n = Mul(x, i)  y = Mul(n, gamma)""",
        "*RmsNorm",
        NEW,
    ),
    "eager_attention": Form(
        QKV
        + """p = MatMul(q, kt)  s = Div(p, two)  m = Add(s, causal)  w = Softmax<axis = -1>(m)
        y = MatMul(w, v)""",
        ATTENTION,
    ),
    "sdpa_script": Form(
        QKV
        + """s = Shape(q)  d = Slice(s, last, end)  f = Cast<to = 1>(d)  r = Sqrt(f)
        i = Div(one, r)  r1 = Sqrt(i)  a = Mul(q, r1)  r2 = Sqrt(i)  b = Mul(kt, r2)
        p = MatMul(a, b)  w = Softmax<axis = -1>(p)  y = MatMul(w, v)""",
        ATTENTION,
    ),
    "sdpa_dynamo_masked": Form(
        """q = Tanh(x)  k = Sin(x)  v = Cos(x)  r = Reshape(k, matrices)
        t = Transpose<perm = [0, 2, 1]>(r)  kt = Reshape(t, whole)  a = Mul(q, factor)
        b = Mul(kt, factor)  mask = Where(visible, zero, lowest)  p = MatMul(a, b)  m = Add(p, mask)
        w = Softmax<axis = -1>(m)  n = IsNaN(w)  z = Where(n, zero, w)  y = MatMul(z, v)""",
        ATTENTION,
    ),
    "multihead_attention": Form(
        QKV
        + """a = Mul(q, half)  p = MatMul(a, kt)  s = Mul(p, one)  b = Mul(causal, one)
        m = Add(s, b)  w = Softmax<axis = -1>(m)  y = MatMul(w, v)""",
        ATTENTION,
    ),
    "repeated_heads": Form(
        "h = Slice(x, first, pair, second)  " + repeated("h", "r") + "  y = MatMul(x, r)",
        "Slice Gather MatMul",
    ),
    "grouped_attention": Form(
        f"""q = Tanh(x)  k = Slice(x, first, pair, second)  v = Cos(k)  {repeated("k", "kr")}
        {repeated("v", "vr")}  kt = {SWAP}(kr)  b = Mul(kt, half)  p = MatMul(q, b)
        s = Shape(kr)  n = Gather(s, third)  c = Slice(causal, first, n, last)  m = Add(p, c)
        w = Softmax<axis = -1>(m)  y = MatMul(w, vr)""",
        "Tanh Slice Cos *Attention",
    ),
    "rotation": Form(
        """a = Slice(x, first, pair, last)  b = Slice(x, pair, end, last)  n = Neg(b)
        r = Concat<axis = -1>(n, a)  c = Mul(x, plane)  s = Mul(r, matrix)  y = Add(c, s)""",
        "*Rotation",
    ),
}

# Edits of a form's text that leave it valid and keep the shape of `y`, but change its meaning.
TWISTS = [
    ("axes = [-1]", "axes = [1]"),
    ("axes = [-1]", "axes = [-2, -1]"),
    ("axes = [-2, -1]", "axes = [1, 3]"),
    ("(x, last)", "(x, second)"),
    ("(s, last)", "(s, second)"),
    ("Softmax<axis = -1>", "Softmax<axis = 2>"),
    ("Sub(x, m)", "Sub(m, x)"),
    ("Div(p, two)", "Div(p, minus_half)"),
    ("Div(p, two)", "Div(p, variance)"),
    ("Where(n, zero, w)", "Where(n, half, w)"),
    ("Add(s, causal)", "Where(visible, s, one)"),
    ("Add(v, eps)", "Add(v, channel)"),
    ("gamma)", "channel)"),
    ("Mul(channel, c)", "Mul(variance, c)"),
    ("Mul(n, channel)", "Mul(n, plane)"),
    ("Add(beta, p)", "Add(plane, p)"),
    ("Div(p, variance)", "Div(p, channel)"),
    ("(r, matrix, mean)", "(r, matrix, half)"),
    ("transB = 1", "transB = 0"),
    ("beta = 2.0", "beta = 0.0"),
    ("Pow(x, two)", "Pow(x, zero)"),
    ("Pow(x, three)", "Pow(x, two)"),
    ("Add(e, one)", "Add(e, half)"),
    ("Mul(x, s)", "Mul(s, s)"),
    ("alpha = 0.16666667", "alpha = 0.2"),
    ("alpha = 0.16666667", "alpha = 0.16666667, beta = 0.25"),
    ("around, zero", "around, one"),
    ("around, lowest", "around, zero"),
    ("Pad(x,", 'Pad<mode = "edge">(x,'),
    ("Pad(x, around)  y = AveragePool<", "Pad(x, ahead)  y = AveragePool<pads = [0, 1, 1, 0], "),
    ("Unsqueeze(h, third)", "Unsqueeze(h, second)"),
    ("Unsqueeze(v, third)", "Unsqueeze(v, second)"),
    ("Gather(s, third)", "Gather(s, second)"),
    ("Slice(x, pair, end, last)", "Slice(x, first, pair, last)"),
    ("(n, a)", "(a, n)"),
    ("Mul(r, matrix)", "Mul(r, channel)"),
    ("Pool<", "Pool<ceil_mode = 1, "),
    ("perm = [0, 2, 1]", "perm = [1, 0, 2]"),
    ("perm = [0, 1, 3, 2]", "perm = [0, 3, 1, 2]"),
]
