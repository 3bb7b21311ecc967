"""Back ends, under the names of onnxruntime's execution providers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Provider: TypeAlias = str | tuple[str, Mapping[str, object]]


def get_available_providers() -> list[str]:
    """The providers that a session can use, the preferred one first."""
    return ["CPUExecutionProvider"]


def get_all_providers() -> list[str]:
    """The providers that Pellucid has, available or not."""
    return get_available_providers()


def get_device() -> str:
    """The kind of device that this build runs on."""
    return "CPU"


def warn_of_unavailable(providers: Sequence[Provider]) -> None:
    """Tells the caller of a session's method about each provider that it will not get."""
    available = get_available_providers()
    for provider in [providers] if isinstance(providers, str) else providers:
        name = provider if isinstance(provider, str) else provider[0]
        if name not in available:
            warnings.warn(
                f"Provider {name!r} is not available; falling back to {', '.join(available)}",
                stacklevel=3,
            )
