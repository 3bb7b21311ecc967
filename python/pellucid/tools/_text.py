"""Models as text, and the differences between them."""

from __future__ import annotations

import difflib
import itertools
import os
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

from pellucid import errors
from pellucid._analysis import native_tools, path_and_content
from pellucid._extras import from_extra
from pellucid._models import Model

if TYPE_CHECKING:
    from onnx import FunctionProto, GraphProto, ModelProto

# difflib's time grows with the cube of a changed stretch. Above this many pairs of lines in one,
# they get no hints.
_MOST_HINTED_PAIRS = 2500


def onnx_simple_text_plot(
    model: Model | GraphProto | FunctionProto,
    verbose: bool = False,
    att_display: Sequence[str] | None = None,
    add_links: bool = False,
    recursive: bool = False,
    functions: bool = True,
    raise_exc: bool = True,
    sub_graphs_names: dict[Hashable, str] | None = None,
    level: int = 1,
    indent: bool = True,
) -> str:
    """A line for each opset, input, initializer, node and output."""
    labels = {} if sub_graphs_names is None else sub_graphs_names

    def name_subgraph() -> str:
        label = f"G{len(labels) + 1}"
        labels[object()] = label
        return label

    def note_chain(op_type: str) -> None:
        if verbose:
            print(f"[onnx_simple_text_plot] a new chain starts at {op_type}")

    kind = type(model).__name__
    whole = _as_model(model) if kind in ("GraphProto", "FunctionProto") else model
    try:
        lines = native_tools.text_plot(
            *path_and_content(whole),
            indent=indent,
            subgraphs=recursive,
            functions=functions or kind == "FunctionProto",
            links=add_links,
            level=1 if kind == "FunctionProto" else level,
            attributes=None if att_display is None else list(att_display),
            name_subgraph=name_subgraph,
            note_chain=note_chain,
        ).split("\n")[:-1]
    except errors.InvalidGraph as error:
        if raise_exc:
            raise
        lines = [f"ERROR: {error}", *_nodes_as_stored(whole)]
        return "\n".join(line if line.isprintable() else ascii(line) for line in lines)
    if kind == "GraphProto":
        lines = list(itertools.dropwhile(lambda line: line.startswith("opset:"), lines))
    if kind == "FunctionProto":
        lines = list(itertools.dropwhile(lambda line: not line.startswith("-----"), lines))[1:]
    return "\n".join(lines)


def _as_model(part: object) -> ModelProto:
    """A model around a graph or a function. What a graph reads from outside becomes an input."""
    import onnx

    if isinstance(part, onnx.FunctionProto):
        return onnx.helper.make_model(onnx.GraphProto(name="empty"), functions=[part])
    assert isinstance(part, onnx.GraphProto)
    model = onnx.helper.make_model(part)
    model.graph.input.extend(onnx.ValueInfoProto(name=name) for name in _outer_names(part))
    domains = sorted({node.domain for graph in _graphs_in(part) for node in graph.node} - {""})
    model.opset_import.extend(onnx.helper.make_opsetid(domain, 1) for domain in domains)
    return model


def _graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for subgraph in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from _graphs_in(subgraph)


def _outer_names(graph: GraphProto) -> list[str]:
    made = {""}
    read: set[str] = set()
    for each in _graphs_in(graph):
        made.update(value.name for value in each.input)
        made.update(value.name for value in each.initializer)
        read.update(value.name for value in each.output)
        for node in each.node:
            made.update(node.output)
            read.update(node.input)
    return sorted(read - made)


def _nodes_as_stored(model: Model) -> list[str]:
    with from_extra("tools"):
        import onnx

    path, content = path_and_content(model)
    if content is None:
        stored = onnx.load(os.fsdecode(path), load_external_data=False)
    else:
        stored = onnx.ModelProto.FromString(content)
    nodes = itertools.chain(stored.graph.node, *(function.node for function in stored.functions))
    return [f"{n.op_type}({', '.join(n.input)}) -> {', '.join(n.output)}" for n in nodes]


def _as_text(value: Model) -> str:
    return value if isinstance(value, str) else onnx_simple_text_plot(value, indent=False)


def text_diff(text1: Model, text2: Model) -> str:
    """Every line of two texts or models, marked as by difflib.Differ. A str is a text."""
    lines = native_tools.text_diff(_as_text(text1), _as_text(text2)).split("\n")[:-1]
    marked: list[str] = []
    for _, group in itertools.groupby(lines, lambda line: line.startswith(" ")):
        stretch = [line + "\n" for line in group]
        removed = [line[2:] for line in stretch if line.startswith("-")]
        added = [line[2:] for line in stretch if line.startswith("+")]
        hinted = 0 < len(removed) * len(added) <= _MOST_HINTED_PAIRS
        marked += difflib.Differ().compare(removed, added) if hinted else stretch
    return "".join(marked)


def html_diff(
    text1: Model,
    text2: Model,
    title: str = "html_diff",
    div_name: str = "div_name",
    header: bool = True,
) -> str:
    """Two texts or models side by side: a page that loads nothing, or without `header` a part."""
    element_id = f"div_{div_name}"
    return native_tools.html_diff(_as_text(text1), _as_text(text2), title, element_id, header)
