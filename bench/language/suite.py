"""The suite's options, and the order of its reports."""

import argparse
import dataclasses

from bench import machine
from bench.language import accuracy, files, memory, new_length, speed
from bench.language.rows import CONTENDERS, OURS, ROWS, Row

REPORTS = ("speed", "new_length", "startup", "memory", "accuracy")
ROUNDS = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the suite `language`").add_argument
    add("--rows", nargs="+", choices=ROWS, metavar="NAME", help="any of %(choices)s")
    add("--reports", nargs="+", choices=REPORTS, default=REPORTS, help="(default: all)")
    peers = [name for name in CONTENDERS if name != OURS]
    add("--peers", nargs="*", choices=peers, default=peers, help="(default: all)")
    add("--size", choices=files.SIZES, default=files.SIZES[0], help="of SmolLM2")
    add("--prompt", type=int, help="tokens in every prompt (default: by row)")
    add("--generate", type=int, help="steps after it (default: by row)")


def choose_rows(arguments: argparse.Namespace) -> list[Row]:
    if any(count is not None and count < 1 for count in (arguments.prompt, arguments.generate)):
        raise ValueError("--prompt and --generate take positive numbers")
    rows = []
    for row in map(ROWS.__getitem__, dict.fromkeys(arguments.rows or ROWS)):
        reports = [each for each in arguments.reports if arguments.rows or each in row.reports]
        chosen = dataclasses.replace(
            row,
            prompt=arguments.prompt or row.prompt,
            steps=arguments.generate or row.steps,
            reports=tuple(reports),
            engines=tuple(name for name in row.engines if name in (OURS, *arguments.peers)),
            size=arguments.size,
            models=arguments.folder,
        )
        rows += [chosen] if reports else []
    folders = {row.folder(engine) for row in rows for engine in row.engines}
    if missing := ", ".join(sorted(path.name for path in folders if not path.is_dir())):
        folder = files.folder_in(arguments.folder)
        raise ValueError(f"{folder} lacks {missing}; `make language-models` makes them")
    return rows


def print_benchmarks(rows: list[Row], arguments: argparse.Namespace) -> None:
    engines = dict.fromkeys(CONTENDERS[name].package() for row in rows for name in row.engines)
    print(f"{machine.describe()}.")
    versions = ", ".join(f"{package.__name__} {package.__version__}" for package in engines)
    print(f"{versions}. SmolLM2-{arguments.size}-Instruct.")

    fewest, most = min(arguments.threads), max(arguments.threads)
    for name in REPORTS:
        if not (chosen := [row for row in rows if name in row.reports]):
            continue
        print()
        if name == "speed":
            speed.print_report(chosen, arguments.threads, arguments.rounds)
        elif name == "new_length":
            new_length.print_report(chosen, fewest)
        elif name == "startup":
            memory.print_startup(chosen, most)
        elif name == "memory":
            memory.print_growth(chosen, most, arguments.generate or memory.LONG_RUN)
        else:
            accuracy.print_report(chosen, most)
