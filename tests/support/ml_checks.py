"""Runs single nodes of ai.onnx.ml or on strings, whose results may be strings and maps."""

import numpy as np
import pytest
from onnx import helper

import pellucid
from model_checks import LEVELS, assert_same, load, make_model, run_onnxruntime

ML = "ai.onnx.ml"


def strings(values):
    return np.array(values, object)


def node_model(operator, inputs, outputs=1, domain=ML, version=3, **attributes):
    """The model and its feeds. An attribute that is None is left out."""
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    names = [f"y{i}" for i in range(outputs)]
    node = helper.make_node(operator, feeds, names, domain=domain, **attributes)
    model = make_model([node], feeds, outputs=names, opset=20)
    model.opset_import.append(helper.make_opsetid(ML, version))
    return model, feeds


def assert_same_values(actual, expected, **tolerances):
    for got, want in zip(actual, expected, strict=True):
        if isinstance(want, list):
            assert [list(row) for row in got] == [list(row) for row in want]
            got, want = (np.array([list(row.values()) for row in rows]) for rows in (got, want))
        if want.dtype == object:
            assert (got.dtype, got.shape, got.tolist()) == (want.dtype, want.shape, want.tolist())
        else:
            assert_same([got], [want], **tolerances)


def check_values(case, *expected, **tolerances):
    model, feeds = case
    for level in LEVELS:
        assert_same_values(load(model, level).run(None, feeds), expected, **tolerances)


def check_like_onnxruntime(case, **tolerances):
    check_values(case, *run_onnxruntime(*case), **tolerances)


def run(case):
    model, feeds = case
    return load(model, LEVELS[-1]).run(None, feeds)


def check_refused(case, message):
    errors = pellucid.errors
    with pytest.raises((errors.Fail, errors.InvalidGraph, errors.InvalidArgument), match=message):
        run(case)
