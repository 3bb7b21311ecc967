"""The tools on models with strings, containers and loops."""

import json
import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest

import pellucid
from model_checks import assert_same, floats, normal

CLASSIFIER = """(float[4, 2] x) => (string[4] label, seq(map(string, float)) scores) {
    label, p = ai.onnx.ml.LinearClassifier<classlabels_strings = ["cat", "NAME"],
        coefficients = [0.0, 0.0, 0.0, 0.0], intercepts = [0.25, SCORE]>(x)
    scores = ai.onnx.ml.ZipMap<classlabels_strings = ["cat", "dog"]>(p) }"""
MODELS = {
    "classifier": CLASSIFIER.replace("NAME", "dog").replace("SCORE", "0.75"),
    "renamed": CLASSIFIER.replace("NAME", "fox").replace("SCORE", "0.75"),
    "rescored": CLASSIFIER.replace("NAME", "dog").replace("SCORE", "0.5"),
    "loop": """(float[2, 2] x) => (y, list, ys) <int64 n = {5}> { none = SequenceEmpty()
        y, list, ys = Loop(n, "", x, none) <body = b (i, c, v, l) => (c, w, m, size) {
            p = MatMul(v, x)  w = Tanh(p)  m = SequenceInsert(l, w)  size = SequenceLength(l)
        }> }""",
    "inputs": """(string[2] words, seq(float[k]) list, optional(int64[1]) maybe,
            map(string, float) table) => (same, joined, again, row) {
        same = Equal(words, words)  joined = ConcatFromSequence<axis = 0>(list)
        again = Identity(maybe)
        row = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(table) }""",
    "random": "(float[8] x) => (y) { r = RandomUniformLike(x)  y = Add(x, r) }",
    "halves": """(float[64] x) => (float[64] y) {
        h = Cast<to = 10>(x)  e = Exp(h)  s = Mul(e, h)  y = Cast<to = 1>(s) }""",
}


def model_of(name):
    head = '<ir_version: 10, opset_import: ["" : 19, "ai.onnx.ml" : 3]> g'
    return onnx.parser.parse_model(head + MODELS[name])


@pytest.fixture
def command(pellucid_program, tmp_path):
    for name in MODELS:
        onnx.save(model_of(name), tmp_path / f"{name}.onnx")

    def run(line, code=0):
        arguments = [pellucid_program, *line.split()]
        done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    return run


def test_run_prints_and_saves_labels_and_maps(command, tmp_path):
    text = command("run classifier.onnx --output .")
    for part in ["'dog', 'dog'", "scores: sequence of 4", "map of 2: 'cat': 0.25, 'dog': 0.75"]:
        assert part in text
    assert json.loads((tmp_path / "label.json").read_text()) == ["dog"] * 4
    assert json.loads((tmp_path / "scores.json").read_text()) == [{"cat": 0.25, "dog": 0.75}] * 4
    label, scores = json.loads(command("run classifier.onnx --json"))["outputs"]
    assert (label["first_values"], scores["length"]) == (["dog"] * 4, 4)
    assert scores["first_items"][0]["keys"]["first_values"] == ["cat", "dog"]


def test_inputs_of_every_kind_are_generated(command, tmp_path):
    text = command("run inputs.onnx --shape list=3 --output .")
    for part in ["random words", "one float32 [3]", "an empty map", "joined: float32 [3]"]:
        assert part in text
    assert np.shape(json.loads((tmp_path / "again.json").read_text())) == (1,)
    assert "--shape list=128" in command("run inputs.onnx")


@pytest.mark.parametrize(
    ("name", "operator"),
    [("classifier", "ZipMap"), ("loop", "SequenceInsert"), ("inputs", "ConcatFromSequence")],
)
def test_every_command_takes_the_model(command, name, operator):
    model = f"{name}.onnx"
    assert "agrees with the reference" in command(f"verify {model}")
    assert operator in command(f"profile {model} --runs 3 --threads 1")
    assert operator in command(f"show {model} --shapes")
    for line in ["show M --plan", "doctor M --threads 1", "bench M --rounds 1 --runs 2"]:
        assert model in command(line.replace("M", model))


def test_verify_finds_the_label_and_the_score_that_differ(command):
    assert "at [0], 'fox' instead of 'dog'" in command("verify classifier.onnx renamed.onnx", 9)
    assert "at [0, 1], 0.5 instead of 0.75" in command("verify classifier.onnx rescored.onnx", 9)


def test_verify_blames_nothing_for_random_numbers(command):
    assert "(RandomUniformLike) draws random numbers" in command("verify random.onnx", 6)


def test_verify_allows_for_halves_behind_a_float32_output(command):
    (output,) = json.loads(command("verify halves.onnx --json"))["outputs"]
    assert 2e-4 < output["error"] < output["tolerance"] == 2**-8
    assert "no pass or kernel is wrong" in command("verify halves.onnx --tolerance 2e-4", 9)


def test_python_tools_take_containers():
    feeds = {
        "words": ["a", "b"],
        "list": [normal(2), normal(3)],
        "maybe": None,
        "table": {"a": 0.5},
    }
    assert "DictVectorizer" in str(pellucid.profile(model_of("inputs"), feeds, runs=2))


def test_ort_values_hold_strings_and_containers():
    session = pellucid.InferenceSession(model_of("classifier").SerializeToString())
    x = pellucid.OrtValue.ortvalue_from_numpy(normal(4, 2))
    label, scores = session.run_with_ort_values(None, {"x": x})
    assert (label.data_type(), label.numpy().tolist()) == ("tensor(string)", ["dog"] * 4)
    assert (scores.is_tensor(), scores.has_value()) == (False, True)
    with pytest.raises(RuntimeError, match="not a tensor"):
        scores.numpy()

    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("scores")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu() == [[{"cat": 0.25, "dog": 0.75}] * 4]
    binding.bind_ortvalue_output("scores", x)
    with pytest.raises(RuntimeError, match="not a tensor"):
        session.run_with_iobinding(binding)


def test_a_sequence_can_be_fed_again():
    loop, inputs = (
        pellucid.InferenceSession(model_of(name).SerializeToString()) for name in ["loop", "inputs"]
    )
    x = pellucid.OrtValue.ortvalue_from_numpy(floats(1, 2, 3, 4).reshape(2, 2))
    (items,) = loop.run_with_ort_values(["list"], {"x": x})
    assert items.is_tensor_sequence()
    words = pellucid.OrtValue.ortvalue_from_numpy(np.array(["a", "b"]))
    (joined,) = inputs.run_with_ort_values(["joined"], {"words": words, "list": items, "table": {}})
    assert_same([joined.numpy()], [np.concatenate(loop.run(["list"], {"x": x})[0])])
