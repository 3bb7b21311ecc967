"""Groups of convolutions and of elementwise operators, from the model to the profiled step."""

import json
from pathlib import Path

import pytest

import pellucid
from model_checks import assert_same, make_model, normal

# The expanded map takes 6 MB, more than any second-level cache.
BLOCK_INPUT = {"x": normal(1, 8, 131, 120)}
BLOCK_WEIGHTS = {
    "up": normal(100, 8, 1, 1) / 3,
    "filters": normal(100, 1, 3, 3) / 3,
    "down": normal(8, 100, 1, 1) / 10,
    "slopes": normal(100, 1, 1),
}
EXPAND = "a = Conv(x, up)  b = PRelu(a, slopes)"
FILTER = "c = Conv<group = 100, pads = [1, 1, 1, 1]>(b, filters)"


def kernels_of(tmp_path, nodes, feeds, constants, outputs=("y",)):
    """Checks the optimized run against the reference, and lists its steps that do arithmetic."""
    model = make_model(nodes, feeds, constants, outputs)
    options = pellucid.SessionOptions()
    options.intra_op_num_threads = 3
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "trace")
    session = pellucid.InferenceSession(model, options)
    expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
    assert_same(session.run(None, feeds), expected, rtol=1e-4, atol=1e-4)
    events = json.loads(Path(session.end_profiling()).read_text())
    kernels = (event["args"]["kernel"] for event in events if event["cat"] == "Node")
    return [kernel for kernel in kernels if kernel not in ("copy", "view")]


@pytest.mark.parametrize(
    ("rest", "kernels"),
    [
        pytest.param(
            "d = Relu(c)  e = Conv(d, down)  y = Add(e, x)", ["conv_depth_first"], id="residual"
        ),
        pytest.param(
            "d = Sigmoid(c)  e = Mul(c, d)  g = GlobalAveragePool(e)  h = Mul(g, e)"
            "  y = Conv(h, down)",
            ["conv_depth_first", "reduce_columns", "conv_gated"],
            id="squeeze_and_excitation",
        ),
        pytest.param(
            "d = Add(c, b)  y = Conv(d, down)",
            ["conv_pointwise", "conv_depthwise", "conv_pointwise"],
            id="inner_residual",
        ),
        pytest.param(
            "y = Add(c, b)", ["conv_pointwise", "conv_depthwise"], id="expanded_map_read_twice"
        ),
        pytest.param(
            "y = Conv<strides = [2, 2]>(c, down)",
            ["conv_pointwise", "conv_depthwise", "conv_pointwise"],
            id="strided_projection",
        ),
    ],
)
def test_an_inverted_residual_block(tmp_path, rest, kernels):
    assert kernels_of(tmp_path, f"{EXPAND} {FILTER} {rest}", BLOCK_INPUT, BLOCK_WEIGHTS) == kernels


def test_a_block_does_not_overwrite_rows_of_its_input_that_it_still_reads(tmp_path):
    nodes = f"""x = MaxPool<kernel_shape = [1, 1]>(image) {EXPAND} {FILTER}
        e = Conv(c, down)  f = Add(e, x)  y = Softmax(f)"""
    kernels = kernels_of(tmp_path, nodes, {"image": BLOCK_INPUT["x"]}, BLOCK_WEIGHTS)
    assert kernels == ["pool", "conv_depth_first", "softmax"]


def test_a_map_that_is_an_output_ends_the_chain(tmp_path):
    nodes = f"{EXPAND} {FILTER} y = Conv(c, down)"
    kernels = kernels_of(tmp_path, nodes, BLOCK_INPUT, BLOCK_WEIGHTS, ("y", "c"))
    assert kernels == ["conv_depth_first", "conv_pointwise"]


@pytest.mark.parametrize(
    ("nodes", "outputs", "steps"),
    [
        ("a = Abs(x)  b = Add(x, row)  c = Mul(a, b)  d = Tanh(c)  y = Sub(d, c)", ["y"], 1),
        ("a = Abs(x)  b = Exp(a)  y = Neg(b)", ["y", "a"], 2),
        ("a = Exp(row)  b = Mul(x, a)  y = Neg(b)", ["y"], 2),
        ("a = Abs(x)  b = Softmax(a)  c = Add(a, b)  y = Sqrt(c)", ["y"], 3),
        ("a = Abs(x)  b = Pow(a, x)  y = Neg(b)", ["y"], 3),
    ],
)
def test_elementwise_operators_share_a_pass_over_memory(tmp_path, nodes, outputs, steps):
    feeds = {"x": normal(5, 37), "row": normal(37)}
    assert len(kernels_of(tmp_path, nodes, feeds, {}, outputs)) == steps
