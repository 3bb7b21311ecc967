"""The onnx package's conformance cases, each as a model, its inputs and the expected outputs."""

import os
import pickle
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests


@dataclass
class Case:
    model: bytes
    inputs: list
    outputs: list
    rtol: float
    atol: float


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_array(item) for item in value]
    return value if value is None else np.asarray(value)


def generated(case):
    ((inputs, outputs),) = case.data_sets
    values = as_array(list(inputs)), as_array(list(outputs))
    return Case(case.model.SerializeToString(), *values, case.rtol, case.atol)


def stored(case):
    folder = Path(case.model_dir)
    (data,) = folder.glob("test_data_set_*")
    values = (
        [as_array(onnx.load_tensor(path)) for path in sorted(data.glob(f"{role}_*.pb"))]
        for role in ("input", "output")
    )
    return Case((folder / "model.onnx").read_bytes(), *values, case.rtol, case.atol)


def make_cases():
    # The package computes the node cases on import, overflows and all.
    with warnings.catch_warnings(action="ignore"):
        nodes = {f"node/{case.name}": generated(case) for case in load_model_tests(kind="node")}
    simple = {f"simple/{case.name}": stored(case) for case in load_model_tests(kind="simple")}
    return dict(sorted((nodes | simple).items()))


def load_cases(folder):
    """By suite and name. Making them takes seconds, so they are kept in `folder`."""
    path = folder / f"onnx-{onnx.__version__}-numpy-{np.__version__}.pickle"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(make_cases()))
        partial.replace(path)
    return pickle.loads(path.read_bytes())
