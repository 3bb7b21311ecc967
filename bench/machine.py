"""What the benchmark runs on, and how much arithmetic a model asks of it."""

import os
import platform
import re
from pathlib import Path

from bench.catalog import Feeds
from bench.rounds import wait_until_idle
from pellucid import _native

_PRODUCTS = ("Attention", "Conv", "ConvTranspose", "Gemm", "LSTM", "MatMul")


def describe() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    name = re.search(r"^(?:model name|Model)\s*: (.+)$", cpuinfo, re.MULTILINE)
    return (
        f"{name[1] if name else 'Unnamed processor'} ({platform.machine()}), "
        f"{len(os.sched_getaffinity(0))} logical cores, {_native.instruction_set()} kernels"
    )


def peak_gflops(threads: int) -> float:
    """The best of several measurements, since a disturbance can only lower one."""
    wait_until_idle()
    return max(_native.measure_peak_gflops(threads) for _ in range(5))


def gflop_of(path: Path, feeds: Feeds) -> float:
    """The convolutions and matrix products of one run, counted by the direct method."""
    flops = _native.flops_by_operator(os.fsencode(path), feeds)
    return sum(flops.get(op_type, 0) for op_type in _PRODUCTS) / 1e9
