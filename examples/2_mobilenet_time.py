"""Profiles MobileNetV1, and splits its time into convolutions, matrix products and the rest."""

import numpy as np

import pellucid
from pellucid.tools import example_path, unit_test_going

KINDS = {"Conv": "convolution", "Gemm": "gemm", "MatMul": "gemm"}

image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
model = example_path("data/demo_mobilenet_v1.onnx")
profile = pellucid.profile(model, {"input": image}, runs=2 if unit_test_going() else 50)

# Means leave out the first run, which also plans and packs the weights.
figures = profile.to_dict()
total = figures["mean_us"] / 1000
times = {"convolution": 0.0, "gemm": 0.0}
for operator in figures["ops"]:
    if operator["op"] in KINDS:
        times[KINDS[operator["op"]]] += operator["mean_us"] / 1000
times["other"] = total - sum(times.values())

for kind, time in {"total": total, **times}.items():
    print(f"{kind:<12}{time:9.3f} ms{time / total:8.1%}")
