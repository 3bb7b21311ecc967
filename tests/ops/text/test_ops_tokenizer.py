"""onnxruntime's Tokenizer, which is held against that."""

import random

import pytest
from onnx import TensorProto

from dialect_checks import MICROSOFT
from ml_checks import check_like_onnxruntime, check_refused, check_values, node_model, run, strings
from model_checks import ints, make_model
from pellucid import errors

COVERED = {"com.microsoft.Tokenizer"}

RULES = [
    {"tokenexp": "[a-zé]+"},
    {"tokenexp": r"\b\w\w+\b"},
    {"tokenexp": "a|ab|ab,"},  # The longest match wins, not the first.
    {"tokenexp": "a*"},
    {"tokenexp": "^.|語b?"},
    {"separators": [" "]},
    {"separators": [",", " +", "é"]},
    {"separators": ["ab", "a"]},
    {"separators": ["a|ab", "^b"]},
]


def tokenizer(x, mark=0, mincharnum=1, **rules):
    settings = {"mark": mark, "mincharnum": mincharnum, "pad_value": "#"}
    model, feeds = node_model("Tokenizer", [x], domain=MICROSOFT, **settings, **rules)
    model.opset_import.add(domain=MICROSOFT, version=1)
    return model, feeds


def texts(*shape):
    rng = random.Random(0)
    return strings(["".join(rng.choices("aab, é語\n", k=i % 15)) for i in range(60)]).reshape(shape)


@pytest.mark.parametrize("rules", RULES, ids=str)
@pytest.mark.parametrize(("mark", "least"), [(0, 1), (1, 2), (0, 3)])
def test_tokens_are_onnxruntimes(rules, mark, least):
    check_like_onnxruntime(tokenizer(texts(6, 10), mark, least, **rules))


@pytest.mark.parametrize("rules", [{"tokenexp": "."}, {"separators": [""]}], ids=str)
@pytest.mark.parametrize("mark", [0, 1])
def test_each_character_is_a_token(rules, mark):
    check_like_onnxruntime(tokenizer(texts(60), mark, **rules))


def test_padding_follows_the_marks():
    case = tokenizer(strings(["to be", " "]), mark=1, separators=[" "])
    check_values(case, strings([["\2", "to", "be", "\3"], ["\2", "\3", "#", "#"]]))


def test_without_any_token_there_are_no_marks():
    check_like_onnxruntime(tokenizer(strings([["", "  "]]), mark=1, separators=[" "]))


@pytest.mark.parametrize("shape", [(0,), (2, 0), (0, 2)])
def test_no_strings_gain_an_axis_too(shape):
    case = tokenizer(strings([]).reshape(shape), tokenexp="a")
    check_values(case, strings([]).reshape(*shape, 0))


def test_a_separator_that_matches_nothing_ends():
    check_values(tokenizer(strings(["ab"]), separators=["$"]), strings([["ab"]]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either 'separators' or 'tokenexp'"),
        ({"tokenexp": "(a"}, "RE2 refuses the pattern: missing \\)"),
        ({"tokenexp": "a", "mincharnum": 0}, "'mincharnum' must be positive"),
        ({"tokenexp": ".", "mincharnum": 2}, "each token is one character"),
        ({"tokenexp": "a", "mark": None}, "'mark'"),
    ],
)
def test_bad_attributes_are_refused(settings, message):
    check_refused(tokenizer(texts(60), **settings), message)


def test_bad_input_is_refused():
    check_refused(tokenizer(ints(1), tokenexp="a"), "int64")
    with pytest.raises((errors.InvalidGraph, errors.RuntimeException), match=r"\[C\] or \[N, C\]"):
        run(tokenizer(texts(2, 3, 10), tokenexp="a"))

    model = make_model(tokenizer(texts(60), tokenexp="a")[0].graph.node, {}, outputs=["y0"])
    constant = model.graph.initializer.add(name="x0", data_type=TensorProto.STRING, dims=[2])
    constant.string_data.extend([b"a", b"a\xff"])
    check_refused((model, {}), "string 1 is not UTF-8")
