"""Back ends, under the names of onnxruntime's execution providers."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeAlias

from pellucid import _native, errors

Provider: TypeAlias = str | tuple[str, Mapping[str, object]]

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


@dataclass(frozen=True, slots=True)
class Cuda:
    """The options of the CUDA provider that have an effect."""

    device_id: int = 0
    use_tf32: bool = False
    enable_cuda_graph: bool = True

    @staticmethod
    def from_options(options: Mapping[str, object]) -> "Cuda":
        """As in onnxruntime, a value may be given as its text."""

        def flag(name: str, default: bool) -> bool:
            text = str(options.get(name, default)).lower()
            if text not in ("0", "1", "false", "true"):
                raise ValueError(f"{name} is 0 or 1, not {options[name]!r}")
            return text in ("1", "true")

        device_id = str(options.get("device_id", 0))
        if not device_id.isdecimal():
            raise ValueError(f"device_id is a number from 0, not {options['device_id']!r}")
        settings = int(device_id), flag("use_tf32", False), flag("enable_cuda_graph", True)
        stream = str(options.get("user_compute_stream", ""))
        if not stream:
            return Cuda(*settings)
        if not stream.isdecimal():
            raise ValueError(f"user_compute_stream is an address, not {stream!r}")
        return CudaAfterStream(*settings, int(stream))

    def options(self) -> dict[str, str]:
        return {name: str(int(value)) for name, value in asdict(self).items()}


@dataclass(frozen=True, slots=True)
class CudaAfterStream(Cuda):
    """The caller queues work on a stream of its own, and counts on each run to come after it."""

    user_compute_stream: int = 0


def cuda_obstacle(device_id: int = 0) -> str | None:
    """Why that GPU cannot be used. If it can, this starts CUDA."""
    if not 0 <= device_id < 2**31:
        return f"there is no device cuda:{device_id}"
    try:
        _native.cuda_device_name(device_id)
    except errors.Unsupported as error:
        return str(error.args[0])
    return None


def get_available_providers() -> list[str]:
    """The providers that a session can use, the preferred one first."""
    return [CUDA, CPU] if _native.has_cuda_device() else [CPU]


def get_all_providers() -> list[str]:
    """The providers that Pellucid has, available or not."""
    return [CUDA, CPU]


def get_device() -> str:
    """The best kind of device that can be used: "GPU" or "CPU"."""
    return "GPU" if _native.has_cuda_device() else "CPU"


def choose(
    providers: Sequence[Provider] | None, options: Sequence[Mapping[str, object]] | None = None
) -> Cuda | None:
    """The first provider that is available, and None for the CPU.

    Tells the caller of a session's method about each one that is not.
    """
    listed = [providers] if isinstance(providers, str) else list(providers or ())
    if listed and options and len(options) != len(listed):
        raise ValueError(f"there are {len(listed)} providers, but {len(options)} provider_options")
    usable: list[Cuda | None] = []
    obstacles = {}
    for position, provider in enumerate(listed):
        separate = options[position] if options else {}
        name, settings = (provider, separate) if isinstance(provider, str) else provider
        cuda = Cuda.from_options(settings) if name == CUDA else None
        if obstacle := cuda and cuda_obstacle(cuda.device_id):
            obstacles[name] = f" ({obstacle})"
        elif name in (CUDA, CPU):
            usable.append(cuda)
        else:
            obstacles[name] = ""
    chosen = usable[0] if usable else None
    for name, reason in obstacles.items():
        fallback = CUDA if chosen else CPU
        message = f"Provider {name!r} is not available{reason}; falling back to {fallback}"
        warnings.warn(message, stacklevel=3)
    return chosen
