"""Benchmarks Pellucid against other engines. Prints Markdown; progress goes to standard error."""

import argparse
import math
import sys
import zipfile
from pathlib import Path

from bench import cases, catalog, machine, speed, startup, trained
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
        "--models",
        nargs="+",
        choices=catalog.MODELS,
        default=list(catalog.MODELS),
        metavar="NAME",
        help="any of %(choices)s (default: all)",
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


def choose_cases(arguments: argparse.Namespace) -> list[cases.Case]:
    if arguments.suite == "trained":
        if missing := ", ".join(n for n in trained.TIMED if not trained.path_of(n).is_file()):
            raise ValueError(f"{missing}: not downloaded; `make test-models` does that")
        return list(map(trained.case_of, trained.TIMED))
    if arguments.files:
        if arguments.suite == "shapes":
            raise ValueError("the suite `shapes` takes --models, not --files")
        return [read_case(path) for path in arguments.files]
    models = [catalog.MODELS[name] for name in arguments.models]
    if arguments.suite == "shapes":
        chosen = [case for each in models for case in cases.at_other_shapes(each, arguments.folder)]
    else:
        chosen = [cases.usual(model, arguments.folder) for model in models]
    if not chosen:
        raise ValueError(f"the suite `shapes` has no case of {', '.join(arguments.models)}")
    if missing := ", ".join(sorted({case.path.name for case in chosen if not case.path.is_file()})):
        raise ValueError(f"{arguments.folder} lacks {missing}; `make benchmark-models` makes them")
    return chosen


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
        startup.print_benchmarks(
            chosen, names, arguments.threads, arguments.rounds, arguments.seconds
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
