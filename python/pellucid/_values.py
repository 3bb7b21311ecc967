"""Values under onnxruntime's name for them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pellucid._native import Value, find_location

# A NumPy type, or a number of onnx.TensorProto.
ElementType: TypeAlias = DTypeLike | int

_STRING, _BFLOAT16 = 8, 16
_DLPACK_CPU, _DLPACK_CUDA = 1, 2


def type_number(element_type: ElementType) -> int:
    if isinstance(element_type, int):
        return element_type
    return Value.sharing(np.empty(0, element_type)).element_type()


class OrtValue:
    """A dense tensor, which shares its memory with a NumPy array or lies on a GPU.

    A result may also be a sequence, a map or an empty optional, which can only be fed again.
    """

    # NumPy holds strings as Python objects, which the engine cannot share. So the elements of such
    # a tensor are those of `_strings`, and are converted on their way to and from the engine.
    __slots__ = ("_strings", "_value")
    _strings: NDArray[Any] | None
    _value: Value

    def __init__(self, array: NDArray[Any]) -> None:
        """Copies the array only if it is strided or has another byte order."""
        if not isinstance(array, np.ndarray):
            raise TypeError(f"an OrtValue is made from an array, not {type(array).__name__}")
        if array.dtype.kind in "OSUT":
            self._strings = np.asarray(array, object, order="C")
            self._value = Value.zeros(_STRING, array.shape, None)
        else:
            self._strings, self._value = None, Value.sharing(array)

    @classmethod
    def _of(cls, value: Value) -> "OrtValue":
        self = cls.__new__(cls)
        self._strings, self._value = value.numpy() if value.holds_strings() else None, value
        return self

    @property
    def _native_value(self) -> Value:
        """With the elements as they are now. The extension looks for this name in a feed."""
        return self._value if self._strings is None else Value.sharing(self._strings)

    def _store_strings(self) -> None:
        """To be called when the engine has written `_value`."""
        if self._strings is not None:
            self._strings[...] = self._value.numpy()

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """On "cpu" it shares the memory of a contiguous array. Otherwise it is a copy."""
        on_host, location = cls(numpy_obj), find_location(device_type, device_id)
        return on_host if location is None else cls._of(on_host._value.to(location))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> "OrtValue":
        """Reads the array's bits as elements of another type of the same size."""
        return cls._of(cls(data)._value.reinterpreted(type_number(onnx_element_type)))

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
        location = find_location(device_type, device_id)
        return cls._of(Value.zeros(type_number(element_type), shape, location))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares a contiguous tensor, on a GPU too: a capsule, or an object with `__dlpack__`."""
        if isinstance(data, np.ndarray):
            return cls(data)
        value = Value.behind(data)
        # NumPy's attempt fails too, but with the reason that the tensor's library gives.
        return cls(np.from_dlpack(data)) if value is None else cls._of(value)

    def to_dlpack(self) -> object:
        """A capsule."""
        return self.__dlpack__()

    def _get_c_value(self) -> "OrtValue":
        """onnxruntime has two classes of this name, and this leads from one to the other."""
        return self

    _ortvalue = property(_get_c_value)

    def numpy(self) -> NDArray[Any]:
        """An array over the same memory, or a copy of what is on a GPU."""
        return self._value.numpy() if self._strings is None else self._strings.view()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with as many others of the same type."""
        source = data if isinstance(data, OrtValue) else OrtValue(np.asarray(data))
        self._value.update(source._native_value)
        self._store_strings()

    def shape(self) -> list[int]:
        return self._value.shape()

    def data_type(self) -> str:
        """Such as "tensor(float)"."""
        return self._value.type_string()

    def element_type(self) -> int:
        """A number of `onnx.TensorProto`."""
        return self._value.element_type()

    def data_ptr(self) -> int:
        return self._value.address() if self._strings is None else self._strings.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._value.byte_size() if self._strings is None else self._strings.nbytes

    def device_name(self) -> str:
        return "cpu" if self._value.location() is None else "cuda"

    def has_value(self) -> bool:
        return self._value.has_value()

    def is_tensor(self) -> bool:
        return self._value.is_tensor()

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return self._value.is_tensor_sequence()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        on_host = self._value.location() is None
        if copy is False and not on_host:
            raise ValueError("a tensor on a GPU cannot become an array without a copy")
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy) and on_host)

    def __dlpack__(self, **options: Any) -> object:
        # NumPy serves more options, such as a copy, but lacks one of DLPack's types.
        by_numpy = self._value.location() is None and self.element_type() != _BFLOAT16
        return (self.numpy() if by_numpy else self._value.to_dlpack()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        location = self._value.location()
        return (_DLPACK_CPU, 0) if location is None else (_DLPACK_CUDA, location)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_tensor():
            return _Container, (self._value.copy_to_python(),)
        if (location := self._value.location()) is not None:
            return OrtValue.ortvalue_from_numpy, (self.numpy(), "cuda", location)
        return object.__new__, (type(self),), (None, {"_array": self.numpy()})

    def __setstate__(self, state: tuple[None, dict[str, NDArray[Any]]]) -> None:
        OrtValue.__init__(self, state[1]["_array"])

    def __repr__(self) -> str:
        if not self.is_tensor():
            return f"<OrtValue of {self._value.description()}>"
        location = self._value.location()
        where = "" if location is None else f" on cuda:{location}"
        return f"<OrtValue {self.data_type()} {self.shape()}{where}>"


class _Container(OrtValue):
    """A sequence, a map or an empty optional, from the list, dict or None that a pickle holds."""

    __slots__ = ()

    def __init__(self, content: object) -> None:
        self._strings, self._value = None, Value.holding(content)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    """Overwrites each of `dst` with its partner in `src`, from any device to any."""
    if len(src) != len(dst):
        raise RuntimeError(f"there are {len(src)} sources, but {len(dst)} destinations")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
