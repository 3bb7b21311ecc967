"""The events of a trace, as flat dicts."""

import json
import os
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

from pellucid._analysis import native_tools

Event: TypeAlias = dict[str, Any]

_NODE_EVENTS = ("kernel_time", "fence_before", "fence_after")
_LOADING = ("model_loading_", "session_initialization")


def event_name_of(name: str) -> str:
    """The kind of a node's event, or the whole name of any other."""
    return next((kind for kind in _NODE_EVENTS if name.endswith(f"_{kind}")), name)


def read_events(filename: str | os.PathLike[str]) -> list[Event]:
    """Each argument becomes `args_<key>`, and a node's name `op_name`."""
    # Python's own error for a file that cannot be read is the one that callers expect.
    os.stat(filename)  # noqa: PTH116
    text, skipped, cut_short = native_tools.trace_events(os.fsencode(filename))
    events: list[Event] = [e for e in json.loads(text.decode(errors="replace")) if "name" in e]
    if not events:
        raise ValueError(f"{filename} holds no events; a trace is written by end_profiling()")
    if cut_short:
        warnings.warn(f"{filename} is cut short", stacklevel=3)
    if skipped:
        warnings.warn(f"{filename}: skipped damaged text in {skipped} place(s)", stacklevel=3)
    for event in events:
        if isinstance(event.get("args"), dict):
            event.update({f"args_{key}": value for key, value in event.pop("args").items()})
        name = str(event["name"])
        if (kind := event_name_of(name)) != name:
            event["op_name"] = name.removesuffix(f"_{kind}")
    return events


def by_operator(event: Event) -> list[Event]:
    """A step as the model's operators. Where several share it, their times are `estimated`."""
    whole = {key: value for key, value in event.items() if key != "args_parts"}
    try:
        parts, start = [], event["ts"]
        for part in event["args_parts"]:
            duration = event["dur"] * part["share"]
            names = {"name": f"{part['name']}_kernel_time", "op_name": part["name"]}
            arguments = {f"args_{key}": part[key] for key in ("op_name", "domain", "node_index")}
            times = {"ts": start, "dur": duration, "estimated": part["share"] < 1}
            parts.append(whole | names | arguments | times)
            start += duration
    except (KeyError, TypeError):
        return [whole]
    return parts or [whole]


def iterations_of(events: Sequence[Event]) -> list[int]:
    """For each event the number of its run, from 0, or -1 for loading.

    A run ends with its `model_run` event, whatever subgraphs it has. Runs on several threads
    overlap, so an event belongs to the next run to end on its own thread, if there is one.
    """
    following = sum(event["name"] == "model_run" for event in events)
    following_on: dict[tuple[object, object], int] = {}
    numbers = []
    for event in reversed(events):
        thread = event.get("pid"), event.get("tid")
        if event["name"] == "model_run":
            following -= 1
            following_on[thread] = following
        is_loading = event.get("cat") == "Session" and str(event["name"]).startswith(_LOADING)
        numbers.append(-1 if is_loading else following_on.get(thread, following))
    return numbers[::-1]
