"""Tiny language models, with the inputs and outputs that exporters give real ones."""

import numpy as np
import onnx
from onnx.numpy_helper import from_array

VOCABULARY, WIDTH, HEADS, HEAD_SIZE, POSITIONS = 50, 16, 2, 8, 64
# Of the keys and values of one token, in float32.
TOKEN_BYTES = 2 * HEADS * HEAD_SIZE * 4

_PAST = '"past_key_values.0.key"', '"past_key_values.0.value"'
_PRESENT = '"present.0.key"', '"present.0.value"'


def _build(inputs, outputs, nodes, **sizes):
    """Weights are seeded, and large enough that a wrong cache or position changes the tokens."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>
        decoder ({inputs}) => (float[batch, kept, {VOCABULARY}] logits, {outputs}) {{ {nodes} }}""")
    sizes |= {"table": (VOCABULARY, WIDTH), "head": (WIDTH, VOCABULARY)}
    random = np.random.default_rng(0)
    model.graph.initializer.extend(
        from_array(random.standard_normal(shape, np.float32) / 2, name)
        for name, shape in sizes.items()
    )
    return model


def _caches(names, length, head_size=HEAD_SIZE):
    return ", ".join(f"float[batch, {HEADS}, {length}, {head_size}] {name}" for name in names)


_TOKENS = "int64[batch, tokens] input_ids, int64[batch, total] attention_mask"
_SQUARE = WIDTH, WIDTH


def _split(name, source):
    return f"""{name}_rows = MatMul({source}, {name}_weights)
        {name}_heads = Reshape({name}_rows, split)
        {name} = Transpose<perm = [0, 2, 1, 3]>({name}_heads)"""


def _attention(keys, values, result, bias=None):
    biased = f"Add({result}_scores, {bias})" if bias else f"Identity({result}_scores)"
    return f"""{result}_keys = Transpose<perm = [0, 1, 3, 2]>({keys})
        {result}_scores = MatMul(q, {result}_keys)
        {result}_biased = {biased}
        {result}_weights = Softmax({result}_biased)
        {result}_heads = MatMul({result}_weights, {values})
        {result}_rows = Transpose<perm = [0, 2, 1, 3]>({result}_heads)
        {result} = Reshape({result}_rows, merge)"""


_PROJECTIONS = f"""
    split = Constant<value_ints = [0, 0, {HEADS}, {HEAD_SIZE}]>()
    merge = Constant<value_ints = [0, 0, {WIDTH}]>()
    {_split("q", "x")} {_split("k", "x")} {_split("v", "x")}"""
_PROJECTION_SIZES = {f"{name}_weights": _SQUARE for name in "qkv"}
_PLACED = """words = Gather(table, input_ids)  places = Gather(positions, position_ids)
    x = Add(words, places)"""
_MASK = """seen = Cast<to = 1>(attention_mask)  bias = Log(seen)"""


def growing():
    """As from optimum: the past and the new keys are concatenated."""
    return _build(
        f"{_TOKENS}, int64[batch, tokens] position_ids, int64 num_logits_to_keep, "
        + _caches(_PAST, "past"),
        _caches(_PRESENT, "total"),
        f"""{_PLACED} {_PROJECTIONS} {_MASK}
        [keys] {_PRESENT[0]} = Concat<axis = 2>({_PAST[0]}, k)
        [values] {_PRESENT[1]} = Concat<axis = 2>({_PAST[1]}, v)
        {_attention(*_PRESENT, "mixed", "bias")}
        one = Constant<value_ints = [1]>()  end = Constant<value_ints = [1000]>()
        count = Reshape(num_logits_to_keep, one)  start = Neg(count)
        kept = Slice(mixed, start, end, one)
        [head] logits = MatMul(kept, head)""",
        positions=(POSITIONS, WIDTH),
        **_PROJECTION_SIZES,
    )


def static(capacity):
    """A cache of fixed size, which the standard's TensorScatter writes."""
    return _build(
        f"int64[batch, tokens] input_ids, int64[batch, {capacity}] attention_mask, "
        "int64[batch, tokens] position_ids, int64[batch] write_indices, "
        + _caches(_PAST, capacity),
        _caches(_PRESENT, capacity),
        f"""{_PLACED} {_PROJECTIONS} {_MASK}
        [keys] {_PRESENT[0]} = TensorScatter({_PAST[0]}, k, write_indices)
        {_PRESENT[1]} = TensorScatter({_PAST[1]}, v, write_indices)
        {_attention(*_PRESENT, "mixed", "bias")}
        logits = MatMul(mixed, head)""",
        positions=(POSITIONS, WIDTH),
        **_PROJECTION_SIZES,
    )


def grouped():
    """As from onnxruntime-genai's builder, which leaves the head size free."""
    return _build(
        f"{_TOKENS}, {_caches(_PAST, 'past', 'kv_cache_dim')}",
        _caches(_PRESENT, "total", "kv_cache_dim"),
        f"""x = Gather(table, input_ids)  qkv = MatMul(x, qkv_weights)
        axes = Constant<value_ints = [1]>()  one = Constant<value_int = 1>()
        lengths = ReduceSum(attention_mask, axes)  last = Sub(lengths, one)
        seqlens = Cast<to = 6>(last)
        shape = Shape(attention_mask)  width = Gather(shape, one)  total = Cast<to = 6>(width)
        [attention] mixed, {_PRESENT[0]}, {_PRESENT[1]} = com.microsoft.GroupQueryAttention
            <num_heads = {HEADS}, kv_num_heads = {HEADS}, do_rotary = 0>
            (qkv, , , {_PAST[0]}, {_PAST[1]}, seqlens, total)
        both = Sub(x, mixed)
        logits = MatMul(both, head)""",
        qkv_weights=(WIDTH, 3 * WIDTH),
    )


def merged():
    """As optimum merges them: only the first run gives the keys of the encoder's output."""
    past, present = '"past_key_values.0.encoder.key"', '"present.0.encoder.key"'
    zeros = ", ".join(["0"] * WIDTH)
    return _build(
        "int64[batch, tokens] input_ids, bool[1] use_cache_branch, "
        f"float[batch, source_length, {WIDTH}] encoder_hidden_states, "
        f"{_caches(_PAST, 'past')}, {_caches([past], 'source_length')}",
        f"{_caches(_PRESENT, 'total')}, {_caches([present], 'encoded')}",
        f"""x = Gather(table, input_ids) {_PROJECTIONS}
        {_PRESENT[0]} = Concat<axis = 2>({_PAST[0]}, k)
        {_PRESENT[1]} = Concat<axis = 2>({_PAST[1]}, v)
        source, {present} = If(use_cache_branch)<
            then_branch = later () => (kept, none) {{
                kept = Identity({past})
                none = Constant<value = float[1, {HEADS}, 1, {HEAD_SIZE}] {{{zeros}}}>()
            }},
            else_branch = first () => (e, again) {{
                {_split("e", "encoder_hidden_states")}  again = Identity(e)
            }}>
        {_attention(*_PRESENT, "own")} {_attention("source", "source", "cross")}
        mixed = Add(own, cross)
        logits = MatMul(mixed, head)""",
        e_weights=_SQUARE,
        **_PROJECTION_SIZES,
    )
