"""Saving optimized models, and opening them again."""

import json
import resource
import subprocess
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pellucid
from bench import catalog
from bench.accuracy import TOLERANCE, relative_error
from model_checks import assert_same, floats, normal, run_onnxruntime
from pellucid import GraphOptimizationLevel as Level
from pellucid import errors

LEVELS = pytest.mark.parametrize(
    "level",
    [
        Level.ORT_DISABLE_ALL,
        Level.ORT_ENABLE_BASIC,
        Level.ORT_ENABLE_EXTENDED,
        Level.ORT_ENABLE_ALL,
    ],
    ids=["none", "basic", "extended", "all"],
)
FEEDS = {"x": normal(2, 2, 3, 3)}
SIGNATURE = "g (float[batch, 2, 3, 3] x) => (float[batch, 2, 3, 3] y)"
WEIGHTS = "<float[2, 2, 1, 1] w = {1, -2, 3, 4}, float[2] s = {2, 3}, float[2] b = {-1, 1}>"
BLOCK = "c = Conv(x, w)  n = BatchNormalization(c, s, b, b, s)  g = Sigmoid(n)  y = Mul(n, g)"


def parse(text, opsets='"": 17', ir=8):
    return onnx.parser.parse_model(f"<ir_version: {ir}, opset_import: [{opsets}]> {text}")


def block():
    return parse(f"{SIGNATURE} {WEIGHTS} {{ {BLOCK} }}")


def branches():
    return parse(f"""{SIGNATURE} {WEIGHTS} {{
        m = ReduceMax<keepdims = 0>(x)  k = Cast<to = 9>(m)
        y = If(k) <then_branch = a () => (float[batch, 2, 3, 3] r) {{
                       c = Conv(x, w)  r = Relu(c) }},
                   else_branch = b () => (float[batch, 2, 3, 3] r) {{
                       c = Sigmoid(x)  r = Mul(x, c) }}> }}""")


def calls():
    return parse(
        f"""{SIGNATURE} {WEIGHTS} {{ t = local.F<a = 0.5>(x, w)  y = local.F<a = 0.25>(t, w) }}
        <domain: "local", opset_import: ["": 17]>
        F <a> (p, q) => (r) {{ c = Conv(p, q)  r = LeakyRelu<alpha: float = @a>(c) }}""",
        '"": 17, "local": 1',
    )


def rewritten():
    """The two nodes become one Reshape."""
    return parse("""g (float[2, 2, 3, 3] x) => (float[1, 1, 2, 2, 3, 3] y) <int64[1] a = {0}>
        { u = Unsqueeze(x, a)  v = Unsqueeze(u, a)  y = Neg(v) }""")


def ir3():
    model = parse(f"{SIGNATURE} {WEIGHTS} {{ {BLOCK} }}", '"": 7', ir=3)
    for tensor in model.graph.initializer:
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, 1, tensor.dims))
    return model


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outputs_and_steps(path, level, feeds):
    options = pellucid.SessionOptions(
        graph_optimization_level=level, enable_profiling=True, intra_op_num_threads=1
    )
    session = pellucid.InferenceSession(path, options)
    outputs = session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text())
    steps = [
        (event["name"], *(event["args"][key] for key in ("op_name", "kernel", "source_nodes")))
        for event in events
        if event.get("cat") == "Node"
    ]
    assert steps
    return outputs, steps


def check_round_trip(path, level, feeds):
    saved, again = Path("saved.onnx"), Path("again.onnx")
    pellucid.optimize_model(path, saved, level=level)
    onnx.checker.check_model(saved, full_check=True)
    outputs, steps = outputs_and_steps(path, level, feeds)
    assert relative_error(run_onnxruntime(onnx.load(saved), feeds), outputs) <= TOLERANCE

    saved_outputs, saved_steps = outputs_and_steps(saved, level, feeds)
    assert saved_steps == steps
    assert_same(saved_outputs, outputs, rtol=0, atol=0)
    pellucid.optimize_model(saved, again, level=level)
    # Not compared in the assertion, which would spell out the difference of two large files.
    is_same = again.read_bytes() == saved.read_bytes()
    assert is_same
    saved.unlink()
    again.unlink()


@LEVELS
@pytest.mark.parametrize("build", [block, branches, calls, rewritten, ir3])
def test_round_trip(build, level):
    onnx.save(build(), "model.onnx")
    check_round_trip("model.onnx", level, FEEDS)


@pytest.mark.benchmark_models
@LEVELS
@pytest.mark.parametrize("model", catalog.NINE, ids=lambda model: model.name)
def test_round_trip_of_a_benchmark_model(model, level):
    check_round_trip(model.path(), level, model.feeds())


def optimized(model, **settings):
    pellucid.optimize_model(model, "saved.onnx", **settings)
    return onnx.load("saved.onnx")


def first_format(activation):
    """A saved file as version 0.1 writes it. Every later release must open it."""
    fused = '"pellucid.fused": 1'
    model = parse(
        f"""{SIGNATURE} {WEIGHTS} {{ [stem] y = pellucid.fused.FusedConv_1(x, w, b) }}
        <domain: "pellucid.fused", opset_import: ["": 17]>
        Silu_1 (n) => (y) {{ [gate] g = {activation}(n)  [product] y = Mul(n, g) }}
        <domain: "pellucid.fused", opset_import: ["": 17, {fused}]>
        FusedConv_1 (x, w, b) => (y) {{
            [stem] n = Conv(x, w, b)  [product] y = pellucid.fused.Silu_1(n) }}""",
        f'"": 17, {fused}',
    )
    for number, name in enumerate(["stem", "norm"]):
        model.functions[1].node[0].metadata_props.add(
            key=f"pellucid.source_node.{number}", value=name
        )
    onnx.save(model, "first.onnx")
    return model


def test_a_file_in_the_first_format_opens_with_its_names():
    model = first_format("Sigmoid")
    outputs, steps = outputs_and_steps("first.onnx", Level.ORT_ENABLE_EXTENDED, FEEDS)
    assert_same(outputs, run_onnxruntime(model, FEEDS))
    assert [step[3] for step in steps if step[1] == "Conv"] == [["stem", "norm", "gate", "product"]]
    n, g = pellucid.InferenceSession("first.onnx").run(["n", "g"], FEEDS)
    assert_same([n * g], outputs)


def test_a_function_means_its_body_whatever_its_name():
    model = first_format("Tanh")
    outputs = pellucid.InferenceSession("first.onnx").run(None, FEEDS)
    assert_same(outputs, run_onnxruntime(model, FEEDS))


def test_a_saved_function_that_is_called_twice_keeps_its_values_apart():
    model = parse(
        """g (float[2] x) => (float[2] y)
        { t = pellucid.fused.F(x)  u = pellucid.fused.F(t)  y = Add(t, u) }
        <domain: "pellucid.fused", opset_import: ["": 17]>
        F (p) => (q) { t = Neg(p)  v = Exp(t)  q = Add(v, p) }""",
        '"": 17, "pellucid.fused": 1',
    )
    feeds = {"x": floats(1, -2)}
    assert_same(run_onnxruntime(optimized(model), feeds), run_onnxruntime(model, feeds))


def test_the_models_interface_and_metadata_survive():
    model = block()
    model.producer_name, model.producer_version, model.domain = "exporter", "2", "org.example"
    model.model_version, model.doc_string, model.graph.doc_string = 7, "model", "graph"
    model.graph.input[0].doc_string = "pixels"
    helper.set_model_props(model, {"labels": "é\n\0", "empty": ""})
    saved = optimized(model)
    assert [(each.domain, each.version) for each in saved.opset_import] == [
        ("", 17),
        ("pellucid.fused", 1),
    ]
    for each in (model, saved):
        each.ClearField("functions")
        each.ClearField("opset_import")
        each.graph.ClearField("node")
        each.graph.ClearField("initializer")
    assert saved == model


@LEVELS
def test_what_remains_keeps_its_metadata(level):
    model = parse(
        """g (float[n, 2] x, seq(float[2]) q) => (float[1, 1, n, 2] y)
        <float[2, 2] w = {1, 2, 3, 4}, int64[1] a = {0}, float[1] unused = {0}> {
            [product] p = MatMul(x, w)  [relu] r = Relu(p)  [negate] m = Neg(r)
            u = Unsqueeze(m, a)  [lift] y = Unsqueeze(u, a) }""",
        ir=10,
    )
    graph = model.graph
    for index, each in enumerate(
        [graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    ):
        each.doc_string = f"doc {index}"
        each.metadata_props.add(key="key", value=f"value {index}")
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.input[1].type.sequence_type.elem_type.denotation = "AUDIO"
    graph.output[0].type.tensor_type.shape.dim[3].denotation = "DATA_FEATURE"

    def notes(items, name):
        (item,) = (each for each in items if each.name == name)
        return item.doc_string, [e for e in item.metadata_props if "pellucid" not in e.key]

    saved = optimized(model, level=level)
    onnx.checker.check_model(saved, full_check=True)
    assert (saved.graph.input, saved.graph.output) == (graph.input, graph.output)
    assert notes([saved.graph], "g") == notes([graph], "g")
    assert notes(saved.graph.initializer, "w") == notes(graph.initializer, "w")
    nodes = [node for each in (saved.graph, *saved.functions) for node in each.node]
    nodes = [node for node in nodes if not node.domain]
    for name in ("product", "relu", "negate", "lift"):
        assert notes(nodes, name) == notes(graph.node, name)
    assert optimized(saved, level=level) == saved


def test_a_quantization_annotation_stays_true():
    model = parse("""g (float[1, 2] x) => (float[1, 2] y)
        <float[2, 2] w = {1, 2, 3, 4}, float k = {3}, float step = {0.5}>
        { p = MatMul(x, w)  q = Mul(p, k)  r = MatMul(q, w)  y = Relu(r) }""")
    annotation = model.graph.quantization_annotation.add(tensor_name="p")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="step")
    saved = optimized(model)
    assert saved.graph.quantization_annotation == model.graph.quantization_annotation
    assert [node.op_type for node in saved.graph.node][:2] == ["MatMul", "Mul"]
    assert saved.functions
    values = pellucid.InferenceSession(saved).run(["p"], {"x": floats(1, 1).reshape(1, 2)})
    assert values[0].tolist() == [[4, 6]]
    assert "step" in [each.name for each in saved.graph.initializer]


@pytest.mark.parametrize(
    "header",
    [
        "(float[8] x, float p, bool t) => (float[8] y)",
        "(float[8] x) => (float[8] y) <float p = {0.5}, bool t = {1}>",
        "(float p, bool t) => (float[2] y) <float[2] x = {1, 2}>",
    ],
)
def test_dropouts_that_may_be_random_stay_apart(header):
    model = parse(f"g {header} {{ a = Dropout(x, p, t)  b = Dropout(x, p, t)  y = Sub(a, b) }}")
    assert [node.op_type for node in optimized(model).graph.node] == ["Dropout", "Dropout", "Sub"]


@pytest.mark.parametrize(
    "graph",
    [
        "(string[2] x) => (string[2] y) { y = Identity(x) }",
        "(float[2] x) => (string[2] y) { y = Cast<to = 8>(x) }",
    ],
)
def test_a_node_that_gives_strings_is_saved(graph):
    model = parse(f"g {graph}")
    model.graph.node[0].name = "node"
    model.graph.node[0].ClearField("domain")  # The parser spells out the default.
    assert optimized(model).graph.node == model.graph.node


def test_folded_strings_are_saved():
    model = parse('g () => (string[2] y) { y = Constant<value_strings = ["a", "b"]>() }')
    assert optimized(model).graph.initializer[0].string_data == [b"a", b"b"]


@pytest.mark.parametrize(
    ("weight", "scale", "folds"),
    [
        (1e-30, 1e-20, False),
        (1e-30, 1e-10, False),
        (1e30, 1e10, False),
        (1, 0, False),
        (0, 0, False),
        (1e-30, 1e-5, True),
        (0, 1e-20, True),
    ],
)
def test_a_scale_is_folded_only_if_the_weights_keep_their_range(weight, scale, folds):
    model = parse(f"""g (float[1, 2] x) => (float[1, 2] y)
        <float[2, 2] w = {{{weight}, 1, 0, 1}}, float[2] s = {{{scale}, 2}}>
        {{ p = MatMul(x, w)  y = Mul(p, s) }}""")
    saved = optimized(model, level=Level.ORT_ENABLE_BASIC)
    assert [node.op_type for node in saved.graph.node] == ["MatMul"] + ["Mul"] * (not folds)


def test_initializers_stay_constants_or_defaults():
    assert [value.name for value in optimized(ir3()).graph.input] == ["x"]
    model = ir3()
    model.ir_version = 4
    saved = optimized(model)
    assert saved.graph.input == model.graph.input
    feeds = {**FEEDS, "s": floats(5, 7)}
    assert_same(run_onnxruntime(saved, feeds), run_onnxruntime(model, feeds))


def test_a_node_keeps_the_opset_of_the_function_that_it_came_from():
    model = parse(
        f"""{SIGNATURE} {{ y = local.F(x) }}
        <domain: "local", opset_import: ["": 11]> F (p) => (r) {{ r = Softmax<axis = 1>(p) }}""",
        '"": 13, "local": 1',
    )
    (y,) = pellucid.InferenceSession(optimized(model)).run(None, FEEDS)
    assert_same([y.sum(axis=(1, 2, 3))], [floats(1, 1)])


def test_an_operator_on_a_type_that_cannot_run_is_saved_as_it_was():
    join = helper.make_node("Concat", ["a", "a"], ["b"], "join", axis=0)
    a, b = (helper.make_tensor_value_info(name, TensorProto.COMPLEX64, [None]) for name in "ab")
    model = helper.make_model(helper.make_graph([join], "complex", [a], [b]))
    assert list(optimized(model).graph.node) == [join]


def test_what_cannot_run_is_saved_as_it_was():
    text = helper.make_tensor("text", TensorProto.STRING, [2], [b"a", b""])
    nibbles = helper.make_tensor("nibbles", TensorProto.INT4, [3], [-8, 7, 1])
    tensor = numpy_helper.from_array(floats(1, 2))
    tensor.ClearField("name")
    scalar = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    sequence = helper.make_sequence_type_proto(helper.make_map_type_proto(7, scalar))
    attributes = {"i": -1, "f": 0.5, "s": "", "t": tensor, "tp": sequence, "ts": [tensor]}
    attributes |= {"is": [0, -(2**63)], "fs": [1.5], "ss": ["a", "b"]}
    custom = helper.make_node(
        "Twist", ["y", "", "text", "nibbles"], ["z", "u"], "twist", "doc", "custom", **attributes
    )
    model = block()
    model.ir_version = 10
    model.opset_import.append(helper.make_opsetid("custom", 3))
    model.graph.initializer.extend([text, nibbles])
    model.graph.node.append(custom)
    model.graph.output.append(
        helper.make_value_info("z", helper.make_optional_type_proto(sequence))
    )
    model.graph.value_info.append(helper.make_value_info("u", scalar))

    saved = optimized(model)
    onnx.checker.check_model(saved, full_check=True)
    assert saved.graph.node[0].op_type == "FusedConv_1"
    assert saved.graph.node[-1] == custom
    assert saved.graph.output == model.graph.output
    assert saved.graph.value_info == model.graph.value_info
    kept = {each.name: numpy_helper.to_array(each).tolist() for each in saved.graph.initializer}
    assert (kept["text"], kept["nibbles"]) == (["a", ""], [-8, 7, 1])


def test_a_session_saves_the_same_file_and_still_runs():
    options = pellucid.SessionOptions(optimized_model_filepath="session.onnx")
    outputs = pellucid.InferenceSession(block(), options).run(None, FEEDS)
    assert onnx.load("session.onnx") == optimized(block())
    assert_same(outputs, run_onnxruntime(block(), FEEDS))


def test_the_report_accounts_for_every_node():
    report = pellucid.optimize_model(block())
    assert (report.nodes_before, report.nodes_after, report.data_path) == (4, 1, None)
    assert sum(sum(each.node_changes.values()) for each in report.passes) == -3
    assert {"BatchNormalization": -1} in [each.node_changes for each in report.passes]
    assert not list(Path().iterdir())


def test_a_pass_can_be_left_out():
    def operators(options=None, **keywords):
        options = pellucid.SessionOptions(optimized_model_filepath="s.onnx", **(options or {}))
        pellucid.InferenceSession(block(), options, **keywords)
        return [node.op_type for node in onnx.load("s.onnx").graph.node]

    assert operators(disabled_optimizers=["ConvBNFusion"]) == ["FusedConv_1"]
    assert operators(disabled_optimizers={"fuse_epilogues", "Other"}) == ["Conv", "Silu_1"]
    assert operators({"disabled_passes": ["fuse_epilogues"]}) == ["Conv", "Silu_1"]
    with pytest.raises(errors.InvalidArgument, match=r"fuse_all.*fuse_epilogues"):
        operators({"disabled_passes": ["fuse_all"]})
    with pytest.raises(TypeError, match="list of str"):
        operators(disabled_optimizers="fuse_epilogues")


@pytest.fixture
def optimize(pellucid_program):
    onnx.save(block(), "model.onnx")

    def optimize(*arguments, **settings):
        command = [pellucid_program, "optimize", "model.onnx", *arguments]
        return subprocess.run(command, capture_output=True, encoding="utf-8", **settings)

    return optimize


def test_the_program_says_what_changed_and_may_replace_the_model(optimize):
    assert "+1 FusedConv" in optimize().stdout
    report = json.loads(optimize("--json", "--disable-pass", "fuse_epilogues").stdout)
    assert (report["before"]["nodes"], report["after"]["nodes"]) == (4, 2)
    assert "fuse_epilogues" not in [each["name"] for each in report["passes"]]
    assert onnx.load("model.onnx") == block()
    assert optimize("-o", "model.onnx").returncode == 0
    assert onnx.load("model.onnx") == optimized(block())


@pytest.mark.parametrize("output", ["weights", "./weights", "link"])
def test_a_models_external_data_is_never_replaced(optimize, output):
    model = block()
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    Path("link").symlink_to("weights")
    weights = Path("weights").read_bytes()
    cause = f"cannot write {output}: it holds the model's external data"

    result = optimize("-o", output)
    assert result.returncode != 0
    assert cause in result.stderr
    with pytest.raises(errors.InvalidArgument, match=cause):
        pellucid.optimize_model("model.onnx", output)
    options = pellucid.SessionOptions(optimized_model_filepath=output)
    with pytest.raises(errors.InvalidArgument, match=cause):
        pellucid.InferenceSession("model.onnx", options)
    assert Path("weights").read_bytes() == weights
    assert optimize("-o", "model.onnx").returncode == 0


def test_a_failed_write_leaves_the_model_as_it_was(optimize):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    result = optimize("-o", "model.onnx", preexec_fn=limit_files)
    assert (result.returncode, result.stdout) == (8, "")
    assert onnx.load("model.onnx") == block()
    assert [path.name for path in Path().iterdir()] == ["model.onnx"]
