"""The settings of a session."""

import enum
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import SupportsIndex

from pellucid import _native

_EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_FLUSH_SUBNORMALS = "session.set_denormal_as_zero"


class GraphOptimizationLevel(enum.IntEnum):
    """How far a model is rewritten. The last two levels are the same here."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Accepted for compatibility: steps run in sequence, each on all of the session's threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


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


# With slots, a misspelt setting is an error instead of being ignored.
@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Settings with onnxruntime's names and defaults, read once when a session is made."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str | os.PathLike[str] = ""
    # Pellucid's own. An unknown name is an error.
    disabled_passes: Iterable[str] = ()

    # These have no effect.
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    inter_op_num_threads: int = 0
    use_deterministic_compute: bool = False
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Accepts any key. Those for external data and for subnormals have an effect."""
        self._entries[key] = value

    def _to_native(self, disabled_optimizers: Iterable[str] = ()) -> _native.Options:
        # Code written for onnxruntime names that engine's passes, so here any name is welcome.
        ours = set(_names(disabled_optimizers, "disabled_optimizers")) & set(_native.pass_names())
        if not isinstance(self.intra_op_num_threads, SupportsIndex):
            raise TypeError(f"intra_op_num_threads is an int, not {self.intra_op_num_threads!r}")
        flush = self._entries.get(_FLUSH_SUBNORMALS, "0")
        if flush not in ("0", "1"):
            raise ValueError(f'{_FLUSH_SUBNORMALS} is "0" or "1", not {flush!r}')
        return _native.Options(
            optimization=_NATIVE_LEVELS[GraphOptimizationLevel(self.graph_optimization_level)],
            disabled_passes=[*_names(self.disabled_passes, "disabled_passes"), *ours],
            optimized_model_path=os.fsencode(self.optimized_model_filepath),
            threads=self.intra_op_num_threads,
            enable_profiling=bool(self.enable_profiling),
            profile_file_prefix=os.fsencode(self.profile_file_prefix),
            external_data_folder=os.fsencode(self._entries.get(_EXTERNAL_DATA_FOLDER, "")),
            flush_subnormals=flush == "1",
        )
