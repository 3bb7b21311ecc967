"""What a program is told about the runtime beneath it."""

from pellucid import _native

# The release of onnxruntime whose interface is followed. Libraries compare it with their minimum.
FOLLOWED_VERSION = "1.32.0"


def get_version_string() -> str:
    """The release of onnxruntime whose interface is followed. Pellucid's own is `__version__`."""
    return FOLLOWED_VERSION


def get_build_info() -> str:
    return (
        f"Pellucid {_native.version()}: interface=onnxruntime {FOLLOWED_VERSION}, "
        f"instruction set={_native.instruction_set()}"
    )


def has_collective_ops() -> bool:
    """A model never spans several processes."""
    return False
