"""The onnx package's conformance cases, through pellucid.backend. None is skipped."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from model_checks import LEVELS
from pellucid import backend, errors

# The last two are small exports in opset 6.
SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]
CASES = {
    f"{suite}/{case.name}": case
    for suite in SUITES
    for case in sorted(load_model_tests(kind=suite), key=lambda case: case.name)
}

# The cases that are left out, each with the reason that its error must give.
REFUSED = {
    r"test_(adagrad|adam|momentum|nesterov_momentum|gradient_of)(_.*)?": "training is out of scope",
    r"test_flexattention(?!.*_expanded).*": "a preview domain may still change",
    r"test_image_decoder_.*": "decode images before the run",
    r"test_(cast|castlike|quantizelinear|dequantizelinear)_(.*_)?(?i:u?int2)(_.*)?": "int2",
}
# Their expected values are the numbers that one random generator gave. The distributions are tested
# with the random operators.
RANDOM = r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?"
# Their expected values hold float32's rounding errors, above the tolerance, where the answer is 0.
INEXACT = r"test_dft_inverse(_opset19)?"


def cases(pattern):
    return [name for name, case in CASES.items() if re.fullmatch(pattern, case.name)]


REASONS = {name: reason for pattern, reason in REFUSED.items() for name in cases(pattern)}
EXACT = [name for name in CASES if name not in {*REASONS, *cases(RANDOM), *cases(INEXACT)}]


def read_value(path, declared):
    content = path.read_bytes()
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(content))
    if declared.type.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(content))
    return numpy_helper.to_array(onnx.TensorProto.FromString(content))


def read_case(name):
    """The model, its inputs by name, and the expected outputs."""
    folder = Path(CASES[name].model_dir)
    model = onnx.load(folder / "model.onnx")
    (data,) = folder.glob("test_data_set_*")
    defaults = {tensor.name for tensor in model.graph.initializer}
    fed = [value for value in model.graph.input if value.name not in defaults]
    feeds = {value.name: read_value(data / f"input_{i}.pb", value) for i, value in enumerate(fed)}
    outputs = [read_value(data / f"output_{i}.pb", v) for i, v in enumerate(model.graph.output)]
    return model, feeds, outputs


def variants(model, feeds):
    """The model with less and less known before a run, and then with every tensor known."""
    yield model, feeds
    tensors = [v for v in model.graph.input if v.name in feeds and v.type.HasField("tensor_type")]
    for value in tensors:
        for dimension in value.type.tensor_type.shape.dim:
            dimension.dim_param = "free"
    yield model, feeds
    for value in tensors:
        value.type.tensor_type.ClearField("shape")
    yield model, feeds
    others = dict(feeds)
    for value in tensors:
        model.graph.initializer.append(numpy_helper.from_array(others.pop(value.name), value.name))
        model.graph.input.remove(value)
    yield model, others


def pairs_of_tensors(actual, expected):
    """Checks that sequences, optionals, types and shapes agree."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list | tuple)
        for got, want in zip(actual, expected, strict=True):
            yield from pairs_of_tensors(got, want)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        yield actual, expected


def run_everywhere(name):
    """Each result, of each variant at each level, beside the expected one."""
    source, inputs, expected = read_case(name)
    for variant, (model, feeds) in enumerate(variants(source, inputs)):
        for level in LEVELS:
            print("variant", variant, level)  # pytest shows it beside a failure.
            outputs = backend.run_model(model, list(feeds.values()), graph_optimization_level=level)
            yield from pairs_of_tensors(outputs, expected)


@pytest.mark.parametrize("name", EXACT)
def test_case(name):
    case = CASES[name]
    for got, want in run_everywhere(name):
        if want.dtype.kind in "biuO":
            assert got.tolist() == want.tolist()
        elif got.tobytes() != want.tobytes():
            np.testing.assert_allclose(got.astype(float), want.astype(float), case.rtol, case.atol)


@pytest.mark.parametrize("name", cases(INEXACT))
def test_case_that_the_exact_answer_fails_gives_that_answer(name):
    case, (_, feeds, (stored,)) = CASES[name], read_case(name)
    signal = np.fft.ifft(feeds["x"].astype(float) @ [1, 1j], axis=1)
    exact = np.stack([signal.real, signal.imag], axis=-1)
    assert not np.allclose(exact, stored, case.rtol, case.atol)
    for got, _ in run_everywhere(name):
        np.testing.assert_allclose(got, exact, case.rtol, case.atol)


@pytest.mark.parametrize("name", cases(RANDOM))
def test_random_case_gives_the_right_types_and_shapes(name):
    assert list(run_everywhere(name))


@pytest.mark.parametrize("name", REASONS)
def test_case_that_is_left_out_is_refused_with_its_reason(name):
    model, _, _ = read_case(name)
    assert not backend.is_compatible(model)
    for level in LEVELS:
        with pytest.raises(errors.NotImplemented, match=REASONS[name]):
            backend.prepare(model, graph_optimization_level=level)


def test_each_list_of_cases_names_some():
    assert all(cases(pattern) for pattern in [*REFUSED, RANDOM, INEXACT])
