"""What a new worker process finds under this name. It puts Pellucid in its own place."""

import sys

import pellucid

del sys.modules[__name__]
pellucid.replace_onnxruntime()
