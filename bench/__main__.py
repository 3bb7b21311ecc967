"""Benchmarks Pellucid against other engines. Prints Markdown; progress goes to standard error."""

import argparse
import math
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path

from bench import cases, catalog, machine, networks, speed, startup, trained
from bench.engines import ENGINES, BenchmarkError
from bench.language import suite as language

_ROUNDS = 9


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "--suite",
        choices=["speed", "shapes", "startup", "trained", "language"],
        default="speed",
        help="a run; a run at other shapes; loading, memory and idling; a run of each "
        "trained model; or generating text (default: %(default)s)",
    )
    subjects = parser.add_mutually_exclusive_group()
    subjects.add_argument(
        "--groups",
        nargs="+",
        choices=networks.GROUPS,
        metavar="GROUP",
        help="any of %(choices)s (default: all in the suite `speed`, and otherwise core and small)",
    )
    subjects.add_argument(
        "--models", nargs="+", choices=networks.NAMES, metavar="NAME", help="any of %(choices)s"
    )
    subjects.add_argument(
        "--files",
        nargs="+",
        type=Path,
        metavar="ONNX",
        help="other models: NAME.onnx, with its inputs in NAME.npz",
    )
    add(
        "--engines",
        nargs="+",
        choices=ENGINES,
        metavar="NAME",
        help="any of %(choices)s; the first is compared with the others (default: by suite)",
    )
    add("--threads", nargs="+", type=int, default=[1, 2], help="a table for each (default: 1 2)")
    add(
        "--rounds",
        type=int,
        help=f"turns for each engine (default: {_ROUNDS}, or {language.ROUNDS} in `language`)",
    )
    add("--seconds", type=float, default=0.3, help="the length of a turn (default: %(default)s)")
    add("--folder", type=Path, default=catalog.FOLDER, help="the models' folder (default: models)")
    language.add_arguments(parser)
    return parser


def choose_engines(arguments: argparse.Namespace) -> list[str]:
    converted = arguments.suite == "speed" and not arguments.files
    if arguments.engines is None:
        if arguments.suite in ("startup", "trained"):
            return ["pellucid", "onnxruntime"]
        return [name for name in ENGINES if converted or name != "ncnn"]
    if "ncnn" in arguments.engines and (not converted or arguments.engines[0] == "ncnn"):
        raise ValueError("ncnn runs only as a peer, in the suite `speed`, without --files")
    return list(dict.fromkeys(arguments.engines))


def read_case(path: Path) -> cases.Case:
    inputs = path.with_suffix(".npz")
    for file in (path, inputs):
        if not file.is_file():
            raise ValueError(f"there is no file {file}")
    if not zipfile.is_zipfile(inputs):
        raise ValueError(f"{inputs} is not an archive that numpy.savez wrote")
    return cases.of_file(path)


def choose_names(arguments: argparse.Namespace) -> list[str]:
    if arguments.models:
        return list(dict.fromkeys(arguments.models))
    keys = arguments.groups or (
        networks.GROUPS if arguments.suite == "speed" else ["core", "small"]
    )
    return [name for key in dict.fromkeys(keys) for name in networks.GROUPS[key].names]


def require_files(paths: Iterable[Path], folder: Path) -> None:
    if missing := ", ".join(sorted({path.name for path in paths if not path.is_file()})):
        raise ValueError(f"{folder} lacks {missing}; `make benchmark-networks` makes them")


def cases_at_other_shapes(names: list[str], folder: Path) -> list[cases.Case]:
    models = [catalog.MODELS[name] for name in names if name in catalog.MODELS]
    chosen = [case for model in models for case in cases.at_other_shapes(model, folder)]
    if not chosen:
        raise ValueError(f"the suite `shapes` has no case of {', '.join(names)}")
    require_files((case.path for case in chosen), folder)
    return chosen


def choose_cases(arguments: argparse.Namespace) -> dict[str, list[cases.Case]]:
    """By the title of their table."""
    if arguments.suite == "trained":
        if missing := ", ".join(n for n in trained.TIMED if not trained.path_of(n).is_file()):
            raise ValueError(f"{missing}: not downloaded; `make test-models` does that")
        return {"Trained models": list(map(trained.case_of, trained.TIMED))}
    if arguments.files:
        if arguments.suite == "shapes":
            raise ValueError("the suite `shapes` takes --models, not --files")
        return {"Files": [read_case(path) for path in arguments.files]}
    names, folder = choose_names(arguments), arguments.folder
    if arguments.suite == "shapes":
        return {"Other shapes": cases_at_other_shapes(names, folder)}
    require_files((cases.path_of(name, folder) for name in names), folder)
    return {
        group.title: chosen
        for group in networks.GROUPS.values()
        if (chosen := [cases.named(name, folder) for name in names if name in group.names])
    }


def run_language_suite(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    if arguments.files or arguments.engines:
        parser.error("the suite `language` takes --rows and --peers, not --files and --engines")
    try:
        rows = language.choose_rows(arguments)
    except ValueError as error:
        parser.error(str(error))
    language.print_benchmarks(rows, arguments)


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_args()
    if arguments.rounds is None:
        arguments.rounds = language.ROUNDS if arguments.suite == "language" else _ROUNDS
    if min(*arguments.threads, arguments.rounds) < 1 or not 0 < arguments.seconds < math.inf:
        parser.error("--threads, --rounds and --seconds take positive numbers")
    if arguments.suite == "language":
        run_language_suite(parser, arguments)
        return
    try:
        names, chosen = choose_engines(arguments), choose_cases(arguments)
    except ValueError as error:
        parser.error(str(error))

    engines = [ENGINES[name] for name in names]
    print(f"{machine.describe()}.")
    print(f"{', '.join(f'{engine.title} {engine.version()}' for engine in engines)}.\n")
    if arguments.suite == "startup":
        together = [case for group in chosen.values() for case in group]
        startup.print_benchmarks(
            together, names, arguments.threads, arguments.rounds, arguments.seconds
        )
    else:
        speed.print_benchmarks(
            chosen, engines, arguments.threads, arguments.rounds, arguments.seconds
        )


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as failure:
        sys.exit(f"bench: {failure}")
