"""Attention and RotaryEmbedding: the reference kernels and the tuned ones."""

import random

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from model_checks import LEVELS, check, load, make_model, normal
from network_checks import REFUSALS, check_layer, layer_model
from operator_checks import check_every_version_and_type

COVERED = {"Attention", "RotaryEmbedding"}
INPUTS = dict.fromkeys(["Q", "K", "V", "attn_mask", "past_key", "past_value", "nonpad_kv_seqlen"])
PLAIN = INPUTS | {"Q": normal(2, 4, 3, 8), "K": normal(2, 2, 5, 8), "V": normal(2, 2, 5, 6)}
ROTATED = {
    "X": normal(2, 3, 4, 8),
    "cos_cache": normal(9, 4),
    "sin_cache": normal(9, 4, seed=1),
    "position_ids": np.arange(8).reshape(2, 4),
}


def merge_heads(x):
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


def test_every_version_and_type():
    ones, pair = np.ones((1, 1, 2, 2)), np.array([1.0, 3.0])
    arguments = {"Q": ones, "K": ones, "V": ones * pair[:, None], "is_causal": 1}
    check_every_version_and_type("Attention", arguments, ones * [[1.0], [2.0]])
    arguments = {
        "X": ones * pair,
        "cos_cache": ones[0, :, :, :1],
        "sin_cache": 2 * ones[0, :, :, :1],
    }
    check_every_version_and_type("RotaryEmbedding", arguments, ones * [-5.0, 5.0])


@pytest.mark.parametrize("seed", range(80))
def test_attention_against_the_onnx_package(seed, tmp_path):
    rng = random.Random(seed)
    batch, key_heads, group = rng.randint(1, 2), rng.randint(1, 2), rng.choice([1, 1, 2, 5])
    queries, recent = rng.choice([1, 1, 3, 7, 61]), rng.choice([1, 6, 37, 70])
    size, value_size = rng.choice([1, 5, 16, 35]), rng.choice([1, 7, 32, 45])
    past = rng.choice([0, 0, 1, 19])
    heads, tokens = key_heads * group, past + recent
    inputs = INPUTS | {
        "Q": normal(batch, heads, queries, size),
        "K": normal(batch, key_heads, recent, size, seed=1),
        "V": normal(batch, key_heads, recent, value_size, seed=2),
    }
    attributes = {"is_causal": rng.randint(0, 1)}
    attributes |= rng.choice([{}, {}, {"scale": 0.3}, {"softcap": 1.5}])
    if rng.random() < 0.4:
        inputs |= {name: merge_heads(inputs[name]) for name in "QKV"}
        attributes |= {"q_num_heads": heads, "kv_num_heads": key_heads}
    if past:
        inputs["past_key"] = normal(batch, key_heads, past, size, seed=3)
        inputs["past_value"] = normal(batch, key_heads, past, value_size, seed=4)
    elif rng.random() < 0.4:
        inputs["nonpad_kv_seqlen"] = np.array([rng.randint(1, tokens) for _ in range(batch)])

    # The onnx package takes only whole float masks with every other option.
    whole = np.zeros((batch, heads, queries, tokens), np.float32)
    if rng.random() < 0.7:
        covered = rng.choice([tokens, tokens, rng.randint(1, tokens)])
        axes = [rng.choice([1, n]) for n in (batch, heads, queries)][rng.randint(0, 3) :]
        mask = normal(*axes, covered, seed=5)
        mask[..., 0] = 1
        inputs["attn_mask"] = rng.choice([mask, mask > -0.5])
        is_boolean = inputs["attn_mask"].dtype == bool
        whole[..., :covered] = np.where(mask > -0.5, 0, -np.inf) if is_boolean else mask
        whole[..., covered:] = -np.inf
    outputs = ["Y", "present_key", "present_value"][: rng.choice([1, 3])]
    model, feeds = layer_model(
        "Attention", inputs | {"attn_mask": whole}, outputs, 24, **attributes
    )
    expected = ReferenceEvaluator(model).run(None, feeds)
    model, feeds = layer_model("Attention", inputs, outputs, 24, **attributes)
    check_layer(model, feeds, expected, "attention", tmp_path)


@pytest.mark.parametrize("seed", range(120))
def test_windows_and_the_position_of_the_queries(seed, tmp_path):
    rng = random.Random(seed)
    queries, tokens = rng.choice([1, 1, 4, 9, 110]), rng.choice([5, 41, 230])
    q, k = normal(2, 4, queries, 7), normal(2, 2, tokens, 7, seed=1)
    v = normal(2, 2, tokens, rng.choice([3, 16, 77]))
    left, right = rng.choice([-1, 0, 2, 37, 2**63 - 1]), rng.choice([-1, 0, 3, 2**63 - 1])
    inputs, causal = INPUTS | {"Q": q, "K": k, "V": v}, rng.randint(0, 1)
    offsets, lengths = np.zeros(2), np.full(2, tokens)
    if seed % 3 == 1:
        offsets += (past := rng.randint(1, tokens - 1))
        inputs["past_key"], inputs["K"] = np.split(k, [past], 2)
        inputs["past_value"], inputs["V"] = np.split(v, [past], 2)
    elif seed % 3 == 2:
        inputs["nonpad_kv_seqlen"] = lengths = np.array([rng.randint(0, tokens), tokens - 1])
        offsets = lengths - queries

    ahead = np.arange(tokens) - np.arange(queries)[:, None] - offsets.reshape(2, 1, 1, 1)
    seen = (np.arange(tokens) < lengths.reshape(2, 1, 1, 1)) & ((ahead <= 0) | (not causal))
    seen &= ((ahead >= -left) | (left < 0)) & ((ahead <= right) | (right < 0))
    weights = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / 7**0.5) * seen
    if rng.random() < 0.5:
        mask = normal(4, queries, tokens)
        inputs["attn_mask"] = mask = rng.choice([mask, mask > -0.5])
        weights *= mask if mask.dtype == bool else np.exp(mask)
    expected = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30) @ v.repeat(2, 1)
    how = {"left_window_size": left, "right_window_size": right, "is_causal": causal}
    model, feeds = layer_model("Attention", inputs, ["Y"], 25, **how)
    check_layer(model, feeds, [expected], "attention", tmp_path)
    # Doubles take the reference kernel.
    wide = {name: x.astype(float) for name, x in feeds.items() if x.dtype == np.float32}
    check(*layer_model("Attention", inputs | wide, ["Y"], 25, **how), [expected.astype(float)])


@pytest.mark.parametrize("queries", [1, 3, 20])
@pytest.mark.parametrize("order", [(0, 2, 1, 3), (0, 1, 3, 2), (3, 2, 0, 1)])
def test_attention_reads_transposed_inputs_in_place(order, queries, tmp_path):
    inputs = {"Q": normal(2, 4, queries, 9), "K": normal(2, 2, 21, 9), "V": normal(2, 2, 21, 35)}
    expected = ReferenceEvaluator(layer_model("Attention", inputs, ["Y"], 23)[0]).run(None, inputs)
    feeds = {name.lower(): x.transpose(order).copy() for name, x in inputs.items()}
    back = np.argsort(order).tolist()
    nodes = " ".join(f"{name} = Transpose<perm = {back}>({name.lower()})" for name in "QKV")
    model = make_model(f"{nodes} y = Attention(Q, K, V)", feeds, opset=23)
    check_layer(model, feeds, expected, "attention", tmp_path)


@pytest.mark.parametrize("mode", range(4))
def test_each_stage_of_the_scores(mode, tmp_path):
    mask = normal(3, 5)
    scaled = PLAIN["Q"] @ PLAIN["K"].repeat(2, 1).swapaxes(2, 3) / 2
    masked = 3 * np.tanh(scaled / 3) + np.where(np.tri(3, 5), mask, -np.inf)
    weights = np.exp(masked) / np.exp(masked).sum(-1, keepdims=True)
    stages = [scaled, 3 * np.tanh(scaled / 3), masked, weights]
    attributes = {"scale": 0.5, "softcap": 3.0, "is_causal": 1, "qk_matmul_output_mode": mode}
    outputs = ["Y", "", "", "scores"]
    model, feeds = layer_model("Attention", PLAIN | {"attn_mask": mask}, outputs, 23, **attributes)
    check_layer(
        model, feeds, [weights @ PLAIN["V"].repeat(2, 1), stages[mode]], "reference", tmp_path
    )


@pytest.mark.parametrize(
    "hiding",
    [
        {"attn_mask": np.zeros(5, bool)},
        {"attn_mask": np.full(5, -np.inf, np.float32)},
        {"nonpad_kv_seqlen": np.array([0, -1])},
    ],
)
def test_a_query_that_sees_no_key_gives_zeros(hiding, tmp_path):
    model, feeds = layer_model("Attention", PLAIN | hiding, ["Y"], 24)
    check_layer(model, feeds, [np.zeros((2, 4, 3, 6), np.float32)], "attention", tmp_path)


@pytest.mark.parametrize("queries", [1, 9])
def test_nan_shows_unless_it_is_in_the_padding(queries, tmp_path):
    q, cache = np.ones((2, 1, queries, 4), np.float32), np.ones((2, 1, 30, 4), np.float32)
    cache[:, :, 11:] = np.nan
    inputs = INPUTS | {"Q": q, "K": cache, "V": cache, "nonpad_kv_seqlen": np.array([11, 12])}
    expected = np.stack([q[0], q[1] * np.nan])
    check_layer(*layer_model("Attention", inputs, ["Y"], 24), [expected], "attention", tmp_path)


def test_attention_without_new_tokens_hands_on_its_past():
    inputs = {name: PLAIN[name][:, :, :0] for name in "QKV"}
    inputs = INPUTS | inputs | {"past_key": PLAIN["K"], "past_value": PLAIN["V"]}
    expected = [np.zeros((2, 4, 0, 6), np.float32), PLAIN["K"], PLAIN["V"]]
    check(*layer_model("Attention", inputs, ["Y", "keys", "values"], 24), expected)


@pytest.mark.parametrize("seed", range(24))
def test_rotary_embedding_against_the_onnx_package(seed, tmp_path):
    rng = random.Random(seed)
    batch, heads, tokens = rng.randint(1, 3), rng.randint(1, 3), rng.choice([1, 5, 300])
    pairs = rng.choice([1, 3, 8, 21])
    size = 2 * pairs + rng.choice([0, 0, 4])
    attributes = {"interleaved": seed % 2, "rotary_embedding_dim": 2 * pairs * (size > 2 * pairs)}
    x = normal(batch, heads, tokens, size)
    if rng.random() < 0.5:
        x, attributes["num_heads"] = merge_heads(x), heads
    rows, positions = (rng.choice([1, batch]), tokens), None
    if rng.random() < 0.6:
        rows, positions = (7,), np.random.default_rng(seed).integers(-7, 7, rows)
    inputs = {"X": x, "cos": normal(*rows, pairs), "sin": normal(*rows, pairs, seed=1)}
    model, feeds = layer_model(
        "RotaryEmbedding", inputs | {"ids": positions}, ["Y"], 23, **attributes
    )
    check_layer(model, feeds, ReferenceEvaluator(model).run(None, feeds), "rotary", tmp_path)


@pytest.mark.parametrize("order", [(0, 2, 1, 3), (3, 2, 0, 1)])
def test_rotary_embedding_of_a_transposed_input(order, tmp_path):
    feeds = ROTATED | {"X": ROTATED["X"].transpose(order).copy()}
    nodes = f"""t = Transpose<perm = {np.argsort(order).tolist()}>(X)
        y = RotaryEmbedding(t, cos_cache, sin_cache, position_ids)"""
    model = make_model(nodes, feeds, opset=23)
    check_layer(model, feeds, ReferenceEvaluator(model).run(None, feeds), "rotary", tmp_path)


FLAT = {name: merge_heads(PLAIN[name]) for name in "QKV"}
BAD_ATTENTION = [
    ({"Q": normal(3, 8)}, {}, "Q must have rank 3 or 4"),
    ({"K": FLAT["K"]}, {"kv_num_heads": 2}, "K must have rank 4"),
    ({"K": normal(2, 2, 5, 7)}, {}, "head sizes of Q and K differ: 8 and 7"),
    ({"V": normal(2, 2, 4, 6)}, {}, "lengths of K and V differ"),
    ({"V": normal(1, 2, 5, 6)}, {}, "batch sizes of Q and V differ"),
    ({"V": normal(2, 1, 5, 6)}, {}, "head counts of K and V differ"),
    ({"Q": normal(2, 3, 3, 8)}, {}, "3 query heads cannot share 2 key heads"),
    ({"attn_mask": normal(3, 6)}, {}, "attn_mask"),
    ({"attn_mask": normal(2, 5)}, {}, "attn_mask"),
    ({"past_key": PLAIN["K"]}, {}, "must be given together"),
    ({"past_key": PLAIN["K"], "past_value": normal(2, 2, 4, 6)}, {}, "lengths of the past differ"),
    ({"past_key": PLAIN["V"], "past_value": PLAIN["V"]}, {}, "head sizes of the past and"),
    ({"nonpad_kv_seqlen": np.array([1])}, {}, r"nonpad_kv_seqlen must have shape \[2\]"),
    ({}, {"qk_matmul_output_mode": 4}, "cannot be 4"),
    ({}, {"left_window_size": -2}, "'left_window_size' cannot be -2"),
    (FLAT, {}, "q_num_heads"),
    (FLAT, {"q_num_heads": 0, "kv_num_heads": 2}, "must be positive"),
    (FLAT, {"q_num_heads": 5, "kv_num_heads": 2}, "32, does not divide into 5 heads"),
]
BAD_ROTATION = [
    ({"position_ids": np.full((2, 4), 9)}, {}, "position 9 is outside the caches"),
    ({"position_ids": np.full((2, 4), -10)}, {}, "position -10 is outside the caches"),
    ({"position_ids": np.full((2, 3), 0)}, {}, "position_ids"),
    ({"position_ids": None}, {}, "cos_cache must have rank 3"),
    ({"sin_cache": normal(8, 4)}, {}, "sin_cache must have shape"),
    ({}, {"rotary_embedding_dim": 4}, "number of pairs differ: 4 and 2"),
    ({}, {"rotary_embedding_dim": 7}, "cannot be rotated in pairs"),
    ({}, {"rotary_embedding_dim": 10}, "a head has 8 elements"),
]


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [("Attention", PLAIN | inputs, *rest) for inputs, *rest in BAD_ATTENTION]
    + [("RotaryEmbedding", ROTATED | inputs, *rest) for inputs, *rest in BAD_ROTATION],
)
def test_bad_input(operator, inputs, attributes, message):
    model, feeds = layer_model(operator, inputs, ["Y"], 25, **attributes)
    for level in LEVELS:
        with pytest.raises(REFUSALS, match=message):
            load(model, level).run(None, feeds)
