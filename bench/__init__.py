"""The benchmark models, and the benchmark against other engines: `python -m bench --help`."""

import os

# onnxruntime reads this when it is imported. The processes that are started from here inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
