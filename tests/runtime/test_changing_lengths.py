"""A plan is made from the one before it. Whatever came before, a run gives what a first run gives."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from model_checks import LEVELS, ints, load, make_model, normal

LAYER = """
    q{i} = MatMul(x{i}, w{i})
    present{i} = Concat<axis = 0>(past, q{i})
    turned{i} = Transpose(present{i})
    s{i} = MatMul(q{i}, turned{i})
    m{i} = Add(s{i}, mask)
    p{i} = Softmax(m{i})
    a{i} = MatMul(p{i}, present{i})
    x{next} = Add(a{i}, x{i})
"""
LENGTH = """
    shape = Shape(past)  old = Gather(shape, zero)
    own = Shape(x0)  new = Gather(own, zero)  total = Add(old, new)
    places = Range(zero, total, one)  reals = Cast<to = 1>(places)  mask = Sin(reals)
"""
DECODER = LENGTH + "".join(LAYER.format(i=i, next=i + 1) for i in range(3))
MODELS = {
    "decoder": (DECODER, ("x3", "present0", "present2", "mask")),
    "views": (
        """t = Transpose(past)  s = Slice(t, ones, far, ones)  f = Flatten<axis = 0>(s)
           r = Relu(f)  same = Identity(past)  e = Exp(x0)  n = Neg(e)""",
        ("r", "f", "t", "same", "n", "e"),
    ),
    "branch on a length": (
        LENGTH
        + """odd = Mod(total, two)  c = Equal(odd, one)
           y = If(c)<then_branch = a () => (float u) { u = MatMul(past, w0) },
                     else_branch = b () => (float v) { v = Mul(x0, x0) }>
           z = Relu(y)""",
        ("z", "total"),
    ),
    "branch on data": (
        LENGTH
        + """sum = ReduceSum<keepdims = 0>(x0)  c = Greater(sum, half)
           y = If(c)<then_branch = a () => (float u) { u = Concat<axis = 0>(past, x0) },
                     else_branch = b () => (float v) { v = Mul(mask, sum) }>
           z = Relu(y)  late = Add(mask, sum)""",
        ("z", "late", "places"),
    ),
    # The node breaks the graph only where its input is too long to be known while planning.
    "break that comes and goes": (
        LENGTH + "top = Slice(places, back, far)  count = Sub(top, top)  k = Add(count, ones)"
        "  y = Expand(half, k)  at = NonZero(x0)  z = Add(mask, y)",
        ("z", "at"),
    ),
}
CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "two": np.int64(2),
    "half": np.float32(0.5),
    "ones": ints(1),
    "back": ints(-1),
    "far": ints(2**40),
} | {f"w{i}": normal(8, 8, seed=i) / 4 for i in range(3)}


def feeds_for(past, new):
    return {"past": normal(past, 8), "x0": normal(new, 8, seed=past)}


def model_named(name):
    nodes, outputs = MODELS[name]
    model = make_model(nodes, feeds_for(1, 1), CONSTANTS, outputs)
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = value.name
    return model


def generations(seed):
    """Prompts with their steps, some across the sizes at which planning decides otherwise."""
    random = np.random.default_rng(seed)
    for start in random.permutation([0, 0, 1, 12, 120, 250, 1015]):
        new = int(random.integers(1, 9))
        yield start, new
        yield from ((start + new + step, 1) for step in range(10))


def assert_identical(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", MODELS)
def test_earlier_lengths_leave_no_trace(name, level):
    model = model_named(name)
    session = load(model, level)
    for past, new in generations(len(name)):
        feeds = feeds_for(past, new)
        assert_identical(session.run(None, feeds), load(model, level).run(None, feeds))


def test_other_outputs_may_be_asked_for_in_between():
    model = model_named("decoder")
    session = load(model, LEVELS[1])
    for turn, (past, new) in enumerate(generations(0)):
        names = MODELS["decoder"][1][turn // 3 % 4 :]
        feeds = feeds_for(past, new)
        assert_identical(session.run(names, feeds), load(model, LEVELS[1]).run(names, feeds))


@pytest.mark.parametrize("name", ["decoder", "branch on data"])
def test_threads_generate_side_by_side(name):
    model = model_named(name)

    def generate(session, seed):
        return [session.run(None, feeds_for(*lengths))[0] for lengths in generations(seed)]

    shared = load(model, LEVELS[1])
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda seed: generate(shared, seed), range(4)))
    for seed, result in enumerate(results):
        assert_identical(result, generate(load(model, LEVELS[1]), seed))
