"""The settings of the process, of a session and of a run."""

import copy
import enum
import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsIndex

from pellucid import _native, errors
from pellucid._given_weights import Buffer, GivenWeights
from pellucid._models import Model, load_engine
from pellucid._providers import Cuda
from pellucid._values import OrtValue

NCHWC_BLOCK = "pellucid.nchwc_block"


def set_seed(seed: int, /) -> None:
    """Makes the sessions that are made from now on draw the same random numbers each time.

    A node's own `seed` comes first.
    """
    _native.set_seed(operator.index(seed))


class _Choice(enum.IntEnum):
    """Prints as its name, and is true even as 0, so that `level or default` keeps the level."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, format_spec: str) -> str:
        return format(str(self), format_spec)

    def __bool__(self) -> bool:
        return True


class GraphOptimizationLevel(_Choice):
    """How far a model is rewritten. The last two levels are the same here."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(_Choice):
    """Accepted for compatibility: steps run in sequence, each on all of the session's threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(_Choice):
    """Accepted for compatibility: the planner orders the steps."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_NATIVE_LEVELS = {
    GraphOptimizationLevel.ORT_DISABLE_ALL: _native.OptimizationLevel.NONE,
    GraphOptimizationLevel.ORT_ENABLE_BASIC: _native.OptimizationLevel.BASIC,
    GraphOptimizationLevel.ORT_ENABLE_EXTENDED: _native.OptimizationLevel.EXTENDED,
    GraphOptimizationLevel.ORT_ENABLE_LAYOUT: _native.OptimizationLevel.ALL,
    GraphOptimizationLevel.ORT_ENABLE_ALL: _native.OptimizationLevel.ALL,
}


def _names(names: Iterable[str], setting: str) -> list[str]:
    listed = list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise TypeError(f"{setting} is a list of str, not {names!r}")
    return listed


def _put_entry(entries: dict[str, str], key: str, value: str) -> None:
    if not isinstance(key, str) or not isinstance(value, str):
        raise TypeError(f"the key and the value of an entry are str, not {key!r} and {value!r}")
    entries[key] = value


def _get_entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no entry {key!r}")
    return entries[key]


# With slots, a misspelt setting is an error instead of being ignored.
@dataclass(slots=True, kw_only=True, eq=False)
class SessionOptions:
    """Settings with onnxruntime's names and defaults, read once when a session is made."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str | os.PathLike[str] = ""
    enable_cpu_mem_arena: bool = True
    # Pellucid's own. An unknown name is an error.
    disabled_passes: Iterable[str] = ()

    # These have no effect. Results are always deterministic.
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    use_per_session_threads: bool = True
    use_deterministic_compute: bool = False
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dimensions_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _dimensions_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _weights: GivenWeights = field(default_factory=GivenWeights, init=False, repr=False)
    _libraries: list[bytes] = field(default_factory=list, init=False, repr=False)

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A setting that is newer than the pickle has its default."""
        SessionOptions.__init__(self)
        for name, value in state[1].items():
            setattr(self, name, value)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Accepts any key. The manual lists the few that have an effect."""
        _put_entry(self._entries, key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _get_entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Fixes the inputs' dimensions of this name, such as "batch"."""
        self._dimensions_by_name[name] = operator.index(size)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """Fixes the inputs' dimensions of this denotation, such as "DATA_BATCH"."""
        self._dimensions_by_denotation[denotation] = operator.index(size)

    def add_initializer(self, name: str, value: OrtValue, /) -> None:
        """Replaces the model's initializer of this name, if it has one. Sessions take a copy."""
        self._weights.add_initializer(name, value, is_required=False)

    def add_external_initializers(
        self, names: Sequence[str], values: Sequence[OrtValue], /
    ) -> None:
        """Gives the elements of these initializers, whose data files then need not exist."""
        for name, value in zip(_names(names, "names"), values, strict=True):
            self._weights.add_initializer(name, value, is_required=True)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Buffer], lengths: Sequence[int], /
    ) -> None:
        """Gives the contents of the data files that the model knows by these names."""
        for name, buffer, length in zip(_names(names, "names"), buffers, lengths, strict=True):
            self._weights.add_file(name, buffer, length)

    def register_custom_ops_library(self, path: str | os.PathLike[str], /) -> None:
        """Loads a library of operators that was built for onnxruntime."""
        # A bare name is for the loader to search.
        name = os.fsencode(Path(path).absolute() if os.sep in os.fspath(path) else path)
        _native.check_custom_ops_library(name)
        if name not in self._libraries:
            self._libraries.append(name)

    def _settled(self, disabled_optimizers: Iterable[str] = ()) -> "SessionOptions":
        """A copy that later changes do not reach, with all the passes to leave out in a list."""
        # Code written for onnxruntime names that engine's passes, so here any name is welcome.
        named = _names(disabled_optimizers, "disabled_optimizers")
        ours = set(named) & set(_native.pass_names())
        settled = copy.copy(self)
        settled.disabled_passes = [*_names(self.disabled_passes, "disabled_passes"), *sorted(ours)]
        return copy.deepcopy(settled)

    def _load(self, model: Model, cuda: Cuda | None) -> _native.Engine:
        """For a program's session, which the environment may steer too."""
        options = self._native_fields(cuda)
        options.apply_environment(
            os.fsencode(model) if isinstance(model, str | os.PathLike) else b""
        )
        self._apply_entries(options)
        additions = _native.Additions.of(
            self._weights.native_initializers(),
            self._weights.files,
            self._libraries,
            self._entries if self._libraries else {},
            self.intra_op_num_threads,
        )
        return load_engine(model, options, additions)

    def _to_native(self, cuda: Cuda | None = None) -> _native.Options:
        """For the tools, which read the model by themselves."""
        if self._libraries or self._weights.initializers or self._weights.files:
            raise errors.Unsupported(
                "only an InferenceSession takes custom operators and initializers"
            )
        options = self._native_fields(cuda)
        self._apply_entries(options)
        return options

    def _apply_entries(self, options: _native.Options) -> None:
        options.apply_entries({key: os.fsencode(value) for key, value in self._entries.items()})

    def _native_fields(self, cuda: Cuda | None) -> _native.Options:
        if not isinstance(self.intra_op_num_threads, SupportsIndex):
            raise TypeError(f"intra_op_num_threads is an int, not {self.intra_op_num_threads!r}")
        return _native.Options(
            optimization=_NATIVE_LEVELS[GraphOptimizationLevel(self.graph_optimization_level)],
            disabled_passes=_names(self.disabled_passes, "disabled_passes"),
            optimized_model_path=os.fsencode(self.optimized_model_filepath),
            threads=self.intra_op_num_threads,
            enable_profiling=bool(self.enable_profiling),
            profile_file_prefix=os.fsencode(self.profile_file_prefix),
            dimensions_by_name=self._dimensions_by_name,
            dimensions_by_denotation=self._dimensions_by_denotation,
            device=f"cuda:{cuda.device_id}" if cuda else "cpu",
            use_tf32=cuda is not None and cuda.use_tf32,
            use_cuda_graphs=cuda is None or cuda.enable_cuda_graph,
            keep_arena=bool(self.enable_cpu_mem_arena),
        )


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Settings for the runs that it is given to. `terminate` and one entry have an effect."""

    # A run always computes only what the outputs asked for need.
    only_execute_path_to_fetches: bool = False
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _stop: _native.StopFlag = field(default_factory=_native.StopFlag, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is set, runs raise `Fail` before their next step. Any thread may set it."""
        return self._stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        _put_entry(self._entries, key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _get_entry(self._entries, key)
