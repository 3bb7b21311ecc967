"""Optimizing a model without running it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pellucid import _native
from pellucid._models import Model, hand_over
from pellucid._options import NCHWC_BLOCK, GraphOptimizationLevel, SessionOptions


class NearMiss(NamedTuple):
    """A rewrite that was nearly made."""

    node: str
    op_type: str
    reason: str


@dataclass(frozen=True, slots=True)
class PassReport:
    """What one pass did. `node_changes` says by operator how many more nodes there are after it."""

    name: str
    rewrites: int
    node_changes: dict[str, int]
    near_misses: list[NearMiss]


@dataclass(frozen=True, slots=True)
class OptimizationReport:
    """What optimizing did. `data_path` is the file with the weights of a model above 2 GiB."""

    nodes_before: int
    nodes_after: int
    passes: list[PassReport]
    data_path: str | None


def optimize_model(
    model: Model,
    output_path: str | os.PathLike[str] | None = None,
    *,
    level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL,
    disabled_passes: Iterable[str] = (),
    nchwc_block: int | None = None,
) -> OptimizationReport:
    """Optimizes a model, also one that Pellucid cannot run, and saves it if given a path.

    `nchwc_block`, 8 or 16, is for a file saved by onnxruntime that does not reveal its block size.
    """
    if output_path is not None and not os.fspath(output_path):
        raise ValueError("output_path is empty")
    options = SessionOptions(
        graph_optimization_level=level,
        disabled_passes=disabled_passes,
        optimized_model_filepath=output_path or "",
    )
    if nchwc_block is not None:
        options.add_session_config_entry(NCHWC_BLOCK, str(nchwc_block))
    before, after, passes, data_path = hand_over(
        model, options._to_native(), _native.optimize_file, _native.optimize_bytes
    )
    reports = [
        PassReport(name, rewrites, changes, [NearMiss(*miss) for miss in misses])
        for name, rewrites, changes, misses in passes
    ]
    return OptimizationReport(before, after, reports, os.fsdecode(data_path) or None)
