"""Weights that a caller gives beside a model."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

from pellucid import _native
from pellucid._values import OrtValue

Buffer: TypeAlias = bytes | bytearray | memoryview | NDArray[Any]


@dataclass(slots=True)
class GivenWeights:
    # Each with whether the model must have it.
    initializers: dict[str, tuple[OrtValue, bool]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    def __deepcopy__(self, memo: object) -> "GivenWeights":
        """Copies of options share the elements, which may be gigabytes."""
        return GivenWeights(dict(self.initializers), dict(self.files))

    def add_initializer(self, name: str, value: OrtValue, *, is_required: bool) -> None:
        if not isinstance(name, str) or not isinstance(value, OrtValue):
            raise TypeError(
                f"an initializer is a str and an OrtValue, not {name!r} and {type(value)}"
            )
        if name in self.initializers:
            raise RuntimeError(f"the initializer {name!r} has been added already")
        self.initializers[name] = value, is_required

    def add_file(self, name: str, buffer: Buffer, length: int) -> None:
        content = bytes(buffer)
        if not 0 <= length <= len(content):
            raise ValueError(
                f"{name!r} has {len(content)} bytes, but its length is given as {length}"
            )
        self.files[name] = content[:length]

    def native_initializers(self) -> dict[str, tuple[_native.Value, bool]]:
        return {
            name: (value._native_value, is_required)
            for name, (value, is_required) in self.initializers.items()
        }
