"""Downloaded models, and published packages, against onnxruntime. `make test-models` runs them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import pellucid
from bench import applications, fast, trained
from bench.accuracy import TOLERANCE, relative_error
from bench.engines import ENGINES
from model_checks import declare

pytestmark = pytest.mark.trained_models

ROOT = Path(__file__).parents[2]


def open_in(engine, case, threads=1):
    return ENGINES[engine].open(case.path, case.calls, threads)


@pytest.mark.parametrize("name", trained.NAMES)
def test_outputs(name):
    case = trained.case_of(name)
    theirs, alone, together = (
        open_in(engine, case, threads)
        for engine, threads in [("onnxruntime", 2), ("pellucid", 1), ("pellucid", 2)]
    )
    for feeds in case.calls:
        outputs = alone(feeds)
        assert relative_error(outputs, theirs(feeds)) <= case.tolerance
        assert relative_error(together(feeds), outputs) == 0


# Kokoro's samples differ wholly between any two roundings.
@pytest.mark.parametrize("name", [name for name in trained.NAMES if name != "kokoro"])
def test_fast_precision_is_as_accurate_as_float16(name):
    case = trained.case_of(name)
    ours, float16s = fast.errors_of(case.path, case.calls[0])
    assert ours <= max(3e-3, 2 * float16s)


def test_kokoro_on_both_sides_of_each_step_that_magnifies_rounding():
    """The sine of a phase of thousands, and the phase of a spectrum, start from onnxruntime's."""
    case = trained.case_of("kokoro")
    model = onnx.load(case.path)
    generator = "/decoder/decoder/generator/"
    cuts = [f"{generator}{x}_output_0" for x in ("m_source/l_sin_gen/Resize_1", "STFT")]
    model.graph.output.extend(helper.make_tensor_value_info(name, 1, None) for name in cuts)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, case.calls[0])

    for node in model.graph.node:
        node.input[:] = [f"given {name}" if name in cuts else name for name in node.input]
    given = {f"given {name}": value for name, value in zip(cuts, expected[1:], strict=True)}
    model.graph.input.extend(declare(name, value) for name, value in given.items())
    actual = pellucid.InferenceSession(model.SerializeToString()).run(None, case.calls[0] | given)
    assert relative_error(actual, expected) <= TOLERANCE


def test_decoding_from_its_own_cache_gives_the_same_tokens():
    case = trained.case_of("distilgpt2")
    steps = trained.decode(open_in("pellucid", case, 2), case.calls[0], trained.DECODED_TOKENS)
    ours, theirs = ([s["input_ids"].tolist() for s in each] for each in (steps, case.calls))
    assert ours == theirs


def answer(name, engine, folder, site):
    """From an interpreter that has the package, and of the two engines only the one named."""
    package = Path({"pellucid": pellucid, "onnxruntime": onnxruntime}[engine].__file__).parent
    (site / engine).mkdir()
    (site / engine / engine).symlink_to(package)
    command = [os.environ["EXPORT_PYTHON"], "-m", "bench.applications", name, engine, folder]
    environment = os.environ | {"PYTHONPATH": str(site / engine)}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


def same_answer(name, folder, site):
    ours, theirs = (answer(name, engine, folder, site) for engine in ("pellucid", "onnxruntime"))
    np.testing.assert_allclose(ours.pop("scores"), theirs.pop("scores"), atol=1e-4)
    assert ours == theirs
    return ours["labels"]


def test_rapidocr(tmp_path):
    assert same_answer("rapidocr", tmp_path, tmp_path) == applications.LINES


def test_magika(tmp_path):
    (folder := tmp_path / "files").mkdir()
    for index, name in enumerate(["README.md", "bench/rounds.py", "src/core/tensor/tensor.cpp"]):
        shutil.copyfile(ROOT / name, folder / str(index))
    assert same_answer("magika", folder, tmp_path) == ["markdown", "python", "cpp"]


def test_silero_vad(tmp_path):
    case = trained.case_of("piper")
    sound = open_in("pellucid", case, 2)(case.calls[0])[0].ravel()
    speech = np.interp(np.arange(0, sound.size, 22050 / 16000), np.arange(sound.size), sound)
    silence = np.zeros(16000)
    np.save(tmp_path / "speech.npy", np.concatenate([silence, speech, silence], dtype=np.float32))
    spans = same_answer("silero-vad", tmp_path, tmp_path)
    assert abs(spans[0]["start"] - silence.size) < 4000
    assert abs(spans[-1]["end"] - silence.size - speech.size) < 8000
