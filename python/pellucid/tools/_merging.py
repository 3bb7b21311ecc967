"""Two profiles side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pellucid._extras import from_extra
from pellucid.tools._frames import SHAPE_COLUMNS, TYPE_CODES, kernel_rows, tensors_of

if TYPE_CHECKING:
    from pandas import DataFrame

_LIKENESS = ["args_op_name", *SHAPE_COLUMNS, "args_provider"]


def merge_ort_profile(
    prof1: DataFrame,
    prof2: DataFrame,
    suffixes: tuple[str, str] = ("base", "opti"),
    by_column: str | None = None,
) -> tuple[DataFrame, DataFrame]:
    """Pairs the nodes of two results of ort_profile() by operator, shapes and provider.

    Returns the pairs, where `idx` numbers the nodes of a run that are alike, and their sums by a
    label that starts with "-" (in the first only), "+" (in the second only) or "=".
    """
    with from_extra("tools"):
        import pandas as pd

    for profile in (prof1, prof2):
        if missing := {"cat", "event_name", "iteration", *_LIKENESS}.difference(profile.columns):
            raise ValueError(
                f"a profile lacks {', '.join(sorted(missing))}: make it with shapes and without agg"
            )
    both = pd.concat([prof1.assign(side=0), prof2.assign(side=1)], ignore_index=True)
    calls = kernel_rows(both).assign(count=1)
    shape_labels = {str(s): _shape_label(s) for column in SHAPE_COLUMNS for s in calls[column]}
    for column in _LIKENESS:
        calls[column] = calls[column].map(str)
    calls["idx"] = calls.groupby(["side", "iteration", *_LIKENESS]).cumcount()

    keys = [*_LIKENESS, "idx"]
    if by_column is not None and by_column not in keys:
        keys.append(by_column)
    first, second = (
        calls[calls["side"] == side].groupby(keys)[["dur", "count"]].sum() for side in (0, 1)
    )
    pairs = first.merge(second, how="outer", on=keys, suffixes=suffixes).reset_index()

    def label(pair: dict[Any, Any]) -> str:
        in_first, in_second = (pair[f"count{suffix}"] > 0 for suffix in suffixes)
        mark = "=" if in_first and in_second else "-" if in_first else "+"
        outputs, inputs = (shape_labels[pair[column]] for column in SHAPE_COLUMNS)
        extra = "" if by_column is None else f"[{pair[by_column]}]"
        provider = pair["args_provider"][:3]
        return f"[{mark}{provider}]{pair['args_op_name']}({inputs})->{outputs}{extra}"

    labelled = pairs.assign(label=[label(pair) for pair in pairs.to_dict("records")])
    figures = [figure + suffix for figure in ("dur", "count") for suffix in suffixes]
    return pairs, labelled.groupby("label")[figures].sum()


def _shape_label(shapes: object) -> str:
    if isinstance(shapes, str):
        return shapes
    return ",".join(
        f"{TYPE_CODES.get(type_name, type_name).lower()}-{sizes}"
        for type_name, sizes in tensors_of(shapes)
    )
