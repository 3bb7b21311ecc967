"""Loading and running a model."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike, NDArray

from pellucid._models import Model, load_engine
from pellucid._options import SessionOptions
from pellucid._providers import Provider, get_available_providers, warn_of_unavailable


@dataclass(frozen=True, slots=True)
class NodeArg:
    """An input or output of a model.

    `type` reads like "tensor(float)". A dimension is a size, a name, or None where it has neither.
    The shape is [] for a scalar and also where the rank is unknown.
    """

    name: str
    type: str
    shape: list[int | str | None]


class InferenceSession:
    """A loaded and optimized model. Several threads may run one session at once."""

    def __init__(
        self,
        path_or_bytes: Model,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        disabled_optimizers: Iterable[str] | None = None,
        **kwargs: object,
    ) -> None:
        """Loads a model. `provider_options` and further keywords have no effect.

        `disabled_optimizers` names passes to leave out; a name that is no pass here is ignored.
        """
        warn_of_unavailable(providers or ())
        options = (sess_options or SessionOptions())._to_native(disabled_optimizers or ())
        self._engine = load_engine(path_or_bytes, options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: object = None,
    ) -> list[NDArray[Any]]:
        """Computes the named values, or all outputs, into arrays that belong to the caller.

        A name may be that of any value of the graph, also one that the optimizer removed.
        Contiguous arrays are read in place and without the GIL, so leave them unchanged meanwhile.
        Lists take the input's element type; arrays must have it.
        """
        return self._engine.run(output_names, input_feed)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that every run needs."""
        return [NodeArg(*value) for value in self._engine.inputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default in the model."""
        return [NodeArg(*value) for value in self._engine.optional_inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, with what can be inferred of their shapes."""
        return [NodeArg(*value) for value in self._engine.outputs()]

    def get_providers(self) -> list[str]:
        """The providers that this session runs on."""
        return get_available_providers()

    def start_profiling(self) -> None:
        """Records the runs from now on, until end_profiling(). Does nothing while it is on."""
        self._engine.start_profiling()

    def end_profiling(self) -> str:
        """Stops profiling, writes the trace and returns its path; "" when profiling is off."""
        return os.fsdecode(self._engine.end_profiling())
