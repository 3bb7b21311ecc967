"""Holds the translations against onnxruntime's schemas, so a new release shows its changes."""

import pytest
from onnx import helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

from dialect_checks import MICROSOFT, NCHWC, foreign_model, load
from model_checks import normal
from pellucid import _native, errors


def fault_of(schema, inputs=None, outputs=None, **attributes):
    """The message of loading such a node, whose inputs make just enough sense to get that far."""
    is_blocked = schema.domain == NCHWC and schema.name != "ReorderInput"
    image = "blocked" if is_blocked else "x"
    reads = [image, "w", *[image] * 30][: inputs or schema.max_input]
    names = [f"y{i}" for i in range(outputs or min(schema.max_output, 30))]
    if schema.name == "ReorderOutput":
        attributes["channels"] = 1
    nodes = [
        helper.make_node("ReorderInput", ["x"], ["blocked"], domain=NCHWC),
        helper.make_node(schema.name, reads, names, domain=schema.domain, **attributes),
    ]
    model = foreign_model(nodes, {"x": normal(1, 8, 1, 1)}, {"w": normal(8, 8, 1, 1)}, outputs="x")
    try:
        load(model, block=8)
    except (errors.InvalidGraph, errors.InvalidArgument, errors.RuntimeException) as error:
        return str(error)
    return ""


def refuses(schema, name):
    return f"the attribute '{name}' has no translation" in fault_of(schema, **{name: 1})


@pytest.fixture(scope="module")
def translated():
    schemas = [
        schema
        for schema in get_all_operator_schema()
        if schema.domain in (MICROSOFT, NCHWC) or schema.name == "SimplifiedLayerNormalization"
    ]
    unknown = ("unsupported operators", "this NCHWc operator")
    defined = _native.operator_schemas()
    schemas = [each for each in schemas if f"{each.domain}.{each.name}" not in defined]
    found = [each for each in schemas if not any(text in fault_of(each) for text in unknown)]
    assert len(found) >= 41
    return found


def test_exactly_onnxruntimes_attributes_are_accepted(translated):
    names = {"unheard_of"}.union(*(schema.attributes for schema in translated))
    for schema in translated:
        accepted = {name for name in names if not refuses(schema, name)}
        assert accepted == set(schema.attributes), schema.name


def test_no_further_input_or_output_is_dropped(translated):
    for schema in translated:
        assert "the form with" not in fault_of(schema), schema.name
        assert "the form with" in fault_of(schema, outputs=schema.max_output + 1), schema.name
        if schema.name != "QLinearConcat":
            assert "the form with" in fault_of(schema, inputs=schema.max_input + 1), schema.name
