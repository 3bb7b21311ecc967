"""Profiles a one-node model that is loaded from bytes, and prints the trace's first events."""

import json
from pathlib import Path
from pprint import pprint

import numpy as np
import onnx.parser

import pellucid as ort

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 18]>
    scale (float[3, 2] X) => (float[3, 2] Y) <float[3, 2] W = {1, 2, 3, 4, 5, 6}> {
        Y = Mul(X, W)
    }
""")

options = ort.SessionOptions()
options.enable_profiling = True
session = ort.InferenceSession(model.SerializeToString(), options)
print(session.run(None, {"X": np.arange(1, 7, dtype=np.float32).reshape(3, 2)})[0])

trace = Path(session.end_profiling())
print(f"\nThe first events of {trace}:")
pprint(json.loads(trace.read_text())[:3], sort_dicts=False, width=100)
