"""Runs a Python program with Pellucid in the place of onnxruntime."""

import runpy
import sys
from pathlib import Path

import pellucid

_USAGE = f"""\
usage: python -m pellucid SCRIPT [ARGS]
       python -m pellucid -m MODULE [ARGS]

{__doc__}
The commands that profile and inspect a model are those of the `pellucid` program."""


def _run_script(script: str, arguments: list[str]) -> None:
    path = Path(script)
    if not path.exists():
        print(f"there is no script {script!r}\n\n{_USAGE}", file=sys.stderr)
        raise SystemExit(2)
    # `python SCRIPT` looks for modules beside the script, where `python -m` has the current folder.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = str(path.resolve().parent)
    pellucid.replace_onnxruntime()
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")


def _run_module(module: str, arguments: list[str]) -> None:
    pellucid.replace_onnxruntime()
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


def main() -> None:
    match sys.argv[1:]:
        case ["-h" | "--help"]:
            print(_USAGE)
        case ["-m", module, *arguments]:
            _run_module(module, arguments)
        case [script, *arguments] if not script.startswith("-"):
            _run_script(script, arguments)
        case _:
            print(_USAGE, file=sys.stderr)
            raise SystemExit(2)


if __name__ == "__main__":
    main()
