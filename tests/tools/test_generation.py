"""`--prompt` and `--generate` in `profile`, `bench` and `doctor`, and the same from Python."""

import csv
import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

import decoder_models
import pellucid
from decoder_models import HEAD_SIZE, HEADS, TOKEN_BYTES, VOCABULARY, WIDTH

PROMPT, STEPS = np.array([[3, 41, 7, 19, 26]]), 9
LENGTHS = f"--prompt {PROMPT.size} --generate {STEPS}"
CAPACITY = 20
ENCODED = np.random.default_rng(1).standard_normal((1, 6, WIDTH), np.float32)
MODELS = {
    "growing": decoder_models.growing,
    "static": lambda: decoder_models.static(CAPACITY),
    "grouped": decoder_models.grouped,
    "merged": decoder_models.merged,
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, build in MODELS.items():
        onnx.save(build(), f"{name}.onnx")
    np.save("prompt.npy", PROMPT)


@pytest.fixture
def call(pellucid_program):
    def call(line, status=0):
        command = [pellucid_program, *line.split(), "--threads", "1"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        if status != 0:
            return result.stderr
        return json.loads(result.stdout) if "--json" in line else result.stdout

    return call


def onnxruntimes_tokens(name):
    """Every present is fed back."""
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    names = [each.name for each in session.get_inputs()]
    width = CAPACITY if name == "static" else 0
    empty = np.zeros((1, HEADS, width, HEAD_SIZE), np.float32)
    cache = {each: empty for each in names if each.startswith("past")}
    tokens, ids, past = [], PROMPT, 0
    while len(tokens) <= STEPS:
        total = past + ids.size
        feeds = cache | {
            "input_ids": ids,
            "attention_mask": np.int64([np.arange(width or total) < total]),
            "position_ids": np.array([range(past, total)]),
            "write_indices": np.array([past]),
            "num_logits_to_keep": np.array(1),
            "use_cache_branch": np.array([past > 0]),
            "encoder_hidden_states": ENCODED,
        }
        logits, *presents = session.run(None, {each: feeds[each] for each in names})
        pairs = zip(cache, presents, strict=True)
        cache |= {key: value for key, value in pairs if past == 0 or "encoder" not in key}
        ids, past = logits[:, -1:].argmax(-1), total
        tokens.append(int(ids[0, 0]))
    return tokens


@pytest.mark.parametrize("name", MODELS)
def test_the_loop_gives_the_greedy_tokens(name):
    feeds = {"input_ids": PROMPT} | ({"encoder_hidden_states": ENCODED} if name == "merged" else {})
    report = pellucid.profile(f"{name}.onnx", feeds, prompt=PROMPT.size, generate=STEPS).to_dict()
    expected = onnxruntimes_tokens(name)
    assert len(set(expected)) > 2
    assert report["generation"]["tokens"] == expected
    assert report["generation"]["shared_cache"] == (name in ("static", "grouped"))
    assert [each["name"] for each in report["inputs"]] == list(feeds)


def test_the_phases_are_counted_apart(call):
    report = call(f"profile growing.onnx {LENGTHS} --runs 4 --json")
    assert (report["prompt"]["runs"], report["steps"]["runs"]) == (4, STEPS)
    assert report["inputs"][0]["shape"] == [1, PROMPT.size]
    speed = report["generation"]
    assert 0 < speed["prompt"]["planning_us"] < report["prompt"]["first_us"]
    for phase, tokens in (("prompt", PROMPT.size), ("steps", 1)):
        figures = speed[phase]
        assert figures["tokens_per_second"] == pytest.approx(1e6 * tokens / figures["run_us"], 1e-3)
        rate = figures["bytes_read"] / figures["run_us"] / 1e3
        assert figures["bandwidth_share"] == pytest.approx(rate / speed["memory_gbps"], 1e-3)


def test_a_node_has_the_work_of_its_mean_length(call):
    report = call(f"profile growing.onnx {LENGTHS} --level none --json")
    (keys,) = (node for node in report["steps"]["nodes"] if node["name"] == "keys")
    assert keys["calls"] == STEPS
    # It reads and writes the keys of all tokens.
    assert keys["bytes"] == TOKEN_BYTES * (PROMPT.size + (STEPS + 1) // 2)


@pytest.mark.parametrize("name", ["growing", "static", "grouped"])
def test_a_step_reads_the_cache_up_to_its_length(name, call):
    def reads(prompt):
        report = call(f"profile {name}.onnx --prompt {prompt} --generate 3 --json")
        return report["generation"]["steps"]["bytes_read"]

    short = reads(2)
    assert reads(12) - short == 10 * TOKEN_BYTES
    assert short >= 4 * WIDTH * (3 * WIDTH + VOCABULARY) + 4 * TOKEN_BYTES


def test_attention_is_not_charged_for_the_empty_part_of_a_shared_cache(call):
    report = call("profile grouped.onnx --prompt 2 --generate 40 --json")
    (node,) = (node for node in report["prompt"]["nodes"] if node["name"] == "attention")
    assert node["bytes"] == 2 * (TOKEN_BYTES + 4 * (3 * WIDTH + WIDTH))


def test_the_text_has_the_speed_and_each_phases_tables(call):
    text = call(f"profile growing.onnx {LENGTHS}")
    assert "a prompt of 5 tokens, then 9 steps; each present is fed back" in text
    speed, prompt, steps = (
        text.replace("\nThe prompt\n", "\0").replace("\nA step, ", "\0").split("\0")
    )
    assert "tokens/s" in speed
    assert "first token" in speed
    assert steps.startswith("at lengths from 6 to 14")
    assert all("(outside steps)" in part for part in (prompt, steps))
    assert "loading" in prompt
    assert "loading" not in steps


def test_csv_and_frames_name_the_phase(call):
    rows = list(csv.DictReader(call(f"profile growing.onnx {LENGTHS} --csv").splitlines()))
    calls = {row["phase"]: row["calls"] for row in rows if row["node"] == "head"}
    assert calls == {"prompt": "3", "steps": str(STEPS)}
    frame = pellucid.profile("growing.onnx", prompt=2, generate=4, runs=1).to_dataframe()
    assert frame[frame.name == "head"].set_index("phase").calls.to_dict() == {
        "prompt": 1,
        "steps": 4,
    }


def test_bench_compares_each_phase(call):
    line = f"bench growing.onnx static.onnx {LENGTHS} --input input_ids=prompt.npy"
    report = call(f"{line} --json")
    first, second = report["models"]
    assert report["rounds"] == 6
    assert "ratios" not in first
    assert first["generation"]["tokens"] == onnxruntimes_tokens("growing")
    assert first["generation"]["steps"]["bytes_read"] > 0
    assert list(second["ratios"]) == ["first_token", "prompt", "steps"]
    for ratio in second["ratios"].values():
        assert ratio["interval"][0] <= ratio["value"] <= ratio["interval"][1]
    text = call(f"{line} --rounds 2")
    assert "one buffer is past and present" in text
    assert text.count("too few rounds to tell") == 3


def test_the_doctor_finds_a_fault_that_only_a_step_has(call):
    model = decoder_models.growing()
    (table,) = (each for each in model.graph.initializer if each.name == "positions")
    values = onnx.numpy_helper.to_array(table).copy()
    values[PROMPT.size + STEPS - 1] = np.nan
    table.raw_data = values.tobytes()
    onnx.save(model, "spoilt.onnx")
    diagnosis = pellucid.doctor("spoilt.onnx", prompt=PROMPT.size, generate=STEPS)
    assert [each["phase"] for each in diagnosis.findings if each["kind"] == "not_finite"] == [
        "steps"
    ]
    prompt, steps = call(f"doctor spoilt.onnx {LENGTHS}").split("\nA step, ")
    assert "first node to produce NaN" in steps
    assert "first node to produce NaN" not in prompt


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"profile plain.onnx {LENGTHS}", "plain.onnx: cannot generate: the model has no cache"),
        (f"bench plain.onnx {LENGTHS}", "the model has no cache"),
        (f"doctor plain.onnx {LENGTHS}", "the model has no cache"),
        ("profile growing.onnx --prompt 4", "give both --prompt and --generate"),
        ("doctor growing.onnx --generate 4", "give both --prompt and --generate"),
        ("bench growing.onnx --prompt 0 --generate 4", "--prompt takes a whole number"),
        (f"bench growing.onnx {LENGTHS} --runs 3", "--runs does not go with --generate"),
        (f"profile growing.onnx {LENGTHS} --against static.onnx", "--against does not go with"),
        (
            f"profile growing.onnx {LENGTHS} --shape attention_mask=1x5",
            "the decoding loop feeds it",
        ),
        (f"profile growing.onnx {LENGTHS} --shape input_ids=2x5", "has the shape [1, 5], but"),
        (
            "profile static.onnx --prompt 15 --generate 6",
            "has room for 20 tokens, not for 15 and 6",
        ),
    ],
)
def test_mistakes(line, message, call):
    text = '<ir_version: 10, opset_import: ["": 17]> g (float[4] x) => (float[4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), "plain.onnx")
    assert message in call(line, status=2)
