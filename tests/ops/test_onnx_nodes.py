"""The onnx package's conformance cases, through pellucid.backend. None is skipped."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from conformance_cases import load_cases
from model_checks import LEVELS
from pellucid import backend, errors

CASES = load_cases(Path(__file__).parents[2] / "build" / "conformance")

# The cases that are left out, each with the reason that its error must give.
REFUSED = {
    r"test_(adagrad|adam|momentum|nesterov_momentum|gradient_of)(_.*)?": "training is out of scope",
    r"test_flexattention(?!.*_expanded).*": "a preview domain may still change",
    r"test_image_decoder_.*": "decode images before the run",
}
# Their expected values are the numbers that one random generator gave. The distributions are tested
# with the random operators.
RANDOM = r"test_bernoulli.*|test_training_dropout(_default)?(_mask)?"


def inverse_transform(feeds, stored):
    signal = np.fft.ifft(feeds["x"].astype(float) @ [1, 1j], axis=1)
    return np.stack([signal.real, signal.imag], axis=-1)


def average_without_overhang(feeds, stored):
    x = np.pad(feeds["x"][0, 0], (0, 1), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(x, (9, 9, 9))[::3, ::3, ::3, ::2, ::2, ::2]
    return np.nanmean(windows.astype(float), (3, 4, 5)).reshape(stored.shape)


def low_bits(feeds, stored):
    limits = ml_dtypes.iinfo(stored.dtype)
    count = limits.max - limits.min + 1
    return (feeds["input"].astype(float) - limits.min) % count + limits.min


# The cases whose stored value is not the specification's, each with the answer that it must give.
DISPUTED = {
    # The stored value has float32's rounding errors, above the tolerance, where the answer is 0.
    r"test_dft_inverse(_opset19)?": inverse_transform,
    # It counts the places that ceil_mode adds beyond the input: neither elements nor pads.
    r"test_averagepool_3d_dilations_large_.*_pad_is_1_ceil_mode_is_True": average_without_overhang,
    # The specification leaves a float beyond the range undefined. It has what ml_dtypes gives.
    r"test_cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?": low_bits,
}
# The stored value is the operator's, but the model is a formula of nodes that each round.
# So they lose what is small beside 1, and are held to the precision of their type there.
ROUNDED = r"test_(logsoftmax_small_log_probability_.*|attention_4d_causal_fp16)_expanded(_ver18)?"


def cases(pattern):
    return [name for name in CASES if re.fullmatch(pattern, name.split("/")[1])]


REASONS = {name: reason for pattern, reason in REFUSED.items() for name in cases(pattern)}
ANSWERS = {name: answer for pattern, answer in DISPUTED.items() for name in cases(pattern)}
EXACT = sorted(set(CASES) - {*REASONS, *ANSWERS, *cases(RANDOM), *cases(ROUNDED)})


def read_case(name):
    """The model, its inputs by name, and the expected outputs."""
    case = CASES[name]
    model = onnx.load_from_string(case.model)
    defaults = {tensor.name for tensor in model.graph.initializer}
    fed = [value.name for value in model.graph.input if value.name not in defaults]
    return model, dict(zip(fed, case.inputs, strict=True)), case.outputs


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
            # The package's own runner has this exception.
            rtol = max(case.rtol, 2**-6) if want.dtype == ml_dtypes.bfloat16 else case.rtol
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, case.atol)


@pytest.mark.parametrize("name", ANSWERS)
def test_case_with_a_disputed_value_gives_the_answer_here(name):
    case, (_, feeds, (stored,)) = CASES[name], read_case(name)
    answer = ANSWERS[name](feeds, stored)
    for got, _ in run_everywhere(name):
        np.testing.assert_allclose(got.astype(float), answer, case.rtol, case.atol)


@pytest.mark.parametrize("name", cases(ROUNDED))
def test_expanded_case_is_as_exact_as_its_type(name):
    for got, want in run_everywhere(name):
        np.testing.assert_allclose(got, want, CASES[name].rtol, np.finfo(want.dtype).eps / 2)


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
    assert all(cases(pattern) for pattern in [*REFUSED, *DISPUTED, RANDOM, ROUNDED])


def test_at_least_96_percent_of_the_node_cases_must_pass():
    passing, every = (sum(n.startswith("node/") for n in names) for names in (EXACT, CASES))
    assert passing >= 0.96 * every
