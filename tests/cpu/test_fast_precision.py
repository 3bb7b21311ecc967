"""What `pellucid.precision` = "fast" promises of whole sessions."""

import json
import pickle
import platform
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import pellucid
from model_checks import make_model, normal, run_onnxruntime

PADS = "pads = [1, 1, 1, 1]"
# Arm has float16 in the place of int16, from the processors with a dot product on.
NARROW = "float16" if platform.machine() == "aarch64" else "int16"


def weights(*shape):
    return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)


def conv(attributes, x, *w):
    return f"y = Conv<{attributes}>(x, w, b)", x, {"w": weights(*w), "b": normal(w[0])}


# By a pattern for the kernel's name: the nodes, the input's shape and the constants.
CASES = {
    "gemm": (
        "p = MatMul(x, w)  q = Add(p, b)  y = Tanh(q)",
        (3, 2, 9, 600),
        {"w": weights(200, 600).T.copy(), "b": normal(200)},
    ),
    "conv_pointwise": conv("strides = [2, 2]", (3, 128, 12, 12), 128, 128, 1, 1),
    "conv_direct": conv("dilations = [2, 2]", (3, 48, 14, 14), 128, 48, 3, 3),
    "conv_direct planes": conv("strides = [2, 2]", (3, 3, 40, 40), 128, 3, 7, 7),
    "conv_winograd_f4": conv(PADS, (3, 128, 28, 28), 128, 128, 3, 3),
    "conv_winograd_f[24] small": conv(PADS, (3, 200, 10, 10), 200, 200, 3, 3),
    "conv_transpose": (
        "y = ConvTranspose<strides = [2, 2]>(x, w)",
        (3, 128, 9, 9),
        {"w": weights(128, 128, 3, 3)},
    ),
    "conv_gated": (
        "g = Mul(x, gate)  y = Conv(g, w)",
        (3, 128, 12, 12),
        {"gate": normal(3, 128, 1, 1), "w": weights(128, 128, 1, 1)},
    ),
    "conv_depth_first": (
        f"e = Conv(x, w)  r = Relu(e)  d = Conv<{PADS}, group = 384>(r, f)  y = Conv(d, p)",
        (3, 96, 48, 48),
        {"w": weights(384, 96, 1, 1), "f": weights(384, 1, 3, 3), "p": weights(96, 384, 1, 1)},
    ),
    "attention": (
        "s = MatMul(x, k)  p = Softmax(s)  y = MatMul(p, v)",
        (3, 2, 198, 64),
        {"k": normal(1, 2, 64, 218) / 8, "v": normal(1, 2, 218, 64)},
    ),
}


def load(model, precision="fast", threads=1, folder=None):
    options = pellucid.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("pellucid.precision", precision)
    if folder:
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / "trace")
    return pellucid.InferenceSession(model.SerializeToString(), options)


def steps_of(model, x, folder, precision="fast"):
    """The kernel and the arithmetic of each step."""
    session = load(model, precision, folder=folder)
    session.run(None, {"x": x})
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [event["args"] for event in events if event["cat"] == "Node"]
    return [(step["kernel"], step.get("precision", "float32")) for step in steps]


def run(model, x, **options):
    return load(model, **options).run(None, {"x": x})[0]


def error_of(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def case(name):
    nodes, shape, constants = CASES[name]
    x = normal(*shape)
    return make_model(nodes, {"x": x}, constants), x


@pytest.mark.parametrize("name", CASES)
def test_it_has_the_accuracy_of_float16_on_any_number_of_threads(name, tmp_path):
    model, x = case(name)
    steps = steps_of(model, x, tmp_path)
    assert any(re.fullmatch(name.split()[0], kernel) and how == NARROW for kernel, how in steps)
    y = run(model, x)
    assert 0 < error_of(y, run(model, x, precision="full")) < 1e-3
    for threads in (3, 64):
        np.testing.assert_array_equal(run(model, x, threads=threads), y)


@pytest.mark.parametrize("name", [name for name in CASES if name != "conv_gated"])
def test_an_item_does_not_depend_on_its_batch(name):
    model, x = case(name)
    x[0] *= 1e6
    x[2, 0] = np.nan
    nodes, _, constants = CASES[name]
    alone = run(make_model(nodes, {"x": x[1:2]}, constants), x[1:2])
    np.testing.assert_array_equal(run(model, x)[1:2], alone)


@pytest.mark.parametrize("name", CASES)
def test_an_outlier_stays_within_its_row_or_window(name):
    model, x = case(name)
    fast, place = load(model), (1, 1, 4, 4)
    x[place] = np.nan
    expected = run(model, x, precision="full")
    apart = ~np.isnan(expected)
    for outlier in (np.nan, np.inf, -np.inf, -9999, 1e9, 3e38):
        x[place] = outlier
        (y,) = fast.run(None, {"x": x})
        assert np.abs(y - expected)[apart].max() < 3e-3 * np.abs(expected[apart]).max()
        assert not np.isnan(outlier) or np.isnan(y[~apart]).all()


@pytest.mark.parametrize("outlier", [np.nan, np.inf, 1e9])
def test_a_later_token_does_not_disturb_causal_attention(outlier):
    x = normal(1, 2, 228, 64)
    model = make_model("y = Attention<is_causal = 1>(x, x, x)", {"x": x}, opset=23)
    expected = run(model, x, precision="full")[:, :, :70]
    x[:, :, 70] = outlier
    assert error_of(run(model, x)[:, :, :70], expected) < 1e-3


@pytest.mark.parametrize(
    "w",
    [
        np.eye(256, dtype=np.float32)[::-1],
        np.where(normal(256, 256) > 3.5, np.inf, normal(256, 256)).astype(np.float32),
        normal(256, 256) * np.float32(1e-30),
        normal(8, 16),
    ],
    ids=["a selection", "not finite", "tiny", "no gain"],
)
def test_weights_that_stay_float32(w, tmp_path):
    x = normal(5, len(w))
    model = make_model("y = MatMul(x, w)", {"x": x}, {"w": w})
    assert steps_of(model, x, tmp_path) == [("gemm", "float32")]
    np.testing.assert_array_equal(run(model, x), run(model, x, precision="full"))


@pytest.mark.parametrize("constant", ["w", None])
def test_a_second_factor_that_changes_stays_float32(constant, tmp_path):
    x = normal(256, 256)
    nodes = f"y = MatMul({constant or 'x'}, x)"
    model = make_model(nodes, {"x": x}, {constant: normal(256, 256)} if constant else {})
    assert steps_of(model, x, tmp_path) == [("gemm", "float32")]


def attention_error(change, columns=slice(None)):
    feeds = {name: normal(1, 2, 256, 64) for name in "qkv"}
    change(**feeds)
    model = make_model("y = Attention(q, k, v)", feeds, opset=23)
    fast, full = (load(model, precision).run(None, feeds)[0] for precision in ("fast", "full"))
    return error_of(fast[..., columns], full[..., columns])


@pytest.mark.parametrize("outlier", [1e2, 1e3, 1e6, 1e9])
def test_an_outlying_value_leaves_the_other_channels_their_digits(outlier):
    def change(v, **_):
        v[:, :, 5, 0] = outlier

    assert attention_error(change, slice(1, None)) < 1e-3


@pytest.mark.parametrize("offset", [30, 1000])
def test_keys_with_a_large_channel(offset):
    def change(q, k, **_):
        k[..., 0] += offset
        q[..., 0] /= offset

    assert attention_error(change) < 1.5e-3


def test_a_residual_is_added_alike_in_a_batch_of_one():
    feeds, constants = {"x": normal(3, 256), "r": normal(3, 256)}, {"w": weights(256, 256)}
    first = {name: value[:1] for name, value in feeds.items()}
    y, alone = (
        load(make_model("y = Gemm(x, w, r)", each, constants)).run(None, each)[0]
        for each in (feeds, first)
    )
    np.testing.assert_array_equal(y[:1], alone)


@pytest.mark.parametrize("note", ["full", "a later kind"])
def test_a_note_is_not_lost_to_a_twin_without_one(note, tmp_path):
    x = normal(8, 256)
    nodes = "p = MatMul(x, w)  q = MatMul(x, w)  y = Max(p, q)"
    model = make_model(nodes, {"x": x}, {"w": weights(256, 256)})
    model.graph.node[1].metadata_props.add(key="pellucid.precision", value=note)
    assert steps_of(model, x, tmp_path)[:2] == [("gemm", NARROW), ("gemm", "float32")]


@pytest.mark.parametrize("product", [0, 2])
def test_either_product_keeps_attention_in_float32(product, tmp_path):
    model, x = case("attention")
    model.graph.node[product].metadata_props.add(key="pellucid.precision", value="full")
    assert ("attention", "float32") in steps_of(model, x, tmp_path)


def test_float16_weights_are_rounded_too(tmp_path):
    x, w = normal(20, 256), normal(256, 256).astype(np.float16)
    model = make_model("f = Cast<to = 1>(w)  y = MatMul(x, f)", {"x": x}, {"w": w})
    assert steps_of(model, x, tmp_path) == [("gemm", NARROW)]
    assert error_of(run(model, x), x @ w.astype(np.float32)) < 1e-3


def noted(*notes):
    """Equal layers, which differ only in their notes."""
    x = normal(8, 256)
    nodes = """p = MatMul(x, w)  a = Relu(p)  q = MatMul(a, w)  b = Relu(q)
        r = MatMul(b, w)  y = Relu(r)"""
    model = make_model(nodes, {"x": x}, {"w": weights(256, 256)})
    for node, note in zip(model.graph.node[::2], notes, strict=True):
        if note:
            node.metadata_props.add(key="pellucid.precision", value=note)
    return model, x


def test_a_note_on_a_node_goes_before_the_session(tmp_path):
    model, x = noted("full", "fast", None)
    for precision, last in [("full", "float32"), ("fast", NARROW)]:
        steps = steps_of(model, x, tmp_path, precision)
        assert [how for _, how in steps] == ["float32", NARROW, last]
    assert error_of(run(model, x, precision="full"), run_onnxruntime(model, {"x": x})[0]) < 1e-3


def test_notes_outlast_optimizing_and_pickling(tmp_path):
    model, x = noted(None, "fast", "a later kind")
    options = pellucid.SessionOptions()
    options.optimized_model_filepath = tmp_path / "saved.onnx"
    session = pellucid.InferenceSession(model.SerializeToString(), options)
    saved = onnx.load(tmp_path / "saved.onnx")
    steps = steps_of(saved, x, tmp_path, "full")
    assert [how for _, how in steps] == ["float32", NARROW, "float32"]
    for each in (session, load(model)):
        copy = pickle.loads(pickle.dumps(each))
        np.testing.assert_array_equal(copy.run(None, {"x": x}), each.run(None, {"x": x}))


def test_an_unknown_precision_is_refused():
    with pytest.raises(ValueError, match=r'pellucid\.precision is "full" or "fast", not .half.'):
        load(case("gemm")[0], "half")
