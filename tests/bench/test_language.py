"""The suite `language`: its loops, and its arithmetic."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import decoder_models
import pellucid
from bench.language import accuracy, decoders, speed
from bench.language.rows import ROWS
from scripts.sources import ROOT

PROMPT = [3, 41, 7, 19, 26]


@pytest.fixture
def folder(tmp_path):
    onnx.save(decoder_models.grouped(), tmp_path / "model.onnx")
    sizes = {"vocab_size": decoder_models.VOCABULARY, "decoder": {"head_size": 8}}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": sizes}))
    return tmp_path


@pytest.mark.parametrize("package", [pellucid, onnxruntime], ids=["pellucid", "onnxruntime"])
def test_steps_on_a_shared_cache_give_the_logits_of_one_long_prompt(package, folder):
    whole = decoders.SharedCache(onnxruntime, folder, 1, 12).start(PROMPT)
    decoder = decoders.SharedCache(package, folder, 1, 12)
    rows = [*decoder.start(PROMPT[:3]).copy(), decoder.step(PROMPT[3])[0].copy()]
    decoder.repeat()
    resumed = decoders.SharedCache(package, folder, 1, 12)
    resumed.restore(decoder.save())
    np.testing.assert_allclose([*rows, resumed.step(PROMPT[4])[0]], whole, atol=1e-4)


def test_perplexity():
    chances = np.array([[0.5, 0.25, 0.25], [0.125, 0.125, 0.75], [1, 1, 1]])
    assert accuracy.perplexity(np.log(chances) + 1000, [2, 0, 1]) == pytest.approx(4)


def test_tokens_agree_up_to_the_first_difference():
    assert accuracy.agreement([1, 2, 3, 4], [1, 2, 0, 4]) == "2 of 4"
    assert accuracy.agreement([1, 2], [1, 2]) == "2 of 2"


def test_each_part_is_compared_with_its_own_fastest_peer():
    taken = {
        "pellucid": [speed.Turn(1, 1, [5, 6])],
        "onnxruntime": [speed.Turn(2, 4, [5, 7])],
        "llama": [speed.Turn(8, 3, [0, 0])],
    }
    lines = speed.table([(ROWS["int4"], taken)]).splitlines()
    assert [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]] == [
        ["int4, prompt of 384", "384.0 ± 0%", "192.0 ± 0%", "48.0 ± 0%", "2.00", ""],
        ["int4, 128 steps after 384", "128.0 ± 0%", "32.0 ± 0%", "42.7 ± 0%", "3.00", "1 of 2"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--rows whisper", "lacks whisper_tiny; `make language-models` makes them"),
        ("--rows int4 --size 360M", "lacks smollm2_360m_int4, smollm2_360m_q4_0;"),
        ("--generate 0", "positive"),
        ("--engines pellucid", "takes --rows and --peers"),
    ],
)
def test_wrong_arguments(arguments, message, tmp_path):
    command = [sys.executable, "-m", "bench", "--suite", "language", "--folder", tmp_path]
    result = subprocess.run(command + arguments.split(), cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 2
    assert message in result.stderr
