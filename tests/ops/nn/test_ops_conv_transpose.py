"""ConvTranspose: its definition, its tuned kernels, and what is folded into it."""

import pickle

import numpy as np
import pytest
from onnx import helper

import pellucid
from media_checks import expect_refusal, kernels_checked, without_copies
from model_checks import LEVELS, assert_same, check, load, make_model, normal, run_onnxruntime
from operator_checks import check_every_version_and_type, expect

COVERED = {"ConvTranspose"}


def test_every_version_and_element_type():
    x, w = np.array([[[1.0, 2, 3]]]), np.array([[[1.0, 2, 4]]])
    arguments = {"X": x, "W": w, "B": np.array([1.0]), "strides": [2]}
    check_every_version_and_type(
        "ConvTranspose", arguments, np.array([[[2.0, 3, 7, 5, 12, 7, 13]]])
    )


def random_attributes(rng, sizes, kernel):
    rank = len(sizes)
    strides, dilations = rng.integers(1, 5, rank), rng.choice([1, 1, 2, 3], rank)
    extra = rng.integers(0, strides)
    whole = (sizes - 1) * strides + (kernel - 1) * dilations + 1 + extra
    attributes = {"strides": strides, "dilations": dilations, "output_padding": extra}
    form = rng.integers(4)
    if form == 0:
        attributes["output_shape"] = np.maximum(whole - rng.integers(0, 4, rank), sizes * strides)
    elif form == 1 and (whole >= sizes * strides).all():
        attributes["auto_pad"] = rng.choice(["SAME_UPPER", "SAME_LOWER"])
    else:
        attributes["pads"] = rng.integers(0, np.tile(np.minimum((whole + 1) // 2, 5), 2))
    if (attributes.get("output_shape", whole) > whole).any():
        del attributes["output_shape"]
    return {name: value.tolist() for name, value in attributes.items()}


@pytest.mark.parametrize("seed", range(4))
def test_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        rank = rng.integers(1, 4)
        sizes, kernel = rng.integers(1, 5, rank), rng.integers(1, 5, rank)
        sizes[-1] = rng.choice([1, 3, 29])
        groups, channels, filters = [(1, 3, 1), (1, 5, 19), (3, 2, 5), (11, 1, 1)][rng.integers(4)]
        feeds = {"x": normal(rng.integers(1, 3), groups * channels, *sizes)}
        constants = {"b": normal(groups * filters)}
        (feeds if rng.random() < 0.2 else constants)["w"] = normal(
            groups * channels, filters, *kernel
        )
        attributes = random_attributes(rng, sizes, kernel)
        print({name: x.shape for name, x in (feeds | constants).items()}, attributes)
        node = helper.make_node("ConvTranspose", ["x", "w", "b"], ["y"], group=groups, **attributes)
        model = make_model([node], feeds, constants)
        expected = run_onnxruntime(model, feeds)
        check(model, feeds, expected, atol=1e-4)
        assert_same(pellucid.ReferenceEvaluator(model).run(None, feeds), expected, atol=1e-4)


def test_an_output_that_is_larger_than_the_kernels_reach_grows_at_its_end():
    x, w = np.float32([[[1, 2]]]), np.float32([[[3]]])
    y = np.float32([[[3, 0, 0, 6, 0, 0]]])
    expect('y = ConvTranspose<strides = [3], auto_pad = "SAME_LOWER">(x, w)', y, x=x, w=w)
    expect("y = ConvTranspose<strides = [3], output_shape = [1, 1, 6]>(x, w)", y, x=x, w=w)


def test_no_channels_leave_the_bias():
    y = np.float32([[[5, 5, 5]]])
    expect("y = ConvTranspose(x, w, b)", y, x=normal(1, 0, 2), w=normal(0, 1, 2), b=y[0, 0, :1])


SHAPES = {
    "vocoder": ("strides = [8], pads = [4, 4]", (1, 24, 50), (24, 12, 16), 1),
    "detector": ("strides = [2, 2]", (2, 24, 5, 30), (24, 1, 2, 2), 1),
    "generator": ("strides = [2, 2], pads = [1, 1, 1, 1]", (2, 9, 4, 4), (9, 20, 4, 4), 1),
    "gaps": ("strides = [3, 3]", (1, 4, 3, 25), (4, 5, 2, 2), 1),
    "grouped": ("strides = [2], pads = [1, 0]", (2, 6, 40), (6, 5, 3), 2),
    "depthwise": (
        "strides = [2], pads = [1, 1], output_padding = [1]",
        (2, 70, 45),
        (70, 1, 3),
        70,
    ),
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize(
    "rest",
    [
        "y = Sigmoid(t)",
        "n = Neg(r)  u = Add(t, n)  y = PRelu(u, c)",
        "u = Add(t, c)  v = BatchNormalization(u, b, b, b, p)  s = Mul(v, c)  y = Relu(s)",
    ],
    ids=["activation", "residual", "folded"],
)
def test_one_tuned_step_does_what_follows_too(tmp_path, name, rest):
    attributes, x, w, groups = SHAPES[name]
    b = normal(w[1] * groups)
    constants = {"w": normal(*w), "b": b, "p": b * b + 1, "c": b.reshape(-1, *[1] * (len(x) - 2))}
    first = f"t = ConvTranspose<{attributes}, group = {groups}>(x, w, b)"
    feeds = {"x": normal(*x)}
    (t,) = pellucid.ReferenceEvaluator(make_model(first, feeds, constants, "t")).run(None, feeds)
    feeds["r"] = normal(*t.shape)
    kernels = kernels_checked(tmp_path, make_model(f"{first} {rest}", feeds, constants), feeds)
    kernel = "conv_transpose_depthwise" if name == "depthwise" else "conv_transpose"
    assert without_copies(kernels) == ["elementwise"] * ("Neg" in rest) + [kernel]


def test_a_nan_reaches_only_the_outputs_under_its_kernel(tmp_path):
    x = normal(1, 3, 30)
    x[0, 1, 7] = np.nan
    model = make_model("y = ConvTranspose<strides = [3]>(x, w)", {"x": x}, {"w": normal(3, 2, 4)})
    assert "conv_transpose" in kernels_checked(tmp_path, model, {"x": x})


def test_weights_that_were_freed_come_back():
    feeds = {"x": normal(1, 64, 9)}
    nodes = "y = ConvTranspose<strides = [8], pads = [4, 4]>(x, w)"
    session = load(make_model(nodes, feeds, {"w": normal(64, 35, 16)}), LEVELS[1])
    expected = session.run(None, feeds)
    assert_same(pickle.loads(pickle.dumps(session)).run(None, feeds), expected, 0, 0)


@pytest.mark.parametrize(
    ("attributes", "w", "message"),
    [
        ("group = 0", (4, 1, 2), "'group' must be positive"),
        ("group = 3", (4, 1, 2), "4 channels do not divide into 3 groups"),
        ("group = 1", (3, 1, 2), "channels of the input and of the weights differ: 4 and 3"),
        ("pads = [4, 3]", (4, 1, 2), "crop more than all of an output of size 6"),
        ("output_shape = [1, 2]", (4, 1, 2), "'output_shape' must have 1 values"),
        ("output_padding = [-1]", (4, 1, 2), "'output_padding' must lie between 0"),
    ],
)
def test_bad_nodes_are_refused(attributes, w, message):
    feeds = {"x": normal(1, 4, 5), "w": normal(*w)}
    expect_refusal(f"y = ConvTranspose<{attributes}>(x, w)", feeds, message)
