"""Shows what subnormal weights cost, by scaling those of a convolution until none is left."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import matplotlib.pyplot as plt
import numpy as np
import onnx
import pandas as pd
from numpy.typing import NDArray
from onnx import numpy_helper
from tqdm import tqdm

import pellucid as ort
from pellucid.tools import CReferenceEvaluator, example_path, measure_time, unit_test_going

QUICK = unit_test_going()

model = onnx.load(example_path("data/subnormal_conv_free.onnx"))
stored = next(tensor for tensor in model.graph.initializer if tensor.name == "W")
weights = numpy_helper.to_array(stored)
side = 2 if QUICK else 14
image = np.random.default_rng(0).standard_normal((1, 256, side, side), dtype=np.float32)
feeds = {"X": image}

expected = CReferenceEvaluator(model).run(None, feeds)[0]
actual = ort.InferenceSession(model).run(None, feeds)[0]
error = np.abs(actual - expected).max() / np.abs(expected).max()
print(f"Largest difference from the reference evaluator: {error:.1e} of the largest output")
assert error < 1e-4


def contenders(scaled: NDArray[np.float32]) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each way to run the convolution with these weights."""
    stored.CopyFrom(numpy_helper.from_array(scaled, "W"))
    plain, flushing = ort.SessionOptions(), ort.SessionOptions()
    plain.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    flushing.add_session_config_entry("session.set_denormal_as_zero", "1")
    for name, options in {"unoptimized": plain, "optimized": None, "flushed": flushing}.items():
        yield name, partial(ort.InferenceSession(model, options).run, None, feeds)
    if "CUDAExecutionProvider" in ort.get_available_providers():
        session = ort.InferenceSession(model, providers=["CUDAExecutionProvider"])
        yield "CUDA", partial(session.run, None, feeds)
    if find_spec("torch"):
        import torch

        x, w = torch.from_numpy(image), torch.from_numpy(scaled)
        yield "torch", partial(torch.conv2d, x, w, padding=1)
        if torch.cuda.is_available():
            on_device = w.cuda()
            yield "torch CUDA", lambda: torch.conv2d(x.cuda(), on_device, padding=1).cpu()


times, shares = {}, {}
for power in tqdm(range(0, 31, 10 if QUICK else 2), unit="scale"):
    scaled = weights * np.float32(2.0**power)
    shares[2**power] = np.mean((scaled != 0) & (np.abs(scaled) < np.finfo(np.float32).tiny))
    times[2**power] = {
        name: 1000 * measure_time(run, max_time=0.001 if QUICK else 0.1)["average"]
        for name, run in contenders(scaled)
    }
table, share = pd.DataFrame(times).T.rename_axis("scale"), pd.Series(shares)
print(table.round(3).assign(subnormal=share.map("{:.4%}".format)).to_string())

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), sharex=True, layout="constrained")
table.plot(ax=left, logy=True, marker=".", title="time of a run (ms)")
# A log axis has no place for 0, so the line ends where the last subnormal weight goes.
share[share > 0].plot(ax=right, logy=True, marker=".", title="share of subnormal weights")
for axes in (left, right):
    axes.set_xscale("log", base=2)
    axes.set(xlabel="scale of the weights", xlim=(0.5, 2**31), xticks=2 ** np.arange(0, 31, 5))
figure.savefig("subnormal_weights.png")
print("wrote subnormal_weights.png")
