"""`optimize`, `verify` and generated inputs, on small decoders like onnxruntime-genai's."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import decoder_models
import pellucid
from dialect_checks import foreign_model
from model_checks import (
    EVERY_LEVEL,
    LEVELS,
    assert_same,
    load,
    make_model,
    normal,
    run_onnxruntime,
    run_traced,
)

WORDS, WIDTH, HEAD_SIZE, EXPERTS = 40, 64, 16, 4
_SIZES = f"K = {WIDTH}, block_size = 32"
_MIXTURE = 'k = 2, normalize_routing_weights = 1, activation_type = "silu"'
# Embedding and head are tied, through a node that constant folding could turn into a second copy.
FLOATS = """table = Transpose(head)  x = Gather(table, input_ids)
    {layer}  logits = MatMul(out, head)"""
INT4 = f"""table = Reshape(levels, rows)
    x = com.microsoft.GatherBlockQuantized<block_size = 32>(table, input_ids, scales)  {{layer}}
    logits = com.microsoft.MatMulNBits<{_SIZES}, N = {WORDS}, accuracy_level = 4>
        (out, levels, scales)"""
LAYER = f"""
    lengths = ReduceSum(attention_mask, axes)  last = Sub(lengths, one)
    seqlens = Cast<to = 6>(last)  shape = Shape(attention_mask)
    width = Gather(shape, one)  total = Cast<to = 6>(width)
    normal = SimplifiedLayerNormalization<epsilon = 1e-5>(x, gain)
    qkv = com.microsoft.MatMulBnb4<{_SIZES}, N = {2 * WIDTH}, quant_type = 1>(normal, nf4, absmax)
    turned = com.microsoft.RotaryEmbedding(qkv, position_ids, cos, cos)
    mixed, present_key, present_value = com.microsoft.GroupQueryAttention
        <num_heads = 4, kv_num_heads = 2>(turned, , , past_key, past_value, seqlens, total)
    h = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 1e-5>(mixed, x, gain)
    scores = MatMul(h, router)  votes = Reshape(scores, by_token)
    dense = com.microsoft.MoE<{_MIXTURE}>(h, votes, floats, , floats)
    sparse = com.microsoft.QMoE<{_MIXTURE}>(h, votes, nibbles, steps, , nibbles, steps)
    gate = Sigmoid(dense)  gated = Mul(dense, gate)  out = Mul(gated, sparse)"""


def decoder(ends, dtype):
    real = "float16" if dtype == np.float16 else "float"
    past, present = (
        f"{real}[batch, 2, {length}_sequence_length, kv_cache_dim]" for length in ("past", "total")
    )
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        decoder (int64[batch, sequence_length] input_ids,
                 int64[batch, sequence_length] position_ids,
                 int64[batch, total_sequence_length] attention_mask,
                 {past} past_key, {past} past_value)
        => ({real}[batch, sequence_length, {WORDS}] logits,
            {present} present_key, {present} present_value)
        {{ {ends.format(layer=LAYER)} }}""")
    random = np.random.default_rng(0)

    def reals(scale, *shape):
        return (random.uniform(-scale, scale, shape)).astype(dtype)

    def codes(*shape):
        return random.integers(0, 256, shape, np.uint8)

    weights = {
        "head": reals(1, WIDTH, WORDS),
        "levels": codes(WORDS, WIDTH // 32, 16),
        "scales": reals(0.1, WORDS, WIDTH // 32),
        "gain": reals(1, WIDTH),
        "nf4": codes(WIDTH * WIDTH),
        "absmax": reals(0.5, 2 * WIDTH * WIDTH // 32),
        "cos": reals(1, 200, HEAD_SIZE // 2),
        "router": reals(1, WIDTH, EXPERTS),
        "floats": reals(0.3, EXPERTS, WIDTH, WIDTH),
        "nibbles": codes(EXPERTS, WIDTH, WIDTH // 2),
        "steps": reals(0.05, EXPERTS, WIDTH),
        "rows": np.int64([WORDS, -1]),
        "by_token": np.int64([-1, EXPERTS]),
        "axes": np.int64([1]),
        "one": np.array(1, np.int64),
    }
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        from_array(weights[name], name) for name in weights if name in read
    )
    return model


FORMS = pytest.mark.parametrize(
    ("ends", "dtype"),
    [(FLOATS, np.float32), (FLOATS, np.float16), (INT4, np.float32), (INT4, np.float16)],
    ids=["float32", "float16", "int4", "int4 with float16"],
)


@pytest.fixture
def report(pellucid_program, tmp_path):
    def report(command, model, *options):
        onnx.save(model, tmp_path / "model.onnx")
        line = [pellucid_program, command, tmp_path / "model.onnx", *options, "--json"]
        result = subprocess.run(line, capture_output=True, encoding="utf-8")
        assert result.returncode == 0, (result.stdout, result.stderr)
        return json.loads(result.stdout)

    return report


@FORMS
@pytest.mark.parametrize("level", EVERY_LEVEL)
def test_the_saved_file_is_no_larger_and_means_the_same(ends, dtype, level, tmp_path):
    model = decoder(ends, dtype)
    past = normal(1, 2, 3, HEAD_SIZE).astype(dtype)
    feeds = {"input_ids": np.int64([[7, 39]]), "position_ids": np.int64([[3, 4]])}
    feeds |= {"attention_mask": np.ones((1, 5), np.int64), "past_key": past, "past_value": -past}
    pellucid.optimize_model(model, tmp_path / "saved.onnx", level=level)
    assert (tmp_path / "saved.onnx").stat().st_size <= model.ByteSize()

    saved = onnx.load(tmp_path / "saved.onnx")
    assert_same(run_onnxruntime(saved, feeds), run_onnxruntime(model, feeds), 0, 0)
    assert_same(load(saved, level).run(None, feeds), load(model, level).run(None, feeds), 0, 0)


def test_a_session_saves_the_same_file(tmp_path):
    model = decoder(INT4, np.float16)
    pellucid.optimize_model(model, tmp_path / "a.onnx")
    options = pellucid.SessionOptions(optimized_model_filepath=str(tmp_path / "b.onnx"))
    pellucid.InferenceSession(model, options)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_such_a_file_is_still_simplified(tmp_path):
    model = decoder(INT4, np.float32)
    model.graph.node[1].input[1] = "copy"
    model.graph.node.insert(0, onnx.helper.make_node("Identity", ["input_ids"], ["copy"]))
    pellucid.optimize_model(model, tmp_path / "saved.onnx")
    saved = [node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node]
    assert sorted([*saved, "Identity"]) == sorted(node.op_type for node in model.graph.node)


def test_a_large_tied_weight_is_saved_once_among_standard_operators_too(tmp_path):
    feeds = {"input_ids": np.int64([[7, 39]])}
    nodes = FLOATS.format(layer="out = Relu(x)")
    model = make_model(nodes, feeds, {"head": normal(WIDTH, 20_000)}, ["logits"])
    pellucid.optimize_model(model, tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    assert [each.name for each in saved.graph.initializer] == ["head"]
    expected = load(model, LEVELS[-1]).run(None, feeds)
    assert_same(load(saved, LEVELS[-1]).run(None, feeds), expected, 0, 0)


@FORMS
@pytest.mark.parametrize("level", ["none", "all"])
@pytest.mark.parametrize("shapes", [[], ["--shape=input_ids=1x1", "--shape=attention_mask=1x70"]])
def test_verify_accepts_a_sound_decoder(report, ends, dtype, level, shapes):
    assert report("verify", decoder(ends, dtype), "--level", level, *shapes)["agrees"]


@pytest.mark.parametrize("command", ["run", "profile"])
def test_generated_inputs_suit_each_other_and_the_tables(report, command):
    inputs = report(command, decoder(INT4, np.float32), "--shape=attention_mask=1x9")["inputs"]
    found = {each["name"]: (each["shape"], each["generated"]) for each in inputs}
    assert found["input_ids"] == ([1, 9], f"random in [0, {WORDS})")
    assert found["past_key"][0] == [1, 2, 0, HEAD_SIZE]


@pytest.mark.parametrize("name", ["grouped", "merged"])
def test_decoders_run_without_options(report, name):
    assert report("run", getattr(decoder_models, name)())["outputs"][0]["nan_count"] == 0


def test_a_total_length_that_is_data_adds_nothing_to_the_file(tmp_path):
    past = normal(1, 1, 4, 8)
    feeds = {"q": normal(1, 1, 24), "k": past, "v": -past}
    feeds |= {"last": np.int32([2]), "total": np.array(3, np.int32)}
    node = """y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
              q, "", "", k, v, last, total)"""
    model = foreign_model(node, feeds, outputs=("y", "k2", "v2"))
    pellucid.optimize_model(model, tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    assert [node.op_type for node in saved.graph.node] == ["GroupQueryAttention"]
    _, steps = run_traced(saved, feeds, EVERY_LEVEL[-1], tmp_path)
    assert "attention" in [step["kernel"] for step in steps]
