"""Where onnxruntime defines its Python classes."""

from pellucid._io_binding import IOBinding
from pellucid._session import InferenceSession
from pellucid._session import InferenceSession as Session
from pellucid._values import OrtValue

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
