"""The same program gives the same result on onnxruntime and on Pellucid: each test runs on both."""

import importlib
import json
import queue
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from model_checks import floats, normal


def parse(graph, ir_version=8, opset=17):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>'
    return onnx.parser.parse_model(header + graph)


SUM = parse("""
    g (float[rows, 2] x, float[2] y = {10, 20}) => (float[rows, 2] sum, float[rows, 2] negated) {
        sum = Add(x, y)
        negated = Neg(sum)
    }""")
X = floats([1, 2], [3, 4])
SUMS = floats([11, 22], [13, 24])


@pytest.fixture(params=["onnxruntime", "pellucid"])
def ort(request):
    return importlib.import_module(request.param)


@pytest.fixture
def state(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


def load(ort, model, options=None):
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


@pytest.fixture
def session(ort):
    return load(ort, SUM)


def test_the_modules_functions(ort):
    assert ort.get_device() == "CPU"
    assert "CPUExecutionProvider" in set(ort.get_available_providers()) & {*ort.get_all_providers()}
    ort.set_default_logger_severity(3)
    ort.disable_telemetry_events()
    inner = importlib.import_module(f"{ort.__name__}.capi._pybind_state")
    assert inner.GraphOptimizationLevel is ort.GraphOptimizationLevel


def test_the_version_and_the_build(ort):
    assert ort.get_version_string() == importlib.import_module("onnxruntime").__version__
    assert isinstance(ort.get_build_info(), str)
    assert not ort.has_collective_ops()


def test_a_session_knows_its_file(ort, session, tmp_path):
    onnx.save(SUM, tmp_path / "sum.onnx")
    assert ort.InferenceSession(tmp_path / "sum.onnx")._model_path == str(tmp_path / "sum.onnx")
    assert session._model_path is None


def test_providers(ort, session):
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    session.disable_fallback()
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session.set_providers(["CUDAExecutionProvider", "CPUExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert_array_equal(session.run(["sum"], {"x": X}), [SUMS])


def test_config_entries(ort):
    options, run_options = ort.SessionOptions(), ort.RunOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("any.key", "1")
    run_options.add_run_config_entry("any.key", "2")
    assert run_options.get_run_config_entry("any.key") == "2"
    session = load(ort, SUM, options)
    assert session.get_session_options().get_session_config_entry("any.key") == "1"
    assert session.get_session_options().intra_op_num_threads == 1
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")
    with pytest.raises(TypeError):
        options.add_session_config_entry("any.key", 1)


def test_a_library_that_is_not_loaded_is_an_error(ort, state, tmp_path):
    with pytest.raises(state.Fail, match=r"operators\.so"):
        ort.SessionOptions().register_custom_ops_library(str(tmp_path / "operators.so"))


def test_run_options_and_terminate(ort, state, session):
    options = ort.RunOptions()
    assert (options.terminate, options.only_execute_path_to_fetches) == (False, False)
    assert (options.logid, options.log_severity_level, options.log_verbosity_level) == ("", -1, 0)
    options.terminate = True
    with pytest.raises(state.Fail, match="terminate flag"):
        session.run(None, {"x": X}, options)
    options.terminate = False
    assert_array_equal(session.run(None, {"x": X}, run_options=options), [SUMS, -SUMS])


def test_metadata(ort):
    model = parse("net (float[1] x) => (float[1] y) { y = Neg(x) }")
    assert load(ort, model).get_modelmeta().version == 2**63 - 1
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    onnx.helper.set_model_props(model, {"labels": "é\n猫", "empty": ""})
    meta = load(ort, model).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.version) == ("maker", "org.example", 7)
    assert (meta.description, meta.graph_description) == ("of the model", "of the graph")
    assert (meta.graph_name, meta.custom_metadata_map) == ("net", {"labels": "é\n猫", "empty": ""})


def test_an_initializer_is_no_input_before_ir_4(ort):
    model = parse("g (float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }", 3, 7)
    session = load(ort, model)
    assert [each.name for each in session.get_inputs()] == ["x"]
    assert session.get_overridable_initializers() == []


@pytest.mark.parametrize(("way", "key"), [("name", "rows"), ("denotation", "data_batch")])
def test_a_free_dimension_can_be_fixed(ort, state, way, key):
    model = onnx.ModelProto.FromString(SUM.SerializeToString())
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    override = getattr(options, f"add_free_dimension_override_by_{way}")
    override(key, 2)
    override("absent", 5)
    session = load(ort, model, options)
    assert [each.shape for each in session.get_inputs() + session.get_outputs()] == [[2, 2]] * 3
    assert_array_equal(session.run(["sum"], {"x": X}), [SUMS])
    with pytest.raises(state.InvalidArgument):
        session.run(None, {"x": X[:1]})


def test_the_start_of_profiling(ort, session, tmp_path):
    assert session.get_profiling_start_time_ns() == 0
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    before = time.time_ns()
    profiled = load(ort, SUM, options)
    assert before <= profiled.get_profiling_start_time_ns() <= time.time_ns()
    assert json.loads(Path(profiled.end_profiling()).read_text())


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("Fail", parse("g (float[1] x) => (float[1] y) { y = Neg(x) }", opset=99)),
        ("InvalidGraph", parse("g (float[1] x) => (float[1] y) { y = Shrug(x) }")),
        ("InvalidProtobuf", b"\xff\xff"),
        ("InvalidArgument", b""),
        ("NoSuchFile", "absent.onnx"),
    ],
    ids=["opset", "operator", "garbage", "empty", "absent"],
)
def test_the_exception_of_a_load(ort, state, name, model):
    with pytest.raises(getattr(state, name)):
        ort.InferenceSession(model.SerializeToString() if hasattr(model, "graph") else model)


def test_names_may_be_any_collection_and_none_is_no_feed(session):
    (total,) = session.run({"sum": 0}.keys(), {"x": X, "y": None})
    np.testing.assert_array_equal(total, SUMS)


def test_a_message_begins_with_its_status(ort, state, session):
    with pytest.raises(state.NoSuchFile, match=r"^\[ONNXRuntimeError] : 3 : NO_SUCHFILE : "):
        ort.InferenceSession("absent.onnx")
    with pytest.raises(state.InvalidProtobuf, match=r"^\S+ : 7 : INVALID_PROTOBUF : "):
        ort.InferenceSession(b"not a model")
    with pytest.raises(state.InvalidArgument, match=r"^\S+ : 2 : INVALID_ARGUMENT : "):
        session.run(None, {"x": X.astype(np.int8)})


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLefd"])
def test_an_ortvalue_describes_and_shares_its_array(ort, dtype):
    array = np.ones((2, 3), dtype)
    number = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert value.data_type() == f"tensor({onnx.TensorProto.DataType.Name(number).lower()})"
    assert (value.shape(), value.element_type(), value.device_name()) == ([2, 3], number, "cpu")
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, array.nbytes)
    assert (value.is_tensor(), value.has_value(), value.is_sparse_tensor()) == (True, True, False)
    value.update_inplace(np.zeros_like(array))
    assert not array.any()
    assert np.shares_memory(value.numpy(), array)
    for element_type in (array.dtype.type, number):
        blank = ort.OrtValue.ortvalue_from_shape_and_type([4, 0], element_type)
        assert_array_equal(blank.numpy(), np.empty((4, 0), dtype), strict=True)


def test_an_ortvalue_refuses(ort):
    with pytest.raises(RuntimeError):
        ort.OrtValue.ortvalue_from_numpy(X, "cuda", 0)
    value = ort.OrtValue.ortvalue_from_numpy(X.copy())
    with pytest.raises(RuntimeError):
        value.update_inplace(X[:1])


def test_ortvalues_cross_dlpack_and_change_type(ort):
    array = X.copy()
    assert np.shares_memory(np.from_dlpack(ort.OrtValue.from_dlpack(array)), array)
    bits = np.array([0x3C00], np.uint16)
    half = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.FLOAT16)
    assert_array_equal(half.numpy(), np.ones(1, np.float16), strict=True)


def test_running_on_ortvalues(ort, session):
    feeds = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    assert_array_equal(session.run(None, feeds), [SUMS, -SUMS])
    values = session.run_with_ort_values(None, feeds)
    assert_array_equal([value.numpy() for value in values], [SUMS, -SUMS])
    assert_array_equal(session.run(["sum"], {"x": values[1]}), [-X])


def test_run_async(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session, calls = load(ort, SUM, options), queue.Queue()
    session.run_async(["sum"], {"x": X}, lambda *arguments: calls.put(arguments), "mine")
    outputs, user_data, error = calls.get(timeout=60)
    assert_array_equal(outputs, [SUMS])
    assert (user_data, error) == ("mine", "")
    session.run_async(["sum"], {"x": X[0]}, lambda *arguments: calls.put(arguments), None)
    assert "rank" in calls.get(timeout=60)[2]


def test_bound_outputs_come_in_the_order_of_binding(session):
    x = np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("negated")
    binding.bind_output("sum", "cpu")
    x[:] = X
    session.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu(), [-SUMS, SUMS])
    assert_array_equal(binding.get_outputs()[1].numpy(), SUMS)
    binding.clear_binding_outputs()
    binding.bind_output("sum")
    session.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu(), [SUMS])


@pytest.mark.parametrize("element_type", [np.float32, onnx.TensorProto.FLOAT])
def test_binding_the_callers_memory(ort, session, element_type):
    x, sums = X.copy(), np.zeros_like(X)
    negated = ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, element_type, x.shape, x.ctypes.data)
    y = ort.OrtValue.ortvalue_from_numpy(floats(1, 1))
    binding.bind_ortvalue_input("y", y)
    binding.bind_output("sum", "cpu", 0, element_type, sums.shape, sums.ctypes.data)
    binding.bind_ortvalue_output("negated", negated)
    for _ in range(2):
        x *= 2
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_array_equal([sums, negated.numpy()], [x + 1, -x - 1])
    assert binding.get_outputs()[0].data_ptr() == sums.ctypes.data


@pytest.mark.parametrize(
    "mistake",
    [
        lambda ort, binding: binding.clear_binding_inputs(),
        lambda ort, binding: binding.clear_binding_outputs(),
        lambda ort, binding: binding.bind_cpu_input("absent", X),
        lambda ort, binding: binding.bind_cpu_input("x", X.astype(np.float64)),
        lambda ort, binding: binding.bind_output("absent"),
        lambda ort, binding: binding.bind_ortvalue_output(
            "sum", ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
        ),
    ],
    ids=["no input", "no output", "input name", "input type", "output name", "output shape"],
)
def test_a_wrong_binding_is_a_runtime_error(ort, session, mistake):
    def run():
        mistake(ort, binding)
        session.run_with_iobinding(binding)

    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("sum")
    with pytest.raises(RuntimeError):
        run()


@pytest.mark.parametrize("runner", ["onnxruntime", "pellucid"])
def test_the_example_models(ort, runner):
    get_example = importlib.import_module(f"{ort.__name__}.datasets").get_example
    load_path = importlib.import_module(runner).InferenceSession
    x = normal(3, 2)
    (y,) = load_path(get_example("mul_1.onnx")).run(["Y"], {"X": x})
    assert_array_equal(y, x * floats([1, 2], [3, 4], [5, 6]))
    x = normal(3, 4, 5)
    (y,) = load_path(get_example("sigmoid.onnx")).run(["y"], {"x": x})
    assert_allclose(y, 1 / (1 + np.exp(-x)), rtol=1e-5)
    with pytest.raises(FileNotFoundError, match="absent"):
        get_example("absent.onnx")


@pytest.mark.parametrize(
    "name",
    [
        "GraphOptimizationLevel.ORT_DISABLE_ALL",
        "ExecutionMode.ORT_SEQUENTIAL",
        "ExecutionOrder.DEFAULT",
    ],
)
def test_a_choice_of_zero_is_true_and_prints_as_its_name(ort, name):
    kind, member = name.split(".")
    choice = getattr(getattr(ort, kind), member)
    assert int(choice) == 0
    assert (choice or None) is choice
    assert str(choice) == f"{choice}" == name


def test_options_and_descriptions_can_be_keys(ort, session):
    keys = [ort.SessionOptions(), ort.SessionOptions(), ort.RunOptions(), session.get_modelmeta()]
    keys += session.get_outputs()
    assert len(set(keys)) == len(keys)
