"""A pytest plug-in that keeps the small models which the tests load, as the fuzzers' first inputs.

`pytest -p fuzz.seeds --seeds FOLDER` fills FOLDER/model, and writes FOLDER/npy and FOLDER/trace.
"""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import pytest

import pellucid
from model_checks import make_model, normal

LARGEST = 4096


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True)


def kind_of(content):
    """Models of one kind would teach a fuzzer the same."""
    graph = onnx.load_from_string(content).graph
    nodes = sorted({(n.op_type, len(n.input), *(a.name for a in n.attribute)) for n in graph.node})
    return hashlib.sha1(repr((nodes, bool(graph.input))).encode()).hexdigest()


def write_arrays(folder):
    x = normal(2, 3)
    arrays = [x, np.asfortranarray(x), x.astype(">i2"), x[:0], x > 0, np.array(["a", "né"])]
    for index, array in enumerate(arrays):
        with (folder / f"{index}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (index % 3 + 1, 0))
    np.savez(folder / "plain", x=x, y=x > 0)
    np.savez_compressed(folder / "compressed", x=x, y=np.arange(300) % 7)


def write_traces(folder):
    import onnxruntime  # Plug-ins load before conftest.py has switched its telemetry off.

    feeds = {"x": normal(2), "c": np.array(True)}
    branches = [f"{side}_branch = g () => (r) {{ r = Abs(t) }}" for side in ("then", "else")]
    model = make_model(f"t = Neg(x)  y = If<{', '.join(branches)}>(c)", feeds)
    for engine in (pellucid, onnxruntime):
        options = engine.SessionOptions()
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / engine.__name__)
        options.intra_op_num_threads = 1
        session = engine.InferenceSession(model.SerializeToString(), options)
        for _ in range(2):
            session.run(None, feeds)
        session.end_profiling()


@pytest.fixture(scope="session", autouse=True)
def _keep_seeds(request):
    folder = request.config.getoption("--seeds")
    for name in ("model", "npy", "trace"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    write_arrays(folder / "npy")
    write_traces(folder / "trace")
    load = pellucid.InferenceSession.__init__

    def load_and_keep(session, model, *arguments, **keywords):
        load(session, model, *arguments, **keywords)
        if isinstance(model, bytes) and len(model) <= LARGEST:
            (folder / "model" / kind_of(model)).write_bytes(model)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pellucid.InferenceSession, "__init__", load_and_keep)
        yield
