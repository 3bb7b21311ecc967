"""Back ends, under the names of onnxruntime's execution providers."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Provider: TypeAlias = str | tuple[str, Mapping[str, object]]


def get_available_providers() -> list[str]:
    """The providers that a session can use, the preferred one first."""
    return ["CPUExecutionProvider"]


def warn_of_unavailable(providers: Sequence[Provider]) -> None:
    """Tells the caller of a session's constructor about each provider that it will not get."""
    available = get_available_providers()
    for provider in [providers] if isinstance(providers, str) else providers:
        name = provider if isinstance(provider, str) else provider[0]
        if name not in available:
            warnings.warn(
                f"Provider {name!r} is not available; falling back to {', '.join(available)}",
                stacklevel=3,
            )
