"""Runs programs that are written for onnxruntime on it and on Pellucid, and compares them."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from bench import machine, report
from bench.clients import sherpa
from bench.clients.answers import check_speech
from bench.clients.processes import ONNXRUNTIME, PELLUCID, ROOT, Client, Outcome, Turn
from bench.engines import BenchmarkError
from bench.rounds import Timing, turns

_LEGEND = (
    "A time is the median of {rounds} interleaved rounds, each in a new process, ± half their "
    "interquartile range.\nA ratio is the median over the rounds of onnxruntime's time over "
    "Pellucid's; six rounds or more give its 95% interval."
)


def python_client(environment: str, *program: str) -> Client:
    """For a program that takes the number of threads, and prints its outcome as JSON at last."""

    def run(turn: Turn) -> Outcome:
        switch = ["-m", "pellucid"] if turn.engine == PELLUCID else []
        python = ROOT / environment / "bin/python"
        printed, _ = turn.start([python, *switch, *program, str(turn.threads)])
        return Outcome(**json.loads(printed.splitlines()[-1]))

    return Client(run)


def all_clients() -> dict[str, Client]:
    scripts = sorted(Path(__file__).parent.glob("python/*.py"))
    return {script.stem: python_client(".venv-optimum", str(script)) for script in scripts} | {
        "genai": python_client(".venv-genai", "-m", "bench.clients.genai"),
        "extensions": python_client(".venv-genai", "-m", "bench.clients.extensions"),
        "sherpa_vad": Client(sherpa.detect_voice),
        "sherpa_tts": Client(sherpa.synthesize, check_speech),
    }


def compare(client: Client, threads: int, rounds: int) -> dict[str, Timing]:
    """Every answer of Pellucid's is checked."""
    outcomes: dict[str, list[Outcome]] = {ONNXRUNTIME: [], PELLUCID: []}
    with tempfile.TemporaryDirectory() as folder:
        # onnxruntime begins, so a model that a client exports for itself is made with it.
        for engine in turns(list(outcomes), rounds):
            outcomes[engine].append(client.run(Turn(engine, threads, Path(folder))))
    for outcome in outcomes[PELLUCID]:
        client.check(outcome.answer, outcomes[ONNXRUNTIME][0].answer)
    return {engine: Timing([one.seconds for one in each]) for engine, each in outcomes.items()}


def print_table(clients: dict[str, Client], threads: int, rounds: int) -> list[str]:
    """Returns a message for each client that fails."""
    rows, failures = [["Client", f"{PELLUCID} ms", f"{ONNXRUNTIME} ms", "Ratio"]], []
    for name, client in clients.items():
        try:
            timings = compare(client, threads, rounds)
        except BenchmarkError as failure:
            failures.append(f"{name}, {report.threads_title(threads)}: {failure}")
            rows.append([name, "", "", "failed"])
            continue
        ours, theirs = timings[PELLUCID], timings[ONNXRUNTIME]
        times = map(report.milliseconds, (ours, theirs))
        rows.append([name, *times, str(ours.speedup_over(theirs))])
    print(f"\n### {report.threads_title(threads)}\n\n{report.markdown(rows)}", flush=True)
    return failures


def main() -> None:
    clients = all_clients()
    parser = argparse.ArgumentParser(prog="python -m bench.clients", description=__doc__)
    parser.add_argument("--clients", nargs="+", choices=clients, default=list(clients))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="a table for each")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each client and engine")
    arguments = parser.parse_args()
    if min(*arguments.threads, arguments.rounds) < 1:
        parser.error("--threads and --rounds take positive numbers")

    print(f"{machine.describe()}.\n{_LEGEND.format(rounds=arguments.rounds)}", flush=True)
    chosen = {name: clients[name] for name in arguments.clients}
    failures = [
        failure
        for threads in arguments.threads
        for failure in print_table(chosen, threads, arguments.rounds)
    ]
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
