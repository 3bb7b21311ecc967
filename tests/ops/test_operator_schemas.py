"""Holds each operator's definition against onnx's or onnxruntime's, to show a release's changes."""

import numpy as np
import pytest
from onnx import AttributeProto, defs, helper
from onnxruntime.capi._pybind_state import get_all_operator_schema

from model_checks import LEVELS, check, floats, load, make_model, normal
from pellucid import _native, errors

OURS = _native.operator_schemas()
FOREIGN = {name: OURS.pop(name) for name in list(OURS) if name.startswith("com.microsoft.")}
STANDARD = {}
for each in sorted(defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
    if each.domain in ("", "ai.onnx.ml"):
        STANDARD.setdefault(f"{each.domain}.{each.name}".lstrip("."), []).append(each)
# They have optional inputs before any number of others. A definition says so by asking for none and
# allowing one fewer than "any", and leaves the count to the shape rule.
WITH_GAPS = {"Loop", "Scan"}


def versions_of(name):
    """From the first that Pellucid runs."""
    return [schema for schema in STANDARD[name] if schema.since_version >= min(OURS[name][2])]


def default_of(attribute):
    if not attribute.default_value.name:
        return None
    value = helper.get_attribute_value(attribute.default_value)
    if isinstance(value, list):
        return [item.decode() if isinstance(item, bytes) else item for item in value]
    # The first GRU has a misprint.
    return value.decode().replace("foward", "forward") if isinstance(value, bytes) else value


def test_every_operator_but_the_image_decoder_is_defined():
    assert set(STANDARD) - set(OURS) == {"ImageDecoder"}
    assert set(OURS) <= set(STANDARD)


@pytest.mark.parametrize("name", OURS)
def test_versions_attributes_and_defaults(name):
    expected = {
        schema.since_version: {
            key: (int(attribute.type), default_of(attribute))
            for key, attribute in schema.attributes.items()
            if key != "consumed_inputs"
        }
        for schema in versions_of(name)
    }
    assert OURS[name][2] == expected
    assert min(expected) <= max(6, STANDARD[name][0].since_version)


@pytest.mark.parametrize("name", OURS)
def test_inputs_and_outputs(name):
    inputs, outputs, _ = OURS[name]
    versions = versions_of(name)
    least, most = min(s.min_input for s in versions), max(s.max_input for s in versions)
    assert inputs == ((0, most - 1) if name in WITH_GAPS else (least, most))
    assert outputs == (min(s.min_output for s in versions), max(s.max_output for s in versions))


@pytest.mark.parametrize("name", FOREIGN)
def test_an_operator_of_onnxruntime_has_its_schema(name):
    (schema,) = (s for s in get_all_operator_schema() if f"{s.domain}.{s.name}" == name)
    inputs, outputs, versions = FOREIGN[name]
    is_required = [each.option.name == "Single" for each in schema.inputs]
    assert inputs == ([*is_required, False].index(False), schema.max_input)
    assert outputs == (schema.min_output, schema.max_output)
    assert list(versions) == [schema.since_version]
    attributes = versions[schema.since_version]
    assert set(attributes) == set(schema.attributes)
    for key, theirs in schema.attributes.items():
        kind, default = attributes[key]
        assert kind == int(theirs.type), key
        # onnxruntime leaves the defaults of the other optional attributes to its kernels.
        if theirs.required:
            assert default is None, key
        elif theirs._default_value:
            value = helper.get_attribute_value(AttributeProto.FromString(theirs._default_value))
            assert default == (value.decode() if isinstance(value, bytes) else value), key


def test_the_newest_opset_is_the_onnx_packages():
    feeds, newest = {"x": floats(-1)}, defs.onnx_opset_version()
    check(make_model("y = Abs(x)", feeds, opset=newest), feeds, [floats(1)])
    with pytest.raises(errors.NotImplemented, match=f"is newer than {newest}"):
        load(make_model("y = Abs(x)", feeds, opset=newest + 1), LEVELS[0])


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    ("text", "opset", "message"),
    [
        ("y = Relu<slope = 2.0>(x)", 17, r"node 'Relu_0' \(Relu\): Relu has no attribute 'slope'"),
        ("y = ReduceMean<axes = [0]>(x)", 18, "ReduceMean has no attribute 'axes' in opset 18"),
        ("y = Shape<start = 1>(x)", 14, "Shape has no attribute 'start' in opset 14"),
        ("y = Relu<consumed_inputs = [0]>(x)", 6, "no attribute 'consumed_inputs'"),
        (
            """c = Constant<value = bool {1}>()
            y = If(c) <then_branch = a () => (p) { p = Neg<twice = 1>(x) },
                       else_branch = b () => (q) { q = Abs(x) }>""",
            17,
            "Neg has no attribute 'twice'",
        ),
    ],
)
def test_an_unknown_attribute_is_refused_by_name(text, opset, message, level):
    with pytest.raises(errors.InvalidGraph, match=message):
        load(make_model(text, {"x": normal(2, 3)}, opset=opset), level)


@pytest.mark.parametrize(("given", "opset"), [("__line = 7", 17), ("consumed_inputs = [0]", 5)])
def test_annotations_are_accepted(given, opset):
    feeds = {"x": normal(2, 3)}
    model = make_model(f"y = Relu<{given}>(x)", feeds, opset=opset)
    check(model, feeds, [np.maximum(feeds["x"], 0)])
