"""Uses an installed Pellucid. check_install.sh runs this in each of its clean environments."""

import argparse
import importlib
import importlib.metadata
import subprocess
import sys
from pathlib import Path

import numpy as np

import pellucid

PACKAGE = Path(pellucid.__file__).parent
SOURCE = Path(__file__).parent.parent / "python" / "pellucid"


def program(*words: str) -> str:
    return subprocess.check_output([Path(sys.prefix, "bin", "pellucid"), *words], text=True)


def check_files() -> None:
    assert PACKAGE.is_relative_to(sys.prefix), PACKAGE
    assert pellucid.__version__ == importlib.metadata.version("pellucid")
    assert pellucid.__version__ in program("--version")
    for pattern in ("py.typed", "*.pyi", "*.py", "*.onnx"):
        for file in SOURCE.rglob(pattern):
            assert (PACKAGE / file.relative_to(SOURCE)).is_file(), f"{file} was not installed"


def check_profiling(model: str) -> str:
    """Returns the path of a trace."""
    options = pellucid.SessionOptions()
    options.enable_profiling = True
    session = pellucid.InferenceSession(model, options)
    feeds = {"input": np.ones((1, 3, 224, 224), np.float32)}
    (scores,) = session.run(None, feeds)
    (expected,) = pellucid.ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_allclose(scores, expected, atol=1e-4 * np.abs(expected).max())

    trace = session.end_profiling()
    assert "Conv" in program("profile", trace)
    assert "Conv" in program("profile", model, "--runs", "3")
    return trace


def check_without_extras(trace: str) -> None:
    installed = {each.name for each in importlib.metadata.distributions()}
    assert installed == {"numpy", "pellucid"}, installed
    message = "no error"
    try:
        importlib.import_module("pellucid.tools").js_profile_to_dataframe(trace)
    except ImportError as error:
        message = str(error)
    assert "pandas" in message, message
    assert "pellucid[tools]" in message, message


def check_with_extras(trace: str) -> None:
    tools = importlib.import_module("pellucid.tools")
    frame = tools.js_profile_to_dataframe(trace)
    assert frame["args_op_name"].str.contains("Conv").any()
    for name in ("distributed", "matplotlib", "ml_dtypes", "onnx", "tqdm"):
        importlib.import_module(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the demo's MobileNetV1")
    parser.add_argument("--extras", action="store_true", help="all extras are installed")
    arguments = parser.parse_args()

    check_files()
    trace = check_profiling(arguments.model)
    (check_with_extras if arguments.extras else check_without_extras)(trace)
    print(f"pellucid {pellucid.__version__} runs and profiles in {sys.prefix}")


if __name__ == "__main__":
    main()
