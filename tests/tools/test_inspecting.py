"""`pellucid show` and `pellucid diff`."""

import random
import re
import shlex
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

IMAGE = """(float[batch, 3, 8, 8] x) => (float[batch, 2, 8, 8] y)
    <float[2, 3, 1, 1] w = {1, 2, 3, -4, 5, -6}, float[2] b = {0.5, -10}>
    { c = Conv<strides = [1, 1]>(x, w, b)  r = Relu(c)  s = Sigmoid(r)  n = Neg(x)
      l = LeakyRelu<alpha = 0.001>(r)  y = Mul(s, l) }"""
NESTED = """(float[n] x, bool c) => (float[n] y)
    { e = local.Scale<by = 2.0>(x)
      y = If(c) <then_branch = a () => (float[n] t) { t = Exp(e) },
                 else_branch = b () => (float[n] u) <float[1] k = {3}> { u = Mul(e, k) }> }
    <domain: "local", opset_import: ["": 17]>
    Scale <by> (p) => (q) { f = Constant<value_float: float = @by>()  q = Mul(p, f) }"""
HOSTILE = '<script>"&amp;\\N\x1b[31m\n'


def parse(graph):
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 17, "local": 1]> g {graph}'
    )


def rename(graph, new_name):
    for value in [*graph.input, *graph.initializer, *graph.output]:
        value.name = new_name(value.name)
    for node in graph.node:
        node.input[:] = map(new_name, node.input)
        node.output[:] = map(new_name, node.output)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, new_name)


def renamed(graph, new_name):
    model = parse(graph)
    rename(model.graph, new_name)
    return model


def changes(text):
    return [line for line in text.splitlines() if line.startswith(("- ", "+ "))]


@pytest.fixture
def call(pellucid_program, tmp_path, monkeypatch):
    """Saves the models as 0.onnx and 1.onnx, and returns what the command prints."""
    monkeypatch.chdir(tmp_path)

    def call(line, *models, status=0):
        paths = [f"{index}.onnx" for index in range(len(models))]
        for model, path in zip(models, paths, strict=True):
            onnx.save(parse(model) if isinstance(model, str) else model, path)
        command, *options = shlex.split(line)
        result = subprocess.run(
            [pellucid_program, command, *paths, *options], capture_output=True, encoding="utf-8"
        )
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    return call


def test_show_keeps_chains_together_and_indents_them(call):
    text = call("show", IMAGE)
    assert text.splitlines() == [
        "opset: domain='' version=17",
        "opset: domain='local' version=1",
        "input: name='x' type=dtype('float32') shape=['batch', 3, 8, 8]",
        "init: name='w' type=float32 shape=(2, 3, 1, 1)",
        "init: name='b' type=float32 shape=(2,) -- array([  0.5, -10. ], dtype=float32)",
        "Conv(x, w, b, strides=[1,1]) -> c",
        "  Relu(c) -> r",
        "    Sigmoid(r) -> s",
        "Neg(x) -> n",
        "LeakyRelu(r, alpha=0.00) -> l",
        "  Mul(s, l) -> y",
        "output: name='y' type=dtype('float32') shape=['batch', 2, 8, 8]",
    ]
    assert call("show --flat", IMAGE).splitlines() == [line.strip() for line in text.splitlines()]


def test_show_lists_subgraphs_and_functions(call):
    text = call("show", NESTED)
    assert "Scale[local](x, by=2.0) -> e\nIf(c, then_branch=G1, else_branch=G2) -> y\n" in text
    assert "----- subgraph ---- If -  - att.then_branch=G1 -- level=1 --  -> t\nExp(e) -> t" in text
    assert "----- function name=Scale domain=local\n" in text
    assert "input: 'p'\nattribute: 'by'\nConstant(value_float=$by) -> f\n" in text


def test_small_weights_read_as_numpy_prints_them(call):
    arrays = [
        np.array(values, dtype)
        for dtype, cases in {
            np.float32: [[], 0.1, [1e-5], [1, 1e4], [np.nan, -1.5, np.inf], [3.4e38], [1 / 3, 20]],
            np.float64: [[1 / 3], [-1e-12, 2.5]],
            np.int64: [[1, -100], []],
            np.uint64: [[2**64 - 1]],
            np.bool_: [[True, False], True],
            object: [["it's", "a\\b"]],
        }.items()
        for values in cases
    ]
    model = parse("(float x) => (float y) { y = Neg(x) }")
    model.graph.initializer.extend(
        numpy_helper.from_array(a, f"w{i}") for i, a in enumerate(arrays)
    )
    shown = re.findall(r"^init: .* -- (.*)$", call("show", model), re.MULTILINE)
    assert shown == [repr(array.ravel()) for array in arrays]


def test_show_takes_what_cannot_run(call):
    graph = """(seq(float[2]) s, map(int64, string) m) => (float[2] y) <float[2] t>
        { t = local.Twist<kind = "left", many = [1, 2, 3, 4, 5, 6, 7]>(s, m)  y = Relu(t) }"""
    text = call("show --shapes", graph)
    assert "input: name='s' type=sequence(dtype('float32')) shape=[2]" in text
    assert "Twist[local](s, m, kind=b'left', many=7:[1,2,3...5,6,7]) -> t -- float32[2]" in text
    assert "1 node of unknown cost" in text
    assert "Twist" in call("show --plan", graph, status=6)


def test_shapes_and_totals(call):
    graph = """(float[n, 4] x) => (float[n, 2] y) <float[4, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}>
        { y = MatMul(x, w) }"""
    assert call("show --shapes", graph).endswith(
        "MatMul(x, w) -> y -- float32[n, 2]\n"
        "output: name='y' type=dtype('float32') shape=['n', 2]\n\n"
        "nodes       1\nparameters  8 in 32 B\narithmetic  16 FLOP with n = 1\n"
    )
    text = call("show --shape x=100x4", graph)
    assert "-> y -- float32[100, 2]" in text
    assert text.endswith("arithmetic  1.60 kFLOP\n")
    assert "[1, 5]" in call("show --shape x=1x5", graph, status=2)


def test_shapes_pass_through_calls_and_branches(call):
    text = call("show --shape x=7", NESTED)
    assert all(f"-> {name} -- float32[7]\n" in text for name in "etuy")


def test_shapes_name_a_node_that_can_never_run(call):
    text = call("show --shapes", "(float[2] a, float[3] b) => (float y) { y = Add(a, b) }")
    assert re.search(r"problem +node 'Add_0'", text)


def test_plan_shows_kernels_layouts_and_sources(call):
    text = call("show --plan --shape x=2x3x8x8", IMAGE)
    step = r"1 +Conv\+Relu +conv_pointwise +float32"
    assert re.search(step + r" +float32\[2, 2, 8, 8\] +channels last +Conv_0, Relu_1\n", text)
    assert re.search(r"arena +[1-9]", text)
    assert "Neg" not in text
    assert "Neg" in call("show --plan --level none", IMAGE)
    assert re.search(r"graph break +at node 'If_1'", call("show --plan", NESTED))


def test_dot_has_an_edge_for_each_use(call):
    text = call("show --dot --shapes", IMAGE)
    titles = dict(re.findall(r"^(n\d+) \[label=<<b>(\w+)", text, re.MULTILINE))
    edges = {f"{titles[a]}>{titles[b]}" for a, b in re.findall(r"(n\d+) -> (n\d+)", text)}
    assert edges == {
        *("x>Conv", "x>Neg", "Conv>Relu", "Relu>Sigmoid", "Relu>LeakyRelu"),
        *("Sigmoid>Mul", "LeakyRelu>Mul", "Mul>y"),
    }
    assert "[label=< float32[batch, 2, 8, 8]>]" in text
    assert call("show --dot", NESTED).count("subgraph cluster_") == 3


@pytest.mark.parametrize(
    ("line", "count", "message"),
    [
        ("show --level basic", 1, "--level applies only with --plan"),
        ("show --plan --dot", 1, "not both"),
        ("diff --level basic", 2, "apply to a single one"),
        ("diff --html 0.onnx", 1, "0.onnx exists and is not an HTML page"),
    ],
)
def test_options_that_do_not_fit_are_refused(call, line, count, message):
    assert message in call(line, *[IMAGE] * count, status=2)
    assert onnx.load("0.onnx") == parse(IMAGE)


def test_diff_with_the_optimized_form(call):
    lines = changes(call("diff", IMAGE))
    assert {"- Relu(c) -> r", "- Neg(x) -> n"} < set(lines)
    assert [line for line in lines if line.endswith("(x, w, b) -> r -- Conv, Relu")]
    assert call("diff --level none", IMAGE).endswith("no differences\n")


GATED = """(float[1, 3, 8, 8] x, bool c) => (float[1, 2, 8, 8] y)
    <float[2, 3, 1, 1] w = {1, 2, 3, -4, 5, -6}>
    { p = Conv<strides = [1, 1]>(x, w)  s = Sigmoid(p)  e = Mul(s, p)
      y = If(c) <then_branch = a () => (float[1, 2, 8, 8] t) { g = Sigmoid(e)  t = Mul(e, g) },
                 else_branch = b () => (float[1, 2, 8, 8] u) { u = Neg(e) }> }"""
CANNOT_RUN = IMAGE.replace("Sigmoid", "local.Twist")


@pytest.mark.parametrize("graph", [IMAGE, NESTED, GATED, CANNOT_RUN], ids=range(4))
def test_a_saved_model_reads_like_the_optimized_form(call, graph):
    call("optimize -o saved.onnx", graph)
    saved = onnx.load("saved.onnx")
    assert call("diff", saved).endswith("no differences\n")
    expected = changes(call("diff", graph))
    assert expected
    assert changes(call("diff", graph, saved)) == expected


def test_a_change_inside_a_saved_fused_node_shows(call):
    call("optimize -o a.onnx", GATED)
    call("optimize -o b.onnx", GATED.replace("strides", "dilations"))
    _, added = changes(call("diff", onnx.load("a.onnx"), onnx.load("b.onnx")))
    assert added.startswith("+ Conv(x, w, dilations=")


@pytest.mark.parametrize(
    ("graph", "old", "new", "expected"),
    [
        (IMAGE, "Sigmoid", "Tanh", "+ Tanh(r) -> s"),
        (IMAGE, "0.001", "0.002", "+ LeakyRelu(r, alpha=0.002) -> l"),
        (IMAGE, "Sigmoid(r)", "Sigmoid(c)", "+ Sigmoid(c) -> s"),
        (IMAGE, "-10", "-11", "+ init: name='b' type=float32 shape=(2,) -- [0.5, -11.0]"),
        (NESTED, "Exp", "Log", "+ Log(e) -> t"),
        (NESTED, "{3}", "{4}", "+ init: name='k' type=float32 shape=(1,) -- [4.0]"),
        (NESTED, "q = Mul", "q = Div", "+ Div(p, f) -> q"),
    ],
)
def test_one_change_stands_out_among_renamed_values(call, graph, old, new, expected):
    interface = {value.name for value in parse(graph).graph.input} | {"y"}
    other = renamed(graph.replace(old, new), lambda name: name if name in interface else name * 2)
    _, added = changes(call("diff", graph, other))
    assert added == expected


def test_a_branch_that_moves_is_no_change(call):
    graph = """(float x) => (float y) <float k = {1}, float m = {2}>
        { a = Exp(x)  b = Add(a, k)  c = Neg(x)  d = Mul(c, m)  e = Abs(d)  y = Sub(b, e) }"""
    other = renamed(graph.replace("b, e", "e, b"), lambda name: name if name in "xy" else name * 2)
    assert changes(call("diff", graph, other)) == ["- Sub(b, e) -> y", "+ Sub(e, b) -> y"]


def test_a_renamed_input_is_a_change(call):
    text = call("diff", IMAGE, renamed(IMAGE, lambda name: "image" if name == "x" else name))
    assert "+ input: name='image'" in text


@pytest.mark.parametrize("seed", range(20))
def test_names_and_order_neither_show_nor_hide_a_change(call, seed):
    rng = random.Random(seed)
    count = 30
    nodes = [(rng.choice(["Add", "Sub"]), i, rng.randint(0, i)) for i in range(count)]

    def model(names):
        names = ["x", *names, "y"]
        lines = [f"{names[i + 1]} = {op}({names[i]}, {names[j]})" for op, i, j in nodes]
        return f"(float x) => (float y) {{ {' '.join(rng.sample(lines, count))} }}"

    names = [f"v{i}" for i in range(count - 1)]
    first = model(names)
    rng.shuffle(names)
    assert changes(call("diff", first, model(names))) == []
    op, i, j = nodes[rng.randrange(1, count)]
    nodes[i] = (op, i, (j + 1) % (i + 1))
    assert len(changes(call("diff", first, model(names)))) == 2


def test_changed_weights_are_measured(call):
    def model(weights):
        result = parse("(float[100] x) => (float[100] y) { y = Add(x, w) }")
        result.graph.initializer.append(numpy_helper.from_array(weights, "w"))
        return result

    before = np.arange(100, dtype=np.float32)
    before[0] = np.nan
    after = before.copy()
    after[[50, 60]] += [0.25, -0.5]
    text = call("diff", model(before), model(after))
    assert re.search(r"\nw +float32\[100\] +2 of 100 +0.5\n", text)
    assert call("diff", model(before), model(before)).endswith("no differences\n")


def test_a_change_inside_an_abridged_attribute_shows(call):
    graph = f"(float x) => (float y) {{ y = local.Table<keys = {list(range(40))}>(x) }}"
    assert len(changes(call("diff", graph, graph.replace(" 20,", " 0,")))) == 2


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.names |= {tag, *dict(attrs)}

    def handle_data(self, data):
        self.text += data


def test_names_stay_text(call):
    hostile = renamed(IMAGE, lambda name: HOSTILE + name)
    for text in (call("show --shapes", hostile), call("show --plan", hostile)):
        assert "\x1b" not in text
    assert "\x1b" not in call("diff", IMAGE, hostile)
    assert "&lt;script&gt;&quot;&amp;amp;\\\\N\\\\x1b" in call("show --dot", hostile)
    for _ in range(2):  # An earlier page is replaced.
        call("diff --html page.html", IMAGE, hostile)
    html = Path("page.html").read_text(encoding="utf-8")
    page = Page(html)
    assert not page.names & {"script", "link", "src", "href"}
    assert not re.search(r"url\(|@import", html)
    assert '<script>"&amp;\\N\\x1b[31m\\x0ax' in page.text


def test_a_very_deep_graph(call):
    count = 30_000

    def chain(prefix, odd_one):
        model = parse("(float[2] x) => (float[2] y) { y = Neg(x) }")
        names = ["x", *(f"{prefix}{i}" for i in range(count - 1)), "y"]
        del model.graph.node[:]
        model.graph.node.extend(
            helper.make_node("Exp" if i == odd_one else "Neg", [names[i]], [names[i + 1]])
            for i in range(count)
        )
        return model

    first = chain("a", None)
    assert max(map(len, call("show", first).splitlines())) < 250
    assert changes(call("diff", first, chain("b", count - 1))) == [
        f"- Neg(a{count - 2}) -> y",
        f"+ Exp(a{count - 2}) -> y",
    ]
    assert len(changes(call("diff", first, chain("b", count // 2)))) == 2
