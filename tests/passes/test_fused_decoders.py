"""A decoder's layer as PyTorch exports it: rotation, a growing cache and repeated key heads."""

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto, helper

from model_checks import (
    LEVELS,
    assert_same,
    check,
    floats,
    ints,
    make_model,
    normal,
    run_onnxruntime,
    run_traced,
)

CONSTANTS = {f"n{n}": ints(n) for n in (0, 1, 2, 3, 4, 6, 8)}
CONSTANTS |= {"last": ints(-1), "scale": floats(0.6)}


def rotated(x, y):
    return f"""{y}_a = Slice({x}, n0, n4, last)  {y}_b = Slice({x}, n4, n8, last)
        {y}_n = Neg({y}_b)  {y}_r = Concat<axis = -1>({y}_n, {y}_a)
        {y}_c = Mul({x}, cos)  {y}_s = Mul({y}_r, sin)  {y} = Add({y}_c, {y}_s)"""


def repeated(x, y):
    return f"""{y}_s = Shape({x})  {y}_b = Gather({y}_s, n0)  {y}_t = Gather({y}_s, n2)
        {y}_u = Unsqueeze({x}, n2)  {y}_f = Concat<axis = 0>({y}_b, n2, n3, {y}_t, n8)
        {y}_e = Expand({y}_u, {y}_f)  {y}_g = Concat<axis = 0>({y}_b, n6, {y}_t, n8)
        {y} = Reshape({y}_e, {y}_g)"""


LAYER = f"""{rotated("q", "qr")}  {rotated("k", "kr")}
    keys = Concat<axis = 2>(past_k, kr)  values = Concat<axis = 2>(past_v, v)
    {repeated("keys", "ka")}  {repeated("values", "va")}
    kt = Transpose<perm = [0, 1, 3, 2]>(ka)  a = Mul(qr, scale)  b = Mul(kt, scale)
    p = MatMul(a, b)  s = Shape(ka)  n = Gather(s, n2)  part = Slice(mask, n0, n, last)
    m = Add(p, part)  w = Softmax<axis = -1>(m)  result = MatMul(w, va)"""


def layer(tokens, past, in_branch):
    feeds = {"q": normal(2, 6, tokens, 8), "mask": normal(2, 1, tokens, past + tokens + 1)}
    feeds |= {name: normal(2, 2, tokens, 8, seed=i) for i, name in enumerate(["k", "v"])}
    feeds |= {name: normal(2, 2, past, 8, seed=i) for i, name in enumerate(["past_k", "past_v"])}
    feeds |= {name: normal(2, 1, tokens, 8, seed=i) for i, name in enumerate(["cos", "sin"])}
    nodes = onnx.parser.parse_graph(f"g () => () {{ {LAYER} }}").node
    if in_branch:
        result = helper.make_tensor_value_info("result", TensorProto.FLOAT, None)
        branches = {
            "then_branch": helper.make_graph(nodes, "cached", [], [result]),
            "else_branch": helper.make_graph(
                [helper.make_node("Neg", ["q"], ["result"])], "other", [], [result]
            ),
        }
        nodes = [helper.make_node("If", ["use_cache"], ["y"], **branches)]
        feeds["use_cache"] = np.array([True])
    model = make_model(nodes, feeds, CONSTANTS, ["y" if in_branch else "result"])
    for each in model.graph.input:
        for dim in each.type.tensor_type.shape.dim[::2]:
            dim.dim_param = "free"
    return model, feeds


@pytest.mark.parametrize("in_branch", [False, True])
@pytest.mark.parametrize(("tokens", "past"), [(1, 140), (11, 0), (3, 5)])
def test_only_the_cache_is_copied(tokens, past, in_branch, tmp_path):
    model, feeds = layer(tokens, past, in_branch)
    results, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert_same(results, run_onnxruntime(model, feeds))
    kernels = [step["kernel"] for step in steps if step["op_name"] != "If"]
    work = sorted(kernel for kernel in kernels if kernel not in ("view", "planned"))
    assert work == ["attention", "copy", "copy", "rotary", "rotary"]


@pytest.mark.parametrize(
    ("table", "is_one_pass"),
    [((2, 5, 1, 8), True), ((3, 8), True), ((8,), True), ((5, 3, 8), False), ((3, 1), False)],
)
def test_rotation_with_any_shape_of_tables(table, is_one_pass, tmp_path):
    feeds = {"x": normal(2, 5, 3, 8), "cos": normal(*table), "sin": normal(*table, seed=1)}
    model = make_model(rotated("x", "y"), feeds, CONSTANTS)
    results, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert_same(results, run_onnxruntime(model, feeds))
    assert ([step["kernel"] for step in steps] == ["rotary"]) == is_one_pass


@pytest.mark.parametrize(
    ("key_heads", "value_heads", "query"),
    [
        ([0, 0, 1, 1], [0, 0, 1, 1], (3, 8)),
        ([0, 0, 1, 1], [0, 0, 1, 1], (2, 1, 1, 3, 8)),
        ([0, 1, 0, 1], [0, 1, 0, 1], (1, 4, 3, 8)),
        ([0, 0, 1, 1], [1, 1, 0, 0], (1, 4, 3, 8)),
    ],
)
def test_other_ways_to_gather_and_broadcast_heads(key_heads, value_heads, query):
    feeds = {"q": normal(*query), "k": normal(2, 2, 5, 8), "v": normal(1, 2, 5, 7)}
    nodes = """ka = Gather<axis = 1>(k, i)  va = Gather<axis = 1>(v, j)
        kt = Transpose<perm = [0, 1, 3, 2]>(ka)  p = MatMul(q, kt)  w = Softmax<axis = -1>(p)
        y = MatMul(w, va)"""
    model = make_model(nodes, feeds, {"i": ints(*key_heads), "j": ints(*value_heads)})
    check(model, feeds, run_onnxruntime(model, feeds))
