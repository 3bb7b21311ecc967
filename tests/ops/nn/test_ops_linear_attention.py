"""LinearAttention and CausalConvWithState."""

import random

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from model_checks import LEVELS, check, load, normal
from network_checks import REFUSALS, layer_model
from operator_checks import check_every_version_and_type

COVERED = {"LinearAttention", "CausalConvWithState"}
OUTPUTS = ["output", "present_state"]
HEADS = {"q_num_heads": 4, "kv_num_heads": 2}
LINEAR = {
    "query": normal(2, 3, 12),
    "key": normal(2, 3, 6),
    "value": normal(2, 3, 10),
    "past_state": normal(2, 2, 3, 5),
    "decay": normal(2, 3, 2),
    "beta": normal(2, 3, 1),
}
CAUSAL = {
    "input": normal(2, 3, 5),
    "weight": normal(3, 1, 4),
    "bias": normal(3),
    "past_state": normal(2, 3, 3),
}


def test_every_version_and_type():
    x = np.array([1.0, 2.0]).reshape(1, 2, 1)
    arguments = {"query": x, "key": x, "value": x, "update_rule": "linear"}
    arguments |= {"q_num_heads": 1, "kv_num_heads": 1}
    results = (x * [[1], [5]], np.full((1, 1, 1, 1), 5.0))
    check_every_version_and_type("LinearAttention", arguments, results)
    x = x.reshape(1, 1, 2)
    results = (x * [2, 2.5], x[..., 1:])
    check_every_version_and_type("CausalConvWithState", {"input": x, "weight": x}, results)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention_against_the_onnx_package(rule, seed):
    rng = random.Random(f"{rule} {seed}")
    batch, tokens, heads, group, key_size, value_size = (rng.randint(1, 3) for _ in range(6))
    decay = -abs(normal(batch, tokens, rng.choice([heads, heads * key_size]), seed=3))
    inputs = {
        "query": normal(batch, tokens, heads * group * key_size),
        "key": normal(batch, tokens, heads * key_size, seed=1) / 2,
        "value": normal(batch, tokens, heads * value_size, seed=2),
        "past_state": normal(batch, heads, key_size, value_size) if seed % 2 else None,
        "decay": decay if "gated" in rule else None,
        "beta": normal(batch, tokens, rng.choice([1, heads]), seed=4) if "delta" in rule else None,
    }
    attributes = {"q_num_heads": heads * group, "kv_num_heads": heads, "update_rule": rule}
    attributes["scale"] = rng.choice([0.0, 0.3])
    model, feeds = layer_model("LinearAttention", inputs, OUTPUTS, 27, **attributes)
    check(model, feeds, ReferenceEvaluator(model).run(None, feeds))


def test_value_heads_that_share_keys_and_the_state_after_each_token():
    inputs = LINEAR | {"query": normal(2, 3, 6, seed=1), "value": normal(2, 3, 30)}
    inputs |= {"past_state": normal(2, 6, 3, 5), "decay": -abs(normal(2, 3, 18))}
    how = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    model, feeds = layer_model("LinearAttention", inputs, [*OUTPUTS, "states"], 29, **how)
    check(model, feeds, ReferenceEvaluator(model).run(None, feeds))
    model, feeds = layer_model("LinearAttention", inputs, OUTPUTS, 29, **how | {"v_num_heads": 5})
    with pytest.raises(REFUSALS, match="must be equal and divide it"):
        load(model, LEVELS[0]).run(None, feeds)


def test_a_dilated_convolution_keeps_a_longer_state():
    inputs = CAUSAL | {"past_state": normal(2, 3, 9)}
    model, feeds = layer_model("CausalConvWithState", inputs, OUTPUTS, 29, dilation=3)
    check(model, feeds, ReferenceEvaluator(model).run(None, feeds))


def test_the_state_keeps_its_own_type():
    inputs = {name: x.astype(np.float16) for name, x in LINEAR.items()}
    inputs["past_state"] = LINEAR["past_state"]
    model, feeds = layer_model("LinearAttention", inputs, OUTPUTS, 27, **HEADS)
    expected = ReferenceEvaluator(model).run(None, feeds)
    assert [x.dtype for x in expected] == [np.float16, np.float32]
    check(model, feeds, expected, rtol=2**-10)


@pytest.mark.parametrize("activation", ["none", "swish"])
def test_a_signal_convolved_in_pieces_gives_the_same(activation):
    model, feeds = layer_model("CausalConvWithState", CAUSAL, OUTPUTS, 27, activation=activation)
    whole, _ = ReferenceEvaluator(model).run(None, feeds)
    signal = np.concatenate([CAUSAL["past_state"], CAUSAL["input"]], 2)
    for begin, end in [(0, 1), (1, 1), (1, 5)]:
        piece = {
            "input": CAUSAL["input"][..., begin:end],
            "past_state": signal[..., begin:][..., :3],
        }
        model, feeds = layer_model(
            "CausalConvWithState", CAUSAL | piece, OUTPUTS, 27, activation=activation
        )
        check(model, feeds, [whole[..., begin:end], signal[..., end : end + 3]])


BAD_LINEAR = [
    ({"key": normal(2, 3, 8)}, {}, r"key must have shape \[2, 3, 6\]"),
    ({"value": normal(2, 4, 10)}, {}, "value must have shape"),
    ({"value": normal(2, 3, 9)}, {}, "does not divide into 2 heads"),
    ({"past_state": normal(2, 2, 5, 3)}, {}, "past_state must have shape"),
    ({"decay": normal(2, 3, 3)}, {}, "decay must have shape"),
    ({"beta": normal(2, 3, 4)}, {}, "beta must have shape"),
    ({"beta": None}, {}, "needs beta"),
    ({}, {"update_rule": "delta"}, "takes no decay"),
    ({}, {"kv_num_heads": 3}, "4 query heads cannot share 3"),
]
BAD_CAUSAL = [
    ({"weight": normal(2, 1, 4)}, {}, "weight must have shape"),
    ({"weight": normal(3, 1, 0)}, {}, "at least one tap"),
    ({"bias": normal(2)}, {}, "bias must have shape"),
    ({"past_state": normal(2, 3, 4)}, {}, "past_state must have shape"),
    ({}, {"activation": "relu"}, "unknown value 'relu'"),
]


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [("LinearAttention", LINEAR | inputs, HEADS | more, text) for inputs, more, text in BAD_LINEAR]
    + [("CausalConvWithState", CAUSAL | inputs, *rest) for inputs, *rest in BAD_CAUSAL],
)
def test_bad_input(operator, inputs, attributes, message):
    model, feeds = layer_model(operator, inputs, OUTPUTS, 27, **attributes)
    with pytest.raises(REFUSALS, match=message):
        load(model, LEVELS[1]).run(None, feeds)
