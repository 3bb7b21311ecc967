"""What is found under the name `onnxruntime.backend`. It puts Pellucid's in its own place."""

import sys

import pellucid.backend

sys.modules[__name__] = pellucid.backend
