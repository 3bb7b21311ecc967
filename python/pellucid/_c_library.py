"""The shared library for programs in other languages."""

from pathlib import Path

from pellucid import _native


def get_library_path() -> str:
    """The file that has onnxruntime's C interface, and takes the place of libonnxruntime.so."""
    return str(Path(_native.__file__).absolute().parent / "capi" / "libonnxruntime.so.1")
