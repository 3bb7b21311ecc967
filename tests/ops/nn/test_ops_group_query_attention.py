"""com.microsoft's GroupQueryAttention and RotaryEmbedding, against onnxruntime."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper

import pellucid
from dialect_checks import MICROSOFT, foreign_model
from model_checks import LEVELS, assert_same, check, load, normal, run_onnxruntime, run_traced
from network_checks import REFUSALS, check_layer, layer_model
from pellucid import errors

COVERED = {"com.microsoft.GroupQueryAttention", "com.microsoft.RotaryEmbedding"}
INPUTS = """query key value past_key past_value seqlens_k total cos sin position_ids bias sinks
    k_scale v_scale q_norm k_norm query_seqlens"""
OUTPUTS = ["y", "present_key", "present_value"]


def foreign_layer(operator, inputs, outputs, constant=(), **attributes):
    model, feeds = layer_model(
        operator, inputs, outputs, 21, constant, domain=MICROSOFT, **attributes
    )
    model.opset_import.append(helper.make_opsetid(MICROSOFT, 1))
    return model, feeds


def attention(inputs, outputs=OUTPUTS, constant=("total",), **attributes):
    inputs = dict.fromkeys(INPUTS.split()) | inputs
    return foreign_layer("GroupQueryAttention", inputs, outputs, constant, **attributes)


def int32(values):
    return np.array(values, np.int32)


def angles(rows, pairs):
    return {"cos": np.cos(normal(rows, pairs)), "sin": np.sin(normal(rows, pairs))}


def random_step(seed):
    """The inputs and attributes of a first prompt, a later one or a decoding step."""
    rng = random.Random(seed)
    key_heads, group, size = rng.randint(1, 2), rng.choice([1, 3, 7]), rng.choice([16, 32, 48])
    heads = key_heads * group
    tokens, past = rng.choice([(1, 0), (5, 0), (70, 0), (1, 9), (1, 300), (4, 254), (20, 30)])
    batch = 1 if past and tokens > 1 else rng.randint(1, 3)
    total = past + tokens
    lengths = [total] + [rng.randint(1, total) for _ in range(batch - 1)]
    inputs = {
        "query": normal(batch, tokens, heads * size),
        "key": normal(batch, tokens, key_heads * size, seed=1),
        "value": normal(batch, tokens, key_heads * size, seed=2),
    }
    if rng.random() < 0.5:
        inputs = {"query": np.concatenate(list(inputs.values()), axis=-1)}
    inputs |= {"seqlens_k": int32(lengths) - 1, "total": int32(total)}
    if past or rng.random() < 0.5:
        room = rng.choice([past, total + 7])
        inputs["past_key"] = normal(batch, key_heads, room, size, seed=3)
        inputs["past_value"] = normal(batch, key_heads, room, size, seed=4)
    attributes = {"num_heads": heads, "kv_num_heads": key_heads}
    attributes |= rng.choice([{}, {"scale": 0.1}, {"softcap": 1.5}, {"smooth_softmax": 1}])
    if past or batch == 1:  # What a padded query sees through a window is not specified.
        attributes |= rng.choice([{}, {"local_window_size": rng.choice([1, 3, 140])}])
    if "local_window_size" not in attributes and rng.random() < 0.15:
        attributes["causal"] = 0
    if rng.random() < 0.7:
        attributes |= {"do_rotary": 1, "rotary_interleaved": rng.randint(0, 1)}
        inputs |= angles(total + 9, rng.choice([8, size // 2]))
        if rng.random() < 0.4:
            inputs["position_ids"] = np.random.default_rng(seed).integers(9, size=(batch, tokens))
    if rng.random() < 0.3:
        inputs["bias"] = normal(rng.choice([1, batch]), rng.choice([1, heads]), tokens, total)
    if rng.random() < 0.3:
        inputs["sinks"] = 3 * normal(heads)
    return inputs, attributes


def as_type(inputs, dtype):
    return {name: x.astype(dtype) if x.dtype.kind == "f" else x for name, x in inputs.items()}


@pytest.mark.parametrize("seed", range(60))
def test_attention_against_onnxruntime(seed, tmp_path):
    inputs, attributes = random_step(seed)
    model, feeds = attention(inputs, **attributes)
    expected = run_onnxruntime(model, feeds)
    check_layer(model, feeds, expected, "attention", tmp_path)
    # With the total as an input, the shapes of the results depend on data.
    check(*attention(inputs, constant=(), **attributes), expected)


@pytest.mark.parametrize("seed", range(60, 80))
def test_attention_in_float16(seed, tmp_path):
    inputs, attributes = random_step(seed)
    halves = as_type(inputs, np.float16)
    wide = run_onnxruntime(*attention(as_type(halves, np.float32), **attributes))
    expected = [x.astype(np.float16) for x in wide]
    model, feeds = attention(halves, **attributes)
    check(model, feeds, expected, rtol=2e-3, atol=2e-3)
    _, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert [step["kernel"] for step in steps] == ["attention"]


STEP = {
    "query": normal(2, 1, 64),
    "past_key": normal(2, 1, 6, 16),
    "past_value": normal(2, 1, 6, 16, seed=1),
    "seqlens_k": int32([4, 2]),
    "total": int32(5),
} | angles(5, 8)
HEADS = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}


def test_the_presents_may_be_left_out_and_the_lengths_be_a_column():
    expected = run_onnxruntime(*attention(STEP, **HEADS))
    check(*attention(STEP | {"seqlens_k": int32([[4], [2]])}, ["y"], **HEADS), expected[:1])


def test_a_total_that_is_an_input_breaks_the_graph_once(tmp_path):
    layer = "com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>"
    caches = "past_key, past_value, seqlens_k, total"
    nodes = f"""x = Neg(query)  a, k, v = {layer}(x, , , {caches})
        b = Concat<axis = 2>(a, a)  y, k2, v2 = {layer}(b, , , {caches})"""
    model = foreign_model(nodes, STEP, outputs=["y", "k", "v2"])
    expected = run_onnxruntime(model, STEP)
    results, steps = run_traced(model, STEP, LEVELS[-1], tmp_path)
    assert_same(results, expected)
    assert [step["kernel"] for step in steps].count("reference") == 1
    assert [step["kernel"] for step in steps].count("attention") == 2

    path = tmp_path / "saved.onnx"
    pellucid.optimize_model(model, path)
    assert_same(run_onnxruntime(onnx.load(path), STEP), expected)
    # What serves the planner alone is not saved, and so is all that loading has left to do.
    assert len(onnx.load(path).graph.node) == len(model.graph.node)
    again = pellucid.optimize_model(path, disabled_passes=["expose_lengths"])
    assert not any(each.rewrites for each in again.passes)


def test_an_empty_window_gives_zeros():
    check(*attention(STEP, ["y"], local_window_size=0, **HEADS), [np.zeros((2, 1, 32), np.float32)])


def test_what_lies_beyond_an_items_length_is_not_read():
    spoiled = {name: STEP[name].copy() for name in ("past_key", "past_value")}
    for cache in spoiled.values():
        cache[0, :, 4:] = cache[1, :, 2:] = np.nan
    check(*attention(STEP | spoiled, **HEADS), run_onnxruntime(*attention(STEP, **HEADS)))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ({"seqlens_k": int32([4, -1])}, {}, r"seqlens_k\[1\] is -1, but must be from 0 to 4"),
        ({"seqlens_k": int32([5, 0])}, {}, r"seqlens_k\[0\] is 5"),
        ({"seqlens_k": int32([7, 0]), "total": int32(9)}, {}, "must be from 0 to 6"),
        ({"seqlens_k": int32([2**31 - 1, 0])}, {}, "seqlens_k"),
        ({"query": normal(2, 4, 64)}, {}, r"seqlens_k\[1\] is 2, but must be from 3"),
        ({"seqlens_k": int32([4])}, {}, "the size of seqlens_k"),
        ({"seqlens_k": None}, {}, "seqlens_k and total_sequence_length must be given"),
        ({"total": int32(0)}, {}, "total_sequence_length is 0"),
        (angles(4, 8), {}, "position 4 is outside the caches"),
        (angles(5, 9), {}, "cos_cache has 9 pairs"),
        ({"position_ids": np.array([[0], [-1]])}, {}, "position -1 is outside the caches"),
        ({"cos": None, "sin": None}, {}, "do_rotary needs"),
        ({"past_value": normal(2, 1, 5, 16)}, {}, "past_value must have shape"),
        ({"key": normal(2, 1, 32)}, {}, "key and value must be given together"),
        ({"bias": normal(1, 1, 1, 4)}, {}, "attention_bias must be at least 5"),
        ({"sinks": normal(3)}, {}, "head_sink"),
        ({}, {"num_heads": 3}, "does not divide into 5 heads"),
        ({}, {"kv_num_heads": 3}, "cannot share"),
        ({}, {"local_window_size": 2, "causal": 0}, "unless attention is causal"),
    ],
)
def test_bad_attention_is_refused(inputs, attributes, message, level):
    model, feeds = attention(STEP | inputs, **HEADS | attributes)
    with pytest.raises(REFUSALS, match=message):
        load(model, level).run(None, feeds)


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ({"k_scale": normal(1)}, {}),
        ({"q_norm": normal(16), "k_norm": normal(16)}, {}),
        ({"query_seqlens": int32([1, 1])}, {}),
        ({}, {"v_quant_type": "PER_TENSOR"}),
        ({}, {"sliding_window_cache": 1}),
        ({}, {"qk_output": 1}),
    ],
)
def test_newer_forms_are_refused_by_name(inputs, attributes):
    model, feeds = attention(STEP | inputs, **HEADS | attributes)
    name = next(iter(inputs | attributes))
    with pytest.raises(errors.NotImplemented, match=rf"is not supported \(.*{name}"):
        load(model, LEVELS[-1]).run(None, feeds)


@pytest.mark.parametrize("seed", range(24))
def test_rotation_against_onnxruntime(seed, tmp_path):
    rng = random.Random(seed)
    batch, heads, tokens = rng.randint(1, 2), rng.randint(1, 3), rng.choice([1, 5])
    size = rng.choice([2, 16, 44])
    attributes, pairs = {"interleaved": rng.randint(0, 1)}, size // 2
    if rng.random() < 0.4:
        pairs = rng.randint(1, pairs)
        attributes |= {"num_heads": heads, "rotary_embedding_dim": 2 * pairs}
    ids = np.random.default_rng(seed).integers(4, size=rng.choice([(1,), (batch, tokens)]))
    x = normal(*rng.choice([(batch, heads, tokens, size), (batch, tokens, heads * size)]))
    inputs = {"x": x, "ids": ids} | angles(9, pairs)
    model, feeds = foreign_layer("RotaryEmbedding", inputs, ["y"], **attributes)
    expected = run_onnxruntime(model, feeds)
    check_layer(model, feeds, expected, "rotary", tmp_path)

    model, feeds = foreign_layer("RotaryEmbedding", as_type(inputs, np.half), ["y"], **attributes)
    # Widening takes the opset of its casts from a standard node.
    model.graph.node[0].output[0] = "turned"
    model.graph.node.append(helper.make_node("Neg", ["turned"], ["y"]))
    results, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert_same(results, [-expected[0].astype(np.float16)], 3e-3, 3e-3)
    assert "rotary" in {step["kernel"] for step in steps}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ids": np.array([7])}, "position 9 is outside the caches, which have 9"),
        ({"ids": np.array([[0, -1, 2]])}, "position -1 is outside"),
        ({"ids": np.array([0, 1, 2])}, "position_ids"),
        (angles(9, 3), "does not divide into heads of 6"),
    ],
)
def test_bad_rotation_is_refused(changes, message, level):
    inputs = {"x": normal(1, 3, 8), "ids": np.array([0])} | angles(9, 2) | changes
    model, feeds = foreign_layer("RotaryEmbedding", inputs, ["y"])
    with pytest.raises(REFUSALS, match=message):
        load(model, level).run(None, feeds)
