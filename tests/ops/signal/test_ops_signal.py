"""Fourier transforms, windows and mel filters."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from media_checks import expect_refusal, kernels_checked
from model_checks import LEVELS, check, load, make_model, normal, run_onnxruntime
from operator_checks import check_every_version_and_type, expect

COVERED = {"DFT", "STFT", "HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix"}

SIGNAL = np.array([1.0, 2, 4, 3]).reshape(1, 4, 1)


def parts(z):
    return np.stack([z.real, z.imag], -1)


def test_every_version_and_element_type():
    check_every_version_and_type("DFT", [SIGNAL], parts(np.array([[10, -3 + 1j, 0, -3 - 1j]])))
    spectra = parts(np.array([[[5.0, -3], [10, -2]]]))
    check_every_version_and_type("STFT", [SIGNAL, np.array(2), np.array([1.0, 2])], spectra)


# Powers of two, small and large primes, and products of them.
@pytest.mark.parametrize("length", [1, 2, 3, 8, 20, 49, 61, 67, 134, 400, 1024, 1031])
def test_dft_agrees_with_numpy(length):
    def dft(attributes, x, expected):
        feeds = {"x": x}
        constants = {"n": np.array(length), "axis": np.array(1)}
        model = make_model(f"y = DFT<{attributes}>(x, n, axis)", feeds, constants, opset=20)
        check(model, feeds, [expected], rtol=1e-11, atol=1e-11)

    for size in {max(length - 2, 1), length + 3}:
        x = normal(3, size, 5, 2).astype(float)
        z, real = x[..., 0] + 1j * x[..., 1], x[..., :1].copy()
        dft("inverse = 0", x, parts(np.fft.fft(z, length, 1)))
        dft("inverse = 1", x, parts(np.fft.ifft(z, length, 1)))
        dft("onesided = 1", real, parts(np.fft.rfft(z.real, length, 1)))
        dft("onesided = 1, inverse = 1", x, np.fft.irfft(z, length, 1)[..., None])


def test_the_default_axis_changed_in_opset_20():
    x = normal(2, 3, 4, 1)
    for opset, axis in [(17, 1), (20, 2)]:
        expect("y = DFT(x)", np.float32(parts(np.fft.fft(x[..., 0], axis=axis))), opset, x=x)


@pytest.mark.parametrize(
    ("length", "step", "shape", "onesided", "kernel"),
    [
        (20, 5, (2, 1003, 1), 1, "stft"),
        (400, 160, (1, 900), 1, "stft"),
        (7, 9, (3, 40, 1), 0, "stft"),
        (20, 5, (2, 103, 2), 0, "reference"),
        (1031, 100, (1, 1300, 1), 1, "reference"),
    ],
)
@pytest.mark.parametrize("windowed", [True, False])
def test_stft_agrees_with_numpy(tmp_path, length, step, shape, onesided, kernel, windowed):
    x, window = normal(*shape), normal(length)
    z = x.astype(float).reshape(*shape[:2], -1) @ [1, 1j][: x[0, 0].size]
    frames = np.lib.stride_tricks.sliding_window_view(z, length, 1)[:, ::step]
    spectra = np.fft.fft(frames * (window if windowed else 1))
    expected = np.float32(parts(spectra[..., : length // 2 + 1] if onesided else spectra))
    constants = {"step": np.array(step), "w": window, "n": np.array(length)}
    nodes = f"y = STFT<onesided = {onesided}>(x, step, {'w' if windowed else ', n'})"
    model = make_model(nodes, {"x": x}, constants)
    check(model, {"x": x}, [expected], atol=1e-4)
    assert kernels_checked(tmp_path, model, {"x": x}) == [kernel]


def test_the_first_and_last_bins_of_a_real_signal_are_exactly_real():
    feeds = {"x": normal(1, 100, 1)}
    constants = {"step": np.array(5), "w": normal(20)}
    for level in LEVELS:
        (y,) = load(make_model("y = STFT(x, step, w)", feeds, constants), level).run(None, feeds)
        assert not y[:, :, [0, -1], 1].any()


@pytest.mark.parametrize(
    ("operator", "symmetric"),
    [
        ("HannWindow", np.hanning),
        ("BlackmanWindow", np.blackman),
        ("HammingWindow", lambda n: (4 + 42 * np.hanning(n)) / 46),
    ],
)
def test_windows(operator, symmetric):
    for n in (0, 1, 2, 9):
        expect(f"y = {operator}(n)", np.float32(symmetric(n + 1)[:n]), n=np.array(n))
        nodes = f"y = {operator}<periodic = 0, output_datatype = {TensorProto.DOUBLE}>(n)"
        expect(nodes, symmetric(n), n=np.array(n, np.int32))


@pytest.mark.parametrize(
    "arguments", [(80, 400, 16000, 0, 8000), (13, 512, 22050, 125, 7600), (40, 31, 8000, 20, 3900)]
)
def test_mel_filters_agree_with_onnxruntime(arguments):
    types = [np.int64] * 3 + [np.float32] * 2
    feeds = {name: np.array(v, t) for name, v, t in zip("abcde", arguments, types, strict=True)}
    model = make_model([helper.make_node("MelWeightMatrix", feeds, ["y"])], feeds)
    check(model, feeds, run_onnxruntime(model, feeds))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = DFT(x, zero)", "dft_length must be at least 1, but is 0"),
        ("y = DFT<axis = -1>(x)", "axis -1 holds the real and imaginary parts"),
        ("y = DFT<onesided = 1>(z)", "needs a real input"),
        ("y = DFT<onesided = 1, inverse = 1>(x)", "needs a complex input"),
        ("t = Concat<axis = 2>(x, z)  y = DFT(t)", "size 1 .real. or 2 .complex., but has 3"),
        ("y = STFT(x, zero, , nine)", "frame_step must be at least 1"),
        ("y = STFT(x, nine, , nine)", "frame of length 9 does not fit in a signal of length 8"),
        ("y = STFT(x, nine, w, nine)", "window and frame_length differ: 4 and 9"),
        ("y = HannWindow<output_datatype = 8>(nine)", "must be a type of number"),
        ("y = MelWeightMatrix(nine, nine, nine, f, f)", "not a range of frequencies"),
    ],
)
def test_bad_nodes_are_refused(nodes, message):
    feeds = {"x": normal(1, 8, 1), "z": normal(1, 8, 2), "w": normal(4)}
    feeds |= {"zero": np.array(0), "nine": np.array(9), "f": np.array(-1, np.float32)}
    expect_refusal(nodes, feeds, message)
