"""Traces as DataFrames."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pellucid._extras import from_extra
from pellucid._models import Model
from pellucid._options import GraphOptimizationLevel, SessionOptions
from pellucid._providers import Provider
from pellucid._session import InferenceSession
from pellucid.tools._events import Event, by_operator, event_name_of, iterations_of, read_events

if TYPE_CHECKING:
    from pandas import DataFrame, Series

SHAPE_COLUMNS = ["args_output_type_shape", "args_input_type_shape"]
_NODE_COLUMNS = ["args_node_index", "args_op_name", "args_provider"]
TYPE_CODES = {
    "float": "F",
    "double": "D",
    "float16": "H",
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


def tensors_of(shapes: object) -> list[tuple[str, str]]:
    """The type and the sizes, like "1x3", of each tensor in an event's list."""
    tensors = []
    for tensor in shapes if isinstance(shapes, list | tuple) else ():
        if not isinstance(tensor, dict) or len(tensor) != 1:
            raise ValueError(f"a tensor is described like {{'float': [1, 3]}}, not {tensor!r}")
        ((type_name, sizes),) = tensor.items()
        tensors.append((type_name, "x".join(map(str, sizes))))
    return tensors


def _process_shape(shape_df: object) -> str:
    """Turns `[{"float": [1, 3]}, {"int64": []}]` into "F[1x3]+I64", and a gap into ""."""
    if isinstance(shape_df, str):
        return shape_df
    return "+".join(
        TYPE_CODES.get(type_name, type_name) + (f"[{sizes}]" if sizes else "")
        for type_name, sizes in tensors_of(shape_df)
    )


def operator_names(frame: DataFrame) -> Series[str]:
    """`args_op_name`, as "Op[domain]" where operators of several domains share a name."""
    names = frame["args_op_name"].fillna("").astype(str)
    if "args_domain" not in frame:
        return names
    domains = frame["args_domain"].fillna("").astype(str)
    is_shared = domains.groupby(names).transform("nunique") > 1
    return names.mask(is_shared & (domains != ""), names + "[" + domains + "]")


def kernel_rows(frame: DataFrame) -> DataFrame:
    """A row for each call of a node, with the operators of different domains kept apart."""
    rows = frame[(frame["cat"] == "Node") & (frame["event_name"] == "kernel_time")]
    return rows.assign(args_op_name=operator_names(rows))


def _frame_of(events: list[Event]) -> DataFrame:
    with from_extra("tools"):
        from pandas import DataFrame
    events = [part for event in events for part in by_operator(event)]
    frame = DataFrame(events)
    if "estimated" in frame:
        frame["estimated"] = frame["estimated"].eq(True)
    # Releases of onnxruntime before 1.14 have another name for it.
    if "args_node_index" not in frame and "args_graph_index" in frame:
        frame["args_node_index"] = frame["args_graph_index"]
    for column in ("cat", "dur", *_NODE_COLUMNS, *SHAPE_COLUMNS):
        if column not in frame:
            frame[column] = float("nan")
    frame["event_name"] = [event_name_of(str(event["name"])) for event in events]
    frame["iteration"] = iterations_of(events)
    return frame


def _mark_first_run(frame: DataFrame) -> None:
    frame["it==0"] = (frame["iteration"] <= 0).astype(int)


def _aggregated(frame: DataFrame, sums_operators: bool, by_shape: bool = False) -> DataFrame:
    keys = ["it==0"] if "it==0" in frame else []
    keys += ["cat", *_NODE_COLUMNS, "event_name"]
    if sums_operators:
        keys.remove("args_node_index")
    if by_shape:
        keys.append("args_input_type_shape")
    frame = frame.assign(args_op_name=operator_names(frame))
    columns = [frame[key].astype(object).fillna("").infer_objects() for key in keys]
    return frame[["dur"]].groupby(columns).sum()


def js_profile_to_dataframe(
    filename: str | os.PathLike[str],
    as_df: bool = True,
    first_it_out: bool = False,
    agg: bool = False,
    agg_op_name: bool = False,
    with_shape: bool = False,
) -> Any:
    """A row for each event of a trace, or with `agg` the sum of `dur` by node or operator.

    The result is a DataFrame, or without `as_df` a list of dicts.
    """
    events = read_events(filename)
    if not as_df:
        return events
    frame = _frame_of(events)
    if with_shape:
        for column in SHAPE_COLUMNS:
            frame[column] = [_process_shape(shapes) for shapes in frame[column]]
    else:
        frame = frame.drop(columns=SHAPE_COLUMNS)
    if first_it_out:
        _mark_first_run(frame)
    return _aggregated(frame, agg_op_name, with_shape) if agg else frame


def ort_profile(
    filename_or_bytes: Model,
    feeds: Mapping[str, Any],
    sess_options: SessionOptions | None = None,
    disable_optimization: bool = False,
    repeat: int = 10,
    as_df: bool = True,
    providers: Sequence[Provider] | None = None,
    first_it_out: bool = False,
    agg: bool = False,
    agg_op_name: bool = False,
    **kwargs: Any,
) -> Any:
    """Runs a model `repeat` times and returns its trace as a DataFrame, or a list of dicts."""
    options = copy.copy(sess_options) if sess_options else SessionOptions()
    if disable_optimization:
        options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = str(Path(folder, "trace"))
        session = InferenceSession(filename_or_bytes, options, providers, **kwargs)
        try:
            for _ in range(repeat):
                session.run(None, feeds)
        finally:
            trace = session.end_profiling()
        events = read_events(trace)
    if not as_df:
        return events
    frame = _frame_of(events)
    if agg and first_it_out:
        _mark_first_run(frame)
    return _aggregated(frame, agg_op_name) if agg else frame
