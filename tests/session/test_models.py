"""Whole models against onnxruntime."""

import json
from pathlib import Path

import numpy as np
import pytest

import pellucid
from bench import catalog
from bench.accuracy import TOLERANCE, relative_error
from bench.engines import ENGINES
from pellucid.tools import example_models

# Batch 3, and sizes that are unequal and no multiple of a tile.
OTHER_SHAPES = {
    "vit_small": [(3, 3, 224, 224), (1, 3, 160, 272), (3, 3, 48, 16)],
    "minilm_l6": [(3, 128), (1, 1), (3, 37), (1, 301)],
    "attention_cnn": [(3, 3, 112, 112), (1, 3, 37, 58), (3, 3, 5, 1)],
    "subnormal_conv": [(3, 256, 14, 14), (1, 256, 9, 23), (3, 256, 1, 2)],
}
OTHER_IMAGES = [(3, 3, 224, 224), (1, 3, 161, 275), (3, 3, 45, 32)]


def check(path, feeds):
    expected = ENGINES["onnxruntime"].load(path, feeds, 1)()
    for threads in (1, 2):
        run = ENGINES["pellucid"].load(path, feeds, threads)
        # The second run finds its plan made and its memory used.
        for turn in ("first", "second"):
            assert relative_error(run(), expected) <= TOLERANCE, f"{threads} threads, {turn} run"


def cases(names):
    """Each model as it is timed, and then at its other shapes."""
    return [
        pytest.param(catalog.MODELS[name], shape, id="-".join(map(str, [name, *(shape or ())])))
        for name in names
        for shape in [None, *OTHER_SHAPES.get(name, OTHER_IMAGES)]
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in example_models.MODELS:
        example_models.write(folder, name)
    return folder


@pytest.mark.benchmark_models
@pytest.mark.parametrize(("model", "shape"), cases(model.name for model in catalog.NINE))
def test_benchmark_model(model, shape):
    check(model.path(free=shape is not None), model.feeds(shape))


@pytest.mark.benchmark_models
@pytest.mark.parametrize("model", catalog.NINE, ids=lambda model: model.name)
def test_freeing_the_sizes_does_not_change_a_model(model):
    fixed, free = (
        ENGINES["onnxruntime"].load(model.path(free=free), model.feeds(), 1)()
        for free in (False, True)
    )
    assert relative_error(free, fixed) <= TOLERANCE


@pytest.mark.benchmark_models
@pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
@pytest.mark.parametrize(("name", "layers"), [("vit_small", 12), ("minilm_l6", 6)])
def test_every_attention_is_fused(name, layers, free):
    report = pellucid.optimize_model(catalog.MODELS[name].path(free=free))
    (fusion,) = (each for each in report.passes if each.name == "fuse_attention")
    assert (fusion.rewrites, fusion.node_changes["Softmax"]) == (layers, -layers)


@pytest.mark.benchmark_models
@pytest.mark.parametrize("model", catalog.NINE, ids=lambda model: model.name)
def test_the_thread_count_changes_no_bit(model):
    def bits(threads):
        outputs = ENGINES["pellucid"].load(model.path(), model.feeds(), threads)()
        return np.concatenate([output.ravel().view(np.uint32) for output in outputs])

    alone = bits(1)
    for threads in (2, 3):
        np.testing.assert_array_equal(bits(threads), alone, f"{threads} threads")


def values_copied_to_another_layout(session, feeds):
    session.run(None, feeds)
    events = json.loads(Path(session.end_profiling()).read_text(encoding="utf-8"))
    steps = [event for event in events if event["cat"] == "Node"]
    assert steps
    return {
        step["name"].removesuffix("_layout_kernel_time")
        for step in steps
        if step["args"]["op_name"] == "LayoutCopy"
    }


@pytest.mark.benchmark_models
@pytest.mark.parametrize("model", catalog.NINE, ids=lambda model: model.name)
def test_only_inputs_and_outputs_are_copied_to_another_layout(model, tmp_path):
    options = pellucid.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "trace")
    session = pellucid.InferenceSession(model.path(), options)
    edges = {value.name for value in (*session.get_inputs(), *session.get_outputs())}
    assert values_copied_to_another_layout(session, model.feeds()) - edges == set()


@pytest.mark.parametrize(("model", "shape"), cases(["attention_cnn", "subnormal_conv"]))
def test_reference_model(model, shape, folder):
    check(model.path(folder, free=shape is not None), model.feeds(shape))


@pytest.mark.parametrize("length", [0, 1, 100_003])
def test_five_ops(length, folder):
    model = catalog.MODELS["five_ops"]
    x = model.feeds((length,))["X"]
    outputs = pellucid.InferenceSession(model.path(folder)).run(None, {"X": x})
    assert relative_error(outputs, [abs(x) - (x + 1) * (x + 3)]) <= 1e-6


def test_demo_model(folder):
    check(folder / "demo_mobilenet_v1.onnx", catalog.MODELS["mobilenet_v1"].feeds())


def test_the_demo_models_output_depends_on_its_input(folder):
    images = np.random.default_rng(1).standard_normal((2, 1, 3, 224, 224), dtype=np.float32)
    first, second = (
        ENGINES["onnxruntime"].load(folder / "demo_mobilenet_v1.onnx", {"input": image}, 1)()[0]
        for image in images
    )
    assert 0.1 < first.std() < 10
    assert (first - second).std() > 0.1 * first.std()


def test_the_demo_model_is_the_same_every_time(folder):
    assert (
        example_models.mobilenet_v1().SerializeToString()
        == (folder / "demo_mobilenet_v1.onnx").read_bytes()
    )
