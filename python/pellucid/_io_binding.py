"""Inputs and outputs that stay attached from one run to the next."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from pellucid import _native, errors
from pellucid._values import ElementType, OrtValue, type_number

if TYPE_CHECKING:
    from pellucid._session import InferenceSession

_RUN_ERRORS = (errors.Fail, errors.InvalidArgument, errors.RuntimeException)


def _value_at(
    address: int, element_type: ElementType, shape: Sequence[int], location: int | None
) -> OrtValue:
    return OrtValue._of(_native.Value.borrow(type_number(element_type), shape, address, location))


class IOBinding:
    """The tensors of `InferenceSession.run_with_iobinding`. A mistake is a `RuntimeError`."""

    def __init__(self, session: "InferenceSession") -> None:
        self._binding = _native.IoBinding(session._engine)
        # Arrays of strings cannot be shared, so they are converted around each run.
        self._string_inputs: dict[str, OrtValue] = {}
        # In the order of binding. None for an output that each run allocates.
        self._targets: dict[str, OrtValue | None] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Later runs see changes to a contiguous array; any other is copied now."""
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._binding.bind_input(name, ortvalue._value)
        self._string_inputs.pop(name, None)
        if ortvalue._strings is not None:
            self._string_inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds row-major memory, which the caller keeps alive."""
        location = _native.find_location(device_type, device_id)
        self.bind_ortvalue_input(name, _value_at(buffer_ptr, element_type, shape, location))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Has each run write the output into `ortvalue`, whose type and shape it must have."""
        self._binding.bind_target(name, ortvalue._value)
        self._targets[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: in new memory each run, or at `buffer_ptr`."""
        location = _native.find_location(device_type, device_id)
        if buffer_ptr is None:
            self._binding.bind_output(name, location)
            self._targets[name] = None
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self.bind_ortvalue_output(name, _value_at(buffer_ptr, element_type, shape, location))

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        pairs = zip(self._targets.values(), self._binding.outputs(), strict=True)
        return [OrtValue._of(value) if target is None else target for target, value in pairs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.copy_to_python() for value in self._binding.outputs()]

    def clear_binding_inputs(self) -> None:
        self._binding.clear_inputs()
        self._string_inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._binding.clear_outputs()
        self._targets.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the bound values' GPUs, such as another library's on them."""
        self._binding.synchronize()

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for: a run returns when its outputs are whole."""

    def _run(self, engine: _native.Engine, stop: _native.StopFlag | None) -> None:
        for name, value in self._string_inputs.items():
            self._binding.bind_input(name, value._native_value)
        try:
            self._binding.run(engine, stop)
        except _RUN_ERRORS as error:
            raise RuntimeError(str(error)) from error
        for target in self._targets.values():
            if target is not None and target._strings is not None:
                target._store_strings()
