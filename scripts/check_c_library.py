"""Checks that an installed copy of the C library loads, and is Pellucid's."""

import ctypes
import sys
from pathlib import Path

NEWEST_VERSION = 32
BUILD_INFO_SLOT = 254


def build_info(path: Path) -> bytes:
    slots = ctypes.POINTER(ctypes.c_void_p)
    base = ctypes.CFUNCTYPE(slots)(("OrtGetApiBase", ctypes.CDLL(str(path.absolute()))))()
    table = ctypes.CFUNCTYPE(slots, ctypes.c_uint32)(base[0])(NEWEST_VERSION)
    return bytes(ctypes.CFUNCTYPE(ctypes.c_char_p)(table[BUILD_INFO_SLOT])())


if __name__ == "__main__":
    info = build_info(Path(sys.argv[1]))
    sys.exit(0 if info.startswith(b"Pellucid") else f"the library says {info!r}")
