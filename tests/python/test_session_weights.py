"""Initializers and data files that the options bring."""

import pickle

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

import pellucid

X = np.arange(4, dtype=np.float32)
STORED = np.full(4, 10, np.float32)
GIVEN = np.array([1, -1, 2, -2], np.float32)

either_engine = pytest.mark.parametrize("ort", [pellucid, onnxruntime], ids=["ours", "theirs"])


def parse(body):
    return onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 17]> g (float[4] x) => (float[4] y) {{ {body} }}'
    )


def scaling_model(*, is_external=False):
    model = parse("y = Mul(x, w)")
    weight = numpy_helper.from_array(STORED, "w")
    if is_external:
        onnx.external_data_helper.set_external_data(weight, "absent.bin", offset=4, length=16)
        weight.ClearField("raw_data")
    model.graph.initializer.append(weight)
    return model.SerializeToString()


def result(session):
    return session.run(None, {"x": X})[0]


def options_with(name, array):
    options = pellucid.SessionOptions()
    options.add_initializer(name, pellucid.OrtValue.ortvalue_from_numpy(array))
    return options


@either_engine
def test_an_added_initializer_replaces_the_models_and_an_unknown_one_is_ignored(ort):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(GIVEN)
    options.add_initializer("w", value)
    options.add_initializer("of another model", value)
    assert_array_equal(result(ort.InferenceSession(scaling_model(), options)), X * GIVEN)


@either_engine
@pytest.mark.parametrize(
    "body",
    [
        "w = Constant<value = float[4] {0, 0, 0, 0}>() y = Mul(x, w)",
        """total = ReduceSum<keepdims = 0>(x) c = Cast<to = 9>(total)
           y = If(c) <then_branch = a () => (float[4] p) <float[4] w = {0, 0, 0, 0}> {
                          p = Mul(x, w) },
                      else_branch = b () => (float[4] q) { q = Neg(x) }>""",
    ],
    ids=["constant", "branch"],
)
def test_constants_and_the_initializers_of_subgraphs_are_replaced_too(ort, body):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(GIVEN)
    options.add_initializer("w", value)
    model = parse(body).SerializeToString()
    assert_array_equal(result(ort.InferenceSession(model, options)), X * GIVEN)


@either_engine
def test_external_initializers_need_no_file(ort):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(GIVEN)
    options.add_external_initializers(["w"], [value])
    session = ort.InferenceSession(scaling_model(is_external=True), options)
    assert_array_equal(result(session), X * GIVEN)


@either_engine
def test_a_data_file_may_be_in_memory(ort):
    options, content = ort.SessionOptions(), b"head" + GIVEN.tobytes()
    options.add_external_initializers_from_files_in_memory(["./absent.bin"], [content], [20])
    session = ort.InferenceSession(scaling_model(is_external=True), options)
    assert_array_equal(result(session), X * GIVEN)


def test_a_short_data_file_is_refused():
    options = pellucid.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["absent.bin"], [bytes(20)], [19])
    with pytest.raises(pellucid.errors.InvalidProtobuf, match="which has only 19"):
        pellucid.InferenceSession(scaling_model(is_external=True), options)


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("given", [GIVEN[:3], GIVEN.astype(np.float64)])
def test_an_initializer_of_another_form_is_refused(given, is_external):
    with pytest.raises(pellucid.errors.InvalidArgument, match=r"'w': it is float32 \[4\], but"):
        pellucid.InferenceSession(scaling_model(is_external=is_external), options_with("w", given))


def test_an_external_initializer_must_be_in_the_model():
    options = pellucid.SessionOptions()
    options.add_external_initializers(["v"], [pellucid.OrtValue.ortvalue_from_numpy(GIVEN)])
    with pytest.raises(pellucid.errors.InvalidArgument, match="no initializer 'v'"):
        pellucid.InferenceSession(scaling_model(), options)


def test_a_session_has_a_copy_which_its_pickle_keeps():
    given = GIVEN.copy()
    session = pellucid.InferenceSession(scaling_model(), options_with("w", given))
    again = pellucid.InferenceSession(scaling_model(), session.get_session_options())
    given[:] = 0
    for each in session, again, pickle.loads(pickle.dumps(session)):
        assert_array_equal(result(each), X * GIVEN)


def test_a_tool_does_not_drop_them_silently():
    with pytest.raises(pellucid.errors.Unsupported, match="only an InferenceSession"):
        pellucid.profile(scaling_model(), sess_options=options_with("w", GIVEN))
