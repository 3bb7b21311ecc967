"""Runs five_ops eleven times, and plots its time by operator and by node, the first run apart."""

import matplotlib.pyplot as plt
import numpy as np

import pellucid as ort
from pellucid.tools import example_path, js_profile_to_dataframe, plot_ort_profile, unit_test_going

# Optimized, the five nodes become one step, which is named after the first of them.
LEVELS = {
    "unoptimized": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "optimized": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}

size = 1000 if unit_test_going() else 10_000_000
feeds = {"X": np.random.default_rng(0).standard_normal(size, dtype=np.float32)}
figure, rows = plt.subplots(2, 3, figsize=(13, 6), sharex="col", layout="constrained")

for (name, level), axes in zip(LEVELS.items(), rows, strict=True):
    options = ort.SessionOptions()
    options.graph_optimization_level = level
    options.enable_profiling = True
    options.profile_file_prefix = name
    session = ort.InferenceSession(example_path("data/five_ops.onnx"), options)
    for _ in range(11):
        session.run(None, feeds)
    trace = session.end_profiling()

    events = js_profile_to_dataframe(trace, first_it_out=True)
    plot_ort_profile(events, axes[0], axes[1], title=f"{name}: by operator")
    nodes = js_profile_to_dataframe(trace, first_it_out=True, agg=True)
    plot_ort_profile(nodes, axes[2], title=f"{name}: by node")
    print(f"{name}\n{nodes.xs('Node', level='cat').to_string()}\n")

figure.savefig("operator_plots.png")
print("wrote operator_plots.png")
