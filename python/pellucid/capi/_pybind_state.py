"""onnxruntime's second name for `onnxruntime_pybind11_state`."""

from pellucid.capi.onnxruntime_pybind11_state import *  # noqa: F403
