"""The ways in which models mask attention, from the model to the profiled step."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from model_checks import check, floats, ints, make_model, normal
from network_checks import check_layer

REGROUPED = "r = Reshape(b, windows)  a = Add(r, shift)  m = Reshape(a, heads)"


def attention(masking, queries, **changes):
    tokens = 21
    feeds = {
        "q": normal(6, 2, queries, 5),
        "k": normal(6, 2, 5, tokens, seed=1),
        "v": normal(6, 2, tokens, 9, seed=2),
        "bias": normal(2, queries, tokens),
        "padding": normal(6, 1, 1, tokens),
        "shift": normal(3, 1, queries, tokens),
        "flags": normal(6, 1, queries, tokens) > 0,
    }
    feeds["flags"][0], feeds["flags"][1] = True, False
    feeds |= changes
    constants = {
        "scale": floats(0.25),
        "filler": floats(-1.5),
        "lowest": floats(np.finfo(np.float32).min),
        "windows": ints(2, 3, 2, queries, tokens),
        "heads": ints(6, 2, queries, tokens),
        "across": ints(6, 2, tokens, queries),
    }
    nodes = f"p = MatMul(q, k)  s = Mul(p, scale)  {masking}  w = Softmax(m)  y = MatMul(w, v)"
    model = make_model(nodes, feeds, constants)
    return model, feeds, ReferenceEvaluator(model).run(None, feeds)


@pytest.mark.parametrize("queries", [1, 53])
@pytest.mark.parametrize(
    "masking",
    [
        "m = Where(flags, lowest, s)",
        "m = Where(flags, s, filler)",
        "f = Where(flags, s, lowest)  m = Add(f, padding)",
        "b = Add(bias, s)  m = Where(flags, filler, b)",
        "b = Add(s, bias)  m = Add(padding, b)",
        "b = Add(s, bias)  f = Where(flags, filler, b)  m = Add(f, padding)",
        f"b = Identity(s)  {REGROUPED}",
        f"b = Add(s, bias)  {REGROUPED}",
    ],
)
def test_masking_is_fused(masking, queries, tmp_path):
    check_layer(*attention(masking, queries), "attention", tmp_path)


def test_filling_hides_a_score_that_is_nan(tmp_path):
    k, flags = normal(6, 2, 5, 21), np.arange(21) == 4
    k[..., 4] = np.nan
    model, feeds, expected = attention("m = Where(flags, lowest, s)", 7, k=k, flags=flags)
    assert np.isfinite(expected[0]).all()
    check_layer(model, feeds, expected, "attention", tmp_path)


@pytest.mark.parametrize(
    ("masking", "changes"),
    [
        ("m = Where(flags, bias, s)", {}),
        ("m = Where(flags, filler, s)", {"flags": normal(7, 1) > 0}),
        (
            "r = Reshape(s, across)  a = Add(r, bias)  m = Reshape(a, heads)",
            {"bias": normal(21, 7)},
        ),
    ],
)
def test_masking_that_the_kernel_cannot_do(masking, changes):
    check(*attention(masking, 7, **changes))
