"""Each of onnxruntime's own operators gives, translated, what it gives there."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import pellucid
from dialect_checks import MICROSOFT, check_translated, foreign_model, load, operators_of
from model_checks import LEVELS, floats, make_model, normal, run_onnxruntime
from pellucid import errors

F32, I32, U8, I8 = np.float32, np.int32, np.uint8, np.int8
DEFAULT_DOMAIN = {"LayerNormalization", "SimplifiedLayerNormalization"}


def whole(dtype, *shape, low=None, high=None):
    """By default in half the range, where no processor's 8-bit products saturate in onnxruntime."""
    limits = np.iinfo(dtype)
    low, high = limits.min // 2 if low is None else low, high or limits.max // 2
    return np.random.default_rng([1, *shape]).integers(low, high, shape).astype(dtype)


class Case:
    """`inputs` may hold None. The first `fed` are inputs of the model, and the others constants."""

    def __init__(self, operator, *inputs, outputs="y", fed=1, since=7, atol=2e-5, **attributes):
        self.operator, self.since, self.atol = operator, since, atol
        names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
        values = [(name, np.asarray(v)) for name, v in zip(names, inputs, strict=True) if name]
        self.feeds, self.constants = dict(values[:fed]), dict(values[fed:])
        self.outputs = outputs.replace("_", "")
        domain = "" if operator in DEFAULT_DOMAIN else MICROSOFT
        results = [name.strip("_") for name in outputs]
        self.node = helper.make_node(operator, names, results, "mine", domain=domain, **attributes)

    def model(self, opset):
        return foreign_model([self.node], self.feeds, self.constants, self.outputs, opset)


IMAGE, FILTER = normal(2, 4, 5, 5), normal(6, 4, 3, 3)
X, GAMMA, BETA, BIAS = normal(2, 3, 8), normal(8), normal(8, seed=1), normal(8, seed=2)
QKV, QKV_BIAS = normal(8, 24) / 3, normal(24)
PADDING = I32([[1, 1, 0], [0, 1, 1]])
IDS, SEGMENTS = I32([[3, 0, 6], [1, 1, 5]]), I32([[0, 0, 1], [0, 1, 1]])
TABLES = normal(7, 8), normal(5, 8), normal(2, 8)


def conv(activation, *parameters):
    listed = {"activation_params": parameters} if parameters else {}
    inputs = IMAGE, FILTER, normal(6), normal(2, 6, 5, 5)
    return Case("FusedConv", *inputs, pads=[1] * 4, activation=activation, **listed)


def gemm(activation, **parameters):
    inputs = normal(4, 3), normal(5, 4), normal(5)
    return Case(
        "FusedGemm", *inputs, transA=1, transB=1, beta=0.5, activation=activation, **parameters
    )


def attention(*inputs, since=11, **attributes):
    return Case(
        "Attention", X, QKV, QKV_BIAS, *inputs, fed=1, since=since, num_heads=2, **attributes
    )


def heads(*inputs, **attributes):
    return Case("MultiHeadAttention", X, *inputs, fed=9, since=11, num_heads=2, **attributes)


KEY, VALUE = normal(2, 5, 8), normal(2, 5, 8, seed=1)
FLOAT_CASES = [
    *(conv(name) for name in ("Relu", "Tanh", "Sigmoid")),
    conv("LeakyRelu", 0.3),
    conv("Clip", -1.0, 2.0),
    conv("HardSigmoid", 0.1, 0.4),
    *(gemm(name) for name in ("Relu", "Softplus", "Softsign")),
    gemm("Elu", activation_alpha=0.7),
    gemm("HardSigmoid", activation_alpha=0.1, activation_beta=0.4),
    gemm("Selu", activation_alpha=0.7, activation_gamma=1.3),
    Case("FusedGemm", normal(3, 4), normal(4, 5), alpha=2.0, activation="Tanh"),
    Case("FusedMatMul", normal(2, 4, 3), normal(5, 4), transA=1, transB=1, alpha=0.3),
    Case(
        "FusedMatMul",
        normal(3, 2, 6, 4),
        normal(5, 2, 6, 4),
        transBatchA=1,
        transBatchB=1,
        transB=1,
    ),
    Case("TransposeMatMul", normal(4), normal(5, 4), transA=1, transB=1),
    Case("Gelu", X, since=9),
    Case("BiasGelu", X, BIAS, since=9),
    Case("FastGelu", X),
    Case("FastGelu", X, BIAS),
    Case("QuickGelu", X),
    Case("QuickGelu", X, alpha=1.0),
    Case("LayerNormalization", X, GAMMA, BETA, epsilon=0.1),
    Case("LayerNormalization", X, normal(3, 8), outputs="ymd", axis=1),
    Case("SimplifiedLayerNormalization", X, GAMMA, epsilon=0.1),
    Case("SimplifiedLayerNormalization", X, normal(3, 8), axis=-2),
    Case("SkipLayerNormalization", X, normal(3, 8), GAMMA, fed=2),
    Case("SkipLayerNormalization", X, -X / 2, GAMMA, BETA, BIAS, outputs="y__s", epsilon=0.1),
    Case("SkipSimplifiedLayerNormalization", X, -X / 2, GAMMA, BIAS, outputs="y__s", epsilon=0.1),
    Case("SkipLayerNormalization", X, -X / 2, GAMMA, outputs="ymds"),
    Case("SkipSimplifiedLayerNormalization", X, -X / 2, GAMMA, BIAS, outputs="ymds", since=9),
    Case(
        "EmbedLayerNormalization", IDS, None, *TABLES[:2], None, GAMMA, BETA, outputs="ym", since=10
    ),
    Case(
        "EmbedLayerNormalization",
        IDS,
        SEGMENTS,
        *TABLES,
        GAMMA,
        BETA,
        PADDING,
        I32([[4, 2, 0]]),
        outputs="yms",
        fed=2,
    ),
    attention(since=7),
    attention(PADDING, since=9, mask_filter_value=-2.0),
    attention(I32([2, 3]), scale=0.2),
    attention(I32([2, 3, 0, 1])),
    attention(I32([2, 3, 1, 2, 5, 1, 2, 5])),
    heads(KEY, VALUE, None, I32([4, 2, 1, 3, 6, 1, 4, 6])),
    heads(KEY, VALUE, unidirectional=1),
    Case(
        "MultiHeadAttention", X[:, :1], KEY, VALUE, fed=3, since=11, num_heads=2, unidirectional=1
    ),
    Case(
        "MultiHeadAttention",
        X[:1],
        KEY[:1],
        VALUE[:1],
        None,
        I32([4, 2, 3, 1, 4]),
        fed=4,
        since=11,
        num_heads=2,
    ),
    attention(whole(I32, 2, 3, 3, low=0, high=2) | np.eye(3, dtype=I32), None, normal(1, 2, 3, 3)),
    attention(None, normal(2, 2, 2, 4, 4), outputs="yp", unidirectional=1),
    attention(I32([[1, 0, 1], [1, 1, 0]]), unidirectional=1),
    attention(qkv_hidden_sizes=[6, 6, 12]),
    heads(KEY, normal(2, 5, 12), normal(28), I32([[1, 1, 0, 1, 0]] * 2), normal(2, 1, 3, 5)),
    heads(normal(2, 2, 5, 4), normal(2, 2, 5, 4, seed=1), QKV_BIAS, scale=0.2),
    heads(
        -X,
        X * X,
        None,
        None,
        None,
        normal(2, 2, 4, 4),
        normal(2, 2, 4, 4, seed=1),
        outputs="ykv",
        unidirectional=1,
    ),
]


def quantized(dtype, *shape, scale=0.05, zero=9):
    return whole(dtype, *shape), F32(scale), dtype(zero)


def rounding(operator, *inputs, since=10, **attributes):
    """A result halfway between two levels may go to either."""
    return Case(operator, *inputs, since=since, atol=1, **attributes)


def quantized_cases(dtype):
    x, other, out = (
        quantized(dtype, 2, 4, 5, 6),
        quantized(dtype, 4, 1, 6, zero=3),
        (F32(0.11), dtype(7)),
    )
    unit = F32(1 / 256), dtype(np.iinfo(dtype).min)
    window = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1], "strides": [2, 1]}
    weights = whole(dtype, 3, 6, 2, 3), F32(0.004), dtype(0)
    left, right = (
        quantized(dtype, 6, 3),
        (whole(I8, 4, 6), floats(1, 2, 3, 4) / 100, np.zeros(4, I8)),
    )
    return [
        rounding("QLinearAdd", *x, *other, *out),
        rounding("QLinearAdd", *x, *other, out[0]),
        rounding("QLinearMul", *x, *other, *out),
        rounding("QLinearSigmoid", *x, *unit),
        rounding("QLinearLeakyRelu", *x, *out, alpha=0.3),
        rounding("QLinearSoftmax", *x, *unit, axis=-1, opset=13),
        rounding("QLinearWhere", normal(2, 4, 5, 6) > 0, *x, *other, *out),
        rounding("QLinearConcat", *out, *x, *quantized(dtype, 2, 1, 5, 6, scale=0.1), axis=1),
        *(rounding("QLinearGlobalAveragePool", *x, *out, channels_last=c) for c in (0, 1)),
        *(rounding("QLinearAveragePool", *x, *out, channels_last=c, **window) for c in (0, 1)),
        Case("NhwcMaxPool", x[0], since=10, ceil_mode=1, **window),
        rounding("QLinearConv", *x, *weights, *out, I32([90, -70, 0]), channels_last=1, **window),
        Case("QGemm", *left, *right, I32([9, -7, 0, 50]), since=10, transA=1, transB=1, alpha=0.5),
        rounding("QGemm", *quantized(dtype, 3, 4), *quantized(I8, 4, 2, scale=0.01), None, *out),
    ]


def conversions(dtype):
    scales, zeros = floats(0.001, 0.02, 0.3), np.array([5, 0, 9], dtype)
    return [
        Case("DequantizeLinear", *quantized(dtype, 2, 3), since=10),
        Case("DequantizeLinear", whole(dtype, 2, 3, 4), scales, zeros, axis=1),
        Case("QuantizeLinear", X * 40, F32(2**-10), dtype(3), since=11),
        Case("QuantizeLinear", X, 2.0 ** np.round(np.log2(scales)), zeros, since=11, axis=-2),
    ]


LEVELS_8, COLUMN_SCALES = whole(I8, 8, 24), np.abs(normal(24)) / 300
TABLES_8 = [whole(U8, rows, 8) for rows in (7, 5, 2)]
QUANTIZED_CASES = [
    *(case for dtype in (U8, I8) for case in quantized_cases(dtype)),
    *(case for dtype in (U8, I8, np.uint16, np.int16) for case in conversions(dtype)),
    Case(
        "MatMulIntegerToFloat",
        whole(U8, 2, 3, 8),
        LEVELS_8,
        F32(0.02),
        COLUMN_SCALES,
        U8(60),
        whole(I8, 24),
        QKV_BIAS,
        since=10,
    ),
    Case("DynamicQuantizeMatMul", X, LEVELS_8, COLUMN_SCALES, None, QKV_BIAS, since=11),
    Case(
        "QAttention",
        whole(U8, 2, 3, 8),
        LEVELS_8,
        QKV_BIAS,
        F32(0.02),
        COLUMN_SCALES,
        PADDING,
        U8(60),
        whole(I8, 24),
        since=10,
        num_heads=2,
    ),
    Case(
        "QAttention",
        whole(U8, 2, 3, 8),
        LEVELS_8,
        QKV_BIAS,
        F32(0.02),
        F32(0.003),
        since=10,
        num_heads=2,
    ),
    Case(
        "QEmbedLayerNormalization",
        IDS,
        SEGMENTS,
        *TABLES_8,
        whole(U8, 8),
        whole(U8, 8)[::-1],
        PADDING,
        *floats(1, 2, 3, 4, 5) / 100,
        *U8([1, 20, 30, 40, 50]),
        outputs="ym",
        since=10,
    ),
    # onnxruntime also rounds the input and the state to 8 bits.
    Case(
        "DynamicQuantizeLSTM",
        X,
        LEVELS_8[None],
        whole(I8, 1, 6, 24),
        *[None] * 5,
        COLUMN_SCALES[None],
        np.zeros((1, 24), I8),
        COLUMN_SCALES[None, ::-1],
        np.zeros((1, 24), I8),
        outputs="yhc",
        atol=0.01,
        hidden_size=6,
    ),
]
# Around each change to an operator that the translations use.
OPSETS = [7, 9, 10, 11, 13, 17, 18, 20, 23]


@pytest.mark.parametrize("case", FLOAT_CASES + QUANTIZED_CASES, ids=lambda case: case.operator)
def test_operator(case, tmp_path):
    expected = run_onnxruntime(case.model(16), case.feeds)
    for opset in OPSETS:
        if opset >= case.since:
            print("opset", opset)  # pytest shows it beside a failure.
            check_translated(case.model(opset), case.feeds, expected, tmp_path, atol=case.atol)


@pytest.mark.parametrize("case", FLOAT_CASES, ids=lambda case: case.operator)
def test_operator_with_free_dimensions(case, tmp_path):
    model = case.model(16)
    for value in model.graph.input:
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim[:-1]):
            dimension.dim_param = f"{value.name}_{axis}"
    check_translated(model, case.feeds, run_onnxruntime(model, case.feeds), tmp_path, atol=2e-5)


def test_sizes_and_ranks_that_only_a_run_tells(tmp_path):
    for case in heads(KEY, VALUE), Case("FusedMatMul", X, normal(3, 5), transA=1):
        model = case.model(16)
        model.graph.input[0].type.tensor_type.ClearField("shape")
        for level in LEVELS:
            (y,) = load(model, level).run(None, case.feeds)
            np.testing.assert_allclose(y, *run_onnxruntime(model, case.feeds), atol=1e-5)


def test_float16_is_normalized_in_float32(tmp_path):
    case = Case("LayerNormalization", np.float16(X * 1000), np.float16(GAMMA))
    expected = run_onnxruntime(case.model(17), case.feeds)
    check_translated(case.model(13), case.feeds, expected, tmp_path, rtol=2**-9)


@pytest.mark.parametrize(
    ("case", "fusion"),
    [
        (conv("Relu"), "FusedConv"),
        (Case("Gelu", X), "Gelu"),
        (Case("FastGelu", X), "GeluTanh"),
        (Case("QuickGelu", X, alpha=1.0), "Silu"),
        (Case("LayerNormalization", X, GAMMA, BETA), "LayerNorm"),
        (Case("SimplifiedLayerNormalization", X, GAMMA), "RmsNorm"),
        (attention(PADDING, unidirectional=1), "Attention"),
    ],
)
def test_the_translation_is_fused_again(case, fusion, tmp_path):
    model = case.model(13)
    portable = check_translated(model, case.feeds, run_onnxruntime(model, case.feeds), tmp_path)
    assert fusion in operators_of(portable)


def test_a_profile_names_the_node_of_the_file(tmp_path):
    case = conv("Relu")
    for level in LEVELS:
        options = pellucid.SessionOptions(graph_optimization_level=level, enable_profiling=True)
        options.profile_file_prefix = str(tmp_path / "trace")
        session = pellucid.InferenceSession(case.model(13), options)
        session.run(None, case.feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
        steps = [e for e in events if e["cat"] == "Node" and e["args"].get("domain") == MICROSOFT]
        assert {(e["name"], e["args"]["op_name"]) for e in steps} == {
            ("mine_kernel_time", "FusedConv")
        }


def test_the_body_of_a_scan_is_translated_with_what_is_known_of_its_inputs(tmp_path):
    nodes = """y = Scan<num_scan_inputs = 1, body = b (float[3,8] row) => (float[8,8] u) {
        u = com.microsoft.FusedMatMul<transA = 1>(row, row) }>(x)"""
    model = foreign_model(nodes, {"x": X}, opset=11)
    check_translated(model, {"x": X}, [X.transpose(0, 2, 1) @ X], tmp_path)


def test_subgraphs_and_functions_are_translated(tmp_path):
    feeds = {"x": X, "c": np.array(True)}
    nodes = """t = local.Twice(x)
        y = If<then_branch = a () => (float[2,3,8] u) { u = com.microsoft.BiasGelu(t, bias) },
               else_branch = b () => (float[2,3,8] v) { v = com.microsoft.QuickGelu(t) }>(c)"""
    model = foreign_model(nodes, feeds, {"bias": BIAS})
    body = [helper.make_node("FastGelu", [a], [b], domain=MICROSOFT) for a, b in ("pq", "qr")]
    model.functions.append(
        helper.make_function("local", "Twice", "p", "r", body, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    check_translated(model, feeds, run_onnxruntime(model, feeds), tmp_path)


@pytest.mark.parametrize(
    ("case", "opset", "cause"),
    [
        (gemm("ScaledTanh"), 17, "the activation 'ScaledTanh' has no translation"),
        (attention(do_rotary=1), 17, "'do_rotary' has no translation"),
        (attention(window=3), 17, "the attribute 'window' has no translation"),
        (attention(np.ones((2, 1, 3, 3), I32)), 17, "a mask of rank 4"),
        (attention(unidirectional=1), 10, "needs Range of opset 11, but the model has opset 10"),
        (heads(), 17, "a packed query, key or value"),
        (heads(KEY, VALUE, outputs="y__q"), 17, "the output 'qk'"),
        (Case("Gelu", X), 8, "needs Erf of opset 9"),
        (Case("Gelu", X, BIAS), 17, "the form with 2 inputs"),
        (Case("LayerNormalization", X, GAMMA, stash_type=11), 13, "'stash_type'"),
        (
            rounding("QLinearSoftmax", *quantized(U8, 2, 3, 4), F32(1), U8(0), axis=1, opset=11),
            13,
            "'opset'",
        ),
    ],
)
def test_a_form_without_a_translation_is_refused_by_name(case, opset, cause):
    named = rf"node 'mine' \({case.operator}\): .*{re.escape(cause)}"
    with pytest.raises(errors.NotImplemented, match=named):
        load(case.model(opset))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("BiasGelu", X, None), "input 1 is missing"),
        (Case("BiasGelu", X, normal(5)), "broadcast"),
        (Case("Attention", X, QKV, num_heads=0), "'num_heads' must be positive"),
        (attention(qkv_hidden_sizes=[8, 8, 9]), "24 columns do not split"),
        (Case("FusedConv", IMAGE, FILTER, activation="Clip"), "the required attribute 'min'"),
    ],
)
def test_an_invalid_node_is_named(case, cause):
    with pytest.raises(errors.InvalidGraph, match=rf"node 'mine' .*{re.escape(cause)}"):
        load(case.model(17))


@pytest.mark.parametrize("length", [1, 3, 6, 7, 10])
def test_a_list_of_another_length_is_no_mask(length):
    case = heads(KEY, VALUE, None, np.ones(length, I32))
    with pytest.raises((errors.InvalidGraph, errors.RuntimeException), match="node 'mine'"):
        load(case.model(17)).run(None, case.feeds)


def test_the_domain_need_not_be_imported(tmp_path):
    feeds = {"x": X}
    model = make_model("y = com.microsoft.Gelu(x)", feeds)
    check_translated(model, feeds, run_onnxruntime(model, feeds), tmp_path)


def test_an_operator_without_a_translation_stays(tmp_path):
    model = foreign_model("t = com.microsoft.Gelu(x)  y = com.microsoft.Irfft(t)", {"x": X})
    with pytest.raises(errors.NotImplemented, match=r"com.microsoft.Irfft \(1 node\)$"):
        load(model)
    pellucid.optimize_model(model, tmp_path / "saved.onnx")
    assert MICROSOFT.encode() in (tmp_path / "saved.onnx").read_bytes()

    model = foreign_model("t = com.microsoft.Irfft(x)  y = com.microsoft.Gelu(t)", {"x": X})
    with pytest.raises(errors.NotImplemented, match=r"after the unsupported node .* \(Irfft\)"):
        load(model)


@pytest.mark.parametrize("opset", [12, 17, 21])
@pytest.mark.parametrize(("kind", "least"), [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)])
def test_weights_of_four_bits_run_in_any_opset(kind, least, opset, tmp_path):
    levels, zeros = np.arange(least, least + 16).reshape(2, 8), np.array([[3], [7]])
    scales = floats(0.5, 0.25)
    nodes = [
        helper.make_node("DequantizeLinear", ["q", "s", "z"], ["w"], domain=MICROSOFT, axis=0),
        helper.make_node("Add", ["x", "w"], ["y"]),
    ]
    feeds = {"x": normal(2, 8)}
    model = foreign_model(nodes, feeds, {"s": scales}, opset=opset)
    model.graph.initializer.append(helper.make_tensor("q", kind, [2, 8], levels.ravel()))
    model.graph.initializer.append(helper.make_tensor("z", kind, [2], zeros.ravel()))
    expected = feeds["x"] + F32(levels - zeros) * scales[:, None]
    check_translated(model, feeds, [expected], tmp_path)
