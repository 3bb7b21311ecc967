"""For the tests marked `cuda`. conftest.py chooses the device that they run on."""

import json
import tempfile
from pathlib import Path

import pellucid

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


def on_gpu(model, options=None, **provider_options):
    content = model if isinstance(model, Path) else model.SerializeToString()
    return pellucid.InferenceSession(content, options, [(CUDA, provider_options)])


def traced_steps(model, feeds):
    """The trace's events for the steps of one run."""
    with tempfile.TemporaryDirectory() as folder:
        options = pellucid.SessionOptions(
            enable_profiling=True, profile_file_prefix=f"{folder}/trace"
        )
        session = on_gpu(model, options)
        session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    return [event for event in events if event["cat"] == "Node"]
