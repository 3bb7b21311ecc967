"""Weights of 16 bits or fewer stay so in memory, and come back bit for bit."""

import pickle

import numpy as np
import onnx
import pytest

import pellucid
from block_models import (
    INT4,
    UINT4,
    block_weights,
    dequantized_model,
    levels,
    n_bits_model,
    tied_blocks_model,
)
from model_checks import LEVELS, assert_same, make_model, normal, run_onnxruntime, run_traced
from pellucid import errors
from resident_memory import resident_rise


def n_bits(depth, columns, dtype=np.float32, **form):
    constants, attributes = block_weights(depth, columns, dtype=dtype, **form)
    return *n_bits_model(normal(3, depth).astype(dtype), constants, attributes), constants


def as_bfloat16(x):
    return (x.view(np.uint32) & 0xFFFF0000).view(np.float32)


def product(weight, nodes="y = MatMul(x, w)"):
    feeds = {"x": normal(3, len(weight)).astype(weight.dtype)}
    return make_model(nodes, feeds, {"w": weight}), feeds, {"w": weight}


def tied(table, as_head=False):
    """The file has either the embedding's table or the head's weights, and transposes that."""
    feeds = {"x": np.array([[3, len(table) - 1, -2]])}
    gathered, weights = "tw" if as_head else "wt"
    nodes = f"t = Transpose(w)  e = Gather({gathered}, x)  y = MatMul(e, {weights})"
    constants = {"w": table.T if as_head else table}
    return make_model(nodes, feeds, constants), feeds, constants


def integer_product(depth, columns, dtype):
    # Halved, since onnxruntime's sums of larger weights saturate.
    feeds, constants = {"x": levels(3, depth) // 2}, {"w": levels(depth, columns, dtype=dtype)}
    return make_model("y = MatMulInteger(x, w)", feeds, constants), feeds, constants


TIED = ["gather_tied", "gemm"]
# For each form: a function of two sizes that gives a model, its feeds and its constants; and the
# kernels that it runs on.
FORMS = {
    "2 bits": (lambda k, n: n_bits(k, n, bits=2, block=16), ["gemm_blocks"]),
    "4 bits": (lambda k, n: n_bits(k, n, zero_points="packed"), ["gemm_blocks"]),
    "8 bits": (lambda k, n: n_bits(k, n, bits=8, zero_points="packed"), ["gemm_blocks"]),
    "float zero points": (lambda k, n: n_bits(k, n, zero_points="float"), ["gemm_blocks"]),
    "4 bits in float16": (lambda k, n: n_bits(k, n, np.float16), ["gemm_blocks"]),
    "tied blocks": (
        lambda k, n: tied_blocks_model(n, k // 32 * 32),
        ["gather_blocks", "gemm_blocks"],
    ),
    "int4": (lambda k, n: dequantized_model(k, n, INT4), ["gemm_blocks"]),
    "uint4": (lambda k, n: dequantized_model(k, n, UINT4, zero_points=False), ["gemm_blocks"]),
    "int8": (lambda k, n: dequantized_model(k, n, np.int8), ["gemm_blocks"]),
    "float16": (lambda k, n: product(np.float16(normal(k, n) / 64)), ["gemm"]),
    "tied float16": (lambda k, n: tied(np.float16(normal(n, k) / 64)), TIED),
    "tied float16 head": (lambda k, n: tied(np.float16(normal(n, k) / 64), True), TIED),
    "tied float32 head": (lambda k, n: tied(normal(n, k) / 64, True), TIED),
    "tied float32": (lambda k, n: tied(normal(n, k) / 64), TIED),
    "tied exact bfloat16": (
        lambda k, n: tied(as_bfloat16(normal(n, k) / 64)),
        TIED,
    ),
    "exact bfloat16": (lambda k, n: product(as_bfloat16(normal(k, n) / 64)), ["gemm"]),
    "exact float16": (lambda k, n: product(np.float32(np.float16(normal(k, n) / 64))), ["gemm"]),
    "integer": (lambda k, n: integer_product(k, n, np.int8), ["gemm_integer"]),
    "unsigned integer": (lambda k, n: integer_product(k, n, np.uint8), ["gemm_integer"]),
}
# Even the scales and zero points are large enough to be freed. No size is whole vectors or blocks.
SIZES = 1050, 4099


def tolerance(expected):
    return {"atol": (2e-3 if expected[0].dtype == np.float16 else 1e-5) * abs(expected[0]).max()}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_runs_on_its_kernel_and_comes_back(form, tmp_path):
    make, kernels = FORMS[form]
    model, feeds, constants = make(*SIZES)
    expected = run_onnxruntime(model, feeds)
    outputs, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert_same(outputs, expected, **tolerance(expected))
    assert [step["kernel"] for step in steps if step["op_name"] != "Cast"] == kernels

    session = pellucid.InferenceSession(model.SerializeToString())
    session.run(None, feeds)
    assert_same(pickle.loads(pickle.dumps(session)).run(None, feeds), outputs, rtol=0, atol=0)
    for name, value in constants.items():
        if value.dtype not in (INT4, UINT4):
            assert session.run([name], feeds)[0].tobytes() == value.tobytes(), name


@pytest.mark.parametrize("form", FORMS)
def test_each_form_runs_at_every_level_and_is_saved_no_larger(form, tmp_path):
    model, feeds, _ = FORMS[form][0](300, 250)
    expected = run_onnxruntime(model, feeds)
    for level in LEVELS:
        assert_same(run_traced(model, feeds, level, tmp_path)[0], expected, **tolerance(expected))
    pellucid.optimize_model(model, tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    assert_same(run_onnxruntime(saved, feeds), expected, **tolerance(expected))
    assert saved.ByteSize() < 1.1 * model.ByteSize()


def test_an_epilogue_joins_the_product(tmp_path):
    rest = "b = Add(p, bias)  r = Add(b, x)  y = Relu(r)"
    model, feeds, _ = dequantized_model(64, 64, INT4, rest=rest)
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(64), "bias"))
    outputs, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert_same(outputs, run_onnxruntime(model, feeds))
    assert [step["kernel"] for step in steps] == ["gemm_blocks"]


def test_a_tied_embedding_refuses_an_index_out_of_range():
    model, feeds, _ = tied(normal(300, 250))
    session = pellucid.InferenceSession(model.SerializeToString())
    with pytest.raises(errors.InvalidArgument, match="index 300 is out of range"):
        session.run(None, {"x": feeds["x"] + 1})


@pytest.mark.parametrize(
    ("form", "most"),
    [
        ("4 bits", 1.2),
        ("tied blocks", 1.2),
        ("int4", 1.2),
        ("tied float16", 1.2),
        ("tied float16 head", 1.2),
        ("exact bfloat16", 0.6),
    ],
)
def test_resident_memory_is_that_of_the_file(form, most, tmp_path):
    columns = 6000 if "float16" in form else 20000
    model, feeds, _ = FORMS[form][0](4096, columns)
    assert resident_rise(model, feeds, tmp_path) < most * model.ByteSize()
