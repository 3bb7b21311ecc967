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

NEW_LENGTH = """
import sys, numpy, pellucid
def status(field):
    return next(int(l.split()[1]) for l in open("/proc/self/status") if field in l) * 1024
x = numpy.load(sys.argv[2])["x"]
session = pellucid.InferenceSession(sys.argv[1])
session.run(None, {"x": x})
with open("/proc/self/clear_refs", "w") as file:
    file.write("5")  # Resets the peak.
before = status("VmRSS")
session.run(None, {"x": x[1:]})
print(status("VmHWM") - before)
"""


def resident_rise(model, feeds, folder, script=SCRIPT):
    """The bytes that loading the model and running it once add to a process.

    With NEW_LENGTH, those that a second run, with one row of x less, adds to its peak.
    """
    paths = folder / "model.onnx", folder / "feeds.npz"
    onnx.save(model, paths[0])
    np.savez(paths[1], **feeds)
    return int(subprocess.check_output([sys.executable, "-c", script, *paths]))
