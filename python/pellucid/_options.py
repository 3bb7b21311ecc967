"""The settings of the process, of a session and of a run."""

import copy
import enum
import operator
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import SupportsIndex

from pellucid import _native, errors
from pellucid._providers import Cuda

_EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_FLUSH_SUBNORMALS = "session.set_denormal_as_zero"
_DISABLED_OPTIMIZERS = "optimization.disable_specified_optimizers"
_SAVED_FORMAT = "session.save_model_format"
_PRECISION = "pellucid.precision"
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

_PRECISIONS = {"full": _native.Precision.FULL, "fast": _native.Precision.FAST}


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
    # Pellucid's own. An unknown name is an error.
    disabled_passes: Iterable[str] = ()

    # These have no effect. Results are always deterministic.
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    use_per_session_threads: bool = True
    use_deterministic_compute: bool = False
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dimensions_by_name: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _dimensions_by_denotation: dict[str, int] = field(default_factory=dict, init=False, repr=False)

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

    def register_custom_ops_library(self, path: str, /) -> None:
        """Always raises: the library might also replace operators that Pellucid has."""
        raise errors.Unsupported(f"{path} is not loaded, since Pellucid runs no custom operators")

    def _settled(self, disabled_optimizers: Iterable[str] = ()) -> "SessionOptions":
        """A copy that later changes do not reach, with all the passes to leave out in a list."""
        # Code written for onnxruntime names that engine's passes, so here any name is welcome.
        named = _names(disabled_optimizers, "disabled_optimizers")
        named += re.split("[,;]", self._entries.get(_DISABLED_OPTIMIZERS, ""))
        ours = set(named) & set(_native.pass_names())
        settled = copy.copy(self)
        settled.disabled_passes = [*_names(self.disabled_passes, "disabled_passes"), *sorted(ours)]
        return copy.deepcopy(settled)

    def _to_native(self, cuda: Cuda | None = None) -> _native.Options:
        if not isinstance(self.intra_op_num_threads, SupportsIndex):
            raise TypeError(f"intra_op_num_threads is an int, not {self.intra_op_num_threads!r}")
        flush = self._entries.get(_FLUSH_SUBNORMALS, "0")
        if flush not in ("0", "1"):
            raise ValueError(f'{_FLUSH_SUBNORMALS} is "0" or "1", not {flush!r}')
        block = self._entries.get(NCHWC_BLOCK)
        if block not in (None, "8", "16"):
            raise ValueError(f'{NCHWC_BLOCK} is "8" or "16", not {block!r}')
        precision = self._entries.get(_PRECISION, "full")
        if precision not in _PRECISIONS:
            raise ValueError(f'{_PRECISION} is "full" or "fast", not {precision!r}')
        if self.optimized_model_filepath and self._entries.get(_SAVED_FORMAT) == "ORT":
            raise errors.Unsupported(f'{_SAVED_FORMAT} is "ORT", but Pellucid saves only ONNX')
        return _native.Options(
            optimization=_NATIVE_LEVELS[GraphOptimizationLevel(self.graph_optimization_level)],
            disabled_passes=_names(self.disabled_passes, "disabled_passes"),
            optimized_model_path=os.fsencode(self.optimized_model_filepath),
            threads=self.intra_op_num_threads,
            enable_profiling=bool(self.enable_profiling),
            profile_file_prefix=os.fsencode(self.profile_file_prefix),
            external_data_folder=os.fsencode(self._entries.get(_EXTERNAL_DATA_FOLDER, "")),
            flush_subnormals=flush == "1",
            dimensions_by_name=self._dimensions_by_name,
            dimensions_by_denotation=self._dimensions_by_denotation,
            nchwc_block=int(block or 0),
            device=f"cuda:{cuda.device_id}" if cuda else "cpu",
            use_tf32=cuda is not None and cuda.use_tf32,
            use_cuda_graphs=cuda is None or cuda.enable_cuda_graph,
            precision=_PRECISIONS[precision],
        )


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Settings for the runs that it is given to. Only `terminate` has an effect."""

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
