"""The driver of `make test-clients` notices a wrong answer and a wrong engine."""

import sys

import numpy as np
import pytest

from bench.clients.answers import check_answer, check_speech
from bench.clients.processes import ONNXRUNTIME, PELLUCID, Turn
from bench.engines import BenchmarkError

ANSWER = {"text": "yes", "counts": [1, 2], "scores": [[1.0, 100.0]]}


def test_real_numbers_may_differ_by_a_share_of_the_largest():
    check_answer(ANSWER | {"scores": [[1.005, 100.0]]}, ANSWER)


@pytest.mark.parametrize(
    "change",
    [{"text": "no"}, {"counts": [1, 3]}, {"scores": [[1.02, 100.0]]}, {"scores": [1.0]}, {"x": 1}],
)
def test_other_differences_fail(change):
    with pytest.raises(BenchmarkError):
        check_answer(ANSWER | change, ANSWER)


@pytest.mark.parametrize("nothing", [[], ""])
def test_an_empty_answer_fails(nothing):
    with pytest.raises(BenchmarkError, match="empty"):
        check_answer(nothing, nothing)


def test_speech_is_compared_as_a_whole():
    speech = np.sin(np.arange(1000.0))
    check_speech(speech * 1.0004, speech)
    for wrong in (speech * 1.0006, speech[1:], speech * np.nan):
        with pytest.raises(BenchmarkError):
            check_speech(wrong, speech)


def test_a_turn_must_load_its_engine_and_no_other(tmp_path):
    def start(engine, statement):
        return Turn(engine, 1, tmp_path).start([sys.executable, "-c", statement])

    start(PELLUCID, "import pellucid")
    start(ONNXRUNTIME, "import onnxruntime")
    with pytest.raises(BenchmarkError, match="loaded Pellucid and onnxruntime"):
        start(PELLUCID, "import pellucid, onnxruntime")
    with pytest.raises(BenchmarkError, match="loaded no engine"):
        start(PELLUCID, "pass")
