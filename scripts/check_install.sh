#!/usr/bin/env bash
# Installs the checkout with pip into a clean environment, and uses the package and the program
# from outside the checkout.
#
#     scripts/check_install.sh DEMO_MODEL
set -euo pipefail

checkout=$(realpath "$(dirname "$0")/..")
model=$(realpath "$1")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
unset PYTHONPATH

python3 -m venv environment
environment/bin/pip install --quiet --disable-pip-version-check "$checkout"
environment/bin/pellucid profile "$model" --runs 3
environment/bin/python - "$model" <<'PYTHON'
import sys

import numpy as np
import pellucid

session = pellucid.InferenceSession(sys.argv[1])
(scores,) = session.run(None, {"input": np.ones((1, 3, 224, 224), np.float32)})
assert scores.shape == (1, 1000) and np.isfinite(scores).all()
print(f"pellucid {pellucid.__version__} installs and runs")
PYTHON
