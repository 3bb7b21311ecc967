"""The onnx package's backend interface: `onnx.backend.test.BackendTest(pellucid.backend)`."""

from collections.abc import Mapping, Sequence
from typing import Any

from pellucid import errors
from pellucid._extras import from_extra
from pellucid._models import Model
from pellucid._options import SessionOptions
from pellucid._providers import CUDA, cuda_obstacle
from pellucid._session import InferenceSession

with from_extra("tools"):
    import numpy as np
    import onnx
    from onnx import helper
    from onnx.backend.base import BackendRep, namedtupledict

__all__ = [
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run",
    "run_model",
    "run_node",
    "supports_device",
]


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise ValueError(f"the inputs are {list(names)}, but {len(values)} values were given")
    return dict(zip(names, values, strict=True))


class PreparedModel(BackendRep):
    """A model that is ready to run."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        self._input_names = [value.name for value in session.get_inputs()]
        self._outputs = namedtupledict("Outputs", [value.name for value in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the order of the inputs, or the only input's array.

        The outputs can be indexed by position and by name. Keywords have no effect.
        """
        return self._outputs(*self.session.run(None, _by_name(inputs, self._input_names)))


def supports_device(device: str) -> bool:
    """True for "CPU", and for "CUDA" if that GPU can be used. Each may have a number: "CUDA:1"."""
    kind, _, number = device.partition(":")
    if kind == "CUDA" and (number or "0").isdecimal():
        return cuda_obstacle(int(number or 0)) is None
    return kind == "CPU"


def prepare(
    model: Model | InferenceSession, device: str | None = "CPU", **kwargs: Any
) -> PreparedModel:
    """Loads a model. Keywords set the `SessionOptions` of their name; others are ignored."""
    if not supports_device(device or "CPU"):
        raise ValueError(f"there is no device {device!r} here")
    if isinstance(model, InferenceSession):
        return PreparedModel(model)
    settings = {
        name: value
        for name, value in kwargs.items()
        if hasattr(SessionOptions, name) and not name.startswith("_")
    }
    kind, _, number = (device or "CPU").partition(":")
    providers = [(CUDA, {"device_id": number or 0})] if kind == "CUDA" else []
    return PreparedModel(InferenceSession(model, SessionOptions(**settings), providers))


def is_compatible(model: Model, device: str | None = "CPU", **kwargs: Any) -> bool:
    """Whether Pellucid has the device, and the model's operators and types. Loads the model."""
    if not supports_device(device or "CPU"):
        return False
    try:
        prepare(model, device, **kwargs)
    except errors.NotImplemented:
        return False
    return True


def run_model(
    model: Model | InferenceSession, inputs: Any, device: str | None = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    """Prepares a model and runs it once."""
    return prepare(model, device, **kwargs).run(inputs)


# onnxruntime's name for it.
run = run_model


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        if not value:
            raise ValueError("an empty list does not tell its sequence's type: use run_model()")
        item = _type_of(value[0])
        item.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(item)
    array = np.asarray(value)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str | None = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Runs one node on the inputs that it does not leave out. A list among them is a sequence.

    `opset_version` is that of the node's domain, by default the one in which the onnx package last
    changed the operator. `outputs_info` is not needed.
    """
    feeds = _by_name(inputs, [name for name in node.input if name])
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    if opset_version is None:
        is_known = onnx.defs.has(node.op_type, node.domain)
        schema = onnx.defs.get_schema(node.op_type, node.domain) if is_known else None
        opset_version = schema.since_version if schema else 1
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid(node.domain, opset_version)]
    )
    return run_model(model, feeds, device, **kwargs)
