"""MatMulNBits and GatherBlockQuantized."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper

from block_models import INT4, UINT4, block_weights, levels, n_bits_model
from dialect_checks import MICROSOFT, foreign_model
from model_checks import LEVELS, check, load, normal, run_onnxruntime
from pellucid import errors

COVERED = {"com.microsoft.MatMulNBits", "com.microsoft.GatherBlockQuantized"}


@pytest.mark.parametrize("fed", ["", "w", "s"], ids=["constant", "fed weights", "fed scales"])
@pytest.mark.parametrize(
    ("bits", "block", "zero_points"),
    [
        (2, 16, None),
        (2, 32, "packed"),
        (4, 16, "packed"),
        (4, 32, None),
        (4, 32, "float"),
        (4, 128, "packed"),
        (8, 16, "packed"),
        (8, 64, None),
    ],
)
def test_matmul_in_float32(bits, block, zero_points, fed):
    constants, attributes = block_weights(72, 19, bits, block, zero_points)
    for x in normal(72), normal(2, 5, 72):
        model, feeds = n_bits_model(x, constants | {"b": normal(19)}, attributes, fed)
        check(model, feeds, run_onnxruntime(model, feeds))


def rounded_by_blocks(x, block):
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % block)]).reshape(len(x), -1, block)
    most = abs(padded).max(-1, keepdims=True)
    return (np.rint(padded * (127 / most)) * (most / 127)).reshape(len(x), -1)[:, : x.shape[1]]


@pytest.mark.parametrize("fed", ["", "w"], ids=["constant", "fed"])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("block", [16, 32, 64])
def test_level_4_rounds_each_block_of_activations(bits, block, fed):
    constants, attributes = block_weights(104, 19, bits, block, "packed")
    x = normal(5, 104)
    expected = run_onnxruntime(*n_bits_model(rounded_by_blocks(x, block), constants, attributes))
    check(*n_bits_model(x, constants, attributes | {"accuracy_level": 4}, fed), expected)


def test_level_4_is_onnxruntimes():
    constants, attributes = block_weights(128, 24)
    model, feeds = n_bits_model(normal(5, 128), constants, attributes | {"accuracy_level": 4})
    check(model, feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize("zero_points", [None, "packed", "float"])
def test_matmul_in_float16(zero_points):
    constants, attributes = block_weights(72, 19, zero_points=zero_points, dtype=np.float16)
    model, feeds = n_bits_model(np.float16(normal(5, 72)), constants, attributes)
    check(model, feeds, run_onnxruntime(model, feeds), atol=2**-10, rtol=2**-10)


def test_flat_tables_and_no_rows():
    constants, attributes = block_weights(40, 5, block=16, zero_points="packed")
    flat = {name: value.ravel() if name != "w" else value for name, value in constants.items()}
    model, feeds = n_bits_model(normal(2, 40), flat, attributes)
    check(model, feeds, run_onnxruntime(model, feeds))
    check(*n_bits_model(normal(0, 40), constants, attributes), [normal(0, 5)])


@pytest.mark.parametrize(
    ("inputs", "attributes", "kind", "cause"),
    [
        ({"g": np.zeros(40, np.int32)}, {}, errors.NotImplemented, "'g_idx'"),
        ({}, {"weight_prepacked": 1}, errors.NotImplemented, "'weight_prepacked'"),
        ({}, {"bits": 3}, errors.NotImplemented, "'bits' 3"),
        ({}, {"block_size": 0}, errors.InvalidGraph, "a positive multiple of 16"),
        ({}, {"N": 6}, errors.InvalidGraph, "the weights must have shape [6, 3, 8]"),
        ({"s": normal(14)}, {}, errors.InvalidGraph, "the scales must have shape [5, 3]"),
        ({"z": levels(9)}, {}, errors.InvalidGraph, "the zero points must have shape [5, 2]"),
        ({"b": normal(4)}, {}, errors.InvalidGraph, "the bias must have shape [5]"),
        ({}, {"K": 41}, errors.InvalidGraph, "the columns of A and 'K' differ"),
    ],
)
def test_a_matmul_that_cannot_run_is_named_with_the_cause(inputs, attributes, kind, cause):
    constants, usual = block_weights(40, 5, block=16)
    model, feeds = n_bits_model(normal(2, 40), constants | inputs, usual | attributes)
    for level in LEVELS:
        with pytest.raises(kind, match=rf"node 'mine' .*{re.escape(cause)}"):
            load(model, level).run(None, feeds)


def gather_model(data, scales, zero_points=None, **attributes):
    constants = {"w": data, "s": scales} | ({} if zero_points is None else {"z": zero_points})
    names = ["w", "x", *list(constants)[1:]]
    attributes = {"block_size": 16} | attributes
    node = helper.make_node("GatherBlockQuantized", names, ["y"], domain=MICROSOFT, **attributes)
    feeds = {"x": np.array([[0, 4, -1], [-5, 2, 99]])}
    return foreign_model([node], feeds, constants, opset=21), feeds


FLOAT8 = helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
GATHERS = {
    "2 bits": gather_model(levels(5, 12), normal(5, 3), levels(5, 1), bits=2),
    "4 bits": gather_model(levels(5, 24), normal(5, 3), levels(5, 2)),
    "8 bits": gather_model(levels(5, 40), normal(5, 3), bits=8),
    "usual zero point": gather_model(levels(5, 20), normal(5, 3)),
    "float16": gather_model(levels(5, 24), np.float16(normal(5, 3))),
    "rank 3": gather_model(levels(5, 2, 16), normal(5, 2, 2), levels(5, 2, 1), quantize_axis=2),
    "int4": gather_model(levels(5, 40, dtype=INT4), normal(5, 3), levels(5, 3, dtype=INT4)),
    "uint4": gather_model(levels(5, 40, dtype=UINT4), normal(5, 3)),
    "inner axis": gather_model(
        levels(20, 5, 3, dtype=INT4), normal(2, 5, 3), gather_axis=1, quantize_axis=0
    ),
    "across blocks": gather_model(levels(3, 20, dtype=UINT4), normal(3, 2), gather_axis=-1),
    "float8": gather_model(normal(5, 20).astype(FLOAT8), normal(1, 1), block_size=0),
}


@pytest.mark.parametrize("form", GATHERS)
def test_gather(form):
    model, feeds = GATHERS[form]
    check(model, feeds, run_onnxruntime(model, feeds), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (gather_model(levels(5, 24), normal(5, 2)), "the scales must have shape [5, 3]"),
        (gather_model(levels(5, 24), normal(5, 3), levels(5, 3)), "must have shape [5, 2]"),
        (gather_model(levels(5, 24), normal(5, 1), block_size=0), "a positive multiple of 16"),
        (gather_model(levels(5, 24), normal(5, 3), gather_axis=2), "axis 2"),
    ],
)
def test_a_gather_that_cannot_run_is_refused_with_the_cause(case, cause):
    model, feeds = case
    for level in LEVELS:
        with pytest.raises((errors.InvalidGraph, errors.RuntimeException), match=re.escape(cause)):
            load(model, level).run(None, feeds)
