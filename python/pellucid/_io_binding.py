"""Inputs and outputs that stay attached from one run to the next."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pellucid import errors
from pellucid._options import RunOptions
from pellucid._values import ElementType, OrtValue, require_cpu, unwrap, value_at, wrap

if TYPE_CHECKING:
    from pellucid._session import InferenceSession

_RUN_ERRORS = (ValueError, errors.Fail, errors.InvalidArgument, errors.RuntimeException)


class IOBinding:
    """The tensors of `InferenceSession.run_with_iobinding`. A mistake is a `RuntimeError`."""

    def __init__(self, session: "InferenceSession") -> None:
        inputs = session.get_inputs() + session.get_overridable_initializers()
        self._input_names = [each.name for each in inputs]
        self._inputs: dict[str, Any] = {}
        # Where each output goes; None has every run allocate it.
        self._targets: dict[str, NDArray[Any] | None] = {}
        self._results: dict[str, NDArray[Any]] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Later runs see changes to a contiguous array; any other is copied now."""
        self.bind_ortvalue_input(name, OrtValue(arr_on_cpu))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        if name not in self._input_names:
            raise RuntimeError(f"there is no input {name!r}; the model has {self._input_names}")
        self._inputs[name] = ortvalue.numpy() if ortvalue.is_tensor() else unwrap(ortvalue)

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
        require_cpu(device_type)
        self.bind_ortvalue_input(name, value_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Has each run write the output into `ortvalue`, whose type and shape it must have."""
        target = ortvalue.numpy()
        if not target.flags.writeable:
            raise RuntimeError(f"output {name!r} cannot be bound to a read-only array")
        self._targets[name] = self._results[name] = target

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
        require_cpu(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self.bind_ortvalue_output(name, value_at(buffer_ptr, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        if missing := [name for name in self._targets if name not in self._results]:
            raise RuntimeError(f"no run has computed {missing} yet")
        return [wrap(self._results[name]) for name in self._targets]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            value.numpy().copy() if value.is_tensor() else copy.deepcopy(unwrap(value))
            for value in self.get_outputs()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has nothing to wait for on the CPU."""

    def synchronize_outputs(self) -> None:
        """Has nothing to wait for on the CPU."""

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if not self._targets:
            raise RuntimeError("no output is bound")
        try:
            arrays = session._run(list(self._targets), self._inputs, run_options)
        except _RUN_ERRORS as error:
            raise RuntimeError(str(error)) from error
        results = dict(zip(self._targets, arrays, strict=True))
        targets = {name: each for name, each in self._targets.items() if each is not None}
        # All are checked first, so that a failed run writes nothing.
        for name, target in targets.items():
            result = results[name]
            if not isinstance(result, np.ndarray):
                raise RuntimeError(f"output {name!r} is not a tensor, but is bound to one")
            if (result.dtype, result.shape) != (target.dtype, target.shape):
                raise RuntimeError(
                    f"output {name!r} is {result.dtype} {list(result.shape)}, but is bound to "
                    f"{target.dtype} {list(target.shape)}"
                )
        for name, target in targets.items():
            np.copyto(target, results[name])
        self._results = results | targets
