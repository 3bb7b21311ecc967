"""Pack, Unpack and DequantizePacked."""

import re

import numpy as np
import onnx.defs
import pytest
from onnx.reference import ReferenceEvaluator

from math_checks import gives, one_node, refuses
from model_checks import check

COVERED = {"Pack", "Unpack", "DequantizePacked"}

# The name, elements and bytes of each format, from the specification's table.
FORMATS = re.findall(
    r"\| (gguf:\w+) \| \w+ \| (\d+) \| (\d+) \|", onnx.defs.get_schema("DequantizePacked").doc
)
CODINGS = [{"bits": bits} for bits in (1, 3, 5, 8)] + [
    {"radix": radix, "group_size": size} for radix, size in [(3, 5), (5, 3), (2, 62), (3, 39)]
]


def packed_row(codes, radix, group, word_bits):
    width = (radix**group - 1).bit_length()
    stream = sum(int(c) * radix ** (i % group) << i // group * width for i, c in enumerate(codes))
    bits = -(-len(codes) // group) * width
    return [stream >> start & (1 << word_bits) - 1 for start in range(0, bits, word_bits)]


@pytest.mark.parametrize("coding", CODINGS, ids=str)
@pytest.mark.parametrize(("word", "output_type"), [(np.uint8, 2), (np.uint32, 12)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_codes_are_packed_and_come_back(coding, word, output_type, axis):
    radix, group = coding.get("radix") or 2 ** coding["bits"], coding.get("group_size", 1)
    codes = np.random.default_rng(0).integers(0, radix, (2, 83, 7), np.uint8)
    words = np.apply_along_axis(packed_row, axis, codes, radix, group, np.iinfo(word).bits)
    words, how = words.astype(word), coding | {"axis": axis, "opset": 29}
    gives(words, "Pack", codes, output_type=output_type, **how)
    gives(codes, "Unpack", words, np.int64(codes.shape[axis]), **how)


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize(("name", "elements", "size"), FORMATS)
def test_each_block_format_against_the_onnx_package(name, elements, size):
    # Enough blocks to meet every row of the largest codebook.
    blocks = 768 if name.startswith("gguf:iq") else 96
    x = np.random.default_rng(1).integers(0, 256, blocks * int(size), np.uint8)
    shape = [blocks // 2, 2 * int(elements)]
    model, feeds = one_node("DequantizePacked", [x], opset=29, format=name, shape=shape)
    check(model, feeds, ReferenceEvaluator(model).run(None, feeds), rtol=0, atol=0)


def test_the_table_of_formats_was_read():
    assert len(FORMATS) >= 27


BYTES = np.uint8([1, 2, 250])
Q8 = {"format": "gguf:q8_0", "shape": [32]}


@pytest.mark.parametrize(
    ("message", "operator", "inputs", "attributes"),
    [
        ("either 'bits', or", "Pack", [BYTES], {}),
        ("either 'bits', or", "Pack", [BYTES], {"bits": 8, "radix": 3}),
        ("group_size", "Pack", [BYTES], {"radix": 3}),
        ("'bits' must lie between 1 and 8", "Pack", [BYTES], {"bits": 9}),
        ("do not fit in an int64", "Pack", [BYTES], {"radix": 3, "group_size": 40}),
        ("'output_type' cannot be of type float32", "Pack", [BYTES], {"bits": 8, "output_type": 1}),
        ("below 8, but one is 250", "Pack", [BYTES], {"bits": 3}),
        ("count needs differ: 3 and 4", "Unpack", [BYTES, 9], {"bits": 3}),
        ("negative size", "Unpack", [BYTES[:0], -1], {"bits": 3}),
        ("250 is no group of 5 digits", "Unpack", [BYTES, 15], {"radix": 3, "group_size": 5}),
        ("unknown value 'q8_0'", "DequantizePacked", [BYTES], Q8 | {"format": "q8_0"}),
        ("a multiple of 32", "DequantizePacked", [BYTES], Q8 | {"shape": [32, 1]}),
        (r"must have shape \[34\]", "DequantizePacked", [BYTES], Q8),
    ],
)
def test_bad_input(message, operator, inputs, attributes):
    refuses(message, operator, inputs, attributes | {"opset": 29})
