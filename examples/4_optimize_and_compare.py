"""Optimizes and saves attention_cnn, then compares outputs, graphs and times."""

from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import onnx

import pellucid as ort
from pellucid.tools import (
    example_path,
    html_diff,
    measure_time,
    onnx_simple_text_plot,
    ort_optimized_model,
    text_diff,
    unit_test_going,
)

original = example_path("data/small.onnx")
optimized = ort_optimized_model(original, output="attention_cnn.optimized.onnx")

# Otherwise the original would be optimized as it loads.
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
sessions = {
    "original": ort.InferenceSession(original, options),
    "optimized": ort.InferenceSession(optimized),
}
feeds = {"input": np.random.default_rng(0).standard_normal((1, 3, 112, 112), dtype=np.float32)}
expected, actual = (session.run(None, feeds)[0] for session in sessions.values())
np.testing.assert_allclose(actual, expected, atol=1e-4)
print(f"The outputs are equal to within {np.abs(actual - expected).max():.1e}.")

before, after = onnx.load(original), onnx.load(optimized)
print(f"\n== original\n{onnx_simple_text_plot(before)}")
print(f"\n== optimized\n{onnx_simple_text_plot(after, functions=False)}")
# The functions spell out each fused node, and would bring the removed lines back.
old, new = (onnx_simple_text_plot(onx, indent=False, functions=False) for onx in (before, after))
print(f"\n== differences\n{text_diff(old, new)}")
Path("attention_cnn.html").write_text(html_diff(old, new, "attention_cnn"), encoding="utf-8")

repeat, number = (2, 1) if unit_test_going() else (20, 10)
figure, axes = plt.subplots(figsize=(7, 2.5), layout="constrained")
for name, session in sessions.items():
    time = measure_time(partial(session.run, None, feeds), repeat=repeat, number=number)
    mean, deviation = time["average"] * 1000, time["deviation"] * 1000
    print(f"{name:<10}{mean:8.2f} ± {deviation:.2f} ms")
    axes.barh(name, mean, xerr=deviation, capsize=4)
axes.set(title="attention_cnn", xlabel="time of a run (ms), mean ± standard deviation")
axes.invert_yaxis()
figure.savefig("attention_cnn.png")
print("wrote attention_cnn.optimized.onnx, attention_cnn.html and attention_cnn.png")
