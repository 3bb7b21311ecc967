"""Places in memory, as onnxruntime's low-level interface names them."""

import enum
import operator
from numbers import Integral

from pellucid._options import _Choice

_CPU, _GPU = 0, 1


class OrtDeviceMemoryType(_Choice):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtDeviceVendorId(enum.IntEnum):
    """The vendors' PCI numbers."""

    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


class OrtDevice:
    """The CPU or a CUDA device. Whether that exists is checked where it is used."""

    __slots__ = ("_id", "_memory", "_type", "_vendor")
    _type: int
    _memory: int
    _vendor: int
    _id: int

    def __init__(self, *parts: "int | OrtDevice") -> None:
        """From a device type, a memory type, optionally a vendor, and a number; or from another."""
        match [int(part) if isinstance(part, Integral) else part for part in parts]:
            case [OrtDevice() as other]:
                numbers = other._type, other._memory, other._vendor, other._id
            case [int(kind), int(memory), int(number)]:
                numbers = kind, memory, OrtDeviceVendorId.NVIDIA if kind == _GPU else 0, number
            case [int(kind), int(memory), int(vendor), int(number)]:
                numbers = kind, memory, vendor, number
            case _:
                raise TypeError(f"an OrtDevice is made of 3 or 4 integers, not {parts!r}")
        self._type, self._memory, self._vendor, self._id = map(int, numbers)
        if self._type != _CPU and (self._type, self._vendor) != (_GPU, OrtDeviceVendorId.NVIDIA):
            raise ValueError(
                f"the device of type {self._type} and vendor {self._vendor:#x} is neither the CPU "
                "nor a CUDA device"
            )

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> "OrtDevice":
        kinds = {"cpu": _CPU, "cuda": _GPU, "gpu": _GPU}
        if ort_device_name not in kinds:
            raise ValueError(f"a device is cpu or cuda, not {ort_device_name!r}")
        vendor = () if vendor_id < 0 else (vendor_id,)
        memory = OrtDeviceMemoryType.DEFAULT
        return OrtDevice(kinds[ort_device_name], memory, *vendor, operator.index(device_id))

    @staticmethod
    def cpu() -> int:
        return _CPU

    @staticmethod
    def cuda() -> int:
        return _GPU

    @staticmethod
    def default_memory() -> int:
        return OrtDeviceMemoryType.DEFAULT.value

    def device_type(self) -> int:
        return self._type

    def device_id(self) -> int:
        return self._id

    def device_vendor_id(self) -> int:
        return self._vendor

    def device_mem_type(self) -> int:
        return self._memory

    def _get_c_device(self) -> "OrtDevice":
        """onnxruntime has two classes of this name, and this leads from one to the other."""
        return self

    def _name_and_number(self) -> tuple[str, int]:
        return ("cpu", 0) if self._type == _CPU else ("cuda", self._id)
