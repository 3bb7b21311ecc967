"""Tensors under onnxruntime's name for them."""

import ctypes
import importlib
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pellucid._native import DeviceArray
from pellucid._providers import cuda_obstacle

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
    "object": (8, "string"),
    "bool": (9, "bool"),
    "float16": (10, "float16"),
    "float64": (11, "double"),
    "uint32": (12, "uint32"),
    "uint64": (13, "uint64"),
    "bfloat16": (16, "bfloat16"),
    "float8_e4m3fn": (17, "float8e4m3fn"),
    "float8_e4m3fnuz": (18, "float8e4m3fnuz"),
    "float8_e5m2": (19, "float8e5m2"),
    "float8_e5m2fnuz": (20, "float8e5m2fnuz"),
    "uint4": (21, "uint4"),
    "int4": (22, "int4"),
    "float4_e2m1fn": (23, "float4e2m1"),
    "float8_e8m0fnu": (24, "float8e8m0"),
    "uint2": (25, "uint2"),
    "int2": (26, "int2"),
    "float6_e2m3fn": (27, "float6e2m3"),
    "float6_e3m2fn": (28, "float6e3m2"),
}
# From this number on, the types are those of the ml_dtypes package.
_FIRST_ADDED = 16
_DLPACK_CUDA = 2
_NUMPY_NAMES = {number: name for name, (number, _) in _ONNX_TYPES.items()}


def _to_dtype(element_type: ElementType) -> np.dtype[Any]:
    if isinstance(element_type, int):
        name = _NUMPY_NAMES.get(element_type, f"ONNX type {element_type}")
    else:
        given = np.dtype(element_type)
        name = "object" if given.kind in "SUT" else given.name
    if name not in _ONNX_TYPES:
        raise RuntimeError(f"tensors of {name} are not supported")
    is_added = _ONNX_TYPES[name][0] >= _FIRST_ADDED
    return np.dtype(getattr(importlib.import_module("ml_dtypes"), name) if is_added else name)


def gpu_named(device_type: str, device_id: int) -> int | None:
    """The number of a GPU that can be used, or None for the host."""
    if device_type.lower() == "cpu":
        return None
    if device_type.lower() != "cuda":
        raise RuntimeError(f"there is no device {device_type!r}: tensors live on 'cpu' or 'cuda'")
    if obstacle := cuda_obstacle(device_id):
        raise RuntimeError(obstacle)
    return device_id


def value_at(
    address: int, element_type: ElementType, shape: Sequence[int], gpu: int | None
) -> "OrtValue":
    """A view of memory that the caller keeps alive."""
    dtype = _to_dtype(element_type)
    if dtype.hasobject:
        raise RuntimeError("strings cannot be bound by their address")
    if min(shape, default=0) < 0:
        raise RuntimeError(f"the shape {list(shape)} has a negative size")
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise RuntimeError("buffer_ptr is null")
    if gpu is not None:
        return _OnDevice(DeviceArray.at(address, _ONNX_TYPES[dtype.name][0], list(shape), gpu))
    memory = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(shape))


class OrtValue:
    """A dense tensor, which shares its memory with a NumPy array or lies on a GPU."""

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
        """On "cpu" it shares the memory of a contiguous array. Otherwise it is a copy."""
        return cls(numpy_obj)._on(gpu_named(device_type, device_id))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Reads the array's bits as elements of another type of the same size."""
        dtype = _to_dtype(onnx_element_type)
        if dtype.hasobject or data.dtype.kind in "OSUT":
            raise RuntimeError("strings have no bits to read as another type")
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
        """Allocates a tensor of zeros, or of empty strings."""
        dtype = _to_dtype(element_type)
        array = np.full(shape, "", dtype) if dtype.hasobject else np.zeros(shape, dtype)
        return cls.ortvalue_from_numpy(array, device_type, device_id)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a contiguous tensor that has `__dlpack__`, on a GPU too."""
        on_device = DeviceArray.of(data)
        return cls(np.from_dlpack(data)) if on_device is None else _OnDevice(on_device)

    def _on(self, gpu: int | None) -> "OrtValue":
        """Itself, or its copy on that GPU."""
        if gpu is None:
            return self
        if self._dtype().hasobject:
            raise RuntimeError("strings cannot be put on a GPU")
        return _OnDevice(DeviceArray.upload(self._array, gpu))

    def _dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    def _overwrite(self, source: "OrtValue") -> None:
        self._array[...] = source.numpy().reshape(self._array.shape)

    def numpy(self) -> NDArray[Any]:
        """An array over the same memory, or a copy of what is on a GPU."""
        return self._array.view()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with as many others of the same type."""
        source = data if isinstance(data, OrtValue) else OrtValue(np.asarray(data))
        has_size = math.prod(source.shape()) == math.prod(self.shape())
        if source._dtype() != self._dtype() or not has_size:
            raise RuntimeError(
                f"{self._dtype()} {self.shape()} cannot be updated from "
                f"{source._dtype()} {source.shape()}"
            )
        self._overwrite(source)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return f"tensor({_ONNX_TYPES[self._dtype().name][1]})"

    def element_type(self) -> int:
        """A number of `onnx.TensorProto`."""
        return _ONNX_TYPES[self._dtype().name][0]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._dtype().itemsize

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


class _OnDevice(OrtValue):
    """A tensor in a GPU's memory."""

    __slots__ = ("_device_array",)

    def __init__(self, array: DeviceArray) -> None:
        self._device_array = array

    def _dtype(self) -> np.dtype[Any]:
        return _to_dtype(self._device_array.element_type)

    def _overwrite(self, source: OrtValue) -> None:
        self._device_array.overwrite(source)

    def numpy(self) -> NDArray[Any]:
        return self._device_array.download()

    def shape(self) -> list[int]:
        return self._device_array.shape

    def data_ptr(self) -> int:
        return self._device_array.address

    def device_name(self) -> str:
        return "cuda"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor on a GPU cannot become an array without a copy")
        return super().__array__(dtype)

    def __dlpack__(self, **options: Any) -> object:
        return self._device_array.export().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._device_array.device_id

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        return OrtValue.ortvalue_from_numpy, (self.numpy(), "cuda", self._device_array.device_id)

    def __repr__(self) -> str:
        return f"<OrtValue {self.data_type()} {self.shape()} on cuda:{gpu_of(self)}>"


class _Container(OrtValue):
    """A result that is a sequence, a map or an empty optional. It can only be fed again."""

    __slots__ = ("content",)

    def __init__(self, content: object) -> None:
        self.content = content

    def __getattr__(self, name: str) -> Any:
        if name != "_array":
            raise AttributeError(name)
        raise RuntimeError(f"{self!r} is not a tensor: run() gives it as a Python object")

    def has_value(self) -> bool:
        return self.content is not None

    def is_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self.content, list) and not any(isinstance(x, dict) for x in self.content)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return _Container, (self.content,)

    def __repr__(self) -> str:
        return f"<OrtValue of {type(self.content).__name__}>"


def gpu_of(value: OrtValue) -> int | None:
    """None on the host."""
    return value._device_array.device_id if isinstance(value, _OnDevice) else None


def wrap(result: object, gpu: int | None) -> OrtValue:
    """From what the engine gives. An array of numbers is moved to `gpu`."""
    if isinstance(result, DeviceArray):
        return _OnDevice(result)
    if not isinstance(result, np.ndarray):
        return _Container(result)
    return OrtValue(result)._on(None if result.dtype.hasobject else gpu)


def unwrap(value: OrtValue) -> Any:
    """To what `InferenceSession.run` takes."""
    return value.content if isinstance(value, _Container) else value
