"""The nine models in PyTorch's eager mode, with the weights of their ONNX files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper
from torch.nn import functional

from bench import catalog, export_models
from pellucid.tools import example_models

# Each takes a node's attributes, and then its inputs.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": lambda _, a, b: a + b,
    "BatchNormalization": lambda a, x, scale, shift, mean, variance: functional.batch_norm(
        x, mean, variance, scale, shift, eps=a["epsilon"]
    ),
    "Concat": lambda a, *parts: torch.cat(parts, a["axis"]),
    "Conv": lambda a, *inputs: functional.conv2d(
        *inputs, stride=a.get("strides", 1), padding=a["pads"][:2]
    ),
    "Mul": lambda _, a, b: a * b,
    "PRelu": lambda _, x, slopes: functional.prelu(x, slopes.view(-1)),
    "ReduceMax": lambda a, x: x.amax(a["axes"], keepdim=True),
    "ReduceMean": lambda a, x: x.mean(a["axes"], keepdim=True),
    "Sigmoid": lambda _, x: x.sigmoid(),
}


def _from_file(path: Path, device: str) -> Callable[..., Any]:
    """For the two models that were never written in PyTorch: a call for each node."""
    graph = onnx.load(path).graph
    weights = {
        each.name: torch.tensor(numpy_helper.to_array(each), device=device)
        for each in graph.initializer
    }
    steps = [
        (
            _OPERATORS[node.op_type],
            {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute},
            list(node.input),
            node.output[0],
        )
        for node in graph.node
    ]
    input_name, output_name = graph.input[0].name, graph.output[0].name

    def forward(image: Any) -> Any:
        values = weights | {input_name: image}
        for function, attributes, inputs, output in steps:
            values[output] = function(attributes, *(values[name] for name in inputs))
        return values[output_name]

    return forward


def network_of(model: catalog.Model, folder: Path, device: str) -> Callable[..., Any]:
    """Takes a tensor for each of the model's feeds, in order, and gives its output."""
    if model.name in example_models.MODELS:
        return _from_file(model.path(folder), device)
    network: Callable[..., Any] = export_models.seeded_network(model).eval().to(device)
    return network
