"""The onnx package's conformance cases. None is skipped: each one passes or is refused by name."""

import re
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from model_checks import LEVELS, check, load
from pellucid import _native, errors

DATA = Path(onnx.__file__).parent / "backend/test/data"
# The last two are small exports in opset 6.
SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]
CASES = {
    f"{suite}/{path.parent.name}": path.parent
    for suite in SUITES
    for path in sorted((DATA / suite).glob("*/model.onnx"))
}
OPERATORS = set(_native.operator_names())
ELEMENT_TYPES = {TensorProto.BOOL, TensorProto.FLOAT, TensorProto.DOUBLE}
ELEMENT_TYPES |= {TensorProto.FLOAT16, TensorProto.BFLOAT16}
ELEMENT_TYPES |= {
    TensorProto.DataType.Value(f"{sign}INT{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)
}
# Their expected values come from NumPy's random generator.
RANDOM_DROPOUT = re.compile(r"node/test_training_dropout(_default)?(_mask)?")


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes_of(attribute.g)


def operators_of(model):
    return {".".join(filter(None, (n.domain, n.op_type))) for n in nodes_of(model.graph)}


def reasons_to_refuse(model):
    """The words that the error must contain; none for a model that must run."""
    reasons = operators_of(model) - OPERATORS
    for value in [*model.graph.input, *model.graph.output]:
        kind = value.type.WhichOneof("value")
        if kind != "tensor_type":
            reasons.add(kind.removesuffix("_type"))
        elif value.type.tensor_type.elem_type not in ELEMENT_TYPES:
            dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            reasons.add("string" if dtype.kind == "O" else dtype.name)
    return reasons


def read_tensors(folder, kind):
    count = len(list(folder.glob(f"{kind}_*.pb")))
    paths = [folder / f"{kind}_{index}.pb" for index in range(count)]
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def read_feeds(model, folder):
    defaults = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in defaults]
    return dict(zip(names, read_tensors(folder, "input"), strict=True))


def variants(model, feeds):
    """The model with less and less known before a run, and then with everything known."""
    yield model, feeds
    fed = [value for value in model.graph.input if value.name in feeds]
    for value in fed:
        for dimension in value.type.tensor_type.shape.dim:
            dimension.dim_param = "free"
    yield model, feeds
    for value in fed:
        value.type.tensor_type.ClearField("shape")
    yield model, feeds
    del model.graph.input[:]
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in feeds.items())
    yield model, {}


def check_refused(model, folder, reasons):
    for level in LEVELS:
        with pytest.raises(errors.NotImplemented) as refusal:
            load(model, level).run(None, read_feeds(model, folder))
        assert {reason for reason in reasons if reason not in str(refusal.value)} == set()


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    model = onnx.load(CASES[name] / "model.onnx")
    folder = CASES[name] / "test_data_set_0"
    reasons = {"training mode"} if RANDOM_DROPOUT.fullmatch(name) else reasons_to_refuse(model)
    if reasons:
        check_refused(model, folder, reasons)
        return
    expected = read_tensors(folder, "output")
    for variant, feeds in variants(model, read_feeds(model, folder)):
        # The tolerances are those of onnx's own runner.
        check(variant, feeds, expected, rtol=1e-3, atol=1e-7)


def test_every_operator_has_a_case_that_runs():
    models = (onnx.load(folder / "model.onnx") for folder in CASES.values())
    covered = [operators_of(model) for model in models if not reasons_to_refuse(model)]
    assert set().union(*covered) == OPERATORS


def test_the_manual_lists_every_operator():
    page = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    section = page.split("## Operators")[1].split("\n## ")[0]
    assert set(re.findall(r"`([A-Z]\w+)`", section)) == OPERATORS
