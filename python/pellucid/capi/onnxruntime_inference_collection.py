"""Where onnxruntime defines its Python classes."""

from pellucid._devices import OrtDevice, OrtDeviceVendorId
from pellucid._io_binding import IOBinding
from pellucid._session import InferenceSession
from pellucid._session import InferenceSession as Session
from pellucid._values import OrtValue, copy_tensors

__all__ = [
    "IOBinding",
    "InferenceSession",
    "OrtDevice",
    "OrtDeviceVendorId",
    "OrtValue",
    "Session",
    "copy_tensors",
]
