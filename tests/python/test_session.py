"""Loading and running through the Python package."""

import gc
import os
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import pellucid as ort
from model_checks import floats, make_model, normal


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}')


SUM = parse("""
    g (float[rows, 2] x, float[2] y = {10, 20}) => (float[rows, 2] sum, float[?, ?] negated) {
        sum = Add(x, y)
        negated = Neg(sum)
    }""")
X = floats([1, 2], [3, 4])
EXPECTED = [floats([11, 22], [13, 24]), floats([-11, -22], [-13, -24])]


@pytest.fixture
def session():
    return ort.InferenceSession(SUM)


@pytest.mark.parametrize("form", ["path", "str", "bytes", "proto"])
def test_a_model_comes_in_several_forms(form, tmp_path):
    path = tmp_path / os.fsdecode(b"not utf-8 \xff.onnx")
    path.write_bytes(SUM.SerializeToString())
    model = {"path": path, "str": str(path), "bytes": path.read_bytes(), "proto": SUM}[form]
    assert_array_equal(ort.InferenceSession(model).run(None, {"x": X}), EXPECTED, strict=True)


@pytest.mark.parametrize("getter", ["get_inputs", "get_outputs", "get_overridable_initializers"])
def test_values_are_described_as_onnxruntime_does(session, getter):
    oracle = onnxruntime.InferenceSession(SUM.SerializeToString())
    expected = [ort.NodeArg(each.name, each.type, each.shape) for each in getattr(oracle, getter)()]
    assert expected
    assert getattr(session, getter)() == expected


def test_options_have_onnxruntimes_names_and_defaults():
    ours, theirs = ort.SessionOptions(), onnxruntime.SessionOptions()
    for name in (name for name in ours.__slots__ if not name.startswith("_")):
        if name == "disabled_passes":  # Pellucid's own.
            continue
        value = getattr(theirs, name)
        assert getattr(ours, name) == getattr(value, "value", value), name
    for level in ort.GraphOptimizationLevel:
        assert level == getattr(onnxruntime.GraphOptimizationLevel, level.name).value


@pytest.mark.parametrize("level", ort.GraphOptimizationLevel)
def test_a_default_can_be_overridden_for_one_run(level):
    session = ort.InferenceSession(SUM, ort.SessionOptions(graph_optimization_level=level))
    assert_array_equal(session.run(None, {"x": X, "y": floats(0, 0)}), [X, -X])
    assert_array_equal(session.run(None, {"x": X}), EXPECTED)


@pytest.mark.parametrize(
    ("names", "positions"),
    [([], [0, 1]), (["negated"], [1]), (("negated", "sum"), [1, 0]), (["sum", "sum"], [0, 0])],
)
def test_outputs_come_in_the_order_asked_for(session, names, positions):
    assert_array_equal(session.run(names, {"x": X}), [EXPECTED[i] for i in positions])


@pytest.mark.parametrize(
    "feed",
    [
        pytest.param(np.asfortranarray(X), id="column-major"),
        pytest.param(np.repeat(X, 2, axis=1)[:, ::2], id="strided"),
        pytest.param(X[::-1].copy()[::-1], id="reversed"),
        pytest.param(X.astype(">f4"), id="big-endian"),
        pytest.param(np.frombuffer(X.tobytes(), "f4").reshape(2, 2), id="read-only"),
        pytest.param(np.frombuffer(b"." + X.tobytes(), "f4", 4, 1).reshape(2, 2), id="unaligned"),
        pytest.param([[1, 2], [3.0, 4]], id="list"),
    ],
)
def test_a_feed_may_have_any_layout(session, feed):
    assert_array_equal(session.run(None, {"x": feed}), EXPECTED, strict=True)


def test_feeds_may_be_any_mapping(session):
    assert_array_equal(session.run(None, types.MappingProxyType({"x": X})), EXPECTED)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefd", ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_arrays_of_every_type_pass_through(dtype, shape):
    x = np.asarray(abs(normal(*shape)) * 9).astype(dtype)
    (y,) = ort.InferenceSession(make_model("y = Identity(x)", {"x": x})).run(None, {"x": x})
    assert_array_equal(y, x, strict=True)


def test_outputs_outlive_later_runs_and_the_session():
    session = ort.InferenceSession(SUM)
    outputs = session.run(None, {"x": X})
    session.run(None, {"x": X * 5})
    del session
    gc.collect()
    assert_array_equal(outputs, EXPECTED)


@pytest.mark.parametrize("nodes", ["y = Identity(x)", "y = Flatten(x)", "y = Identity(weights)"])
def test_writing_to_an_output_changes_nothing_else(nodes):
    x = X.copy()
    session = ort.InferenceSession(make_model(nodes, {"x": x}, {"weights": X}))
    first, second = session.run(["y", "y"], {"x": x})
    first[:] = 0
    assert_array_equal([x, second, *session.run(None, {"x": x})], [X] * 3)


def test_threads_share_a_session():
    model = parse("""
        g (float[rows, 64] x, float[64, 64] w) => (float[rows, 64] y) {
            product = MatMul(x, w)
            y = Relu(product)
        }""")
    session = ort.InferenceSession(model, ort.SessionOptions(intra_op_num_threads=2))
    start = threading.Barrier(4)

    def call(seed):
        rng = np.random.default_rng(seed)
        start.wait()
        for rows in rng.choice([1, 7, 300], 20):
            # Sums of small whole numbers are exact in any order.
            x, w = (rng.integers(-4, 5, (n, 64)).astype(np.float32) for n in (rows, 64))
            assert_array_equal(session.run(None, {"x": x, "w": w}), [np.maximum(x @ w, 0)])

    with ThreadPoolExecutor(start.parties) as pool:
        list(pool.map(call, range(start.parties)))


def test_without_profiling_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert ort.InferenceSession(SUM).end_profiling() == ""
    assert not list(tmp_path.iterdir())


def test_the_traces_path_holds_after_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session = ort.InferenceSession(SUM, ort.SessionOptions(enable_profiling=True))
    (trace,) = tmp_path.iterdir()
    session.run(None, {"x": X})
    monkeypatch.chdir(tmp_path.parent)
    assert session.end_profiling() == str(trace)
    assert "Add_0_kernel_time" in trace.read_text()


def test_an_unavailable_provider_falls_back_with_a_warning():
    providers = [("CUDAExecutionProvider", {}), "CPUExecutionProvider"]
    with pytest.warns(UserWarning, match="CUDAExecutionProvider") as caught:
        session = ort.InferenceSession(SUM, providers=providers)
    assert [warning.filename for warning in caught] == [__file__]
    assert session.get_providers() == ["CPUExecutionProvider"]


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("array", [X, np.asfortranarray(X)], ids=["dense", "strided"])
def test_a_feed_may_be_a_dlpack_tensor(session, array):
    assert_array_equal(session.run(None, {"x": OnlyDLPack(array)}), EXPECTED, strict=True)


def test_a_later_run_leaves_the_outputs_of_a_binding_alone(session):
    binding = session.io_binding()
    binding.bind_output("sum")
    outputs = []
    for x in (X, X[:1] * 0):
        binding.bind_cpu_input("x", x)
        session.run_with_iobinding(binding)
        outputs += binding.get_outputs()
    assert [each.numpy().tolist() for each in outputs] == [EXPECTED[0].tolist(), [[10, 20]]]


def test_a_binding_gives_back_its_own_targets():
    words = np.array(["a", "b"], object)
    model = make_model("y = Identity(x)  z = Identity(x)", {"x": words}, outputs="yz")
    session = ort.InferenceSession(model)
    binding, target = session.io_binding(), ort.OrtValue(np.array(["q", "r"], object))
    binding.bind_cpu_input("x", words)
    binding.bind_ortvalue_output("z", target)
    assert binding.get_outputs()[0].numpy().tolist() == ["q", "r"]
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0] is target
    assert [each.numpy().tolist() for each in binding.get_outputs()] == [["a", "b"]] * 2


def test_an_output_may_be_bound_to_the_memory_of_an_input(session):
    value = ort.OrtValue.ortvalue_from_numpy(X.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("negated", value)
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu(), EXPECTED[::-1])


@pytest.mark.parametrize(
    ("by_name", "by_denotation", "message"),
    [
        (-1, 2, "'rows' cannot have the size -1"),
        (2, 3, "size 3: axis 0 of input 'x' has the size 2"),
    ],
)
def test_a_dimension_has_one_size(by_name, by_denotation, message):
    model = onnx.ModelProto.FromString(SUM.SerializeToString())
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("rows", by_name)
    options.add_free_dimension_override_by_denotation("DATA_BATCH", by_denotation)
    with pytest.raises(ort.errors.InvalidArgument, match=message):
        ort.InferenceSession(model, options)


@pytest.mark.parametrize("name", ["mul_1.onnx", "sigmoid.onnx"])
def test_an_example_model_is_valid(name):
    onnx.checker.check_model(ort.datasets.get_example(name), full_check=True)


def test_an_ortvalue_is_not_updated_from_another_type():
    with pytest.raises(RuntimeError, match=r"float32 \[2, 2\] cannot be updated from float64"):
        ort.OrtValue.ortvalue_from_numpy(X.copy()).update_inplace(X.astype(np.float64))


def test_an_ortvalue_keeps_its_array_alive_and_no_longer():
    array = X.copy()
    watched = weakref.ref(array)
    view = ort.OrtValue.ortvalue_from_numpy(array).numpy()
    del array
    assert watched() is not None
    assert_array_equal(view, X)
    del view
    assert watched() is None


def test_a_read_only_array_is_never_written(session):
    value = ort.OrtValue.ortvalue_from_numpy(np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape))
    assert_array_equal(session.run(None, {"x": value}), EXPECTED)
    assert not value.numpy().flags.writeable
    with pytest.raises(RuntimeError, match="read-only"):
        value.update_inplace(-X)
    with pytest.raises(RuntimeError, match="read-only"):
        session.io_binding().bind_ortvalue_output("sum", value)


def test_arrays_of_strings_are_bound_like_any_other():
    words, copies = np.array(["a", "b"], object), np.empty(2, object)
    session = ort.InferenceSession(make_model("y = Identity(x)", {"x": words}))
    binding = session.io_binding()
    binding.bind_cpu_input("x", words)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_numpy(copies))
    words[0] = "changed"
    session.run_with_iobinding(binding)
    assert copies.tolist() == binding.copy_outputs_to_cpu()[0].tolist() == ["changed", "b"]
    ort.OrtValue.ortvalue_from_numpy(words).update_inplace(np.array(["c", "d"]))
    assert words.tolist() == ["c", "d"]


@pytest.mark.parametrize(
    ("element_type", "shape", "message"),
    [(np.complex64, [1], "complex64"), (99, [1], "ONNX type 99"), (1, [-1], "negative size")],
)
def test_an_impossible_ortvalue_is_a_runtime_error(element_type, shape, message):
    with pytest.raises(RuntimeError, match=message):
        ort.OrtValue.ortvalue_from_shape_and_type(shape, element_type)


@pytest.mark.parametrize(
    ("key", "value", "operators"),
    [
        ("optimization.disable_specified_optimizers", "Theirs;remove_no_ops", ["Identity", "Abs"]),
        ("optimization.disable_specified_optimizers", "Theirs,remove", ["Abs"]),
        ("pellucid.optimization", "none", ["Identity", "Abs"]),
    ],
)
def test_a_config_entry_leaves_passes_out(key, value, operators, tmp_path):
    options = ort.SessionOptions(optimized_model_filepath=tmp_path / "saved.onnx")
    options.add_session_config_entry(key, value)
    model = parse("g (float x) => (float y) { same = Identity(x) y = Abs(same) }")
    ort.InferenceSession(model, options)
    assert [node.op_type for node in onnx.load(tmp_path / "saved.onnx").graph.node] == operators


def test_a_model_is_not_saved_in_another_format_than_asked(tmp_path):
    options = ort.SessionOptions(optimized_model_filepath=tmp_path / "saved")
    options.add_session_config_entry("session.save_model_format", "ORT")
    with pytest.raises(ort.errors.NotImplemented, match="saves only ONNX"):
        ort.InferenceSession(ort.datasets.get_example("mul_1.onnx"), options)
    assert list(tmp_path.iterdir()) == []
