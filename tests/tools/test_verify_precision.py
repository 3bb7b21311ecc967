"""`pellucid verify` on models of lower precision, and on the user's own samples."""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization

from model_checks import make_model

MISMATCH = 9
LAYERS = """
    a = MatMul(x, w0)  b = Relu(a)
    c = MatMul(b, w1)  d = Relu(c)
    e = MatMul(d, w2)  f = Relu(e)
    y = MatMul(f, w3)"""


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def save_layers(path, damaged=None):
    weights = {f"w{i}": random(128, 128, seed=i) / 8 for i in range(4)}
    if damaged is not None:
        weights[f"w{damaged}"] += random(128, 128, seed=9) / 80
    model = make_model(LAYERS, {"x": random(4, 128)}, weights)
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    for value in (*model.graph.input, *model.graph.output):
        onnx_type = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, ["n", 128])
        value.type.CopyFrom(onnx_type)
    onnx.save(model, path)


def rename_values(path):
    model = onnx.load(path)
    names = {}
    graph = model.graph
    for item in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        item.name = names.setdefault(item.name, f"t{len(names)}")
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.setdefault(name, f"t{len(names)}") for name in values]
    onnx.save(model, path)


def quantize(samples, path, **options):
    class Reader(quantization.CalibrationDataReader):
        feeds = iter(samples)

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static("float.onnx", path, Reader(), **options)


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_layers("float.onnx")
    Path("data").mkdir()
    feeds = [{"x": random(rows, 128)} for rows in (20, 3, 40)]
    for index, feed in enumerate(feeds):
        np.savez(f"data/{index}.npz", **feed)
    return feeds


@pytest.fixture
def verify(pellucid_program):
    def verify(line, status=0):
        command = [pellucid_program, "verify", *shlex.split(line)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert result.returncode == status, (result.stdout, result.stderr)
        if status not in (0, MISMATCH):
            return result.stderr
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return verify


def test_the_figures_are_those_of_all_samples(verify, samples):
    save_layers("other.onnx", damaged=1)
    a, b = (
        np.concatenate([onnxruntime.InferenceSession(path).run(None, each)[0] for each in samples])
        for path in ("float.onnx", "other.onnx")
    )
    report = verify("float.onnx other.onnx --data data --json", MISMATCH)
    (output,) = report["outputs"]
    norm = np.linalg.norm
    assert report["samples"] == 3
    assert output["norm_error"] == pytest.approx(norm(a - b) / norm(a), 1e-4)
    assert output["cosine"] == pytest.approx(np.vdot(a, b) / norm(a) / norm(b), 1e-5)
    assert 0.5 < output["top1"] == np.mean(a.argmax(1) == b.argmax(1)) < 1


def test_a_budget_decides_by_the_norm(verify):
    save_layers("other.onnx", damaged=1)
    line = "float.onnx other.onnx --data data --max-error "
    assert "is within the 0.2 allowed" in verify(line + "0.2")
    assert "is beyond the 0.02 allowed" in verify(line + "0.02", MISMATCH)


@pytest.mark.parametrize("renamed", [False, True])
def test_growth_points_to_the_damaged_layer(verify, renamed):
    save_layers("other.onnx", damaged=1)
    if renamed:
        rename_values("other.onnx")
    growth = verify("float.onnx other.onnx --data data --json", MISMATCH)["growth"]
    assert [point["node"] for point in growth] == ["make_a", "make_c", "make_e", "make_y"]
    assert growth[0]["paired_by"] == ("contents" if renamed else "name")
    assert growth[0]["norm_error"] == growth[1]["before"] == 0
    assert max(growth, key=lambda point: point["added"]) is growth[1]
    assert "make_c" in verify("float.onnx other.onnx", MISMATCH)


@pytest.mark.parametrize("renamed", [False, True])
@pytest.mark.parametrize("form", list(quantization.QuantFormat))
def test_growth_sees_through_quantized_values(verify, samples, form, renamed):
    kinds = {"activation_type": quantization.QuantType.QUInt8, "quant_format": form}
    quantize(samples, "other.onnx", nodes_to_exclude=["make_a", "make_b"], **kinds)
    if renamed:
        rename_values("other.onnx")
    report = verify("float.onnx other.onnx --data data --json", MISMATCH)
    growth = report["growth"]
    assert [point["value"] for point in growth] == ["b", "d", "f", "y"]
    assert [point["precision"] for point in growth[:3]] == ["float32", "int8", "int8"]
    assert growth[0]["norm_error"] < 0.005
    assert all(0.005 < point["norm_error"] < 0.1 for point in growth[1:])
    assert growth[-1]["norm_error"] == pytest.approx(report["outputs"][0]["norm_error"])


def test_equal_models_have_no_growth(verify):
    report = verify("float.onnx float.onnx --data data --json")
    assert "growth" not in report
    assert (report["outputs"][0]["norm_error"], report["outputs"][0]["top1"]) == (0, 1)


def test_samples_as_users_save_them(verify, samples):
    x = samples[0]["x"]
    np.savez("data/nameless.npz", x.astype(np.float64))
    np.savez_compressed("data/labelled.npz", x=x, label=np.int64(3))
    Path("data/._0.npz").write_bytes(b"\0\5\26\7")
    assert verify("float.onnx --data data --json")["samples"] == 5
    assert verify("float.onnx --data data/0.npz --json")["samples"] == 1


def test_a_bad_sample_is_named(verify):
    assert "nowhere: cannot list the samples" in verify("float.onnx --data nowhere", 4)
    assert "leave out --input and --shape" in verify("float.onnx --data data --shape x=1x128", 2)
    np.savez("data/3.npz", x=random(128))
    assert "data/3.npz: input 'x' has the wrong rank" in verify("float.onnx --data data", 2)


def test_fast_precision_is_sound_and_shows_its_cost(verify):
    report = verify("float.onnx --precision fast --data data --json")
    assert report["steps"]["fast"] == report["steps"]["checked"] == 3 * 4
    assert 1e-5 < report["outputs"][0]["norm_error"] < 3e-3
    line = "float.onnx --precision fast --max-error "
    verify(line + "3e-3")
    assert "Mismatch" in verify(line + "1e-6", MISMATCH)


def hard_inputs(*shape):
    plain = random(*shape)
    yield plain
    yield np.full(shape, 0.3, np.float32)
    yield plain * np.exp(3 * random(*shape, seed=1))
    yield np.abs(plain) * np.exp(random(*shape[-2:], seed=2))
    for value in (1e6, np.inf, np.nan):
        spotted = plain.copy()
        spotted.flat[plain.size // 3] = value
        yield spotted


HEADS = {"k": random(1, 2, 208, 64, seed=1), "v": random(1, 2, 208, 64, seed=2)}
FAST_FORMS = {
    "uneven weights": (
        "m = MatMul(x, w)  y = Relu(m)",
        (5, 700),
        {"w": random(700, 130) * np.exp(3 * random(700, 1))},
    ),
    "one sign": (
        "y = Gemm<transB = 1, alpha = -3.0>(x, w)",
        (5, 256),
        {"w": np.abs(random(128, 256))},
    ),
    "einsum": ('y = Einsum<equation = "...k,nk->...n">(x, w)', (2, 3, 96), {"w": random(128, 96)}),
    "winograd": (
        "y = Conv<pads = [1, 1, 1, 1]>(x, w)",
        (1, 64, 20, 20),
        {"w": random(128, 64, 3, 3)},
    ),
    "grouped": ("y = Conv<group = 2>(x, w)", (1, 64, 7, 7), {"w": random(256, 32, 5, 5)}),
    "transposed": (
        "y = ConvTranspose<strides = [2, 2]>(x, w)",
        (1, 64, 4, 4),
        {"w": random(64, 128, 4, 4)},
    ),
    "attention": ("y = Attention(x, k, v)", (1, 2, 208, 64), HEADS),
    "attention's formula": (
        "t = Transpose<perm = [0, 1, 3, 2]>(k)  s = MatMul(x, t)  p = Softmax(s)  y = MatMul(p, v)",
        (1, 2, 208, 64),
        HEADS,
    ),
}


@pytest.mark.parametrize("form", FAST_FORMS)
def test_fast_steps_keep_their_bounds_on_hard_inputs(verify, form):
    nodes, shape, weights = FAST_FORMS[form]
    onnx.save(make_model(nodes, {"x": random(*shape)}, weights, opset=23), "fast.onnx")
    Path("hard").mkdir()
    for index, x in enumerate(hard_inputs(*shape)):
        np.savez(f"hard/{index}.npz", x=x)
    report = verify("fast.onnx --precision fast --data hard --json")
    assert report["steps"]["fast"] == report["samples"] == 7


def verify_product(verify, x, w, status):
    onnx.save(make_model("p = MatMul(x, w)  y = Relu(p)", {"x": x}, {"w": w}), "product.onnx")
    np.savez("product.npz", x=x)
    return verify("product.onnx --data product.npz --precision fast", status)


def test_tiny_factors_are_no_fault_of_a_kernel(verify):
    w = random(256, 256)
    verify_product(verify, random(4, 256) * np.float32(1e-35), w, 0)
    w[:, :8] *= np.float32(1e-33)
    verify_product(verify, random(4, 256), w, 0)


def test_a_nan_that_fast_precision_makes_is_a_mismatch(verify):
    x, w = random(4, 256), random(256, 256)
    x[0, 0], w[0, :8] = -np.inf, 1e-12  # Relu makes these 0, but keeps a NaN.
    assert "The note 'full'" in verify_product(verify, x, w, MISMATCH)
