"""A plan is made from the one before it. Yet each run gives what a first run gives."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from model_checks import LEVELS, ints, load, make_model, normal, run_traced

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


def test_an_earlier_run_leaves_a_later_one_its_memory():
    script = """if True:
        import numpy as np
        from model_checks import LEVELS, load, make_model
        def feeds(mebibytes): return {"x": np.zeros((mebibytes * 256, 1024), np.float32)}
        cases = {"s = Softmax(x)  y = ReduceMax(s)": (44, 45), "y = Relu(x)": (30, 40)}
        for nodes, sizes in cases.items():
            model = make_model(nodes, feeds(1))
            model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
            session = load(model, LEVELS[1])
            for size in sizes: session.run(None, feeds(size))
    """
    limited = os.environ | {"PELLUCID_MAX_MEMORY": "50M", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=limited, check=True)


BRANCH = """
    {0} = If({1})<then_branch = a () => (float u) {{ u = TensorScatter<axis = 1>(x, x, at) }},
                  else_branch = b () => (float u) {{ u = Neg(x) }}>
"""
ON_SHAPE = "size = Size(x)  sized = Greater(size, zero)"


def branching(nodes, outputs):
    feeds = {"x": normal(1, 2, 2), "at": ints(0), "flag": np.array(False)}
    model = make_model(nodes, feeds, {"zero": np.int64(0)}, outputs, opset=24)
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = "width"
    return model, feeds


@pytest.mark.parametrize(("first", "breaks"), [("flag", ["y"]), ("sized", ["z"])])
def test_a_branch_joins_the_plan_unless_its_names_are_there(first, breaks, tmp_path):
    nodes = ON_SHAPE + BRANCH.format("y", first) + BRANCH.format("z", "sized").replace("Neg", "Abs")
    model, feeds = branching(nodes, ("y", "z"))
    (_, z), steps = run_traced(model, feeds, LEVELS[1], tmp_path)
    np.testing.assert_array_equal(z, feeds["x"])
    kernels = [step["kernel"] for step in steps if step["op_name"] == "If"]
    assert [name for name, each in zip("yz", kernels, strict=True) if each == "subgraph"] == breaks


def test_an_error_in_a_joined_branch_names_its_own_node():
    model, feeds = branching(ON_SHAPE + BRANCH.format("y", "sized"), ("y",))
    with pytest.raises(Exception, match=r"\(TensorScatter\)"):
        load(model, LEVELS[1]).run(None, feeds | {"at": ints(9)})
