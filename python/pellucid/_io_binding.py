"""Inputs and outputs that stay attached from one run to the next."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from pellucid import _native, errors
from pellucid._options import RunOptions
from pellucid._values import ElementType, OrtValue, gpu_named, gpu_of, unwrap, value_at

if TYPE_CHECKING:
    from pellucid._session import InferenceSession

_RUN_ERRORS = (ValueError, errors.Fail, errors.InvalidArgument, errors.RuntimeException)


class IOBinding:
    """The tensors of `InferenceSession.run_with_iobinding`. A mistake is a `RuntimeError`."""

    def __init__(self, session: "InferenceSession") -> None:
        inputs = session.get_inputs() + session.get_overridable_initializers()
        self._input_names = [each.name for each in inputs]
        self._inputs: dict[str, OrtValue] = {}
        # The GPU of each output, or None for the host.
        self._places: dict[str, int | None] = {}
        # Every run allocates the outputs that have no target.
        self._targets: dict[str, OrtValue] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Later runs see changes to a contiguous array; any other is copied now."""
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"there is no input {name!r}; the model has {self._input_names}")
        self._inputs[name] = ortvalue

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
        gpu = gpu_named(device_type, device_id)
        self.bind_ortvalue_input(name, value_at(buffer_ptr, element_type, shape, gpu))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Has each run write the output into `ortvalue`, whose type and shape it must have."""
        gpu = gpu_of(ortvalue)
        if gpu is None and not ortvalue.numpy().flags.writeable:
            raise RuntimeError(f"output {name!r} cannot be bound to a read-only array")
        self._places[name] = gpu
        self._targets[name] = self._results[name] = ortvalue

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
        gpu = gpu_named(device_type, device_id)
        if buffer_ptr is None:
            self._places[name] = gpu
            self._targets.pop(name, None)
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self.bind_ortvalue_output(name, value_at(buffer_ptr, element_type, shape, gpu))

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        if missing := [name for name in self._places if name not in self._results]:
            raise RuntimeError(f"no run has computed {missing} yet")
        return [self._results[name] for name in self._places]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            value.numpy().copy() if value.is_tensor() else copy.deepcopy(unwrap(value))
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._places.clear()
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the bound values' GPUs, such as another library's on them."""
        for gpu in {*map(gpu_of, self._inputs.values()), *self._places.values()}:
            if gpu is not None:
                _native.wait_for_device(gpu)

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for: a run returns when its outputs are whole."""

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if not self._places:
            raise RuntimeError("no output is bound")
        names, places = list(self._places), list(self._places.values())
        try:
            values = session._run_to(names, self._inputs, run_options, places)
        except _RUN_ERRORS as error:
            raise RuntimeError(str(error)) from error
        results = dict(zip(names, values, strict=True))
        # All are checked first, so that a failed run writes nothing.
        for name, target in self._targets.items():
            result = results[name]
            if not result.is_tensor():
                raise RuntimeError(f"output {name!r} is not a tensor, but is bound to one")
            if (result._dtype(), result.shape()) != (target._dtype(), target.shape()):
                raise RuntimeError(
                    f"output {name!r} is {result._dtype()} {result.shape()}, but is bound to "
                    f"{target._dtype()} {target.shape()}"
                )
        for name, target in self._targets.items():
            target._overwrite(results[name])
        self._results = results | self._targets
