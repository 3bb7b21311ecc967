"""Every rewrite against every kind of obstacle: one at a time, and in seeded random mixtures."""

import random
import re
from dataclasses import dataclass, field

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import pellucid
from model_checks import assert_same, load, make_model, normal, run_onnxruntime
from rewrite_forms import CONSTANTS, FORMS, NEW, OLD, TWISTS

Level = pellucid.GraphOptimizationLevel
LEVELS = [
    Level.ORT_DISABLE_ALL,
    Level.ORT_ENABLE_BASIC,
    Level.ORT_ENABLE_EXTENDED,
    Level.ORT_ENABLE_ALL,
]
TOLERANCES = {"rtol": 2e-4, "atol": 2e-4}


def names_in(text):
    return list(dict.fromkeys(re.findall(r"\b[a-z]\w*", re.sub(r"<[^>]*>", "", text))))


def constants_in(text):
    return [name for name in names_in(text) if name in CONSTANTS]


def values_in(text):
    return [name for name in names_in(text) if name not in CONSTANTS and name != "x"]


@dataclass
class Case:
    nodes: str
    opset: int
    outputs: list = field(default_factory=lambda: ["y"])
    overridden: list = field(default_factory=list)
    constants: dict = field(default_factory=dict)
    batch: int | str = 2

    def model(self):
        constants = {name: CONSTANTS[name] for name in constants_in(self.nodes)} | self.constants
        model = make_model(self.nodes, self.overrides(), constants, self.outputs, self.opset)
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [self.batch, 4, 4, 4])
        model.graph.input.append(x)
        return model

    def overrides(self):
        values = {name: np.asarray(CONSTANTS[name]) for name in self.overridden}
        # Whole numbers may be exponents, which a negative base needs whole.
        return {
            name: np.asarray(value + np.float32(1)) if value.dtype == np.float32 else value
            for name, value in values.items()
        }

    def feeds(self, batch=2):
        return self.overrides() | {"x": normal(batch, 4, 4, 4)}


def optimized(model, folder, level=Level.ORT_ENABLE_ALL, **options):
    path = folder / "saved.onnx"
    report = pellucid.optimize_model(model.SerializeToString(), path, level=level, **options)
    return onnx.load(path), report


def outline(model):
    return " ".join("*" * bool(n.domain) + n.op_type.split("_")[0] for n in model.graph.node)


def contents(model):
    """The operators and the weights' bytes, whatever the names."""
    weights = {
        tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer
    }
    return [
        (node.op_type, [weights[name].tobytes() for name in node.input if name in weights])
        for node in model.graph.node
    ]


def check_case(case, folder, levels=LEVELS[1::2]):
    print(case)
    model = case.model()
    plain, with_nan = case.feeds(), case.feeds()
    with_nan["x"][0, 1, 2, 3] = np.nan
    all_feeds = [plain, with_nan] + ([case.feeds(0), case.feeds(1)] if case.batch == "n" else [])
    reference = pellucid.ReferenceEvaluator(model.SerializeToString())
    expected = [reference.run(None, feeds) for feeds in all_feeds]
    original = run_onnxruntime(model, plain)
    for level in levels:
        session = load(model, level)
        for feeds, wanted in zip(all_feeds, expected, strict=True):
            # Winograd's method spreads a NaN over its tile.
            if feeds is not with_nan or level != Level.ORT_ENABLE_ALL or "w3" not in case.nodes:
                assert_same(session.run(None, feeds), wanted, **TOLERANCES)
        saved, _ = optimized(model, folder, level)
        assert_same(run_onnxruntime(saved, plain), original, **TOLERANCES)
        assert contents(optimized(saved, folder, level)[0]) == contents(saved)
        assert_same(load(saved, level).run(None, plain), session.run(None, plain), 0, 0)


def with_reader(case, name):
    case.nodes += f"  seen_{name} = Cast<to = 11>({name})"
    case.outputs.append(f"seen_{name}")
    return case


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_rewritten(name, tmp_path):
    form = FORMS[name]
    for opset in form.opsets:
        saved, _ = optimized(Case(form.nodes, opset).model(), tmp_path)
        assert outline(saved) == form.becomes
        assert {i.domain: i.version for i in saved.opset_import}[""] == opset
        for batch in (2, "n"):
            check_case(Case(form.nodes, opset, batch=batch), tmp_path, LEVELS)


@pytest.mark.parametrize("name", FORMS)
def test_each_form_with_each_obstacle(name, tmp_path):
    nodes, opset = FORMS[name].nodes, FORMS[name].opsets[0]
    for value in values_in(nodes):
        check_case(with_reader(Case(nodes, opset), value), tmp_path, LEVELS[2:3])
        if value != "y":
            check_case(Case(nodes, opset, ["y", value], batch="n"), tmp_path, LEVELS[2:3])
    for constant in constants_in(nodes):
        check_case(with_reader(Case(nodes, opset), constant), tmp_path, LEVELS[2:3])
        check_case(Case(nodes, opset, overridden=[constant]), tmp_path, LEVELS[2:3])
        # Only a Reshape would hide a fifth axis.
        operand = rf"(Add|Mul|Sub|Div|Pow)\(({constant}, \w+|\w+, {constant})\)"
        if re.search(operand, nodes) and "Reshape" not in nodes:
            value = CONSTANTS[constant]
            raised = value.reshape((1,) * (5 - value.ndim) + value.shape)
            check_case(Case(nodes, opset, constants={constant: raised}), tmp_path, LEVELS[2:3])
    for old, new in TWISTS:
        if old in nodes:
            check_case(Case(nodes.replace(old, new, 1), opset, batch="n"), tmp_path)


def test_each_twist_applies_to_a_form():
    for old, _ in TWISTS:
        assert any(old in form.nodes for form in FORMS.values()), old


def random_case(seed):
    rng = random.Random(seed)
    case = Case("", rng.choice(OLD + NEW), outputs=[], batch=rng.choice([2, "n"]))
    forms = [form for form in FORMS.values() if case.opset in form.opsets]
    results = ["x"]
    for step in range(rng.randint(2, 5)):
        nodes = rng.choice(forms).nodes
        twists = [twist for twist in TWISTS if twist[0] in nodes]
        if twists and rng.random() < 0.4:
            nodes = nodes.replace(*rng.choice(twists), 1)
        renaming = {name: f"{name}_{step}" for name in values_in(nodes)}
        renaming["x"] = results[-1] if rng.random() < 0.7 else rng.choice(results)
        case.nodes += "  " + re.sub(
            r"<[^>]*>|\w+", lambda word, names=renaming: names.get(word[0], word[0]), nodes
        )
        results.append(renaming["y"])
    values = values_in(case.nodes)
    unread = [name for name in results[1:] if len(re.findall(rf"\b{name}\b", case.nodes)) == 1]
    case.outputs = list(dict.fromkeys(unread + rng.sample(values, rng.randint(0, 1))))
    constants = constants_in(case.nodes)
    case.overridden = rng.sample(constants, min(rng.randint(0, 1), len(constants)))
    return with_reader(case, rng.choice(values)) if rng.random() < 0.5 else case


@pytest.mark.parametrize("seed", range(60))
def test_random_near_misses(seed, tmp_path):
    check_case(random_case(seed), tmp_path, LEVELS)


@pytest.mark.parametrize(
    ("form", "changes", "pass_name", "op_type", "reason"),
    [
        ("conv_norm", {"outputs": ["y", "c"]}, "fold_batch_norms", "Conv", "output of the graph"),
        ("conv_norm", {"overridden": ["w1"]}, "fold_batch_norms", "Conv", "are not constant"),
        ("pad_conv", {"overridden": ["zero"]}, "fold_pads", "Pad", "does not fill with"),
        ("silu", {"outputs": ["y", "s"]}, "fuse_activations", "Sigmoid", "output of the graph"),
        ("layer_norm", {"outputs": ["y", "r"]}, "fuse_norms", "Sqrt", "output of the graph"),
        ("eager_attention", {"outputs": ["y", "w"]}, "fuse_attention", "Softmax", "of the graph"),
        ("conv_epilogue", {"outputs": ["y", "a"]}, "fuse_epilogues", "Add", "of the graph"),
    ],
)
def test_a_near_miss_is_explained_once(form, changes, pass_name, op_type, reason, tmp_path):
    _, report = optimized(Case(FORMS[form].nodes, 17, **changes).model(), tmp_path)
    [(name, miss)] = [(each.name, miss) for each in report.passes for miss in each.near_misses]
    assert (name, miss.op_type) == (pass_name, op_type)
    assert reason in miss.reason


def test_a_near_miss_names_the_other_reader(tmp_path):
    _, report = optimized(with_reader(Case(FORMS["silu"].nodes, 17), "s").model(), tmp_path)
    assert [tuple(miss) for each in report.passes for miss in each.near_misses] == [
        ("Sigmoid_0", "Sigmoid", "its output is also read by node 'Cast_2' (Cast)")
    ]


def test_each_pass_can_be_switched_off(tmp_path):
    nodes = [form.nodes for form in FORMS.values() if 17 in form.opsets]
    nodes += [
        "unused = Neg(x)  y = Abs(x)",
        "s = SequenceConstruct(x, x)  y = ConcatFromSequence<axis = 0>(s)",
        "h = Cast<to = 10>(x)  t = Tanh(h)  y = Cast<to = 1>(t)",
        """q = QuantizeLinear(x, eps)  d = DequantizeLinear(q, eps)  r = Relu(d)
        p = QuantizeLinear(r, eps)  t = Transpose(p)  y = DequantizeLinear(t, eps)""",
        """q = QuantizeLinear(x, eps)  d = DequantizeLinear(q, eps)  p = QuantizeLinear(d, eps)
        a = DequantizeLinear(p, eps)  b = Transpose<perm = [0, 1, 3, 2]>(a)  c = MatMul(a, b)
        y = QuantizeLinear(c, eps)""",
    ]
    active = set()
    for text in nodes:
        model = Case(text, 17, batch="n").model()
        _, report = optimized(model, tmp_path)
        changes = sum(sum(each.node_changes.values()) for each in report.passes)
        assert changes == report.nodes_after - report.nodes_before
        names = [each.name for each in report.passes]
        active |= {each.name for each in report.passes if each.rewrites}
        assert contents(optimized(model, tmp_path, disabled_passes=names)[0]) == contents(model)
    # Those need operators of other domains, and are tested with them.
    assert active == set(names) - {"expose_lengths", "number_labels"}
