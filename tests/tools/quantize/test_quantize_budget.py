"""`pellucid quantize` and `pellucid.quantize` as users call them.

Which forms win depends on the machine, so these check what holds whichever do.
"""

import contextlib
import html
import json
import os
import platform
import pty
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest

import pellucid
from quantize_models import (
    build,
    convolutional,
    error_between,
    images,
    normal,
    one_thread,
    outputs_of,
    rows,
    sentences,
    transformer,
    weights,
)

INVALID_ARGUMENT, INVALID_FILE, IO = 2, 4, 8
PACKAGES = str(Path(pellucid.__file__).absolute().parents[1])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(transformer(), "model.onnx")
    Path("data").mkdir()
    for i, feeds in enumerate(sentences(12)):
        np.savez(f"data/{i:02}.npz", **feeds, label=i)


@pytest.fixture
def quantize(pellucid_program):
    def run(arguments, status=0, model="model.onnx"):
        command = [pellucid_program, "quantize", model, "--threads", "1", *arguments.split()]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        assert not (result.stdout if status else result.stderr)
        return result.stderr if status else result.stdout

    return run


def wide_layers():
    """Large enough for narrower forms to be faster on any processor."""
    constants = {f"w{i}": weights(256, 256, seed=i) for i in range(3)}
    return build(
        "(float[n, 256] x) => (float[n, 256] y, float[n, 256] early)",
        "early = MatMul(x, w0)  a = Tanh(early)  b = MatMul(a, w1)  c = Tanh(b)  y = MatMul(c, w2)",
        constants,
    )


@pytest.mark.parametrize("budget", [1e-5, 0.003, 0.012, 0.02, 0.2])
def test_both_engines_keep_to_the_budget_on_new_samples(budget):
    model = wide_layers()
    report = pellucid.quantize(
        model, "out.onnx", data=rows(24, 256), max_error=budget, sess_options=one_thread()
    )
    assert report.error <= budget
    for engine in (pellucid, onnxruntime):
        assert error_between(model, "out.onnx", rows(8, 256, seed=100), engine) <= budget
    (chosen,) = (each for each in report.to_dict()["trials"] if each["chosen"])
    assert chosen["fits"]
    assert report.speed_up > 1 if report.changed else report.speed_up == 1


def test_the_figures_are_those_of_the_file_on_every_third_sample(quantize):
    report = json.loads(quantize("--data data --max-error 0.1 --pin *=int8 -o out.onnx --json"))
    held_out = sentences(12)[1::3]
    (a,), (b,) = outputs_of("model.onnx", held_out), outputs_of("out.onnx", held_out)
    (output,) = report["outputs"]
    assert (report["samples"], report["held_out"], output["name"]) == (12, 4, "y")
    assert report["error"] == output["error"]
    assert output["error"] == pytest.approx(np.linalg.norm(a - b) / np.linalg.norm(a), rel=1e-4)
    assert output["cosine"] == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b))
    assert output["top1"] == np.mean(a.reshape(-1, 40).argmax(1) == b.reshape(-1, 40).argmax(1))
    assert report["bytes_after"] == Path("out.onnx").stat().st_size


def test_samples_held_out_take_no_part_in_calibration():
    model = build(
        "(float[n, 32] x) => (float[n, 32] y)", "y = MatMul(x, w)", {"w": weights(32, 32)}
    )
    samples = rows(3, 32)
    samples[1]["x"] *= 100
    with pytest.raises(pellucid.errors.InvalidArgument, match=r"alone give an error of 0\.9"):
        pellucid.quantize(model, "out.onnx", data=samples, max_error=0.1, pins={"y": "int8"})
    assert not Path("out.onnx").exists()


def test_a_nodes_error_is_what_it_alone_gives_the_outputs():
    """The two layers err alike, but the output hears a hundredth of the second."""
    model = build(
        "(float[n, 64] x) => (float[n, 64] y)",
        """loud = MatMul(x, w)  a = Abs(loud)  quiet = MatMul(x, v)  b = Abs(quiet)
           c = Mul(b, share)  y = Add(a, c)""",
        {"w": weights(64, 64), "v": weights(64, 64, seed=1), "share": np.float32(0.01)},
    )
    samples = rows(90, 64)
    report = pellucid.quantize(model, data=samples, max_error=0.1, sess_options=one_thread())
    for node in report.nodes:
        for candidate in node["candidates"][2:]:
            pins = {node["name"]: candidate["form"]}
            alone = pellucid.quantize(model, data=samples, max_error=1, pins=pins, forms=[])
            assert candidate["error"] == pytest.approx(alone.error, rel=0.3)


def test_the_report_gives_speed_size_errors_and_the_nodes_left_in_float(quantize):
    text = quantize("--data data --max-error 0.1 --pin *=weights8 --pin down=fast -o out.onnx")
    for part in (
        "12 in data: 8 for calibration, 4 held out",
        "speed-up",
        " kB → ",
        "of 0.1 allowed, from the samples held out",
        "out.onnx, which uses com.microsoft.MatMulNBits",
        "cosine  top-1 agreement",
        "its second factor is no constant",
        "it is pinned",
    ):
        assert part in text


def test_without_data_only_forms_that_need_none_are_tried(quantize, monkeypatch):
    # A set without a dot product, on which weights of 7 bits are tried too.
    monkeypatch.setenv("PELLUCID_ISA", "neon" if platform.machine() == "aarch64" else "baseline")
    arguments = "--max-error 0.1 --shape x=2x7x40 --pin up=dynamic-int8"
    text = quantize(arguments)
    assert "from generated inputs" in text
    assert "x: float32 [2, 7, 40], generated" in text
    nodes = json.loads(quantize(arguments + " --json"))["nodes"]
    forms = {each["form"] for node in nodes for each in node["candidates"]}
    assert forms == {"float32", "fast", "weights8", "dynamic-int8", "dynamic-int8-w7", "weights4"}
    assert "static int8 needs samples" in quantize("--max-error 1 --pin up=int8", INVALID_ARGUMENT)


def test_weights_of_7_bits_are_tried_only_without_a_dot_product(quantize, pellucid_program):
    version = subprocess.check_output([pellucid_program, "--version"], text=True)
    nodes = json.loads(quantize("--data data --max-error 0.1 --json"))["nodes"]
    forms = {each["form"] for node in nodes for each in node["candidates"]}
    has_dot_product = "vnni, " in version or "dotprod, " in version
    assert ("int8-w7" in forms) == ("dynamic-int8-w7" in forms) == (not has_dot_product)


def test_it_says_when_nothing_is_faster_and_writes_the_model_unchanged(quantize):
    text = quantize("--data data --max-error 1e-6 --forms int8,weights4 -o out.onnx")
    assert "nothing within an error of 1e-06 is faster" in text
    assert Path("out.onnx").read_bytes() == Path("model.onnx").read_bytes()


def test_a_model_without_products(quantize):
    onnx.save(build("(float[n] x) => (float[n] y)", "y = Exp(x)", {}), "plain.onnx")
    assert "nothing within" in quantize("--max-error 0.1 --html page.html", model="plain.onnx")


def test_one_or_two_samples(quantize):
    arguments = " --max-error 0.5 --pin up=int8"
    assert "the calibration sample; others may differ" in quantize("--data data/00.npz" + arguments)
    for i in range(2, 12):
        Path(f"data/{i:02}.npz").unlink()
    assert "2 in data: 1 for calibration, 1 held out" in quantize("--data data" + arguments)


def test_labels_and_nan_among_the_outputs():
    model = build(
        "(float[n, 32] x) => (int64[n, 1] label, float[n, 32] root, int64[2, m] places)",
        """y = MatMul(x, w)  label = ArgMax<axis = 1>(y)  root = Sqrt(y)
           r = Relu(y)  places = NonZero(r)""",
        {"w": weights(32, 32)},
    )
    samples = rows(24, 32)
    report = pellucid.quantize(model, "out.onnx", data=samples, max_error=0.5, forms=["weights4"])
    assert not report.changed
    assert {each["error"] for each in report.to_dict()["trials"]} == {0, "Infinity"}


def test_a_metric_of_the_users_own():
    seen = []

    def largest_difference(expected, actual):
        seen.append(expected[0].copy())
        difference = np.abs(actual[0] - expected[0]).max()
        expected[0][:] = 0
        return difference

    model, samples = convolutional(), images(6)
    report = pellucid.quantize(
        model,
        "out.onnx",
        data=iter(samples),
        max_error=1,
        metric=largest_difference,
        pins={"*": "int8"},
    )
    pairs = [(outputs_of(model, [x])[0], outputs_of("out.onnx", [x])[0]) for x in samples[1::3]]
    assert report.error == pytest.approx(np.mean([np.abs(a - b).max() for a, b in pairs]))
    assert all(each.any() for each in seen)
    assert "by the given metric" in str(report)
    refusing = pellucid.quantize(model, data=samples, max_error=1, metric=lambda *_: float("nan"))
    assert not refusing.changed


@pytest.mark.parametrize("argument", ["metric", "progress"])
def test_an_exception_in_a_callback_stops_it_and_leaves_no_file(argument):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pellucid.quantize(
            "model.onnx", "out.onnx", data="data", max_error=1, **{argument: interrupt}
        )
    assert sorted(map(str, Path().iterdir())) == ["data", "model.onnx"]


def test_progress_goes_to_a_callback_or_a_terminal(pellucid_program):
    calls = []
    pellucid.quantize("model.onnx", data="data", max_error=0.1, progress=lambda *x: calls.append(x))
    assert [share for stage, share in calls if stage == "calibrating"] == [i / 8 for i in range(8)]
    assert all(0 <= share <= 1 for _, share in calls)

    reader, terminal = pty.openpty()
    command = [pellucid_program, "quantize", "model.onnx", "--data", "data", "--max-error", "0.1"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(reader, 4096):
                shown += piece
    os.close(reader)
    assert process.returncode == 0
    assert "\rcalibrating [███████████████               ]  50%" in shown.decode()
    assert shown.endswith(b" \r")


def test_memory_does_not_grow_with_the_samples():
    model = build(
        "(float[n, 16] x) => (float y)",
        "a = MatMul(x, w)  b = MatMul(a, w)  y = ReduceL2<keepdims = 0>(b)",
        {"w": weights(16, 16)},
    )
    onnx.save(model, "long.onnx")
    Path("many").mkdir()
    np.savez("many/0.npz", x=normal(16384, 16))
    script = """import pellucid
pellucid.quantize("long.onnx", data="many", max_error=1, pins={"*": "int8"})
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    environment = os.environ | {"PYTHONPATH": PACKAGES}
    kilobytes = []
    for first, last in ((1, 12), (12, 120)):
        for i in range(first, last):
            os.link("many/0.npz", f"many/{i}.npz")
        kilobytes.append(
            int(subprocess.check_output([sys.executable, "-c", script], env=environment))
        )
    assert kilobytes[1] - kilobytes[0] < 20_000


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--data data", INVALID_ARGUMENT, "--max-error is required"),
        ("--max-error 1%", INVALID_ARGUMENT, "--max-error takes a number from 0 up, not '1%'"),
        ("--max-error 1 -o ./model.onnx", INVALID_ARGUMENT, "the original model would be lost"),
        ("--max-error 1 -o link", INVALID_ARGUMENT, "the original model would be lost"),
        ("--max-error 1 -o a --html a", INVALID_ARGUMENT, "cannot both be a"),
        ("--max-error 1 -o a --html data/00.npz", INVALID_ARGUMENT, "is not an HTML page"),
        ("--max-error 1 -o missing/a", IO, "there is no folder"),
        ("--max-error 1 -o data", IO, "it is a folder"),
        ("--max-error 1 --data data -o data/01.npz", INVALID_ARGUMENT, "a sample would be lost"),
        ("--max-error 1 --data .", INVALID_ARGUMENT, "holds no .npz file"),
        ("--max-error 1 --data data --shape x=1x2x40", INVALID_ARGUMENT, "samples have their own"),
        ("--max-error 1 --forms int8,int3", INVALID_ARGUMENT, "there is no form 'int3' (forms: "),
        ("--max-error 1 --pin up", INVALID_ARGUMENT, "a pin is written NODE=FORM"),
        ("--max-error 1 --pin u*q=fast", INVALID_ARGUMENT, "no node that multiplies has such a"),
        ("--max-error 1 --pin scores=weights8", INVALID_ARGUMENT, "second factor is no constant"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(quantize, arguments, status, message):
    Path("link").symlink_to("model.onnx")
    assert message in quantize(arguments, status)
    assert sorted(map(str, Path().iterdir())) == ["data", "link", "model.onnx"]
    assert onnx.load("model.onnx") == transformer()


@pytest.mark.parametrize("name", ["00", "01"])
def test_a_bad_sample_is_named(quantize, name):
    np.savez(f"data/{name}.npz", x=normal(1, 5, 41))
    assert f"data/{name}.npz" in quantize("--data data --max-error 1", INVALID_ARGUMENT)
    os.truncate(f"data/{name}.npz", 300)
    assert f"data/{name}.npz" in quantize("--data data --max-error 1", INVALID_FILE)


def test_mistakes_in_python():
    with pytest.raises(TypeError, match="put a single feed in a list"):
        pellucid.quantize("model.onnx", data=sentences(1)[0], max_error=1)
    with pytest.raises(pellucid.errors.InvalidArgument, match="there are no samples"):
        pellucid.quantize("model.onnx", data=[], max_error=1)
    with pytest.raises(pellucid.errors.InvalidArgument, match="a number from 0 up, not nan"):
        pellucid.quantize("model.onnx", max_error=float("nan"))
    options = pellucid.SessionOptions()
    options.add_session_config_entry("pellucid.precision", "fast")
    with pytest.raises(pellucid.errors.InvalidArgument, match="at full precision"):
        pellucid.quantize("model.onnx", max_error=1, sess_options=options)


def test_the_page_plots_each_trial_and_keeps_names_as_text():
    model = transformer()
    name = '<script>alert("&")</script>'
    next(node for node in model.graph.node if node.name == "up").name = name
    report = pellucid.quantize(model, data="data", max_error=0.02, pins={"<*>": "float32"})
    page = report.to_html()
    assert "<script" not in page
    assert html.escape(name) in page
    plot = ElementTree.fromstring(page[page.index("<svg") : page.index("</svg>") + 6])
    trials, points = report.to_dict()["trials"], plot.findall("circle")
    assert len(points) == len(trials)
    assert [each.get("class") for each in points].count("chosen") == 1
    (budget,) = (each for each in plot.findall("path") if each.get("class") == "budget")
    limit = float(budget.get("d")[1:].split()[0])
    over = sum(float(each.get("cx")) > limit + 1 for each in points)
    assert 0 < over <= sum(each["error"] > 0.02 for each in trials)


def classifier():
    signature = "(float[n, 256] x) => (float[n, 16] y)"
    return build(signature, "y = MatMul(x, w)", {"w": weights(256, 16)})


def test_no_mistake_on_a_few_rows_does_not_prove_a_small_rate():
    samples = [{"x": normal(1, 256, seed=i)} for i in range(30)]
    arguments = {"data": samples, "metric": lambda *_: 0, "pins": {"*": "weights4"}}
    with pytest.raises(pellucid.errors.InvalidArgument, match="over the budget"):
        pellucid.quantize(classifier(), max_error=0.01, **arguments)
    assert pellucid.quantize(classifier(), max_error=0.3, **arguments).changed


def test_outputs_without_numbers_prove_nothing():
    samples = [{"x": np.full((2, 256), np.nan, np.float32)}] * 6
    with pytest.raises(pellucid.errors.InvalidArgument, match="'y' is empty or not finite"):
        pellucid.quantize(classifier(), data=samples, max_error=0.01)


def test_a_generator_may_reuse_its_arrays():
    samples = rows(9, 256)
    samples = [{"x": feeds["x"][:1] * (9 - i)} for i, feeds in enumerate(samples)]

    def refilling():
        buffer = np.empty_like(samples[0]["x"])
        for feeds in samples:
            buffer[:] = feeds["x"]
            yield {"x": buffer}

    listed, generated = (
        pellucid.quantize(classifier(), data=data, max_error=1, pins={"*": "int8"}).error
        for data in (samples, refilling())
    )
    assert generated == listed
