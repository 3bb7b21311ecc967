"""Decoding with one buffer bound as both past and present."""

import numpy as np
import pytest
from onnx import helper

import pellucid
from dialect_checks import foreign_model
from model_checks import LEVELS, assert_same, ints, load, make_model, normal, run_traced


def run_bound(session, feeds, presents):
    """`presents` has the array that each output is bound to. Returns the output `y`, if any."""
    binding = session.io_binding()
    for name, value in feeds.items():
        binding.bind_cpu_input(name, value)
    for name, value in presents.items():
        binding.bind_ortvalue_output(name, pellucid.OrtValue.ortvalue_from_numpy(value))
    if "y" not in presents:
        binding.bind_output("y")
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu()[-1]


def group_query(feeds):
    nodes = """n = Shape<start = 1>(mask)  total = Cast<to = 6>(n)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
            qkv, , , past_keys, past_values, last, total)"""
    model = foreign_model(nodes, feeds, outputs=["y", "keys", "values"], opset=21)
    return load(model, LEVELS[-1])


def step_feeds(caches, past, tokens):
    return caches | {
        "qkv": normal(1, tokens, 8 * 16, seed=past).astype(caches["past_keys"].dtype),
        "last": np.array([past + tokens - 1], np.int32),
        "mask": np.ones((1, past + tokens), np.int64),
    }


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_group_query_attention_writes_only_the_new_tokens(dtype):
    shared = {name: np.full((1, 2, 20, 16), 7, dtype) for name in ("past_keys", "past_values")}
    growing = {name: cache[:, :, :0] for name, cache in shared.items()}
    presents = {"keys": shared["past_keys"], "values": shared["past_values"]}
    for past, tokens in [(0, 10), (10, 1), (11, 3)]:
        feeds = step_feeds(growing, past, tokens)
        expected, *caches = group_query(feeds).run(None, feeds)
        growing = dict(zip(growing, caches, strict=True))

        feeds = step_feeds(shared, past, tokens)
        np.testing.assert_array_equal(run_bound(group_query(feeds), feeds, presents), expected)
        for name, cache in shared.items():
            np.testing.assert_array_equal(cache[:, :, : past + tokens], growing[name])
            assert (cache[:, :, past + tokens :] == 7).all()


def test_a_refused_step_leaves_the_cache_as_it_was():
    shared = {name: np.full((1, 2, 9, 16), 7, np.float32) for name in ("past_keys", "past_values")}
    feeds = step_feeds(shared, 4, 1) | {"last": np.array([5], np.int32)}
    presents = {"keys": shared["past_keys"], "values": shared["past_values"]}
    with pytest.raises(RuntimeError, match="seqlens_k"):
        run_bound(group_query(feeds), feeds, presents)
    assert all((cache == 7).all() for cache in shared.values())


@pytest.mark.parametrize(("past", "tokens"), [(1, 9), (30, 1)])
def test_attention_moves_its_heads_apart_within_one_buffer(past, tokens):
    feeds = {name: normal(2, 3, tokens, 8, seed=i) for i, name in enumerate("qkv")}
    feeds |= {"past_keys": normal(2, 3, past, 8), "past_values": normal(2, 3, past, 8, seed=1)}
    nodes = "y, keys, values = Attention<is_causal = 1>(q, k, v, , past_keys, past_values)"
    model = make_model(nodes, feeds, outputs=["y", "keys", "values"], opset=23)
    session = load(model, LEVELS[-1])
    expected = session.run(None, feeds)

    presents = {name: np.zeros((2, 3, past + tokens, 8), np.float32) for name in ("keys", "values")}
    for name, present in presents.items():
        earlier = feeds[f"past_{name}"]
        feeds[f"past_{name}"] = present.reshape(-1)[: earlier.size].reshape(earlier.shape)
        feeds[f"past_{name}"][...] = earlier
    assert_same([run_bound(session, feeds, presents), *presents.values()], expected, 0, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.int64])
@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 4]), ("circular", [-1, 12])])
def test_tensor_scatter(mode, starts, dtype, tmp_path):
    cache = (9 * normal(2, 3, 7, 5)).astype(dtype)
    feeds = {"cache": cache, "new": (9 * normal(2, 3, 3, 5)).astype(dtype), "at": ints(*starts)}
    expected = cache.copy()
    for item, start in enumerate(starts):
        expected[item][:, (start + np.arange(3)) % 7] = feeds["new"][item]
    node = helper.make_node("TensorScatter", list(feeds), ["y"], mode=mode)
    model = make_model([node], feeds, opset=24)
    results, steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    assert_same(results, [expected], 0, 0)
    assert [step["kernel"] for step in steps] == ["append"]
    run_bound(load(model, LEVELS[-1]), feeds, {"y": cache})
    np.testing.assert_array_equal(cache, expected)


def test_updates_that_are_a_view_of_the_cache_are_read_before_it_changes():
    cache = normal(1, 6, 2)
    expected = cache[:, [0, 0, 1, 2, 3, 5]]
    nodes = "new = Slice(cache, zero, four, one)  y = TensorScatter(cache, new, one)"
    constants = {"zero": ints(0), "one": ints(1), "four": ints(4)}
    model = make_model(nodes, {"cache": cache}, constants, opset=24)
    run_bound(load(model, LEVELS[-1]), {"cache": cache}, {"y": cache})
    np.testing.assert_array_equal(cache, expected)


def test_a_float16_cache_is_scattered_into_as_it_is(tmp_path):
    feeds = {"cache": normal(1, 6, 2).astype(np.float16), "x": normal(1, 1, 2).astype(np.float16)}
    nodes = "new = Mul(x, x)  y = TensorScatter(cache, new)  z = ReduceSum(y)"
    model = make_model(nodes, feeds, outputs=("y", "z"), opset=24)
    (y, _), steps = run_traced(model, feeds, LEVELS[-1], tmp_path)
    np.testing.assert_array_equal(y[:, :1], feeds["x"] * feeds["x"])
    (step,) = [step for step in steps if step["kernel"] == "append"]
    assert step["output_type_shape"] == [{"float16": [1, 6, 2]}]
