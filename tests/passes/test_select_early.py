"""Only the rows that a Gather or a Slice keeps are computed."""

import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import pellucid
from model_checks import assert_same, ints, normal

CONSTANTS = {"w": normal(8, 8), "v": normal(8, 8, seed=1), "b": normal(8), "wide": normal(6, 8)}
CONSTANTS |= {"zero": ints(0).reshape(()), "pair": ints(4, -1), "most": ints(0, 1, 2, 3)}
CONSTANTS |= {"one": ints(1), "last": ints(-1), "end": ints(2**62)}
LAYER = """p = MatMul(x, w)  r = Add(p, x)  n = LayerNormalization(r, b)
    q = MatMul(n, v)  a = Add(b, q)  g = Tanh(a)  z = Add(g, r)  """


def rewrites(nodes, tokens):
    """How often the pass applies. The results must be those of the graph as it is written."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 9, opset_import: ["" : 18]>
        g (float[batch, {tokens}, 8] x) => (float[] y) {{ {nodes} }}"""
    )
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.graph.initializer.extend(
        numpy_helper.from_array(x, name) for name, x in CONSTANTS.items()
    )
    feeds = {"x": normal(3, 6, 8, seed=2)}
    expected = pellucid.ReferenceEvaluator(model).run(None, feeds)
    assert_same(pellucid.InferenceSession(model).run(None, feeds), expected)
    reports = pellucid.optimize_model(model).passes
    return next(report.rewrites for report in reports if report.name == "select_early")


@pytest.mark.parametrize("tokens", [6, "tokens"])
@pytest.mark.parametrize(
    "selection",
    ["Gather<axis = 1>(z, zero)", "Gather<axis = -2>(z, pair)", "Slice(z, last, end, one)"],
)
def test_a_layer_is_computed_for_the_kept_tokens(selection, tokens):
    assert rewrites(f"{LAYER} y = {selection}", tokens) == 1


@pytest.mark.parametrize(
    "nodes",
    [
        f"{LAYER} y = Gather<axis = 2>(z, zero)",
        f"{LAYER} y = Gather<axis = 1>(z, most)",
        f"{LAYER} s = Gather<axis = 1>(z, one)  y = Add(s, z)",
        "p = MatMul(x, w)  n = LayerNormalization<axis = 1>(p, wide)  y = Gather<axis = 1>(n, one)",
        "p = MatMul(x, w)  s = Softmax<axis = 1>(p)  y = Gather<axis = 1>(s, one)",
        "p = MatMul(x, w)  m = ReduceMean(p, one)  d = Sub(p, m)  y = Gather<axis = 1>(d, one)",
        "p = MatMul(x, w)  a = Add(p, wide)  y = Gather<axis = 1>(a, one)",
    ],
)
def test_rows_that_others_need_are_all_computed(nodes):
    assert rewrites(nodes, 6) == 0
