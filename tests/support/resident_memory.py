"""Measures what a session holds, in a process of its own."""

import subprocess
import sys

import numpy as np
import onnx

SCRIPT = """
import sys, numpy, pellucid
def resident():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("RssAnon")) * 1024
feeds = dict(numpy.load(sys.argv[2]))
before = resident()
session = pellucid.InferenceSession(sys.argv[1])
session.get_modelmeta()
session.run(None, feeds)
print(resident() - before)
"""


def resident_rise(model, feeds, folder):
    """The bytes that loading the model and running it once add to a process."""
    paths = folder / "model.onnx", folder / "feeds.npz"
    onnx.save(model, paths[0])
    np.savez(paths[1], **feeds)
    return int(subprocess.check_output([sys.executable, "-c", SCRIPT, *paths]))
