"""A BatchNormalization and the clamp after it are one pass, whatever else reads the first."""

import numpy as np
import pytest

import pellucid
from model_checks import check, floats, make_model, normal

CONSTANTS = {name: normal(19, seed=i) for i, name in enumerate(["scale", "shift", "mean"])}
CONSTANTS |= {"variance": normal(19) ** 2 + 1}
CONSTANTS |= {"low": floats(-0.5).reshape(()), "high": floats(0.25).reshape(())}


@pytest.mark.parametrize("source", ["Abs(x)", "Transpose<perm = [0, 3, 1, 2]>(x)"])
@pytest.mark.parametrize(
    "rest",
    [
        "y = Relu(n)",
        "r = Relu(n)  y = Clip(r, low, high)",
        "r = Clip(n, low, high)  y = Sub(r, n)",
        "e = Tanh(n)  r = Relu(n)  y = Mul(e, r)",
    ],
)
def test_results_are_those_of_the_separate_nodes(source, rest):
    feeds = {"x": normal(2, 19, 5, 19)}
    feeds["x"][0, :3, 0, 0] = np.nan, np.inf, -np.inf
    nodes = f"s = {source}  n = BatchNormalization(s, scale, shift, mean, variance)  {rest}"
    model = make_model(nodes, feeds, CONSTANTS)
    check(model, feeds, pellucid.ReferenceEvaluator(model).run(None, feeds))
