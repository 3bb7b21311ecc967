"""Loading and running a model."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

from numpy.typing import ArrayLike, NDArray

from pellucid import _native
from pellucid._background import call_in_background
from pellucid._given_weights import GivenWeights
from pellucid._io_binding import IOBinding
from pellucid._low_level import InnerSessionAttribute
from pellucid._models import Model
from pellucid._options import RunOptions, SessionOptions
from pellucid._providers import CPU, CUDA, CudaAfterStream, Provider, choose
from pellucid._values import OrtValue

_UserData = TypeVar("_UserData")


class _SupportsDLPack(Protocol):
    def __dlpack__(self) -> object: ...


Feeds: TypeAlias = Mapping[str, ArrayLike | OrtValue | _SupportsDLPack]


@dataclass(frozen=True, slots=True)
class NodeArg:
    """An input or output of a model.

    `type` reads like "tensor(float)". A dimension is a size, a name, or None where it has neither.
    The shape is [] for a scalar and also where the rank is unknown.
    """

    name: str
    type: str
    shape: list[int | str | None] = field(hash=False)


@dataclass(frozen=True, slots=True)
class ModelMetadata:
    """What a model says of itself. `version` is 2**63 - 1 where it has none."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str] = field(hash=False)


def _stop_flag(run_options: RunOptions | None) -> _native.StopFlag | None:
    if not isinstance(run_options, RunOptions | None):
        raise TypeError(f"run_options is a pellucid.RunOptions, not {type(run_options)}")
    return None if run_options is None else run_options._stop


class InferenceSession:
    """A loaded and optimized model.

    Several threads may run one session at once. It can be pickled, and on the CPU it works in a
    forked child.
    """

    # None for a model that was given in memory. optimum reads it.
    _model_path: str | None = None
    _sess = InnerSessionAttribute()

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
        """Loads a model for the first of `providers` that is available, or else for the CPU.

        `disabled_optimizers` names passes to leave out; a name that is no pass here is ignored.
        Further keywords have no effect.
        """
        self._cuda = choose(providers, provider_options)
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options is a pellucid.SessionOptions, not {type(sess_options)}")
        self._options = (sess_options or SessionOptions())._settled(disabled_optimizers or ())
        self._engine = self._options._load(path_or_bytes, self._cuda)
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)

    def __getstate__(self) -> dict[str, Any]:
        """Holds the model itself, since its files may be gone or out of the receiver's reach."""
        options = self.get_session_options()
        options.optimized_model_filepath = ""
        options._weights = GivenWeights()
        return vars(self) | {"_options": options, "_engine": self._engine.serialize_source()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._cuda:
            self._cuda = choose([(CUDA, self._cuda.options())])
        self._engine = self._options._load(state["_engine"], self._cuda)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Computes the named values, or all outputs, into arrays that belong to the caller.

        A name may be that of any value of the graph, also one that the optimizer removed.
        Contiguous arrays are read in place and without the GIL, so leave them unchanged meanwhile.
        Lists take the input's element type; arrays must have it.
        """
        if isinstance(self._cuda, CudaAfterStream):
            _native.wait_for_device(self._cuda.device_id)
        if run_options is None:
            return self._engine.run(output_names, input_feed)
        results = self._engine.run(output_names, input_feed, _stop_flag(run_options))
        self._end_run(run_options)
        return results

    # The other ways to run do not go through a subclass's run(), which may call them.
    _run = run

    def _end_run(self, run_options: RunOptions | None) -> None:
        if run_options is not None and run_options._entries:
            self._engine.apply_run_entries(run_options._entries)

    def _wait_for_callers_stream(self) -> None:
        if isinstance(self._cuda, CudaAfterStream):
            _native.wait_for_device(self._cuda.device_id)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """The same as run(), with results that are `OrtValue`s on the session's device."""
        self._wait_for_callers_stream()
        location = self._cuda.device_id if self._cuda else None
        stop = _stop_flag(run_options)
        results = self._engine.run_to(output_names, input_dict_ort_values, stop, location)
        self._end_run(run_options)
        return [OrtValue._of(result) for result in results]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Feeds,
        callback: Callable[[list[NDArray[Any]], _UserData, str], object],
        user_data: _UserData,
        run_options: RunOptions | None = None,
    ) -> None:
        """Queues a run, whose thread then calls `callback(outputs, user_data, error or "")`.

        Runs start in order, as many at once as there are cores for their threads. A callback holds
        up the next one, so it must not wait for it.
        """
        names, feeds = copy.copy(output_names), dict(input_feed)

        def work() -> None:
            try:
                outputs = self._run(names, feeds, run_options)
            except Exception as error:
                callback([], user_data, str(error))
            else:
                callback(outputs, user_data, "")

        call_in_background(self._engine, work)

    def io_binding(self) -> IOBinding:
        """An empty binding for run_with_iobinding()."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Computes the bound outputs from the bound inputs."""
        self._wait_for_callers_stream()
        iobinding._run(self._engine, _stop_flag(run_options))
        self._end_run(run_options)

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that every run needs."""
        return [NodeArg(*value) for value in self._engine.inputs()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default in the model."""
        return [NodeArg(*value) for value in self._engine.optional_inputs()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, with what can be inferred of their shapes."""
        return [NodeArg(*value) for value in self._engine.outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._engine.metadata())

    def get_session_options(self) -> SessionOptions:
        """A copy of the options that the session was made with."""
        return copy.deepcopy(self._options)

    def get_providers(self) -> list[str]:
        """The providers that this session runs on."""
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return ({CUDA: self._cuda.options()} if self._cuda else {}) | {CPU: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        """Loads the model again, unless the choice comes to what the session has."""
        cuda = choose(providers, provider_options)
        if cuda != self._cuda:
            state = InferenceSession.__getstate__(self)
            self._engine = state["_options"]._load(state["_engine"], cuda)
            self._cuda = cuda

    def disable_fallback(self) -> None:
        """Has no effect: a failed run is never repeated on another provider."""

    def enable_fallback(self) -> None:
        """Has no effect: a failed run is never repeated on another provider."""

    def get_profiling_start_time_ns(self) -> int:
        """The `time.time_ns()` from which the trace counts; 0 when profiling is off."""
        return self._engine.profiling_start_time()

    def start_profiling(self) -> None:
        """Records the runs from now on, until end_profiling(). Does nothing while it is on."""
        self._engine.start_profiling()

    def end_profiling(self) -> str:
        """Stops profiling, writes the trace and returns its path; "" when profiling is off."""
        return os.fsdecode(self._engine.end_profiling())
