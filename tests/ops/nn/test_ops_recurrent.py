"""RNN, GRU and LSTM: the reference kernels and the tuned one."""

import pickle
import random

import numpy as np
import pytest

from model_checks import LEVELS, assert_same, check, load, normal, run_onnxruntime
from network_checks import REFUSALS, check_layer, layer_model
from operator_checks import check_every_version_and_type

COVERED = {"RNN", "GRU", "LSTM"}
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
WEIGHTS = ("W", "R", "B", "P")


def inputs_for(operator, steps=3, batch=2, width=4, hidden=5, directions=1):
    rows = GATES[operator] * hidden
    inputs = {
        "X": normal(steps, batch, width),
        "W": normal(directions, rows, width, seed=1) / (width + 1) ** 0.5,
        "R": normal(directions, rows, hidden, seed=2) / (2 * hidden**0.5),
        "B": normal(directions, 2 * rows) / 2,
        "sequence_lens": np.full(batch, steps, np.int32),
        "initial_h": normal(directions, batch, hidden, seed=3),
    }
    if operator == "LSTM":
        inputs["initial_c"] = normal(directions, batch, hidden, seed=4)
        inputs["P"] = normal(directions, 3 * hidden, seed=5) / 2
    return inputs


def outputs_of(operator):
    return ["Y", "Y_h", "Y_c"] if operator == "LSTM" else ["Y", "Y_h"]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("operator", "result"),
    [
        ("RNN", np.tanh(1)),
        ("GRU", (1 - sigmoid(1)) * np.tanh(1)),
        ("LSTM", sigmoid(1) * np.tanh(sigmoid(1) * np.tanh(1))),
    ],
)
def test_every_version_and_type(operator, result):
    weights = np.full((1, GATES[operator], 1), 0.5)
    arguments = {"X": np.full((1, 1, 1), 2.0), "W": weights, "R": weights, "hidden_size": 1}
    check_every_version_and_type(operator, arguments, np.full((1, 1, 1, 1), result))


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("operator", sorted(COVERED))
def test_against_onnxruntime(operator, seed, tmp_path):
    rng = random.Random(seed)
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    directions = 1 + (direction == "bidirectional")
    steps, batch, hidden = rng.randint(1, 5), rng.choice([1, 1, 3, 14]), rng.choice([1, 3, 8, 37])
    inputs = inputs_for(operator, steps, batch, rng.randint(1, 9), hidden, directions)
    inputs["sequence_lens"] = np.array([rng.randint(1, steps) for _ in range(batch)], np.int32)
    inputs |= {name: None for name in list(inputs)[3:] if rng.random() < 0.4}
    attributes = {"direction": direction, "hidden_size": hidden}
    if rng.random() < 0.3 and operator != "LSTM":
        attributes["clip"] = 0.7
    if operator != "RNN":
        name = "input_forget" if operator == "LSTM" else "linear_before_reset"
        attributes[name] = rng.randint(0, 1)
    if rng.random() < 0.3:
        count = directions * FUNCTIONS[operator]
        attributes["activations"] = rng.choices(["Sigmoid", "Tanh"], k=count)
    outputs = outputs_of(operator)
    expected = run_onnxruntime(*layer_model(operator, inputs, outputs, 14, **attributes))

    if rng.random() < 0.4:  # onnxruntime has no such layout.
        attributes["layout"] = 1
        for name in ("X", "initial_h", "initial_c"):
            if inputs.get(name) is not None:
                inputs[name] = inputs[name].swapaxes(0, 1)
        expected = [np.moveaxis(value, -2, 0) for value in expected]
    if rng.random() < 0.5:
        omitted = rng.randrange(len(outputs))
        outputs[omitted] = ""
        del expected[omitted]
    model, feeds = layer_model(operator, inputs, outputs, 14, WEIGHTS[: seed % 5], **attributes)
    check_layer(model, feeds, expected, "recurrent", tmp_path)


@pytest.mark.parametrize("operator", sorted(COVERED))
def test_one_step_with_weights_that_are_not_constant(operator, tmp_path):
    inputs = inputs_for(operator, 1, 2, 19, 13, 2)
    attributes = {"hidden_size": 13, "direction": "bidirectional"}
    model, feeds = layer_model(operator, inputs, outputs_of(operator), 14, **attributes)
    check_layer(model, feeds, run_onnxruntime(model, feeds), "recurrent", tmp_path)


@pytest.mark.parametrize("operator", sorted(COVERED))
def test_a_wide_layer_whose_steps_are_shared_between_threads(operator, tmp_path):
    inputs = inputs_for(operator, 3, 1, 70, 181 if operator == "LSTM" else 323)
    hidden = inputs["R"].shape[2]
    model, feeds = layer_model(operator, inputs, ["Y"], 14, WEIGHTS, hidden_size=hidden)
    expected = run_onnxruntime(model, feeds)
    check_layer(model, feeds, expected, "recurrent", tmp_path)

    # The plain weights were freed after packing, and pickling needs them back.
    session = load(model, LEVELS[1])
    session.run(None, feeds)
    assert_same(pickle.loads(pickle.dumps(session)).run(None, feeds), expected)


@pytest.mark.parametrize(
    ("name", "parameters", "function", "kernel"),
    [
        ("relu", [], lambda x: np.maximum(x, 0), "recurrent"),
        ("LeakyRelu", [], lambda x: np.where(x < 0, 0.01 * x, x), "recurrent"),
        ("HardSigmoid", [], lambda x: np.clip(0.2 * x + 0.5, 0, 1), "recurrent"),
        ("HardSigmoid", [2.0, 0.25], lambda x: np.clip(2 * x + 0.25, 0, 1), "recurrent"),
        ("Elu", [3.0], lambda x: np.where(x < 0, 3 * np.expm1(x), x), "recurrent"),
        ("Softplus", [], lambda x: np.log1p(np.exp(x)), "recurrent"),
        ("Affine", [2.0, 3.0], lambda x: 2 * x + 3, "reference"),
        ("ThresholdedRelu", [], lambda x: np.where(x < 1, 0, x), "reference"),
        ("ScaledTanh", [2.0, 3.0], lambda x: 2 * np.tanh(3 * x), "reference"),
        ("Softsign", [], lambda x: x / (1 + abs(x)), "reference"),
    ],
)
def test_each_activation(name, parameters, function, kernel, tmp_path):
    # The forward direction's Tanh takes no parameter.
    attributes = {"direction": "bidirectional", "activations": ["Tanh", name]}
    for attribute, value in zip(("activation_alpha", "activation_beta"), parameters, strict=False):
        attributes[attribute] = [value]
    x, one = normal(1, 20, 1) * 2, np.ones((2, 1, 1), np.float32)
    model, feeds = layer_model("RNN", {"X": x, "W": one, "R": one}, ["", "Y_h"], 22, **attributes)
    check_layer(model, feeds, [np.concatenate([np.tanh(x), function(x)])], kernel, tmp_path)


def test_clip_bounds_the_input_of_each_activation_but_not_the_cell(tmp_path):
    one, weights = np.ones((1, 1, 1), np.float32), np.ones((1, 4, 1), np.float32)
    inputs = dict.fromkeys(inputs_for("LSTM")) | {"X": 9 * one, "W": weights, "R": weights}
    model, feeds = layer_model(
        "LSTM", inputs | {"initial_c": 5 * one}, ["", "Y_h", "Y_c"], 22, clip=0.5
    )
    expected = [sigmoid(0.5) * np.tanh(0.5), sigmoid(0.5) * (5 + np.tanh(0.5))]
    check_layer(model, feeds, [one * float(x) for x in expected], "recurrent", tmp_path)


@pytest.mark.parametrize("steps", [0, 2])
def test_an_empty_sequence_keeps_its_state(steps):
    inputs = inputs_for("LSTM", steps) | {"sequence_lens": np.zeros(2, np.int32)}
    expected = [np.zeros((steps, 1, 2, 5), np.float32), inputs["initial_h"], inputs["initial_c"]]
    check(*layer_model("LSTM", inputs, outputs_of("LSTM"), 22), expected)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ({"X": normal(3, 4)}, {}, "X must have rank 3"),
        ({"W": normal(1, 20, 3)}, {}, r"W must have shape \[1, 20, 4\], but has shape"),
        ({"R": normal(1, 15, 5)}, {}, "R must have shape"),
        ({"B": normal(1, 20)}, {}, "B must have shape"),
        ({"P": normal(1, 5)}, {}, "P must have shape"),
        ({"initial_c": normal(1, 3, 5)}, {}, "initial_c must have shape"),
        ({"initial_h": np.zeros((1, 2, 5))}, {}, "one type"),
        ({"sequence_lens": np.array([1, 4], np.int32)}, {}, "holds 4, but X has 3 steps"),
        ({"sequence_lens": np.array([-1, 1], np.int32)}, {}, "holds -1"),
        ({"sequence_lens": np.array([1, 1])}, {}, "cannot be of type int64"),
        ({}, {"hidden_size": 4}, "W must have shape"),
        ({}, {"direction": "bidirectional"}, "W must have shape"),
        ({}, {"direction": "up"}, "unknown value 'up'"),
        ({}, {"layout": 2}, "must be 0 or 1"),
        ({}, {"clip": -1.0}, "'clip' must be positive, but is -1"),
        ({}, {"clip": 0.0}, "'clip' must be positive, but is 0"),
        ({}, {"activations": ["Tanh"]}, "must list 3 functions"),
        ({}, {"activations": ["Tanh", "Tanh", "Gelu"]}, "unknown value 'Gelu'"),
    ],
)
@pytest.mark.parametrize("level", LEVELS)
def test_bad_input(inputs, attributes, message, level):
    model, feeds = layer_model("LSTM", inputs_for("LSTM") | inputs, ["Y"], 22, **attributes)
    with pytest.raises(REFUSALS, match=message):
        load(model, level).run(None, feeds)
