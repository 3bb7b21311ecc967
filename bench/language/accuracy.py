"""Perplexity on a fixed text, and greedy tokens, beside onnxruntime's from the same file."""

from collections.abc import Sequence

import numpy as np

from bench import report
from bench.language.decoders import Logits, best_token, continue_greedily
from bench.language.rows import CONTENDERS, OURS, REFERENCE, Row

_MOST_PROMPT = 16
_MOST_STEPS = 32


def perplexity(logits: Logits, tokens: Sequence[int]) -> float:
    """Of every token but the first. Row i of `logits` predicts token i + 1."""
    surprise = 0.0
    for row, token in zip(logits, tokens[1:], strict=False):
        shifted = row.astype(np.float64) - row.max()
        surprise += np.log(np.exp(shifted).sum()) - shifted[token]
    return float(np.exp(surprise / (len(tokens) - 1)))


def agreement(ours: Sequence[int], theirs: Sequence[int]) -> str:
    """After the first difference the two continue different texts, so nothing more is counted."""
    pairs = enumerate(zip(ours, theirs, strict=True))
    return f"{next((i for i, (a, b) in pairs if a != b), len(ours))} of {len(ours)}"


def _cells(row: Row, threads: int) -> dict[str, str]:
    text, steps = row.text(), min(row.steps, _MOST_STEPS)
    scores, continued = {}, {}
    for engine in row.engines:
        decoder = row.open(engine, threads, len(text))
        scores[engine] = perplexity(decoder.start(text), text)
        first = best_token(decoder.start(text[:_MOST_PROMPT]))
        continued[engine] = [first, *continue_greedily(decoder, first, steps)]
    cells = {"Row": row.name} | {CONTENDERS[name].title: f"{x:.3f}" for name, x in scores.items()}
    if OURS in scores and REFERENCE in scores:
        cells["Difference"] = f"{scores[OURS] / scores[REFERENCE] - 1:+.2%}"
        cells["Same tokens"] = agreement(continued[OURS], continued[REFERENCE])
    return cells


def print_report(rows: Sequence[Row], threads: int) -> None:
    if not (rows := [row for row in rows if row.kind != "encoder"]):
        return
    print(
        f"Perplexity on {len(rows[0].text())} tokens, and Pellucid's difference from onnxruntime. "
        "llama.cpp reads a file of its own.\n"
    )
    titles = ["Row", *(each.title for each in CONTENDERS.values()), "Difference", "Same tokens"]
    print(report.markdown_of(titles, [_cells(row, threads) for row in rows]), flush=True)
