"""Random operators, by their distributions. All are seeded, so no test fails by chance."""

import math
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import pellucid
from model_checks import LEVELS, assert_same, floats, load, make_model, normal
from pellucid import errors

COVERED = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}

COUNT = 100_000
REALS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]


def draw(nodes, opset=22, outputs="y", level=LEVELS[-1], **feeds):
    results = load(make_model(nodes, feeds, None, outputs, opset), level).run(None, feeds)
    return results[0] if len(results) == 1 else results


def assert_frequencies(counts, probabilities):
    """Each count is within five standard deviations."""
    expected = np.sum(counts) * np.asarray(probabilities)
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all(), (counts, expected)


def normal_shares(edges):
    return np.diff([math.erfc(-edge / 2**0.5) / 2 for edge in edges])


def test_normal_numbers_follow_the_density_into_the_tails():
    y = draw("y = RandomNormal<shape = [4000000], seed = 1.0>()")
    edges = [-np.inf, *np.linspace(-4.25, 4.25, 69), np.inf]
    assert_frequencies(np.histogram(y, edges)[0], normal_shares(edges))
    assert abs(np.mean(y[1:] * y[:-1])) < 5 / len(y) ** 0.5


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("like", [False, True])
@pytest.mark.parametrize("level", LEVELS)
def test_parameters_and_types(dtype, like, level):
    def sample(operator, parameters):
        if like:
            x = np.zeros((2, COUNT // 2), dtype)
            y = draw(f"y = {operator}Like<{parameters}, seed = 2.0>(x)", level=level, x=x)
        else:
            number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            given = f"{parameters}, seed = 2.0, shape = [2, {COUNT // 2}], dtype = {number}"
            y = draw(f"y = {operator}<{given}>()", level=level)
        assert (y.dtype, y.shape) == (dtype, (2, COUNT // 2))
        return y.astype(float)

    edges = [-np.inf, -2, -1, 0, 1, 2, np.inf]
    y = sample("RandomNormal", "mean = 1.0, scale = 3.0")
    assert_frequencies(np.histogram((y - 1) / 3, edges)[0], normal_shares(edges))
    y = sample("RandomUniform", "low = -1.0, high = 3.0")
    assert y.min() >= -1
    assert y.max() <= 3
    assert_frequencies(np.histogram(y, 8, (-1, 3))[0], [1 / 8] * 8)


def test_uniform_numbers_never_round_to_the_upper_bound():
    y = draw("y = RandomUniform<shape = [999], low = 16777214.0, high = 16777216.0>()")
    assert set(y) == {16777214, 16777215}


def test_only_the_shape_of_the_example_counts():
    y = draw("y = RandomUniformLike<dtype = 11>(x)", 6, x=np.array([["a", "b"]], object))
    assert (y.dtype, y.shape) == (np.float64, (1, 2))


@pytest.mark.parametrize(("attribute", "dtype"), [("", np.float16), (", dtype = 9", bool)])
def test_bernoulli(attribute, dtype):
    y = draw(f"y = Bernoulli<seed = 3.0{attribute}>(x)", x=np.float16([[0, 0.25, 1]] * COUNT))
    assert y.dtype == dtype
    for column, p in zip(y.T.astype(int), [0, 0.25, 1], strict=True):
        assert_frequencies(np.bincount(column, minlength=2), [1 - p, p])


@pytest.mark.parametrize(("attribute", "dtype"), [("", np.int32), (", dtype = 7", np.int64)])
def test_multinomial(attribute, dtype):
    x = floats([1000, -np.inf, 1000 + np.log(3), -np.inf], [0, np.inf, 0, np.inf])
    y = draw(f"y = Multinomial<seed = 4.0, sample_size = {COUNT}{attribute}>(x)", x=x)
    assert (y.dtype, y.shape) == (dtype, (2, COUNT))
    assert_frequencies(np.bincount(y[0], minlength=4), [0.25, 0, 0.75, 0])
    assert_frequencies(np.bincount(y[1], minlength=4), [0, 0.5, 0, 0.5])


@pytest.mark.parametrize("level", LEVELS)
def test_dropout_in_training(level):
    x = normal(COUNT)
    feeds = {"x": x, "r": np.array(0.25, np.float32), "t": np.array(True)}
    old = draw("y, z = Dropout<ratio = 0.25>(x)", 6, "yz", level, x=x)
    for y, mask in [draw("y, z = Dropout<seed = 5>(x, r, t)", 22, "yz", level, **feeds), old]:
        assert_same([y], [x * mask / np.float32(0.75)])
        assert_frequencies(np.bincount(mask.astype(int)), [0.25, 0.75])
    feeds["t"] = np.array(False)
    assert_same(draw("y, z = Dropout(x, r, t)", 22, "yz", level, **feeds), [x, x == x])


CONSTANTS = {"x": np.full((1, 64), 0.5, np.float32), "t": np.array(True)}
DRAWS = [
    "RandomNormal<shape = [64] SEED.0>()",
    "RandomUniformLike<low = 0.0 SEED.0>(x)",
    "Bernoulli<dtype = 1 SEED.0>(x)",
    "Multinomial<sample_size = 64 SEED.0>(x)",
    "Dropout<SEED>(x, , t)",
]


def session_of(call, seed, nodes="y = {0}", outputs="y"):
    if seed is None:
        call = call.replace(" SEED.0", "").replace("<SEED>", "")
    call = call.replace(" SEED", f", seed = {seed}").replace("SEED", f"seed = {seed}")
    return load(make_model(nodes.format(call), {}, CONSTANTS, outputs), LEVELS[-1])


def runs(session, count=3):
    return [session.run(None, {})[0].tobytes() for _ in range(count)]


@pytest.mark.parametrize("call", DRAWS)
def test_a_seed_fixes_the_sequence_of_runs(call):
    assert runs(session_of(call, 1)) == runs(session_of(call, 1))
    assert len({run for seed in (1, 2, None, None) for run in runs(session_of(call, seed))}) == 12


def check_set_seed(folder):
    branch = "g () => (r) {{ r = {0} }}"
    in_branches = f"y = If<then_branch = {branch}, else_branch = {branch}>(t)"
    own = runs(session_of(DRAWS[0], 1))
    for call in DRAWS:
        for nodes in "y = {0}", in_branches:
            pellucid.set_seed(1)
            first, second = (session_of(call, None, nodes) for _ in range(2))
            pellucid.set_seed(2**40 + 1)  # Too late for those two.
            drawn = runs(first)
            assert drawn == runs(second)
            assert len({*drawn, *runs(session_of(call, None, nodes))}) == 6
        twins = [session_of(call, None, "a = {0}  b = {0}  y = Sub(a, b)") for _ in range(2)]
        assert twins[0].run(None, {})[0].any()
        assert_same(*(session.run(["a"], {}) for session in twins), 0, 0)
    assert runs(session_of(DRAWS[0], 1)) == own

    model = make_model("y = RandomNormal<shape = [9]>()", {})
    assert len({runs(load(model, level))[0] for level in LEVELS}) == 1
    options = pellucid.SessionOptions(optimized_model_filepath=f"{folder}/saved.onnx")
    session = pellucid.InferenceSession(model, options)
    assert b"seed" not in Path(options.optimized_model_filepath).read_bytes()
    assert runs(pickle.loads(pickle.dumps(session))) == runs(session)


def test_set_seed_fixes_the_sessions_that_follow(tmp_path):
    """In another process, since it cannot be undone."""
    program = f"import {__name__} as tests; tests.check_set_seed({str(tmp_path)!r})"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


@pytest.mark.parametrize("call", DRAWS)
def test_equal_nodes_are_not_merged(call):
    nodes = "a = {0}  b = {0}  y = Sub(a, b)"
    assert session_of(call, None, nodes).run(None, {})[0].any()


def test_concurrent_runs_share_out_the_sequence():
    session = session_of(DRAWS[0], 1)
    with ThreadPoolExecutor(4) as pool:
        drawn = [run for part in pool.map(runs, [session] * 20) for run in part]
    assert sorted(drawn) == sorted(runs(session_of(DRAWS[0], 1), 60))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = RandomNormal()", "'shape' is missing"),
        ("y = RandomNormal<shape = [-1]>()", "negative"),
        ("y = RandomUniform<shape = [1], dtype = 7>()", "cannot be of type int64"),
        ("y = RandomUniformLike(t)", "cannot be of type bool"),
        ("y = Bernoulli<dtype = 77>(x)", "no element type"),
        ("y = Multinomial(r)", "rank"),
        ("y = Multinomial<sample_size = -1>(x)", "negative"),
        ("y = Multinomial(x)", "row 1 holds NaN"),
        ("y = Multinomial(none)", "no class that can be drawn"),
        ("y = Dropout(x, r, t)", "ratio is 1, but must lie"),
    ],
)
def test_bad_nodes(nodes, cause):
    feeds = {"x": floats([0, 0], [0, np.nan]), "none": normal(1, 0)}
    feeds |= {"r": np.array(1, np.float32), "t": np.array(True)}
    kinds = (errors.InvalidGraph, errors.InvalidArgument, errors.RuntimeException)
    with pytest.raises(kinds, match=cause):
        draw(nodes, **feeds)
