"""Loops, branches, sequences and optionals."""

import itertools
import json
import subprocess
import threading
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import pellucid
from model_checks import LEVELS, assert_same, floats, ints, load, normal, run_onnxruntime
from pellucid import errors

COVERED = {
    *("Loop", "Scan", "SplitToSequence", "ConcatFromSequence"),
    *(f"Sequence{x}" for x in ["Map", "Empty", "Construct", "Insert", "Erase", "At", "Length"]),
    *("Optional", "OptionalHasElement", "OptionalGetElement"),
}
ERRORS = (errors.Fail, errors.InvalidGraph, errors.InvalidArgument, errors.RuntimeException)
X = normal(2, 3)
TRUE, FALSE = np.array(True), np.array(False)


def model_of(text, opset=17):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {text}')


def runners(model):
    return [*(load(model, level) for level in LEVELS), pellucid.ReferenceEvaluator(model)]


def assert_same_values(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        if isinstance(want, list):
            assert isinstance(got, list)
            assert_same_values(got, want)
        elif want is None:
            assert got is None
        elif np.asarray(want).dtype == object:
            assert (got.shape, got.tolist()) == (want.shape, want.tolist())
        else:
            assert_same([got], [want])


def check(text, feeds, expected=None, opset=17):
    """Without `expected`, onnxruntime says what is right."""
    model = model_of(text, opset)
    expected = run_onnxruntime(model, feeds) if expected is None else expected
    for runner in runners(model):
        for _ in range(2):
            assert_same_values(runner.run(None, feeds), expected)


def optimized_operators(text, tmp_path, opset=17):
    options = pellucid.SessionOptions()
    options.graph_optimization_level = pellucid.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    pellucid.InferenceSession(model_of(text, opset).SerializeToString(), options)
    onnx.checker.check_model(options.optimized_model_filepath)
    return [node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node]


COUNTING = """(int64 n, bool go, float[2, 3] x) => (float[2, 3] y, float[?, 2, 3] ys, int64[?] at) {
    y, ys, at = Loop(LIMITS, x) <body = b (int64 i, bool c, float[2, 3] v)
            => (bool more, float[2, 3] w, float[2, 3] square, int64 j) {
        three = Constant<value_int = 3>()  more = Less(i, three)
        w = Add(v, x)  square = Mul(w, w)  j = Identity(i) }> }"""


@pytest.mark.parametrize("opset", [13, 16, 21, 25])
@pytest.mark.parametrize(
    ("limits", "n", "go", "trips"),
    [
        ("n, go", 2, True, 2),
        ("n, go", 9, True, 4),
        ("n, go", 9, False, 0),
        ("n, go", -1, True, 0),
        ('"", go', 0, True, 4),
        ('n, ""', 6, False, 6),
        ('"", ""', 0, False, 4),
    ],
)
def test_what_ends_a_loop(limits, n, go, trips, opset):
    sums = np.arange(2, trips + 2, dtype=np.float32)[:, None, None] * X
    feeds = {"n": np.array(n), "go": np.array(go), "x": X}
    expected = [X * (trips + 1), sums**2, np.arange(trips)]
    check(COUNTING.replace("LIMITS", limits), feeds, expected, opset)


def test_a_loop_that_never_runs_takes_its_types_from_inference():
    text = """(int64 n, float[a, b] x) => (ys, found) {
        ys, found = Loop(n, "") <body = b (i, c) => (c, t, where) {
            t = Transpose(x)  f = Cast<to = 1>(i)  u = Add(x, f)  where = NonZero(u) }> }"""
    expected = [np.zeros((0, 3, 2), np.float32), np.zeros((0, 2, 0), np.int64)]
    check(text, {"n": np.array(0), "x": X}, expected)


def test_carried_values_keep_neither_their_declared_shapes_nor_their_first_values():
    text = """(int64 n) => (float[?] y, int64[?, 1] sizes, int64[1] last) <float[1] x = {2}> {
        y, sizes = Loop(n, "", x) <body = b (int64 i, bool c, float[1] v)
                => (bool c, float[1] w, int64[1] size) <int64[1] one = {1}> {
            size = Shape(v)  doubled = Add(v, v)  e = Expand(doubled, one)
            w = Concat<axis = 0>(e, x) }>
        last = Shape(y) }"""
    check(text, {"n": np.array(3)}, [floats(16, 8, 4, 2), ints(1, 2, 3)[:, None], ints(4)])


def test_loops_side_by_side_and_within_each_other_may_use_the_same_names():
    text = """(int64 n, float[2, 3] x, float[4] v) => (y, z, p, q) {
        y, p = Loop(n, "", x) <body = b (int64 i, bool c, float[?, ?] v) => (c, w, s) {
            s = Shape(v)
            w = Loop(i, "", v) <body = b (int64 i, bool c, float[?, ?] v) => (c, w) {
                w = Add(v, x) }> }>
        z, q = Loop(n, "", v) <body = b (int64 i, bool c, float[?] u) => (c, w, s) {
            s = Shape(u)  w = Add(u, v) }> }"""
    feeds = {"n": np.array(3), "x": X, "v": normal(4)}
    expected = [X * 4, normal(4) * 4, np.tile(ints(2, 3), (3, 1)), np.tile(ints(4), (3, 1))]
    check(text, feeds, expected)
    check(
        text.replace("] u)", "] v)").replace("(u", "(v"),
        feeds,
        [X * 4, normal(4) * 8, *expected[2:]],
    )


def test_inference_sees_through_loops():
    text = """(float[batch, 3] x, float[5, batch, 3] xs) => (kept, grown, ys, state, zs, joined)
            <int64 n = {4}> {
        none = SequenceEmpty()
        kept, grown, list, ys = Loop(n, "", x, x, none) <
                body = b (i, c, a, g, l) => (c, b, h, m, b) {
            b = Tanh(a)  h = Concat<axis = 1>(g, a)  m = SequenceInsert(l, b) }>
        state, zs = Scan<num_scan_inputs = 1, scan_output_axes = [-1], body = b (s, e) => (t, e) {
            t = Tanh(s) }>(x, xs)
        joined = ConcatFromSequence<axis = 1, new_axis = 1>(list) }"""
    outputs = load(model_of(text), LEVELS[0]).get_outputs()
    assert {output.type for output in outputs} == {"tensor(float)"}
    assert [output.shape for output in outputs] == [
        ["batch", 3],
        ["batch", None],
        [4, "batch", 3],
        ["batch", 3],
        ["batch", 3, 5],
        ["batch", None, 3],
    ]


def test_bodies_are_fused_and_profiled(tmp_path):
    text = """(int64 n, float[2, 3] x) => (y) <float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
        [loop] y = Loop(n, "", x) <body = b (i, c, v) => (c, r) {
            [product] p = MatMul(v, w)  r = Relu(p) }> }"""
    options = pellucid.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "trace")
    session = pellucid.InferenceSession(model_of(text).SerializeToString(), options)
    session.run(None, {"n": np.array(3), "x": X})
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [event["name"] for event in events if event.get("cat") == "Node"]
    assert sorted(steps) == ["loop_kernel_time", *["product_kernel_time"] * 3]


def test_a_subgraph_plans_with_the_sizes_worked_out_around_it():
    text = """(bool go, float[a, b] x) => (y) { t = Transpose(x)  s = Shape(t)
        y = If(go) <then_branch = t () => (r) { r = Reshape(x, s) },
                    else_branch = e () => (s2) { s2 = Cast<to = 1>(s) }> }"""
    for runner in runners(model_of(text)):
        for x in [X, normal(4, 5), X]:
            assert_same(runner.run(None, {"go": TRUE, "x": x}), [x.reshape(x.T.shape)])
            assert_same(runner.run(None, {"go": FALSE, "x": x}), [floats(*x.T.shape)])


@pytest.mark.parametrize("second", ["r", "other"])
def test_a_branch_that_the_shapes_choose_joins_the_plan(second, pellucid_program, tmp_path):
    text = f"""(float[a, b] x) => (y, z, w, size) <int64 three = {{3}}> {{
        n = Size(x)  big = Greater(n, three)  t = Neg(x)
        y, z, size = If(big) <
            then_branch = t () => (r, t, n) <float k = {{2}}> {{ r = Mul(t, k) }},
            else_branch = e () => (r, r, three) {{
                r = If(big) <then_branch = t () => (x) {{ }},
                             else_branch = e () => (u) {{ u = Transpose(t) }}> }}>
        w = If(big) <then_branch = t () => ({second}) {{ {second} = Add(y, z) }},
                     else_branch = e () => (x) {{ }}> }}"""
    check(text, {"x": X}, [-2 * X, -X, -3 * X, np.array(6)])
    check(text, {"x": X[:1]}, [-X[:1].T, -X[:1].T, X[:1], np.array(3)])
    onnx.save(model_of(text), tmp_path / "m.onnx")
    line = [pellucid_program, "show", tmp_path / "m.onnx", "--plan", "--shape", "x=2x3"]
    # With a name that the first branch has used, the second needs a plan of its own.
    assert ("Add" in subprocess.check_output(line, text=True)) == (second == "other")


def test_a_long_loop_passes_values_on_and_appends_without_copying():
    # Copies would take 200 GB, and a chain of views would overflow the stack when it is freed.
    text = """(int64 n, float[?] x) => (y, length) { none = SequenceEmpty()
        y, list = Loop(n, "", x, none) <body = b (i, c, v, l) => (c, v, m) {
            m = SequenceInsert(l, v) }>
        length = SequenceLength(list) }"""
    x = normal(2**20)
    y, length = load(model_of(text), LEVELS[1]).run(None, {"n": np.array(50_000), "x": x})
    assert_same([y, length], [x, np.array(50_000)])


@pytest.mark.parametrize("level", LEVELS)
def test_an_endless_loop_can_be_stopped(level):
    text = '(float[2, 3] x) => (y) { y = Loop("", "", x) <body = b (i, c, v) => (c, v) { }> }'
    session, options = load(model_of(text), level), pellucid.RunOptions()
    threading.Timer(0.02, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, {"x": X}, options)


def test_results_share_memory_with_nothing():
    text = """(bool go, float[2, 3] x, seq(float[2, 3]) given) => (a, b, c, d, e, list, f, g, t)
            <float[2] w = {1, 2}, int64 zero = {0}, int64 two = {2}> {
        t = Neg(x)
        a, b, c, d, e = If(go) <then_branch = t () => (x, w, n, n, t) { n = Abs(x) },
                                else_branch = e () => (x, w, x, x, x) { }>
        list = SequenceInsert(given, c)  f = SequenceAt(list, zero)
        g = Loop(two, "", t) <body = b (i, c2, v) => (c2, v) { }> }"""
    feeds = {"go": TRUE, "x": X, "given": [X + 1]}
    for runner in runners(model_of(text)):
        arrays = [X, *feeds["given"]]
        for result in runner.run(None, feeds) + runner.run(None, feeds):
            arrays += result if isinstance(result, list) else [result]
        assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))


@pytest.mark.parametrize("seed", range(12))
def test_scan_along_any_axes_in_any_directions(seed):
    rng = np.random.default_rng(seed)
    axes, back = rng.integers(-3, 3, (2, 2)).tolist(), rng.integers(0, 2, (2, 2)).tolist()
    text = f"""(float[2, 3] s, float[?, ?, ?] a, float[?, ?, ?] b) => (last, ys, zs) {{
        last, ys, zs = Scan<num_scan_inputs = 2, scan_input_axes = {axes[0]},
            scan_output_axes = {axes[1]}, scan_input_directions = {back[0]},
            scan_output_directions = {back[1]},
            body = b (float[2, 3] h, float[2, 3] p, float[2, 3] q)
                    => (float[2, 3] k, float[2, 3] y, float[2, 3] z) {{
                m = Mul(h, p)  k = Add(m, q)  y = Neg(k)  z = Sub(p, q) }}>(s, a, b) }}"""
    a, b = (np.moveaxis(normal(4, 2, 3, seed=i), 0, axis) for i, axis in enumerate(axes[0]))
    check(text, {"s": X, "a": a, "b": b}, opset=[11, 16, 21][seed % 3])


def test_scan_of_nothing_and_of_strings():
    text = """(string[?, 2] a) => (ys) { ys = Scan<num_scan_inputs = 1, scan_output_axes = [1],
        body = b (e) => (e) { }>(a) }"""
    words = np.array([["a", "b" * 40], ["c", ""], ["é", "f"]], object)
    for a in (words, words[:0]):
        check(text, {"a": a}, [a.T])


@pytest.mark.parametrize("lengths", [(3, 1), (0, 2), (0, 0), ()])
def test_scan_of_a_batch_in_opset_8(lengths):
    text = """(int64[?] n, float[?, 2] s, float[?, 3, 2] a) => (last, ys) {
        last, ys = Scan<num_scan_inputs = 1, directions = [1], body = b (h, e) => (k, k) {
            k = Add(h, e) }>(n, s, a) }"""
    s, a = normal(len(lengths), 2), normal(len(lengths), 3, 2)
    last, ys = s.copy(), np.zeros_like(a)
    for member, n in enumerate(lengths):
        ys[member, :n] = s[member] + a[member, :n][::-1].cumsum(0)
        last[member] += a[member, :n].sum(0)
    check(text, {"n": ints(*lengths), "s": s, "a": a}, [last, ys], opset=8)


@pytest.mark.parametrize("count", [0, 3])
def test_sequence_map(count):
    text = """(seq(float[?]) a, seq(float[?]) b, float k) => (ys, sizes) {
        ys, sizes = SequenceMap<body = b (p, q, r) => (y, size) {
            m = Mul(p, r)  y = Add(m, q)  size = Shape(p) }>(a, b, k) }"""
    a = [normal(n) for n in range(count)]
    expected = [[3 * p for p in a], [ints(*p.shape) for p in a]]
    check(text, {"a": a, "b": a, "k": np.array(2, np.float32)}, expected)


@pytest.mark.parametrize("position", range(-3, 3))
def test_editing_a_sequence_leaves_it_as_it_was(position):
    text = """(seq(int64[?]) s, int64[?] p, int64[?] q, int32 at)
            => (t, u, v, w, less, short, item, n) {
        t = SequenceInsert(s, p)  u = SequenceInsert(t, p)  v = SequenceInsert(t, q)
        w = SequenceInsert(t, q, at)  less = SequenceErase(t, at)  short = SequenceErase(u)
        item = SequenceAt(t, at)  n = SequenceLength(w) }"""
    feeds = {"s": [ints(1), ints()], "p": ints(2, 3), "q": ints(4)}
    check(text, {**feeds, "at": np.array(position, np.int32)})


@pytest.mark.parametrize("dtype", [np.float16, np.uint8, np.float64, np.bool_, object])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_splitting_and_joining(dtype, axis):
    x = np.arange(60).reshape(5, 4, 3)
    x = (x.astype(str) if dtype is object else x).astype(dtype)
    name = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)).lower()
    text = f"""({name}[?, ?, ?] x, int64 two, int64[?] sizes) => (a, b, c, joined, stacked) {{
        a = SplitToSequence<axis = {axis}, keepdims = 0>(x)
        b = SplitToSequence<axis = {axis}, keepdims = 0>(x, two)
        c = SplitToSequence<axis = {axis}>(x, sizes)
        joined = ConcatFromSequence<axis = {axis}>(c)
        stacked = ConcatFromSequence<axis = -1, new_axis = 1>(a) }}"""
    n = x.shape[axis]
    parts = [
        list(np.moveaxis(x, axis, 0)),
        np.split(x, range(2, n, 2), axis),
        np.split(x, [1, 1], axis),
    ]
    feeds = {"x": x, "two": np.array(2), "sizes": ints(1, 0, n - 1)}
    check(text, feeds, [*parts, x, np.moveaxis(x, axis, -1)])


def test_optionals_and_branches_that_give_containers():
    text = """(optional(float[2, 3]) maybe) => (has, list, again, never) {
        has = OptionalHasElement(maybe)  never = OptionalHasElement()
        list, again = If(has) <
            then_branch = t () => (l, o) {
                v = OptionalGetElement(maybe)  l = SequenceConstruct(v, v)  o = Optional(v) },
            else_branch = e () => (l, maybe) { l = SequenceEmpty() }> }"""
    check(text, {"maybe": X}, [TRUE, [X, X], X, FALSE], opset=18)
    check(text, {}, [FALSE, [], None, FALSE], opset=18)


DISSOLVED = [
    ("s = SplitToSequence<axis = 1>(x, two)  y = SequenceAt(s, last)", ["Split"]),
    (
        "s = SplitToSequence<axis = -1, keepdims = 0>(x)  y = SequenceAt(s, two)",
        ["Split", "Squeeze"],
    ),
    (
        "s = SplitToSequence<axis = 2>(x, sizes)  y = ConcatFromSequence<axis = 2>(s)",
        ["Split", "Concat"],
    ),
    ("n = Neg(x)  s = SequenceConstruct(x, n)  y = SequenceAt(s, last)", ["Neg"]),
    ("s = SequenceConstruct(x, x)  y = ConcatFromSequence<axis = 0>(s)", ["Concat"]),
    ("s = SequenceConstruct(x, x)  y = SequenceLength(s)", []),
    *(
        (
            f"n = Neg(x)  s = SequenceConstruct(x, n)"
            f"  y = ConcatFromSequence<axis = {axis}, new_axis = 1>(s)",
            ["Neg", "Concat", "Reshape"]
            if axis < 3
            else ["Neg", "SequenceConstruct", "ConcatFromSequence"],
        )
        for axis in range(4)
    ),
    ("s = SplitToSequence(x)  y = SequenceAt(s, last)", ["SplitToSequence", "SequenceAt"]),
]


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize(("nodes", "left"), DISSOLVED)
def test_sequences_that_are_only_taken_apart_dissolve(nodes, left, opset, tmp_path):
    result = "int64" if "Length" in nodes else "float[?, ?, ?]"
    result = {True: "float[?, ?, ?, ?]"}.get("new_axis" in nodes, result)
    result = {True: "float[?, ?]"}.get("keepdims" in nodes, result)
    text = f"""(float[batch, 5, 4] x) => ({result} y)
        <int64 two = {{2}}, int64 last = {{-1}}, int64[2] sizes = {{1, 3}}> {{ {nodes} }}"""
    assert optimized_operators(text, tmp_path, opset) == left
    check(text, {"x": normal(3, 5, 4)}, opset=opset)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("s = SequenceConstruct(x)  y = SequenceAt(s, n)", "position 2 is outside .* length 1"),
        ("s = SequenceEmpty()  y = SequenceInsert(s, x, n)", "position 2 is outside"),
        ("s = SequenceEmpty()  y = SequenceErase(s)", "sequence is empty"),
        ("s = SequenceEmpty()  y = ConcatFromSequence<axis = 0>(s)", "sequence is empty"),
        ("s = SequenceEmpty()  y = SequenceInsert(s, n)", "different types: float32 and int64"),
        ("y = SequenceConstruct(x, n)", "different types"),
        ("y = SequenceLength(x)", "cannot be of type float32"),
        (
            "t = Transpose(x)  s = SequenceConstruct(x, t)  y = ConcatFromSequence<axis = 0>(s)",
            "fit|differ",
        ),
        ("z = Sub(n, n)  y = SplitToSequence(x, z)", "must be positive"),
        ("s = Shape(x)  y = SplitToSequence(x, s)", r"cannot split a size of 2 .* \[2, 3\]"),
        ("y = Optional()", "needs an input or the attribute 'type'"),
        ("y = OptionalGetElement(maybe)", "optional is empty"),
        (
            'y = Loop(n, "", x) <body = b (i, c) => (c, x) { }>',
            "has 2 inputs, but the node gives it 3",
        ),
        (
            'y = Loop(n, "", x) <body = b (i, c, v) => (c) { }>',
            "has 1 outputs, but the node needs 2",
        ),
        (
            'y = Loop(n, "", x) <body = b (i, c, v) => (c, i) { }>',
            "carried value has different types",
        ),
        ('y = Loop(n, "", x) <body = b (i, c, v) => (v, v) { }>', "condition must be one bool"),
        ('y = Loop(x, "") <body = b (i, c) => (c, x) { }>', "cannot be of type float32"),
        (
            'z, y = Loop(n, "", x) <body = b (i, c, v) => (c, t, v) { t = Transpose(v) }>',
            r"changes its shape from \[2, 3\] to \[3, 2\] in iteration 1",
        ),
        ("y = Scan<num_scan_inputs = 2, body = b (e) => (e) { }>(x)", "must be 1 to 1"),
        ("y = Scan<num_scan_inputs = 1, body = b (e) => (e) { }>(n)", "rank 1 or more"),
        (
            "y = Scan<num_scan_inputs = 2, scan_input_axes = [0, 1],"
            " body = b (e, f) => (e) { }>(x, x)",
            "scanned lengths differ: 2 and 3",
        ),
        (
            "a = SequenceConstruct(x)  b = SequenceEmpty()"
            "y = SequenceMap<body = b (p, q) => (p) { }>(a, b)",
            "lengths differ: 1 and 0",
        ),
    ],
)
def test_bad_input(nodes, message):
    model = model_of(f"(float[?, ?] x, int64 n, optional(float[1]) maybe) => (y) {{ {nodes} }}")
    feeds = {"x": X, "n": np.array(2)}
    for level in LEVELS:
        with pytest.raises(ERRORS, match=message):
            load(model, level).run(None, feeds)
    with pytest.raises(ERRORS, match=message):
        pellucid.ReferenceEvaluator(model).run(None, feeds)
