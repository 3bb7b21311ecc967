"""Quantized models: what the optimizer makes of them, which kernels run them, and how well."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import pellucid
from bench.quantized import VARIANTS
from model_checks import LEVELS, assert_same, ints, make_model, normal, run_onnxruntime, run_traced

Level = pellucid.GraphOptimizationLevel


def run_profiled(model, feeds, folder, level=Level.ORT_ENABLE_ALL):
    """The outputs, and the operator and kernel of each step that does any work."""
    outputs, nodes = run_traced(model, feeds, level, folder)
    steps = [(node["op_name"], node["kernel"]) for node in nodes]
    return outputs, [step for step in steps if step[1] not in ("planned", "view")]


def weights(*shape, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.prod(shape[1:]) ** 0.5)


def typed(model, shape):
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, shape))
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    return model


def convolutional():
    nodes = """a = Conv<pads = [1, 1, 1, 1]>(x, stem, b16)  b = Relu(a)
        c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
        d = Conv(c, up, b80)  e = Relu(d)  f = Conv<group = 80, pads = [1, 1, 1, 1]>(e, each)
        g = Relu(f)  h = Conv(g, down)  i = Add(h, c)  j = GlobalAveragePool(i)  k = Flatten(j)
        y = Gemm<transB = 1>(k, head, b70)"""
    constants = {"stem": weights(16, 3, 3, 3), "up": weights(80, 16, 1, 1), "head": weights(70, 16)}
    constants |= {"each": weights(80, 1, 3, 3), "down": weights(16, 80, 1, 1)}
    constants |= {f"b{n}": normal(n) / 4 for n in (16, 70, 80)}
    feeds = {"x": normal(2, 3, 16, 16)}
    return typed(make_model(nodes, feeds, constants), [2, 70]), feeds


def transformer():
    nodes = """t = Gather(table, ids)  x = LayerNormalization(t, gamma, beta)
        q0 = MatMul(x, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm = [0, 2, 1, 3]>(q1)
        k0 = MatMul(x, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm = [0, 2, 3, 1]>(k1)
        v0 = MatMul(x, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm = [0, 2, 1, 3]>(v1)
        s0 = MatMul(q, k)  s1 = Mul(s0, quarter)  s = Softmax(s1)  a0 = MatMul(s, v)
        a1 = Transpose<perm = [0, 2, 1, 3]>(a0)  a = Reshape(a1, merged)
        h0 = MatMul(a, wh)  h = Add(beta, h0)
        g0 = Div(h, root)  g1 = Erf(g0)  g2 = Add(g1, one)  g3 = Mul(h, g2)  g = Mul(g3, half)
        o = MatMul(g, wo)  y = Add(o, x)"""
    constants = {f"w{name}": weights(48, 48, seed=i) for i, name in enumerate("qkvho")}
    constants |= {"table": normal(100, 48), "gamma": normal(48) / 8 + 1, "beta": normal(48, seed=1)}
    constants |= {"heads": ints(1, 30, 3, 16), "merged": ints(1, 30, 48)}
    numbers = {"quarter": 0.25, "half": 0.5, "one": 1, "root": 2**0.5}
    constants |= {name: np.float32(value) for name, value in numbers.items()}
    feeds = {"ids": np.arange(30).reshape(1, 30) * 3}
    return typed(make_model(nodes, feeds, constants), [1, 30, 48]), feeds


def quantized(network, variant, folder):
    model, feeds = network()
    onnx.save(model, folder / "float.onnx")
    VARIANTS[variant](folder / "float.onnx", folder / "quantized.onnx", feeds)
    return onnx.load(folder / "quantized.onnx"), feeds, run_onnxruntime(model, feeds)[0]


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "float16"])
@pytest.mark.parametrize("network", [convolutional, transformer])
def test_what_onnxruntime_quantizes_runs_on_tuned_kernels(tmp_path, network, variant):
    model, feeds, exact = quantized(network, variant, tmp_path)
    allowed = 2 * np.linalg.norm(run_onnxruntime(model, feeds)[0] - exact)
    for level in LEVELS:
        (y,), steps = run_profiled(model, feeds, tmp_path, level)
        assert np.linalg.norm(y - exact) <= allowed
        slow = {operator for operator, kernel in steps if kernel == "reference"}
        # As written, int32 sums are cast: also within a QGemm.
        as_written = set() if level == Level.ORT_ENABLE_ALL else {"Cast", "QGemm"}
        assert slow <= {"Gather"} | as_written
    kernels = [kernel for _, kernel in steps]
    if network is transformer:
        # Attention's two products are int8 only where the file says so.
        assert kernels.count("gemm_integer") == (5 if variant.startswith("dynamic") else 7)
    else:
        assert kernels.count("gemm_integer") == 1
        assert "conv_integer_depthwise" in kernels
        first = next(i for i, kernel in enumerate(kernels) if kernel.startswith("conv"))
        assert "copy" not in kernels[first:]  # Images keep their layout.

    saved = tmp_path / "saved.onnx"
    pellucid.optimize_model(model.SerializeToString(), saved)
    onnx.checker.check_model(saved, full_check=True)
    optimized = onnx.load(saved)
    large = [each for each in optimized.graph.initializer if np.prod(each.dims) > 100]
    assert {each.data_type for each in large} <= {TensorProto.INT8, TensorProto.UINT8}
    assert np.linalg.norm(run_onnxruntime(optimized, feeds)[0] - exact) <= allowed
    again, same_steps = run_profiled(optimized, feeds, tmp_path)
    assert_same(again, [y], rtol=0, atol=0)
    assert [kernel for _, kernel in same_steps] == kernels


def test_a_dynamically_quantized_transformer_stays_fused(tmp_path):
    model, feeds, _ = quantized(transformer, "dynamic_int8", tmp_path)
    steps = run_profiled(model, feeds, tmp_path)[1]
    kernels = [kernel for operator, kernel in steps if operator != "Mul"]  # Those of two scales.
    product = ["quantize_dynamic", "gemm_integer"]
    attention = [*product, "gemm_integer", "gemm_integer", "attention"]
    assert kernels[1:] == ["dequantize", "normalize", *attention, *product, *product]


CONSTANTS = {
    "s": np.float32(0.05),
    "t": np.float32(0.03),
    "minus": np.float32(-0.05),
    "z": np.int8(-3),
    "wide": np.int16(7),
    "w": (normal(40, 40) * 40).clip(-128, 127).astype(np.int8),
    "each": np.abs(normal(40)) / 100 + np.float32(0.01),
    "sizes": ints(40, 40),
    "stack": ints(1, 40, 40),
    "column": normal(40, 1),
}
ROUND = "q = QuantizeLinear(x, s, z)  r = DequantizeLinear(q, s, z)  "
WEIGHTS = "d = DequantizeLinear(w, t)  "
REWRITES = {
    "pair": (ROUND + "y = Neg(r)", "elementwise"),
    "pair of 16 bits": (
        "q = QuantizeLinear(x, t, wide)  y = DequantizeLinear(q, t, wide)",
        "elementwise",
    ),
    "unlike pair": (
        "q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, t, z)",
        "quantize dequantize",
    ),
    "negative scale": (
        "q = QuantizeLinear(x, minus, z)  y = DequantizeLinear(q, minus, z)",
        "quantize dequantize",
    ),
    "pair around a transpose": (
        "q = QuantizeLinear(x, s, z)  p = Transpose(q)  r = DequantizeLinear(p, s, z)  y = Neg(r)",
        "quantize dequantize elementwise copy",
    ),
    "the same pair again": (
        ROUND + "p = Reshape(r, sizes)  u = QuantizeLinear(p, s, z)  y = DequantizeLinear(u, s, z)",
        "elementwise",
    ),
    "another pair": (
        ROUND + "u = QuantizeLinear(r, t, z)  y = DequantizeLinear(u, t, z)",
        "quantize table dequantize",
    ),
    "dynamic pair": (
        "q, a, b = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, a, b)",
        "quantize_dynamic",
    ),
    "product": (
        ROUND + WEIGHTS + "p = MatMul(r, d)  y = Add(p, r)",
        "quantize gemm_integer",
    ),
    "scales by column": (
        ROUND + "d = DequantizeLinear<axis = 0>(w, each)  y = Gemm<transB = 1>(r, d, each)",
        "quantize gemm_integer",
    ),
    "scales by row": (
        ROUND + "d = DequantizeLinear<axis = 0>(w, each)  y = MatMul(r, d)",
        "elementwise gemm",
    ),
    "transposed weights": (
        ROUND + WEIGHTS + "e = Transpose(d)  y = MatMul(r, e)",
        "quantize gemm_integer",
    ),
    "gemm of a stack": (
        ROUND + WEIGHTS + "u = Reshape(r, stack)  y = Gemm(u, d, column)",
        "quantize gemm_integer",
    ),
    "scaled gemm": (ROUND + WEIGHTS + "y = Gemm<alpha = 2.0>(r, d)", "elementwise gemm"),
    "weights alone": (WEIGHTS + "y = MatMul(x, d)", "gemm"),
    "scale of each element": (
        "q = QuantizeLinear(x, s, z)  p = MatMulInteger(q, w, z)  c = Cast<to = 1>(p)  "
        "y = Mul(c, x)",
        None,
    ),
}


@pytest.mark.parametrize("name", REWRITES)
def test_rewrites_keep_the_meaning_whichever_values_are_outputs(tmp_path, name):
    nodes, kernels = REWRITES[name]
    feeds = {"x": normal(40, 40) * 3}
    model = make_model(nodes, feeds, CONSTANTS, opset=29)
    if kernels:
        steps = run_profiled(model, feeds, tmp_path)[1]
        assert " ".join(kernel for _, kernel in steps) == kernels
    for extra in [value for node in model.graph.node for value in node.output]:
        model = make_model(nodes, feeds, CONSTANTS, dict.fromkeys(["y", extra]), opset=29)
        expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
        assert_same(pellucid.InferenceSession(model).run(None, feeds), expected, atol=1e-4)


@pytest.mark.parametrize("table", ["(w, t)", "<axis = 1>(w, each)"])
def test_rows_are_gathered_from_a_table_before_they_are_dequantized(tmp_path, table):
    feeds = {"x": ints(5, -1, 5, 0).reshape(2, 2)}
    model = make_model(f"d = DequantizeLinear{table}  y = Gather(d, x)", feeds, CONSTANTS)
    outputs, steps = run_profiled(model, feeds, tmp_path)
    assert_same(outputs, run_onnxruntime(model, feeds))
    assert [operator for operator, _ in steps] == ["Gather", "DequantizeLinear"]
