"""What a step at a length that the session has not seen costs over the same step again."""

import statistics
from collections.abc import Sequence

from bench import report
from bench.language.decoders import best_token
from bench.language.rows import OURS, Row
from bench.rounds import wait_until_idle

_MOST_PROMPT = 100
_MOST_STEPS = 40


def _cells(row: Row, threads: int) -> dict[str, str]:
    decoder = row.open(OURS, threads)
    # The first step may pack weights.
    token = best_token(decoder.start(row.prompt_tokens()[:_MOST_PROMPT]))
    token = best_token(decoder.step(token))
    wait_until_idle()
    new, repeated = [], []
    for _ in range(max(min(row.steps - 1, _MOST_STEPS), 1)):
        token = best_token(decoder.step(token))
        new.append(decoder.run_seconds)
        decoder.repeat()
        repeated.append(decoder.run_seconds)
    ratio = statistics.median(a / b for a, b in zip(new, repeated, strict=True))
    return {
        "Row": row.name,
        "New, ms": f"{1e3 * statistics.median(new):.2f}",
        "Repeated, ms": f"{1e3 * statistics.median(repeated):.2f}",
        "Cost": f"{ratio - 1:+.1%}",
    }


def print_report(rows: Sequence[Row], threads: int) -> None:
    print(
        f"Pellucid's step at a new length, and the same step again at once, on "
        f"{report.threads_title(threads)}. The cost is the median over the steps.\n"
    )
    cells = [_cells(row, threads) for row in rows]
    print(report.markdown_of(list(cells[0]), cells), flush=True)
