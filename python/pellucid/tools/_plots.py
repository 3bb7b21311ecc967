"""Charts of a trace's DataFrame."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pellucid._extras import from_extra
from pellucid.tools._frames import _process_shape, kernel_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

_RUN_NAMES = {1: "first run", 0: "later runs"}
_USUAL, _NOTABLE = "tab:blue", "tab:orange"


def plot_ort_profile(
    df: DataFrame, ax0: Axes | None = None, ax1: Axes | None = None, title: str | None = None
) -> Axes:
    """Draws the total time of each operator on `ax0`, and its number of calls on `ax1`.

    Of an aggregated frame, which has no counts, it draws the time of each row's node or operator.
    """
    ax0 = ax0 or _current_axes()
    is_aggregated = "args_provider" not in df.columns
    calls = kernel_rows(df.reset_index() if is_aggregated else df)
    if calls.empty:
        raise ValueError("no node ran in this profile")
    by_node = is_aggregated and "args_node_index" in calls
    calls = calls.assign(label=_labels(calls, by_node), run=calls.get("it==0", 0))

    durations = calls.groupby(["label", "run"])["dur"]
    times = durations.sum().unstack(fill_value=0)
    if by_node:
        indices = calls["args_node_index"].replace("", -1).astype(int)
        order = indices.groupby(calls["label"]).min().sort_values(kind="stable").index
    else:
        order = times.sum(axis=1).sort_values(ascending=False, kind="stable").index

    has_legend = "it==0" in calls
    _draw_bars(ax0, times.loc[order], "total time (µs)", has_legend)
    if title is not None:
        ax0.set_title(title)
    if ax1 is not None and not is_aggregated:
        _draw_bars(ax1, durations.count().unstack(fill_value=0).loc[order], "calls", has_legend)
        ax1.set_title("number of calls")
    return ax0


def plot_ort_profile_timeline(
    df: DataFrame,
    ax: Axes | None = None,
    iteration: int = -2,
    title: str | None = None,
    quantile: float = 0.5,
    fontsize: int = 12,
) -> Axes:
    """Draws the nodes of one run down a time axis. Those from `quantile` up stand out."""
    if "iteration" not in df:
        raise ValueError("a timeline needs a frame that is not aggregated")
    calls = kernel_rows(df)
    runs = int(calls["iteration"].max()) + 1 if len(calls) else 0
    run = iteration if iteration >= 0 else runs + iteration
    calls = calls[calls["iteration"] == run].sort_values("ts", kind="stable")
    if calls.empty:
        raise ValueError(f"there is no iteration {iteration} in a profile of {runs} run(s)")

    durations = calls["dur"].to_numpy(float)
    starts = calls["ts"].to_numpy(float) - calls["ts"].min()
    is_slow = durations >= np.quantile(durations, quantile, method="higher")
    end = float((starts + durations).max()) or 1.0

    ax = ax or _current_axes()
    colours = [_NOTABLE if slow else _USUAL for slow in is_slow]
    ax.bar(0.5, durations, 1, starts, color=colours, edgecolor="white", linewidth=0.5)
    # The names are spread evenly, since those of short nodes would cover each other.
    places = (np.arange(len(calls)) + 0.5) * end / len(calls)
    names = _labels(calls, by_node=False, with_shapes=False)
    for number, (name, node) in enumerate(zip(names, calls["op_name"], strict=True)):
        middle = starts[number] + durations[number] / 2
        ax.plot([1, 1.6], [middle, places[number]], color="grey", linewidth=0.5)
        text = f"{number}: {name} {node}, {durations[number]:,.1f} µs"
        ax.text(1.65, places[number], text, fontsize=fontsize, va="center", parse_math=False)
    ax.set(xlim=(0, 6), ylim=(end, 0), xticks=[], ylabel=f"time in run {run} (µs)")
    ax.spines[["top", "right", "bottom"]].set_visible(False)
    if title is not None:
        ax.set_title(title)
    return ax


def _current_axes() -> Axes:
    with from_extra("tools"):
        import matplotlib.pyplot as plt
    return plt.gca()


def _labels(calls: DataFrame, by_node: bool, with_shapes: bool = True) -> list[str]:
    """What tells rows apart. The provider is named only where there are several."""
    parts = [calls["args_op_name"]]
    if by_node:
        parts.insert(0, calls["args_node_index"].astype(str) + ":")
    if calls["args_provider"].nunique() > 1:
        providers = calls["args_provider"].fillna("").str.removesuffix("ExecutionProvider")
        parts.append("(" + providers + ")")
    if with_shapes and "args_input_type_shape" in calls:
        parts.append(calls["args_input_type_shape"].map(_process_shape))
    return [" ".join(row).strip() for row in zip(*parts, strict=True)]


def _draw_bars(axes: Axes, table: DataFrame, quantity: str, has_legend: bool) -> None:
    """`table` has a row for each label, and a column for each value of `it==0`."""
    rows = np.arange(len(table))
    runs = [run for run in _RUN_NAMES if run in table]
    height = 0.8 / len(runs)
    for position, run in enumerate(runs):
        centres = rows - 0.4 + (position + 0.5) * height
        colour = _NOTABLE if run else _USUAL
        axes.barh(centres, table[run], height, color=colour, label=_RUN_NAMES[run])
    # A dollar sign in a name must not start a formula.
    axes.set_yticks(rows, list(table.index), parse_math=False)
    axes.set(xlabel=quantity, ylim=(len(table) - 0.5, -0.5))
    if has_legend:
        axes.legend()
