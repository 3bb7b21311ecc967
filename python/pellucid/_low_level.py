"""The classes beneath onnxruntime's session and binding, which some programs reach for."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from pellucid._devices import OrtDevice
from pellucid._io_binding import IOBinding
from pellucid._options import RunOptions
from pellucid._values import ElementType, OrtValue

if TYPE_CHECKING:
    from pellucid._session import Feeds, InferenceSession


class InnerSession:
    """`InferenceSession._sess`."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session

    def run(
        self, output_names: Sequence[str], feeds: "Feeds", run_options: RunOptions | None
    ) -> list[NDArray[Any]]:
        return self._session._run(output_names, feeds, run_options)

    def run_with_ort_values(
        self,
        feeds: Mapping[str, OrtValue],
        output_names: Sequence[str],
        run_options: RunOptions | None,
    ) -> list[OrtValue]:
        return self._session.run_with_ort_values(output_names, feeds, run_options)

    def run_with_iobinding(
        self, binding: "SessionIOBinding", run_options: RunOptions | None = None
    ) -> None:
        self._session.run_with_iobinding(binding._binding, run_options)


class InnerSessionAttribute:
    """Unlike a property, it gives way to a `_sess` that a subclass assigns."""

    def __get__(self, session: "InferenceSession", owner: type | None = None) -> InnerSession:
        return InnerSession(session)


class SessionIOBinding:
    """An `IOBinding` whose places are `OrtDevice`s."""

    def __init__(self, session: "InnerSession | InferenceSession") -> None:
        outer = session._session if isinstance(session, InnerSession) else session
        self._binding = IOBinding(outer)

    def bind_input(self, name: str, source: NDArray[Any] | OrtDevice, /, *memory: Any) -> None:
        """Binds an array, or a device with an element type, a shape and an address."""
        if isinstance(source, OrtDevice):
            self._binding.bind_input(name, *source._name_and_number(), *memory)
        else:
            self._binding.bind_cpu_input(name, source, *memory)

    def bind_output(
        self,
        name: str,
        device: OrtDevice,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        address: int | None = None,
        /,
    ) -> None:
        self._binding.bind_output(name, *device._name_and_number(), element_type, shape, address)

    def bind_ortvalue_input(self, name: str, value: OrtValue, /) -> None:
        self._binding.bind_ortvalue_input(name, value)

    def bind_ortvalue_output(self, name: str, value: OrtValue, /) -> None:
        self._binding.bind_ortvalue_output(name, value)

    def get_outputs(self) -> list[OrtValue]:
        return self._binding.get_outputs()

    def copy_outputs_to_cpu(self) -> list[Any]:
        return self._binding.copy_outputs_to_cpu()

    def clear_binding_inputs(self) -> None:
        self._binding.clear_binding_inputs()

    def clear_binding_outputs(self) -> None:
        self._binding.clear_binding_outputs()

    def synchronize_inputs(self) -> None:
        self._binding.synchronize_inputs()

    def synchronize_outputs(self) -> None:
        self._binding.synchronize_outputs()
