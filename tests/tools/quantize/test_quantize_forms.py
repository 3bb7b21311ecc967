"""What `quantize` writes. Pins fix the forms, so that nothing here depends on a timing."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import pellucid
from quantize_models import (
    build,
    convolutional,
    error_between,
    images,
    normal,
    one_thread,
    outputs_of,
    rows,
    sentences,
    transformer,
    weights,
)

# The operator that each form brings, and an error that it keeps to on these networks.
FORMS = {
    "weights8": ("MatMulNBits", 0.015),
    "int8": ("QuantizeLinear", 0.04),
    "dynamic-int8": ("DynamicQuantizeLinear", 0.04),
    "int8-w7": ("QuantizeLinear", 0.05),
    "dynamic-int8-w7": ("DynamicQuantizeLinear", 0.05),
    "weights4": ("MatMulNBits", 0.2),
}


@pytest.fixture
def pinned(tmp_path):
    """Quantizes, checks the file in both engines on new samples, and gives it with the report."""

    def run(model, samples, pins, budget):
        path = tmp_path / "out.onnx"
        data, unseen = samples[:-3], samples[-3:]
        pins = pins if isinstance(pins, dict) else {"*": pins}
        report = pellucid.quantize(
            model, path, data=data, max_error=budget, pins=pins, forms=[], sess_options=one_thread()
        )
        onnx.checker.check_model(path, full_check=True)
        for engine in (pellucid, onnxruntime):
            assert 0 < error_between(model, path, unseen, engine) < budget
        return onnx.load(path), report

    return run


def operators(model):
    return Counter(node.op_type for node in model.graph.node)


def quantized_values(model):
    return {node.input[0] for node in model.graph.node if node.op_type == "QuantizeLinear"}


def constants(model):
    return {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}


def reasons(report):
    return {node["name"]: node["reason"] for node in report.nodes if "reason" in node}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("make", "sample"), [(convolutional, images), (transformer, sentences)])
def test_each_form_runs_in_both_engines(pinned, make, sample, form):
    operator, budget = FORMS[form]
    original = make()
    model, report = pinned(original, sample(15), form, budget)
    assert operators(model)[operator] > 0
    assert not model.functions
    assert list(model.graph.input) == list(original.graph.input)
    assert list(model.graph.output) == list(original.graph.output)
    assert report.to_dict()["bytes_after"] == model.ByteSize()


def test_fast_is_a_note_that_equals_the_sessions_setting(tmp_path):
    options = one_thread()
    options.add_session_config_entry("pellucid.precision", "fast")
    for model, samples in ((convolutional(), images(1)), (transformer(), sentences(1))):
        path = tmp_path / "out.onnx"
        pellucid.quantize(model, path, max_error=0.01, data=samples, pins={"*": "fast"})
        for node in onnx.load(path).graph.node:
            notes = {each.key: each.value for each in node.metadata_props}
            multiplies = node.op_type in ("Conv", "Gemm", "MatMul")
            assert notes.get("pellucid.precision") == ("fast" if multiplies else None)
        (expected,) = pellucid.InferenceSession(model, options).run(None, samples[0])
        np.testing.assert_array_equal(outputs_of(path, samples)[0], expected.ravel())
        assert error_between(model, path, samples, onnxruntime) < 1e-5


def test_a_region_passes_bytes_and_ends_in_floats(pinned):
    model, _ = pinned(convolutional(), images(15), "int8", 0.04)
    # The optimizer has moved the pooling before `last`, which now gives `mean`.
    inside = {"s", "p", "silu", "e", "r", "side", "both", "mean_GlobalAveragePool", "mean", "flat"}
    assert quantized_values(model) == {"x"} | inside
    scales = constants(model)
    assert scales["s_scale"] == scales["p_scale"]
    assert scales["r_scale"] == scales["side_scale"] == scales["both_scale"]


def test_a_float_layer_reads_unrounded_values(pinned):
    model, report = pinned(convolutional(), images(15), {"*": "int8", "side": "float32"}, 0.04)
    nodes = {node.name: node for node in model.graph.node}
    assert list(nodes["side"].input) == ["p", "side_w"]
    assert quantized_values(model).isdisjoint({"s", "r", "side"})
    assert reasons(report) == {"side": "it is pinned"}


@pytest.mark.parametrize("form", ["int8", "dynamic-int8", "int8-w7", "dynamic-int8-w7"])
def test_no_pair_of_signed_weights_can_saturate_16_bits(pinned, form):
    model, _ = pinned(convolutional(), images(15), form, 0.05)
    levels = [value for name, value in constants(model).items() if name.endswith("_w_quantized")]
    assert len(levels) == 7
    for each in levels:
        if form.endswith("w7"):
            assert (each.dtype, np.abs(each).max()) == (np.int8, 64)
        else:
            assert (each.dtype, np.abs(each.astype(int) - 128).max()) == (np.uint8, 127)


def test_rounding_keeps_the_mean_of_each_channel(pinned):
    original = build(
        "(float[n, 256] x) => (float[n, 64] y)", "y = MatMul(x, w)", {"w": (w := weights(256, 64))}
    )
    samples = [{"x": feeds["x"] + 3} for feeds in rows(15, 256)]
    model, _ = pinned(original, samples, "int8-w7", 0.03)
    stored = constants(model)
    scale = stored["w_scale"]
    shift = (stored["w_quantized"] * scale - w).sum(0)
    plain_shift = (np.rint(w / scale) * scale - w).sum(0)
    assert np.linalg.norm(shift) < np.linalg.norm(plain_shift) / 4


@pytest.mark.parametrize("form", ["int8", "dynamic-int8"])
def test_an_outlying_channel_moves_into_the_weights(pinned, form):
    w, v = weights(64, 64), weights(64, 64, seed=1)
    w[5] /= 100
    v[5] /= 100
    original = build(
        "(float[n, 64] x) => (float[n, 64] y, float[n, 64] z)",
        "y = MatMul(x, w)  z = MatMul(x, v)",
        {"w": w, "v": v},
    )
    samples = rows(30, 64)
    for feeds in samples:
        feeds["x"][:, 5] *= 100
    model, _ = pinned(original, samples, form, 0.04)  # One scale alone would err by 0.5.
    assert constants(model)["x_smoothing"].argmin() == 5
    assert [node.input[0] for node in model.graph.node].count("x") == 1
    assert "x_smoothing" not in constants(pinned(original, rows(30, 64), form, 0.04)[0])


def test_a_dead_channel_keeps_its_bias(pinned):
    filters = weights(8, 3, 3, 3)
    filters[0], filters[1] = 0, 1e-12 * filters[1]
    original = build(
        "(float[n, 3, h, w] x) => (float[n, 8, a, b] y)",
        "y = Conv(x, f, bias)",
        {"f": filters, "bias": np.full(8, 5, np.float32)},
    )
    model, _ = pinned(original, images(9), "int8", 0.01)
    for engine in (pellucid, onnxruntime):
        result = outputs_of(model, images(1), engine)[0].reshape(2, 8, -1)
        np.testing.assert_allclose(result[:, :2], 5, rtol=1e-6)


@pytest.mark.parametrize("form", ["int8", "dynamic-int8", "weights8"])
def test_shared_weights_stay_shared(pinned, form):
    original = build(
        "(float[n, 64] x) => (float[n, 64] y)",
        "a = MatMul(x, w)  b = Tanh(a)  c = MatMul(b, w)  d = Tanh(c)  y = Gemm<transB = 1>(d, w)",
        {"w": weights(64, 64)},
    )
    model, _ = pinned(original, rows(9, 64), form, 0.05)
    assert [x.dtype for x in constants(model).values() if x.size == 64 * 64] == [np.uint8] * 2


def test_float16_weights_are_quantized(pinned):
    original = build(
        "(float16[n, 256] x) => (float16[n, 256] y)",
        "a = MatMul(x, w)  y = Relu(a)",
        {"w": weights(256, 256).astype(np.float16)},
    )
    samples = [{"x": feeds["x"].astype(np.float16)} for feeds in rows(9, 256)]
    model, _ = pinned(original, samples, "int8", 0.03)
    assert model.ByteSize() < 0.55 * original.ByteSize()


OLD_NODES = {
    "clip": (9, "y = Clip<min = -1.5, max = 1.0>(a)"),
    "pad": (9, "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 1], value = 2.0>(a)"),
    "slice": (9, "y = Slice<starts = [1], ends = [7], axes = [1]>(a)"),
    "split": (12, "y, z = Split<axis = 1, split = [6, 2]>(a)"),
    "sum": (12, "y = ReduceSum<axes = [2]>(a)"),
    "squeeze": (12, "u = Unsqueeze<axes = [0, 2]>(a)  v = Neg(u)  y = Squeeze<axes = [0, 2]>(v)"),
    "softmax": (11, "y = Softmax(a)"),
    "last_softmax": (11, "y = LogSoftmax<axis = 3>(a)"),
    "top_k": (9, "y, i = TopK<k = 3, axis = 1>(a)"),
    "upsample_7": (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(a)"),
    "upsample_9": (9, 'y = Upsample<mode = "linear">(a, scales)'),
    "resize_10": (10, "y = Resize(a, scales)"),
}


def old_model(opset, nodes):
    model = build(
        "(float[n, 3, h, w] x) => (float[p, q, r, s] y)",
        f"a = Conv(x, f)  {nodes}",
        {"f": weights(8, 3, 3, 3), "scales": np.array([1, 1, 2, 2], np.float32)},
        opset,
        ir_version=3,
    )
    for each in model.graph.initializer:
        model.graph.input.append(onnx.helper.make_tensor_value_info(each.name, 1, each.dims))
    return model


@pytest.mark.parametrize("name", OLD_NODES)
def test_an_old_opset_is_raised(pinned, name):
    model, report = pinned(old_model(*OLD_NODES[name]), images(9), "int8", 0.05)
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 13)]
    assert [each.name for each in model.graph.input] == ["x"]
    (unquantized,) = (each for each in report.to_dict()["trials"] if "float32" in each["forms"])
    assert unquantized["error"] < 1e-6


def test_an_opset_that_cannot_be_raised_leaves_the_float_forms():
    model = old_model(6, "y = Relu(a)")
    report = pellucid.quantize(model, data=images(2), max_error=0.1)
    assert reasons(report) == {"a": "node 'a' (Conv) cannot be brought from opset 6 to 13"}


def test_each_obstacle_is_named(pinned):
    w = weights(32, 32)
    original = build(
        "(float[n, 32] x, float[32, 32] given) => (float[n, 32] y)",
        """plain = MatMul(x, w)  scaled = Gemm<alpha = 2.0>(plain, w)
           overridable = MatMul(scaled, given)
           t = Transpose(overridable)  computed = MatMul(t, x)  u = MatMul(overridable, w)
           total = ReduceSum(computed)  never = IsNaN(total)  floats = DequantizeLinear(bytes, step)
           done = MatMul(u, floats)
           y = If(never) <then_branch = a () => (float[n, 32] r) { r = Neg(done) },
                          else_branch = b () => (float[n, 32] s) { s = MatMul(done, w) }>""",
        {"w": w, "given": w, "bytes": (200 * w).astype(np.int8), "step": np.float32(0.005)},
    )
    _, report = pinned(original, rows(9, 32), "int8", 0.06)
    assert reasons(report) == {
        "scaled": "it has transA, alpha or beta",
        "overridable": "a run may override its weights; remove them from the graph's inputs",
        "computed": "its second factor is no constant",
        "done": "it is quantized already",
        "y": "its products are inside a subgraph",
    }


def test_quantizing_a_quantized_model_changes_no_weight(pinned):
    once, _ = pinned(transformer(), sentences(15), "dynamic-int8", 0.04)
    report = pellucid.quantize(once, data=sentences(3), max_error=0.5)
    assert {node["form"] for node in report.nodes} <= {"float32", "fast"}


def test_values_that_are_not_finite_do_not_spoil_a_range(tmp_path):
    original = build(
        "(float[n, 32] x) => (float[n, 32] y)", "y = MatMul(x, w)", {"w": weights(32, 32)}
    )
    samples = rows(6, 32)
    samples[0]["x"][0, :2] = np.nan, np.inf
    path = tmp_path / "out.onnx"
    pellucid.quantize(original, path, data=samples, max_error=0.03, pins={"y": "int8"})
    assert error_between(original, path, [{"x": normal(8, 32)}]) < 0.03


def test_external_data_is_read_and_never_replaced(tmp_path):
    source = tmp_path / "model.onnx"
    onnx.save(transformer(), source, save_as_external_data=True, location="weights.bin")
    arguments = {"data": sentences(6), "max_error": 0.05, "pins": {"up": "int8"}, "forms": []}
    with pytest.raises(pellucid.errors.InvalidArgument, match="the original model would be lost"):
        pellucid.quantize(source, tmp_path / "weights.bin", **arguments)
    (tmp_path / "elsewhere").mkdir()
    pellucid.quantize(source, tmp_path / "elsewhere/out.onnx", **arguments)
    assert 0 < error_between(source, tmp_path / "elsewhere/out.onnx", sentences(2)) < 0.05


@pytest.mark.parametrize(
    "attributes", ["ceil_mode = 1, count_include_pad = 1", "dilations = [1, 1]"]
)
def test_means_that_onnxruntime_cannot_take_in_int8(pinned, attributes):
    pool = f"AveragePool<kernel_shape = [2, 2], strides = [2, 2], {attributes}>"
    original = build(
        "(float[1, 8, 7, 7] x) => (float[1, 8, a, b] y)",
        f"c = Conv(x, w)  r = Relu(c)  p = {pool}(r)  y = Conv(p, w)",
        {"w": weights(8, 8, 1, 1)},
        opset=19,
    )
    pinned(original, [{"x": normal(1, 8, 7, 7, seed=i)} for i in range(30)], "int8", 0.03)


def test_pins_and_notes(tmp_path):
    original = build(
        "(float[n, 256] x) => (float[n, 256] y)",
        "a = MatMul(x, w)  b = Tanh(a)  y = MatMul(b, v)",
        {"w": weights(256, 256), "v": weights(256, 256, seed=1)},
    )
    for node, note in zip(original.graph.node[::2], ("full", "fast"), strict=True):
        node.metadata_props.add(key="pellucid.precision", value=note)
    path = tmp_path / "out.onnx"
    for form, notes in [("float32", ["full"]), ("fast", ["full", "fast"]), ("int8", ["full"])]:
        report = pellucid.quantize(
            original, path, data=rows(9, 256), max_error=0.1, pins={"*": form}
        )
        assert [node["form"] for node in report.nodes] == ["float32", form]
        entries = [entry for node in onnx.load(path).graph.node for entry in node.metadata_props]
        assert [each.value for each in entries if each.key == "pellucid.precision"] == notes
