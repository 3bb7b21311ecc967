"""Tensors under onnxruntime's name for them."""

import ctypes
import importlib
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

# A NumPy type, or a number of onnx.TensorProto.
ElementType: TypeAlias = DTypeLike | int

# By NumPy's name: ONNX's number and name.
_ONNX_TYPES = {
    "float32": (1, "float"),
    "uint8": (2, "uint8"),
    "int8": (3, "int8"),
    "uint16": (4, "uint16"),
    "int16": (5, "int16"),
    "int32": (6, "int32"),
    "int64": (7, "int64"),
    "bool": (9, "bool"),
    "float16": (10, "float16"),
    "float64": (11, "double"),
    "uint32": (12, "uint32"),
    "uint64": (13, "uint64"),
    "bfloat16": (16, "bfloat16"),
}
_NUMPY_NAMES = {number: name for name, (number, _) in _ONNX_TYPES.items()}


def _to_dtype(element_type: ElementType) -> np.dtype[Any]:
    if isinstance(element_type, int):
        name = _NUMPY_NAMES.get(element_type, f"ONNX type {element_type}")
    else:
        name = np.dtype(element_type).name
    if name not in _ONNX_TYPES:
        raise RuntimeError(f"tensors of {name} are not supported")
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"there is no device {device_type!r}: tensors live on 'cpu'")


def value_at(address: int, element_type: ElementType, shape: Sequence[int]) -> "OrtValue":
    """A view of memory that the caller keeps alive."""
    dtype = _to_dtype(element_type)
    if min(shape, default=0) < 0:
        raise RuntimeError(f"the shape {list(shape)} has a negative size")
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise RuntimeError("buffer_ptr is null")
    memory = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


class OrtValue:
    """A dense tensor, which shares its memory with a NumPy array."""

    __slots__ = ("_array",)

    def __init__(self, array: NDArray[Any]) -> None:
        """Copies the array only if it is strided or has another byte order."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"an OrtValue is made from an array, not {type(array).__name__}")
        self._array: NDArray[Any] = np.asarray(array, _to_dtype(array.dtype), order="C")

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """Shares the memory of a contiguous array, and copies any other."""
        require_cpu(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Reads the array's bits as elements of another type of the same size."""
        dtype = _to_dtype(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise RuntimeError(f"{data.dtype} and {dtype} differ in size")
        return cls(cls(data).numpy().view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """Allocates a tensor of zeros."""
        require_cpu(device_type)
        return cls(np.zeros(shape, _to_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a contiguous tensor that has `__dlpack__`."""
        return cls(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        """An array over the same memory."""
        return self._array.view()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with as many others of the same type."""
        source = np.asarray(data)
        if (source.dtype.name, source.size) != (self._array.dtype.name, self._array.size):
            raise RuntimeError(
                f"{self._array.dtype} {self.shape()} cannot be updated from "
                f"{source.dtype} {list(source.shape)}"
            )
        self._array[...] = source.reshape(self._array.shape)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return f"tensor({_ONNX_TYPES[self._array.dtype.name][1]})"

    def element_type(self) -> int:
        """A number of `onnx.TensorProto`."""
        return _ONNX_TYPES[self._array.dtype.name][0]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> object:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"<OrtValue {self.data_type()} {self.shape()}>"
