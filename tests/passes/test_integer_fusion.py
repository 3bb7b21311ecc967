"""The forms in which tools write quantized operators: which kernels run each, and its meaning."""

import platform
import re

import numpy as np
import onnx
import pytest

import pellucid
from model_checks import (
    EVERY_LEVEL,
    LEVELS,
    assert_same,
    floats,
    ints,
    load,
    make_model,
    normal,
    run_onnxruntime,
    run_traced,
)


def integers(dtype, *shape, spread=20):
    return (normal(*shape) * spread).round().astype(dtype)


# With these scales all sums are exact, so every kernel and engine must give the same bytes.
EACH = np.float32(2.0) ** -np.resize([6, 7], 8).astype(np.float32)
CONSTANTS = {
    **{"s": np.float32(1 / 8), "t": np.float32(1 / 4), "odd": np.float32(0.0371), "each": EACH},
    **{"z": np.uint8(121), "low": np.uint8(0), "i": np.int8(-3)},
    **{"middles": np.full(8, 128, np.uint8), "zeros": np.zeros(8, np.int8)},
    **{"dense": integers(np.int8, 8, 8, 3, 3), "single": integers(np.int8, 8, 1, 3, 3)},
    **{"matrix": integers(np.int8, 400, 8), "offsets": integers(np.int32, 8, spread=500)},
    **{"unsigned": (integers(int, 8, 8, 1, 1) + 128).astype(np.uint8), "products": EACH / 8},
    **{"learned": integers(np.float32, 8, 8, 3, 3) / 64, "bias": integers(np.float32, 8) / 16},
    **{
        "huge": np.full(8, 2**31 - 128, np.int32),
        "seven": np.uint8(128),
        "uneven": np.float32(0.0293),
        "many": np.tile(EACH, 50),
    },
    **{"zero": np.float32(0), "six": np.float32(6), "half": np.float32(0.5), "one": np.float32(1)},
    **{"root": np.float32(2**0.5), "tall": np.ones((1, 1, 1, 1, 1), np.float32)},
    **{"slope": np.full((1, 1, 1), 0.25, np.float32)},
    **{"twice": floats(1, 1, 2, 2), "border": ints(0, 0, 1, 2, 0, 0, 0, 1), "halves": ints(4, 4)},
}
FEEDS = {"x": (integers(int, 2, 8, 6, 8) + 121).astype(np.uint8)}
WEIGHTS = "w = DQ<axis = 0>(dense, each, zeros)  b = DQ<axis = 0>(offsets, products)  "
CONV = WEIGHTS + "c = Conv<pads = [1, 1, 1, 1]>(r, w, b)  "
POOL = "<kernel_shape = [2, 2], strides = [2, 2]>"

# Each starts from r, which is x dequantized. "v = Round8(u, s, z)" is a Q and its DQ.
FORMS = {
    "convolution": (CONV + "y = Q(c, t, z)", "conv"),
    "float result": (CONV + "y = Relu(c)", "conv"),
    "clipped": (CONV + "d = Clip(c, zero, six)  y = Q(d, s, i)", "conv"),
    "float bias, weights quantized in the graph": (
        "w = Round8(learned, s, i)  c = Conv(r, w, bias)  d = Relu(c)  y = Q(d, t, low)",
        "conv",
    ),
    "bias of another scale": (
        WEIGHTS + "e = DQ<axis = 0>(offsets, each)  c = Conv(r, w, e)  y = Q(c, t, z)",
        "conv",
    ),
    "bias that would overflow": (
        WEIGHTS + "e = DQ<axis = 0>(huge, products)  c = Conv(r, w, e)  y = Q(c, t, z)",
        "conv",
    ),
    "unsigned weights": (
        "w = DQ<axis = 0>(unsigned, each, middles)  c = Conv(r, w)  y = Q(c, t, z)",
        "conv",
    ),
    "shared weights": (
        CONV + "d = Round8(c, s, z)  e = Conv(d, w, b)  y = Q(e, t, z)",
        "conv conv",
    ),
    "scales within a sum": ("w = DQ<axis = 1>(dense, each)  y = Conv(r, w)", "dequantize float"),
    "depthwise": ("w = DQ(single, s)  c = Conv<group = 8>(r, w)  y = Q(c, t, z)", "conv"),
    "rounded residual": (CONV + "d = Round8(c, t, z)  e = Add(r, d)  y = Q(e, t, low)", "conv"),
    "plain residual": (CONV + "e = Add(c, r)  f = Relu(e)  y = Q(f, t, low)", "conv"),
    "silu after a product": (
        CONV + "d = Round8(c, t, z)  e = Sigmoid(d)  f = Round8(e, odd, low)  g = Mul(d, f)"
        "y = Q(g, uneven, z)",
        "conv",
    ),
    "pooled before it is quantized": (
        CONV + f"d = Relu(c)  e = MaxPool{POOL}(d)  y = Q(e, t, low)",
        "conv pool_integer",
    ),
    "transposed weights": (
        "w = DQ<axis = 0>(matrix, many)  v = Transpose(w)  c = MatMul(r, v)  y = Q(c, t, z)",
        "gemm_integer",
    ),
    "two activations": (
        "k = Transpose<perm = [0, 1, 3, 2]>(r)  c = MatMul(r, k)  y = Q(c, one, z)",
        "gemm_integer",
    ),
    "gelu": (
        "a = Div(r, root)  b = Erf(a)  c = Add(b, one)  d = Round8(c, odd, low)  e = Mul(r, d)"
        "f = Round8(e, s, z)  h = DQ(seven, s, z)  g = Mul(f, h)  y = Q(g, odd, i)",
        "table",
    ),
    "hard swish": ("a = HardSwish(r)  y = Q(a, odd, z)", "table"),
    "one slope": ("a = PRelu(r, slope)  y = Q(a, odd, z)", "table"),
    "leaky": ("a = LeakyRelu(r)  y = Q(a, odd, i)", "table"),
    "other type": ("y = Q(r, s, i)", "table"),
    "constant of a higher rank": (
        "a = Add(r, tall)  y = Q(a, t, z)",
        "dequantize elementwise quantize",
    ),
    "squeeze and excitation": (
        "a = GlobalAveragePool(r)  b = Round8(a, s, z)  c = HardSigmoid(b)  d = Round8(c, s, low)"
        "e = Mul(r, d)  y = Q(e, s, z)",
        "pool_integer table multiply_integer",
    ),
    "halves of a split": (
        "a, b = Split<axis = 1>(r, halves)  c = Sub(a, b)  d = Relu(c)  y = Q(d, t, z)",
        "add_integer",
    ),
    "average": (f"a = AveragePool{POOL}(r)  y = Q(a, s, z)", "pool_integer"),
    "flattened mean": (
        "a = ReduceMean<axes = [2, 3]>(r)  b = Flatten(a)  y = Q(b, s, z)",
        "pool_integer",
    ),
    "maximum": (f"a = MaxPool{POOL}(r)  y = Q(a, s, z)", "pool_integer"),
    "concat": (
        "a = Abs(r)  b = Round8(a, t, low)  c = Concat<axis = 1>(r, b, r)  y = Q(c, s, z)",
        "concat_integer",
    ),
    "concat of one scale": (
        WEIGHTS + "a = Concat<axis = 2>(r, r)  c = Conv(a, w, b)  y = Q(c, t, z)",
        "copy conv",
    ),
    "nearest": ('a = Resize(r, "", twice)  y = Q(a, s, z)', "resize"),
    "linear": (
        'a = Resize<mode = "linear">(r, "", twice)  y = Q(a, s, z)',
        "dequantize resize quantize",
    ),
    "zeros around": ("a = Pad(r, border)  y = Q(a, s, z)", "copy"),
    "ones around": ("a = Pad(r, border, one)  y = Q(a, s, z)", "dequantize copy quantize"),
    "mirrored": ('a = Pad<mode = "reflect">(r, border)  y = Q(a, s, z)', "copy"),
}  # fmt: skip


def model_of(form, outputs=("y",), opset=17):
    pair = r"\1_8 = Q(\2, \3)  \1 = DQ(\1_8, \3)"
    text = re.sub(r"(\w) = Round8\((\w+), ([^)]*)\)", pair, "r = DQ(x, s, z)  " + FORMS[form][0])
    text = re.sub(r"\bQ\b", "QuantizeLinear", re.sub(r"\bDQ\b", "DequantizeLinear", text))
    used = {name: value for name, value in CONSTANTS.items() if re.search(rf"\b{name}\b", text)}
    return make_model(text, FEEDS, used, outputs, opset)


def kernels_of(model, folder):
    def kind(kernel):
        if not kernel.startswith("conv"):
            return kernel
        return "conv" if "integer" in kernel else "float"

    steps = run_traced(model, FEEDS, LEVELS[-1], folder)[1]
    kernels = [step["kernel"] for step in steps if step["op_name"] != "LayoutCopy"]
    return " ".join(kind(kernel) for kernel in kernels if kernel not in ("planned", "view"))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_runs_on_its_kernels_and_is_saved_for_onnxruntime(tmp_path, form):
    model = model_of(form)
    assert kernels_of(model, tmp_path) == FORMS[form][1]
    expected = pellucid.ReferenceEvaluator(model).run(None, FEEDS)
    for level in EVERY_LEVEL:
        assert_same(load(model, level).run(None, FEEDS), expected, rtol=0, atol=0)

    model = onnx.shape_inference.infer_shapes(model)
    pellucid.optimize_model(model.SerializeToString(), tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    onnx.checker.check_model(saved, full_check=True)
    assert_same(run_onnxruntime(saved, FEEDS), run_onnxruntime(model, FEEDS), rtol=0, atol=0)
    assert kernels_of(saved, tmp_path) == FORMS[form][1]


@pytest.mark.parametrize("form", FORMS)
def test_a_form_keeps_its_meaning_whichever_value_is_an_output_too(form):
    for extra in [value for node in model_of(form).graph.node for value in node.output]:
        model = model_of(form, dict.fromkeys(["y", extra]))
        expected = pellucid.ReferenceEvaluator(model).run(None, FEEDS)
        assert_same(pellucid.InferenceSession(model).run(None, FEEDS), expected)


def test_max_pool_stays_in_integers_in_an_opset_that_cannot_say_so(tmp_path):
    assert kernels_of(model_of("maximum", opset=11), tmp_path) == "pool_integer"


def test_a_nan_is_pooled_before_it_is_quantized():
    feeds = {"x": normal(1, 8, 4, 4)}
    feeds["x"][0, :, ::2, ::2] = np.nan
    model = make_model(f"a = MaxPool{POOL}(x)  y = QuantizeLinear(a, s, z)", feeds, CONSTANTS)
    expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
    assert_same(pellucid.InferenceSession(model).run(None, feeds), expected)


def test_sums_that_could_overflow_are_left_to_floats():
    depth = 70_000
    feeds = {"x": np.full((1, depth), 255, np.uint8)}
    constants = {"w": np.full((depth, 2), -128, np.int8), "s": np.float32(1)}
    nodes = "a = DequantizeLinear(x, s)  b = DequantizeLinear(w, s)  y = MatMul(a, b)"
    model = make_model(nodes, feeds, constants)
    (y,) = pellucid.InferenceSession(model).run(None, feeds)
    np.testing.assert_allclose(y, -128.0 * 255 * depth, rtol=1e-4)
    passes = pellucid.optimize_model(model.SerializeToString()).passes
    assert "its sums could overflow int32" in [m.reason for p in passes for m in p.near_misses]


def assert_like_reference(model, feeds):
    expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
    assert_same(pellucid.InferenceSession(model).run(None, feeds), expected)


@pytest.mark.parametrize("addend", ["a", "b"])
def test_a_product_may_add_one_of_its_factors(addend):
    feeds = {"x": integers(np.int8, 8, 8)}
    nodes = f"a = DequantizeLinear(x, s)  b = DequantizeLinear(w, t)  y = Gemm(a, b, {addend})"
    constants = {"w": integers(np.int8, 8, 8), "s": CONSTANTS["s"], "t": CONSTANTS["t"]}
    assert_like_reference(make_model(nodes, feeds, constants), feeds)


def test_a_factor_whose_depth_runs_backward():
    feeds = {"x": integers(np.int8, 5, 12), "w": integers(np.int8, 7, 12)}
    constants = {"last": ints(-1), "before": ints(-99)}
    nodes = "r = Slice(w, last, before, last, last)  t = Transpose(r)  y = MatMulInteger(x, t)"
    (y,) = pellucid.InferenceSession(make_model(nodes, feeds, constants)).run(None, feeds)
    np.testing.assert_array_equal(y, feeds["x"].astype(int) @ feeds["w"][:, ::-1].T)


def test_a_depth_that_only_a_run_knows_does_not_overflow():
    feeds = {"x": np.full((1, 40_000), 255, np.uint8), "w": np.full((40_000, 2), 255, np.uint8)}
    nodes = """a = DequantizeLinear(x, one)  b = DequantizeLinear(w, one)  c = MatMul(a, b)
        y = QuantizeLinear(c, step)"""
    model = make_model(nodes, feeds, {"one": np.float32(1), "step": np.float32(2**24)})
    for value, axis in zip(model.graph.input, (1, 0), strict=True):
        value.type.tensor_type.shape.dim[axis].dim_param = "depth"
    assert pellucid.InferenceSession(model).run(None, feeds)[0].tolist() == [[155, 155]]


def test_a_window_in_the_padding_gives_minus_infinity():
    feeds = {"x": integers(np.int8, 1, 8, 2)}
    pool = "MaxPool<kernel_shape = [2], dilations = [3], pads = [1, 1]>"
    nodes = f"a = DequantizeLinear(x, s)  y = {pool}(a)"
    assert_like_reference(make_model(nodes, feeds, {"s": CONSTANTS["s"]}), feeds)


def test_ties_of_a_mean_do_not_depend_on_the_instruction_set(monkeypatch):
    feeds = {"x": integers(np.int8, 200, 6, 12)}
    nodes = """a = DequantizeLinear(x, odd)  b = ReduceMean<axes = [1]>(a)
        y = QuantizeLinear(b, odd, i)"""
    model = make_model(nodes, feeds, {"odd": CONSTANTS["odd"], "i": CONSTANTS["i"]}, opset=17)
    expected = pellucid.InferenceSession(model).run(None, feeds)
    monkeypatch.setenv("PELLUCID_ISA", "neon" if platform.machine() == "aarch64" else "baseline")
    assert_same(pellucid.InferenceSession(model).run(None, feeds), expected, rtol=0, atol=0)
