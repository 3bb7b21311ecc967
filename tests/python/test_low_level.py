"""Devices, the inner binding and DLPack. A test that takes `ort` runs on onnxruntime too."""

import gc
import importlib
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto

import pellucid
from model_checks import floats, make_model

X = floats([1, 2, 3], [4, 5, 6])
HALVES = X.astype(ml_dtypes.bfloat16)
NEGATE = make_model("y = Neg(x)", {"x": X}).SerializeToString()


@pytest.fixture(params=["onnxruntime", "pellucid"])
def ort(request):
    return importlib.import_module(request.param)


class Foreign:
    """Offers DLPack and nothing else, as another library's tensor does."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def as_bfloat16(ort, bits):
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)


@pytest.mark.parametrize(("name", "expected"), [("cpu", (0, 0, 0, 0)), ("cuda", (1, 0, 0x10DE, 2))])
def test_a_device_describes_itself(ort, name, expected):
    device = ort.OrtDevice.make(name, expected[-1])
    questions = ("device_type", "device_mem_type", "device_vendor_id", "device_id")
    assert tuple(getattr(device, question)() for question in questions) == expected


def test_a_device_that_pellucid_lacks_is_refused():
    with pytest.raises(ValueError, match="cpu or cuda, not 'dml'"):
        pellucid.OrtDevice.make("dml", 0)
    with pytest.raises(ValueError, match="vendor 0x1002 is neither"):
        pellucid.OrtDevice.make("gpu", 0, pellucid.OrtDeviceVendorId.AMD)
    with pytest.raises(TypeError, match="3 or 4 integers"):
        pellucid.OrtDevice("cpu")


@pytest.mark.parametrize("name", ["OrtDeviceMemoryType", "OrtDeviceVendorId"])
def test_the_numbers_are_onnxruntimes(name):
    theirs = getattr(importlib.import_module("onnxruntime"), name).__members__
    assert getattr(pellucid, name).__members__ == {key: int(v) for key, v in theirs.items()}


def test_the_inner_binding(ort):
    inner, session = ort.capi._pybind_state, ort.InferenceSession(NEGATE)
    cpu = inner.OrtDevice(inner.OrtDevice.cpu(), inner.OrtDevice.default_memory(), np.int64(0))
    binding = ort.SessionIOBinding(session._sess)
    binding.bind_input("x", X)
    binding.bind_output("y", cpu)
    session._sess.run_with_iobinding(binding, None)
    assert_array_equal(binding.copy_outputs_to_cpu(), [-X])

    x, y = X * 2, np.zeros_like(X)
    binding.bind_input("x", cpu, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", ort.OrtDevice(cpu)._get_c_device(), np.float32, y.shape, y.ctypes.data)
    session._sess.run_with_iobinding(binding, None)
    assert_array_equal(y, -x)

    source, target = (ort.OrtValue.ortvalue_from_numpy(each) for each in (X, y))
    binding.clear_binding_inputs()
    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", source._ortvalue)
    binding.bind_ortvalue_output("y", target._ortvalue)
    session._sess.run_with_iobinding(binding, None)
    assert_array_equal([y, binding.get_outputs()[0].numpy()], [-X, -X])


def test_the_inner_session(ort):
    session, x = ort.InferenceSession(NEGATE), ort.OrtValue.ortvalue_from_numpy(X)
    assert_array_equal(session._sess.run(["y"], {"x": X}, None), [-X])
    values = session._sess.run_with_ort_values({"x": x._get_c_value()}, ["y"], None)
    assert_array_equal(values[0].numpy(), -X)


def test_a_subclass_may_have_a_sess_of_its_own():
    session = pellucid.InferenceSession(NEGATE)
    session._sess = 7
    assert session._sess == 7


def test_tensors_are_copied_in_pairs():
    x, y = (pellucid.OrtValue.ortvalue_from_numpy(each) for each in (X, np.zeros_like(X)))
    pellucid.copy_tensors([x], [y])
    assert_array_equal(y.numpy(), X)
    with pytest.raises(RuntimeError, match="2 sources, but 1 destinations"):
        pellucid.copy_tensors([x, x], [y])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, bool])
def test_a_capsule_is_shared_and_kept_alive(ort, dtype):
    array = X.astype(dtype)
    value, alive = ort.OrtValue.from_dlpack(array.__dlpack__()), weakref.ref(array)
    value.update_inplace(np.zeros_like(array))
    assert not array.any()
    del array
    assert_array_equal(value.numpy(), np.zeros_like(X, dtype), strict=True)
    assert alive() is not None
    del value
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    "array", [X.T, X[::-1, ::2], X[:0], X[0, 0, ...], np.broadcast_to(X, (2, 2, 3))]
)
def test_a_capsule_may_have_any_strides(array):
    value = pellucid.OrtValue.from_dlpack(array.__dlpack__(max_version=(1, 0)))
    assert_array_equal(value.numpy(), array, strict=True)


def test_a_capsule_serves_once():
    capsule = X.copy().__dlpack__()
    pellucid.OrtValue.from_dlpack(capsule)
    with pytest.raises(pellucid.errors.InvalidArgument, match="used up"):
        pellucid.OrtValue.from_dlpack(capsule)


def test_what_is_read_only_stays_so():
    bits = HALVES.view(np.uint16).copy()
    bits.flags.writeable = False
    for source in (bits, as_bfloat16(pellucid, bits)):
        value = pellucid.OrtValue.from_dlpack(Foreign(source))
        with pytest.raises(RuntimeError, match="read-only"):
            value.update_inplace(value)


@pytest.mark.parametrize("taker", ["onnxruntime", "pellucid"])
def test_bfloat16_crosses_in_both_directions(ort, taker):
    bits = HALVES.view(np.uint16).copy()
    given = as_bfloat16(ort, bits)
    assert tuple(given.__dlpack_device__()) == (1, 0)
    for source in (given, given.__dlpack__(), given._ortvalue.to_dlpack()):
        value = importlib.import_module(taker).OrtValue.from_dlpack(source)
        assert (value.data_type(), value.shape()) == ("tensor(bfloat16)", [2, 3])
        assert value.data_ptr() == bits.ctypes.data


def test_a_feed_may_be_bfloat16_by_dlpack():
    session = pellucid.InferenceSession(make_model("y = Neg(x)", {"x": HALVES}))
    feed = Foreign(as_bfloat16(pellucid, HALVES.view(np.uint16)))
    assert_array_equal(session.run(None, {"x": feed})[0], -HALVES, strict=True)
