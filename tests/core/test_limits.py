"""Small models that ask for too much are refused, by the name of the limit and of the node."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pellucid
from model_checks import floats, ints, make_model

MILLION = 2**20
ONE = np.ones((1, 1), np.float32)
TEXT = np.array(["x" * 2**16], object)
SQUARE = {"one": ONE, "size": ints(MILLION, MILLION)}
ENDLESS = {"go": np.array(True), "one": ONE}

# The nodes, their constants, and the operator that is refused.
TERABYTES = {
    "fill": ("y = ConstantOfShape(size)", SQUARE, "ConstantOfShape"),
    "expand": ("y = Expand(one, size)", SQUARE, "Expand"),
    "tile": ("y = Tile(one, size)", SQUARE, "Tile"),
    "range": ("y = Range(a, b, a)", {"a": np.int64(1), "b": np.int64(2**40)}, "Range"),
    "pad": ("y = Pad(one, pads)", {"one": ONE, "pads": ints(0, 0, 0, 2**40)}, "Pad"),
    "resize": ('y = Resize<mode = "linear">(one, "", "", size)', SQUARE, "Resize"),
    "one hot": (
        "y = OneHot(at, depth, values)",
        {"at": ints(0), "depth": ints(2**40), "values": floats(0, 1)},
        "OneHot",
    ),
    "eye": ("t = Expand(one, size)  y = EyeLike(t)", SQUARE, "Expand"),
    "random": (f"y = RandomNormal<shape = [{MILLION}, {MILLION}]>()", {}, "RandomNormal"),
    "outer product": (
        "a = Expand(one, tall)  b = Transpose(a)  y = MatMul(a, b)",
        {"one": ONE, "tall": ints(MILLION, 1)},
        "MatMul",
    ),
    "broadcast": (
        "a = Expand(one, tall)  b = Transpose(a)  y = Pow(a, b)",
        {"one": ONE, "tall": ints(MILLION, 1)},
        "Pow",
    ),
    "padded convolution": (
        f"y = Conv<pads = [0, 0, {MILLION}, {MILLION}]>(x, x)",
        {"x": ONE[None, None]},
        "Conv",
    ),
    "shape from data": (
        "r = RandomUniform<shape = [2], low = 1e6, high = 2e6>()  s = Cast<to = 7>(r)"
        "  y = ConstantOfShape(s)",
        {},
        "ConstantOfShape",
    ),
    "empty parts": (
        "t = ConstantOfShape(size)  y = SplitToSequence(t)",
        {"size": ints(2**31 - 1, 0)},
        "SplitToSequence",
    ),
    "long strings": ("y = Tile(text, n)", {"text": TEXT, "n": ints(MILLION)}, "Tile"),
    "one long string picked": (
        "at = Expand(zero, n)  y = Gather(words, at)",
        {"words": np.append(TEXT, [""] * MILLION), "zero": ints(0), "n": ints(MILLION)},
        "Gather",
    ),
}


def loop(outputs, inputs, body):
    return f'{outputs} = Loop("", go{inputs})<body = b (int64 i, bool c{body}>'


# Each value fits in 64 MiB, but not all of them, or not the tables that they need.
GRADUAL = {
    "many tensors": (
        " ".join(f"t{i} = RandomUniform<shape = [{MILLION}]>()" for i in range(40))
        + f" y = Concat<axis = 0>({', '.join(f't{i}' for i in range(10))})"
        + f" z = Sum({', '.join(f't{i}' for i in range(40))})",
        {},
        "Concat",
    ),
    "offsets": (
        "a = Expand(one, wide)  b = Transpose(a)  y = MatMul(a, b)",
        {"one": ONE, "wide": ints(1, 15 * MILLION)},
        "MatMul",
    ),
    "pad map": (
        "y = Pad(byte, pads)",
        {"byte": np.array([True]), "pads": ints(0, 32 * MILLION)},
        "Pad",
    ),
    "taps": (
        'y = Resize<mode = "cubic">(one, "", "", size)',
        {"one": ONE, "size": ints(1, 8 * MILLION)},
        "Resize",
    ),
    "rows without elements": (
        "t = ConstantOfShape(size)  y = Unique<axis = 0>(t)",
        {"size": ints(8 * MILLION, 0)},
        "Unique",
    ),
    "chirp": (
        "y = DFT(x, length)",
        {"x": ONE[None], "length": np.int64(MILLION + 1)},
        "DFT",
    ),
    "growing sequence": (
        "s = SequenceEmpty() "
        + loop("y", ", s", ", seq(float) a) => (bool c, seq(float) b) {")[:-1]
        + " t = RandomUniform<shape = [65536]>()  b = SequenceInsert(a, t) }>",
        ENDLESS,
        "Loop",
    ),
    "sequence of one tensor": (
        "s = SequenceEmpty() "
        + loop(
            "y", ", s", ", seq(float) a) => (bool c, seq(float) b) { b = SequenceInsert(a, one) }"
        ),
        ENDLESS,
        "Loop",
    ),
    "scanned constant": (
        loop("y", "", ") => (bool c, float b) { b = Identity(one) }"),
        ENDLESS,
        "Loop",
    ),
    "doubling string": (
        loop("y", ", text", ", string a) => (bool c, string b) { b = StringConcat(a, a) }"),
        ENDLESS | {"text": TEXT},
        "Loop",
    ),
}


def save(folder, model):
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def save_nodes(folder, nodes, constants):
    outputs = ["y", "z"] if " z = " in nodes else ["y"]
    return save(folder, make_model(nodes, {}, constants, outputs, opset=20))


def execute(command, **limits):
    """A request that slips through fails at 4 GiB of addresses, and so cannot hurt the machine."""
    variables = {f"PELLUCID_MAX_{name.upper()}": str(value) for name, value in limits.items()}
    return subprocess.run(
        ["sh", "-c", 'ulimit -v 4194304 && exec "$@"', "sh", *map(str, command)],
        env=os.environ | variables | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


@pytest.fixture
def program(pellucid_program):
    def call(command, *arguments, **limits):
        threads = ["--threads", 1] if command == "run" else []
        return execute([pellucid_program, command, *arguments, *threads], **limits)

    return call


def assert_refused(result, *parts):
    assert result.returncode in (4, 5, 7), result.stderr
    for part in ("model.onnx: ", *parts):
        assert part in result.stderr


@pytest.mark.parametrize("case", TERABYTES)
def test_a_terabyte_is_refused_only_by_a_run(program, tmp_path, case):
    nodes, constants, operator = TERABYTES[case]
    path = save_nodes(tmp_path, nodes, constants)
    for level in ("none", "all"):
        result = program("run", path, "--level", level, memory="2G")
        assert_refused(result, f"({operator})", "PELLUCID_MAX_MEMORY")
    for command in (["show", path, "--shapes"], ["optimize", path, "-o", tmp_path / "out.onnx"]):
        result = program(*command, memory="2G")
        assert result.returncode == 0, result.stderr
    assert (tmp_path / "out.onnx").stat().st_size < path.stat().st_size + 16 * MILLION


def test_an_input_too_large_to_generate(program, tmp_path):
    model = make_model("y = Neg(x)", {"x": np.broadcast_to(ONE, (MILLION, MILLION))})
    assert_refused(program("run", save(tmp_path, model)), "input 'x'", "PELLUCID_MAX_MEMORY")


def test_the_default_follows_the_machine(program, tmp_path):
    path = save_nodes(tmp_path, "y = ConstantOfShape(size)", {"size": ints(2**50)})
    assert_refused(program("run", path, memory=""), "4096.0 TiB", "PELLUCID_MAX_MEMORY")


@pytest.mark.parametrize("case", GRADUAL)
def test_memory_that_adds_up(program, tmp_path, case):
    nodes, constants, operator = GRADUAL[case]
    result = program("run", save_nodes(tmp_path, nodes, constants), memory="64M")
    assert_refused(result, f"({operator})", "64.0 MiB", "PELLUCID_MAX_MEMORY")


def test_a_sparse_terabyte(program, tmp_path):
    values, indices = numpy_helper.from_array(floats(5), "w"), numpy_helper.from_array(ints(0))
    model = make_model("y = Neg(w)", {})
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**40]))
    for command in ("run", "show"):
        result = program(command, save(tmp_path, model), memory="2G")
        assert_refused(result, "sparse tensor 'w'", "PELLUCID_MAX_MEMORY")


@pytest.mark.parametrize("case", ["fill", "offsets"])
def test_memory_that_the_system_refuses(program, tmp_path, case):
    nodes, _, operator = (TERABYTES | GRADUAL)[case]
    path = save_nodes(tmp_path, nodes, SQUARE | {"wide": ints(1, 2**34)})
    assert_refused(program("run", path, memory="100T"), f"({operator}): out of memory")


SERVER = """
import json, sys, numpy as np, pellucid
session = pellucid.InferenceSession(sys.argv[1])
for size in json.loads(sys.argv[2]):
    try:
        print(session.run(None, {"size": np.array([size])})[0].size)
    except pellucid.errors.RuntimeException as error:
        print("refused" if "PELLUCID_MAX_MEMORY" in str(error) else error)
"""


def test_a_refused_run_gives_its_memory_back(tmp_path):
    nodes = "a = Expand(one, size)  b = Neg(a)  c = Concat<axis = 0>(b, b)  y = Exp(c)"
    path = save(tmp_path, make_model(nodes, {"size": ints(1)}, {"one": floats(1)}))
    sizes = [2**40, 2 * MILLION, 3 * MILLION, 2 * MILLION, 7 * MILLION, 2 * MILLION]
    result = execute([sys.executable, "-c", SERVER, path, json.dumps(sizes)], memory="64M")
    expected = [str(2 * size) if size == 2 * MILLION else "refused" for size in sizes]
    assert result.stdout.split() == expected, result.stderr


def test_packed_weights_count_once(program, tmp_path):
    nodes = " ".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(24))
    weights = {f"w{i}": np.full((1024, 1024), i + 1, np.float32) for i in range(24)}
    path = save(tmp_path, make_model(nodes, {"t0": np.ones((1, 1024), "f")}, weights, ["t24"]))
    assert program("run", path, memory="176M").returncode == 0
    assert_refused(program("run", path, memory="64M"), "tensor 'w15'", "PELLUCID_MAX_MEMORY")


def with_functions(functions, call="y = local.F0(x)"):
    imports = 'opset_import: ["": 17, "local": 1]'
    text = f"<ir_version: 10, {imports}> g (float[1] x, bool c) => (float[1] y) {{ {call} }}"
    for function in functions:
        text += f'<domain: "local", {imports}> {function}'
    return onnx.parser.parse_model(text)


def doubling(levels, last="y = Neg(x)"):
    calls = [
        f"F{i} (x) => (y) {{ t = local.F{i + 1}(x)  y = local.F{i + 1}(t) }}" for i in range(levels)
    ]
    return with_functions([*calls, f"F{levels} (x) => (y) {{ {last} }}"])


def test_nodes_are_counted_before_inlining(program, tmp_path):
    path = save(tmp_path, doubling(40))
    for command in (["run"], ["diff"], ["show", "--shapes"], ["optimize", "-o", tmp_path / "o"]):
        result = program(command[0], path, *command[1:])
        assert_refused(result, "node 'F0_0'", "1000000 nodes", "PELLUCID_MAX_NODES")
    # 15 calls and 8 operators.
    path = save(tmp_path, doubling(3))
    assert program("run", path, nodes=23).returncode == 0
    assert_refused(program("run", path, nodes=22), "PELLUCID_MAX_NODES")


def test_graphs_passed_to_functions_are_counted(program, tmp_path):
    both = "y = If(c)<then_branch: graph = @g, else_branch: graph = @g>"
    call = "y0 = Neg(x)"
    for i in range(24):
        call = f"y{i + 1} = local.F0(c)<g = b () => (float[1] y{i}) {{ {call} }}>"
    model = with_functions([f"F0 <g> (c) => (y) {{ {both} }}"], f"{call} y = Neg(y24)")
    assert_refused(program("run", save(tmp_path, model)), "1000000 nodes")


def test_long_attributes_copied_by_functions(program, tmp_path):
    model = doubling(10, f'y = Neg<note = "{"x" * MILLION}">(x)')
    result = program("run", save(tmp_path, model), nodes="10K")
    assert_refused(result, "node 'F0_0'", "64 MiB of nodes", "PELLUCID_MAX_NODES")


def nested_ifs(depth):
    nodes = "y0 = Neg(x)"
    for i in range(depth):
        other = f"e () => (float[1] e{i}) {{ e{i} = Abs(x) }}"
        inner = f"t () => (float[1] y{i}) {{ {nodes} }}"
        nodes = f"y{i + 1} = If(c)<then_branch = {inner}, else_branch = {other}>"
    return with_functions([], f"{nodes} y = Neg(y{depth})")


def call_chain(depth):
    calls = [f"F{i} (x) => (y) {{ y = local.F{i + 1}(x) }}" for i in range(depth - 1)]
    return with_functions([*calls, f"F{depth - 1} (x) => (y) {{ y = Neg(x) }}"])


def nested_type(depth):
    declared = helper.make_tensor_type_proto(TensorProto.FLOAT, [1])
    for _ in range(depth):
        declared = helper.make_sequence_type_proto(declared)
    model = make_model("y = Neg(x)", {"x": ONE})
    model.graph.value_info.append(helper.make_value_info("deep", declared))
    return model


def chain(count):
    nodes = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(count))
    return make_model(nodes, {"t0": ONE}, outputs=[f"t{count}"])


def of_rank(nodes, feeds=False):
    def model(rank):
        values = {"x": np.ones([1] * rank, "f")} if "(x)" in nodes else {"s": ints(*[1] * rank)}
        return make_model(nodes, values) if feeds else make_model(nodes, {}, values)

    return model


@pytest.mark.parametrize(
    ("limit", "model", "place"),
    [
        ("nesting", nested_ifs, "node 'If_0'"),
        ("nesting", call_chain, "node 'F0_0'"),
        ("nesting", nested_type, "value 'deep'"),
        ("nodes", chain, "more than 5 nodes"),
        ("rank", of_rank("y = Neg(x)"), "tensor 'x'"),
        ("rank", of_rank("y = Neg(x)", feeds=True), "value 'x'"),
        ("rank", of_rank("y = ConstantOfShape(s)"), "node 'ConstantOfShape_0'"),
    ],
)
def test_a_limit_is_exact(program, tmp_path, limit, model, place):
    result = program("run", save(tmp_path, model(5)), **{limit: 5})
    assert result.returncode == 0, result.stderr
    result = program("run", save(tmp_path, model(6)), **{limit: 5})
    assert_refused(result, place, f"PELLUCID_MAX_{limit.upper()} sets the limit on {limit}")


def test_a_rank_that_doubles(program, tmp_path):
    nodes = " ".join(f"t{i + 1} = Gather(t{i}, t{i})" for i in range(40))
    model = make_model(nodes, {"t0": ints([0])}, outputs=["t40"])
    assert_refused(program("run", save(tmp_path, model)), "65 axes", "PELLUCID_MAX_RANK")


def test_what_is_too_large_to_fold_is_left_to_the_run(program, tmp_path):
    path = save_nodes(tmp_path, "y = ConstantOfShape(size)", {"size": ints(4096)})
    for size, nodes in (("16K", 0), ("15KiB", 1)):
        program("optimize", path, "-o", tmp_path / "out.onnx", folded_bytes=size)
        assert len(onnx.load(tmp_path / "out.onnx").graph.node) == nodes
        assert program("run", path, folded_bytes=size).returncode == 0


@pytest.mark.parametrize(
    ("nodes", "constants", "left"),
    [
        (
            "a = ConstantOfShape(size)  y = Conv<pads = [250, 250, 250, 250]>(a, a)",
            {"size": ints(1, 1, 500, 500)},
            "Conv",
        ),
        (
            'a = ConstantOfShape(size)  y = Einsum<equation = "ab,bc,cd,de,ef,fg,gh,ha->">'
            "(a, a, a, a, a, a, a, a)",
            {"size": ints(500, 500)},
            "Einsum",
        ),
        (
            "t0 = ConstantOfShape(size) "
            + " ".join(f"t{i + 1} = Neg(t{i})" for i in range(2000))
            + " y = Neg(t2000)",
            {"size": ints(500, 500)},
            "Neg",
        ),
        (
            " ".join(f"t{i + 1} = StringConcat(t{i}, t{i})" for i in range(40))
            + " y = Identity(t40)",
            {"t0": np.array(["a"], object)},
            "StringConcat",
        ),
    ],
    ids=["arithmetic", "einsum", "repetition", "characters"],
)
def test_folding_does_little_for_a_small_file(program, tmp_path, nodes, constants, left):
    saved = tmp_path / "out.onnx"
    result = program(
        "optimize",
        save_nodes(tmp_path, nodes, constants),
        "-o",
        saved,
        "--level=basic",
        folded_bytes="4M",
    )
    assert "PELLUCID_MAX_FOLDED_BYTES" in result.stdout
    assert left in {node.op_type for node in onnx.load(saved).graph.node}
    assert saved.stat().st_size < 4 * MILLION


@pytest.mark.parametrize(
    ("limit", "value"),
    [("memory", text) for text in ("lots", "8X", "-1", "0", "1.5G", "8 G", "99999999999T")]
    + [("nesting", "257"), ("rank", "0"), ("nodes", "1MB")],
)
def test_a_bad_variable(program, tmp_path, limit, value):
    result = program("run", save(tmp_path, chain(1)), **{limit: value})
    assert result.returncode == 2
    assert f"error: PELLUCID_MAX_{limit.upper()} must be" in result.stderr
    assert f"but is '{value}'" in result.stderr


def test_thousands_of_values_alive_at_once():
    count = 9000
    nodes = " ".join(f"t{i + 1} = Add(t{i}, one)" for i in range(count))
    nodes += f" y = Sum({', '.join(f't{i + 1}' for i in range(count))})"
    feeds = {"t0": np.zeros(3)}
    session = pellucid.InferenceSession(make_model(nodes, feeds, {"one": np.ones(3)}))
    assert session.run(None, feeds)[0].tolist() == [count * (count + 1) / 2] * 3
