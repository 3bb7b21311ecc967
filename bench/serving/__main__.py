"""Benchmarks many callers, queued runs, memory that is given back, and loading from the cache."""

import argparse
from pathlib import Path

from bench import catalog
from bench.serving import callers, loading, tenancy

_PARTS = {
    "callers": callers.table,
    "tenancy": tenancy.table,
    "loading": loading.time_table,
    "workers": loading.sharing_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.serving", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", type=Path, default=catalog.FOLDER)
    arguments = parser.parse_args()
    for part in arguments.parts:
        print(f"{_PARTS[part](arguments.folder, arguments.rounds)}\n", flush=True)


if __name__ == "__main__":
    main()
