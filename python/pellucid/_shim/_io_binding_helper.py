"""`onnxruntime.transformers.io_binding_helper` where onnxruntime is not installed."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from pellucid import InferenceSession, NodeArg, _installed

_Result = TypeVar("_Result")


class _Type(NamedTuple):
    onnx_number: int
    numpy_type: type | None
    torch_name: str | None


_TYPES = {
    "tensor(float)": _Type(1, np.float32, "float32"),
    "tensor(uint8)": _Type(2, np.uint8, "uint8"),
    "tensor(int8)": _Type(3, np.int8, "int8"),
    "tensor(uint16)": _Type(4, np.uint16, "uint16"),
    "tensor(int16)": _Type(5, np.int16, "int16"),
    "tensor(int32)": _Type(6, np.int32, "int32"),
    "tensor(int64)": _Type(7, np.int64, "int64"),
    "tensor(string)": _Type(8, None, None),
    "tensor(bool)": _Type(9, bool, "bool"),
    "tensor(float16)": _Type(10, np.float16, "float16"),
    "tensor(double)": _Type(11, np.float64, "float64"),
    "tensor(uint32)": _Type(12, np.uint32, "uint32"),
    "tensor(uint64)": _Type(13, np.uint64, "uint64"),
    "tensor(complex64)": _Type(14, np.complex64, "complex64"),
    "tensor(complex128)": _Type(15, np.complex128, "complex128"),
    "tensor(bfloat16)": _Type(16, None, "bfloat16"),
    "tensor(float8e4m3fn)": _Type(17, None, "float8_e4m3fn"),
    "tensor(float8e4m3fnuz)": _Type(18, None, "float8_e4m3fnuz"),
    "tensor(float8e5m2)": _Type(19, None, "float8_e5m2"),
    "tensor(float8e5m2fnuz)": _Type(20, None, "float8_e5m2fnuz"),
    "tensor(uint4)": _Type(21, None, "uint4"),
    "tensor(int4)": _Type(22, None, "int4"),
    "tensor(float4e2m1)": _Type(23, None, None),
}


def _torch_type(known: _Type) -> Any:
    import torch

    return getattr(torch, known.torch_name, None) if known.torch_name else None


def _translate(given: object, known: _Type | None, form: Callable[[_Type], Any], to: str) -> Any:
    result = None if known is None else form(known)
    if result is None:
        raise ValueError(f"{given} has no counterpart in {to}")
    return result


def _type_of(values: list[NodeArg], name: str, role: str) -> str:
    for value in values:
        if value.name == name:
            return value.type
    raise ValueError(f"the model has no {role} {name!r}")


def _by_name(session: InferenceSession, form: Callable[[str], _Result]) -> dict[str, _Result]:
    return {each.name: form(each.type) for each in session.get_inputs() + session.get_outputs()}


class TypeHelper:
    """Translates between types such as "tensor(float)" and those of NumPy, PyTorch and ONNX."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _translate(ort_type, _TYPES.get(ort_type), lambda t: t.numpy_type, "NumPy")

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return _translate(ort_type, _TYPES.get(ort_type), _torch_type, "PyTorch")

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        return int(_translate(ort_type, _TYPES.get(ort_type), lambda t: t.onnx_number, "ONNX"))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: type) -> Any:
        known = next((t for t in _TYPES.values() if t.numpy_type is numpy_type), None)
        return _translate(numpy_type, known, _torch_type, "PyTorch")

    @staticmethod
    def torch_type_to_numpy_type(torch_type: object) -> Any:
        known = next((t for t in _TYPES.values() if _torch_type(t) == torch_type), None)
        return _translate(torch_type, known, lambda t: t.numpy_type, "NumPy")

    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_inputs(), name, "input")

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_outputs(), name, "output")

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _by_name(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _by_name(ort_session, TypeHelper.ort_type_to_torch_type)

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return _by_name(ort_session, TypeHelper.ort_type_to_onnx_type)


def __getattr__(name: str) -> NoReturn:
    if name in ("CudaSession", "GpuBinding", "GpuBindingManager", "IOBindingHelper"):
        raise _installed.not_installed(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
