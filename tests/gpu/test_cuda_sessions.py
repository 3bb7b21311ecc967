"""Providers, values on the device, and what the tools say of a run there."""

import ctypes
import gc
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import pellucid
from bench.accuracy import relative_error
from cuda_checks import CPU, CUDA, on_gpu, traced_steps
from model_checks import assert_same, ints, make_model, normal
from pellucid import OrtValue, errors

pytestmark = pytest.mark.cuda

X = normal(2, 4, 64, 64)
WEIGHTS = {"w": normal(8, 4, 3, 3), "b": normal(8), "m": normal(62, 64), "one": np.int64(1)}
WHOLE = make_model("c = Conv(x, w, b)  r = Relu(c)  y = MatMul(r, m)", {"x": X}, WEIGHTS)
SPLIT = make_model("c = Conv(x, w)  s = CumSum(c, one)  y = Tanh(s)", {"x": X}, WEIGHTS)


def on_cpu(model, x=X):
    return pellucid.InferenceSession(model).run(None, {"x": x})


def is_right(outputs, model=WHOLE, x=X):
    return relative_error(outputs, on_cpu(model, x)) <= 1e-5


def to_gpu(array):
    return OrtValue.ortvalue_from_numpy(array, "cuda", 0)


@pytest.fixture
def stand_in(cuda_device):
    """The module that plays the GPU."""
    if cuda_device == "gpu":
        pytest.skip("it looks inside a simulated device")
    return ctypes.CDLL(os.environ["PELLUCID_CUDA_MODULE"])


def test_the_provider_is_listed_and_chosen():
    assert pellucid.get_available_providers() == [CUDA, CPU]
    assert pellucid.get_device() == "GPU"
    assert on_gpu(WHOLE).get_provider_options() == {
        CUDA: {"device_id": "0", "use_tf32": "0", "enable_cuda_graph": "1"},
        CPU: {},
    }
    for providers, expected in [(None, [CPU]), ([CPU, CUDA], [CPU]), ([CUDA], [CUDA, CPU])]:
        assert pellucid.InferenceSession(WHOLE, None, providers).get_providers() == expected


def test_providers_that_are_not_there_are_passed_over():
    with pytest.warns(UserWarning, match=f"'TensorrtExecutionProvider'.* falling back to {CUDA}"):
        session = pellucid.InferenceSession(WHOLE, None, ["TensorrtExecutionProvider", CUDA])
    assert session.get_providers() == [CUDA, CPU]
    with pytest.warns(UserWarning, match="cuda:99 cannot be used"):
        assert on_gpu(WHOLE, device_id=99).get_providers() == [CPU]


def test_a_session_changes_its_provider_and_survives_pickling():
    session = pellucid.InferenceSession(WHOLE)
    session.set_providers([CUDA], [{"use_tf32": "0"}])
    copy = pickle.loads(pickle.dumps(session))
    session.set_providers([CPU])
    for each, device in [(copy, "cuda"), (session, "cpu")]:
        (y,) = each.run_with_ort_values(None, {"x": to_gpu(X)})
        assert y.device_name() == device
        assert is_right([y.numpy()])


@pytest.mark.parametrize("nodes", ["y = Conv(x, w)", "y = Conv(x, w, b)", "y = MatMul(x, x)"])
def test_arithmetic_is_float32_unless_tf32_is_asked_for(nodes, cuda_device):
    model = make_model(nodes, {"x": X}, WEIGHTS)
    assert is_right(on_gpu(model).run(None, {"x": X}), model)
    error = relative_error(on_gpu(model, use_tf32=1).run(None, {"x": X}), on_cpu(model))
    # A real GPU may do without it.
    assert (0 if cuda_device == "gpu" else 1e-5) <= error < 1e-2


def test_threads_share_a_session_at_changing_shapes():
    model = onnx.ModelProto.FromString(SPLIT.SerializeToString())
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session = on_gpu(model)
    images = [normal(1, 4, 5 + turn % 3, 6, seed=turn) for turn in range(48)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda x: session.run(None, {"x": x}), images)
    assert all(is_right(y, model, x) for x, y in zip(images, results, strict=True))


def test_a_spoilt_recording_costs_no_run(stand_in, capfd):
    if not hasattr(stand_in, "pellucid_spoil_recordings"):
        pytest.skip("it needs the module's own code")
    x = X[:1, :, :7]
    model = make_model("y = Conv(x, w)", {"x": x}, WEIGHTS)
    stand_in.pellucid_spoil_recordings(True)
    try:
        for graphs in (0, 1):
            session = on_gpu(model, enable_cuda_graph=graphs)
            assert all(is_right(session.run(None, {"x": x}), model, x) for _ in range(3))
            assert capfd.readouterr().err.count("set enable_cuda_graph to 0") == graphs
    finally:
        stand_in.pellucid_spoil_recordings(False)


def test_a_forked_child_is_told_why_it_has_no_gpu():
    program = """if True:
        import os, pellucid
        assert pellucid._providers.cuda_obstacle() is None
        if os.fork() == 0:
            print(pellucid._providers.cuda_obstacle(), pellucid.get_device(), flush=True)
            os._exit(0)
        os.wait()"""
    said = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "CUDA was started before this process was forked" in said
    assert said.endswith(" CPU\n")


def test_an_index_out_of_range_names_its_node():
    session = on_gpu(make_model("y = Gather(m, at)", {"at": ints(0)}, WEIGHTS))
    for _ in range(2):
        assert_same(session.run(None, {"at": ints(-1)}), [WEIGHTS["m"][-1:]])
        with pytest.raises(errors.InvalidArgument, match=r"'Gather_0' \(Gather\): index 62 is out"):
            session.run(None, {"at": ints(62)})


@pytest.mark.parametrize("array", [X, X[:0], np.array(True), X.astype(np.float16).T, ints(1, 2)])
def test_a_value_goes_to_the_device_and_back(array):
    value = to_gpu(array)
    twin = OrtValue.ortvalue_from_numpy(array)
    for question in ("shape", "data_type", "element_type", "tensor_size_in_bytes", "is_tensor"):
        assert getattr(value, question)() == getattr(twin, question)()
    for each in (value, pickle.loads(pickle.dumps(value))):
        assert each.device_name() == "cuda"
        assert_same([each.numpy()], [array], 0, 0)


def test_a_value_is_updated_in_place_from_either_side():
    value = OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, "cuda")
    address = value.data_ptr()
    assert not value.numpy().any()
    for source, expected in [(X, X), (to_gpu(-X), -X), (value, -X)]:
        value.update_inplace(source)
        assert_same([value.numpy()], [expected], 0, 0)
    assert value.data_ptr() == address
    with pytest.raises(RuntimeError, match="cannot be updated from float32"):
        value.update_inplace(X[0])
    with pytest.raises(ValueError, match="without a copy"):
        value.__array__(copy=False)
    with pytest.raises(RuntimeError, match="no device cuda:1099511627776"):
        OrtValue.ortvalue_from_numpy(X, "cuda", 2**40)
    with pytest.raises(RuntimeError, match="strings cannot be put on a GPU"):
        to_gpu(np.array(["a"]))


class Foreign:
    """Offers DLPack and nothing else, as another library's tensor does."""

    def __init__(self, value):
        self.__dlpack_device__ = value.__dlpack_device__
        self.export = value.__dlpack__

    def __dlpack__(self, **options):
        return self.export(**options)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, bool])
def test_dlpack_shares_the_memory_and_keeps_it_alive(dtype):
    value = to_gpu(np.abs(X).astype(dtype))
    assert value.__dlpack_device__() == (2, 0)
    shared = OrtValue.from_dlpack(Foreign(value))
    assert (shared.device_name(), shared.data_ptr()) == ("cuda", value.data_ptr())
    del value
    gc.collect()
    assert to_gpu(np.zeros_like(X, dtype)).data_ptr() != shared.data_ptr()
    assert_same([shared.numpy()], [np.abs(X).astype(dtype)], 0, 0)


def test_dlpack_with_pytorch(cuda_device):
    if cuda_device != "gpu":
        pytest.skip("PyTorch needs a real GPU")
    torch = pytest.importorskip("torch")
    x = torch.from_numpy(X).cuda() * 1
    (y,) = on_gpu(WHOLE).run_with_ort_values(None, {"x": OrtValue.from_dlpack(x)})
    assert torch.from_dlpack(y).data_ptr() == y.data_ptr()
    assert is_right([torch.from_dlpack(y).cpu().numpy()])


def with_ort_values(session, x, _):
    return session.run_with_ort_values(["y"], {"x": x})[0]


def through_dlpack(session, x, _):
    return session.run_with_ort_values(None, {"x": OrtValue.from_dlpack(Foreign(x))})[0]


def bound(session, x, _):
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y", "cuda")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


def bound_by_address(session, x, y):
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, y.shape(), y.data_ptr())
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    return y


WAYS = [with_ort_values, through_dlpack, bound, bound_by_address]


@pytest.mark.parametrize("way", WAYS)
def test_results_stay_on_the_device(way):
    y = way(on_gpu(WHOLE), to_gpu(X), to_gpu(np.zeros((2, 8, 62, 64), np.float32)))
    assert y.device_name() == "cuda"
    assert is_right([y.numpy()])


@pytest.mark.parametrize("way", WAYS)
def test_nothing_crosses_the_bus(way, stand_in):
    arguments = on_gpu(WHOLE), to_gpu(X), to_gpu(np.zeros((2, 8, 62, 64), np.float32))
    way(*arguments)
    before = stand_in.pellucid_bytes_over_the_bus()
    y = way(*arguments)
    assert stand_in.pellucid_bytes_over_the_bus() == before
    y.numpy()
    assert stand_in.pellucid_bytes_over_the_bus() == before + y.tensor_size_in_bytes()


@pytest.mark.parametrize("providers", [[CPU], [CUDA]])
def test_any_session_takes_and_gives_values_in_either_memory(providers):
    session = pellucid.InferenceSession(WHOLE, None, providers)
    assert is_right(session.run(None, {"x": Foreign(to_gpu(X))}))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", to_gpu(X))
    binding.bind_output("y")
    binding.bind_output("r", "cuda")
    session.run_with_iobinding(binding)
    assert [value.device_name() for value in binding.get_outputs()] == ["cpu", "cuda"]
    expected = pellucid.InferenceSession(WHOLE).run(["y", "r"], {"x": X})
    assert relative_error(binding.copy_outputs_to_cpu(), expected) <= 1e-5


def test_strings_and_sequences_stay_on_the_host():
    model = make_model("y = Cast<to = 8>(x)  z = SplitToSequence(x)", {"x": ints(7)}, outputs="yz")
    text, pieces = on_gpu(model).run_with_ort_values(None, {"x": to_gpu(ints(7))})
    assert (text.device_name(), text.numpy().tolist()) == ("cpu", ["7"])
    assert pieces.is_tensor_sequence()


def test_a_trace_has_each_steps_provider_and_time_and_the_copies():
    steps = traced_steps(SPLIT, {"x": X})
    assert [(step["args"]["op_name"], step["args"]["provider"]) for step in steps] == [
        ("MemcpyFromHost", CUDA),
        ("Conv", CUDA),
        ("MemcpyToHost", CUDA),
        ("CumSum", CPU),
        ("MemcpyFromHost", CUDA),
        ("Tanh", CUDA),
        ("MemcpyToHost", CUDA),
    ]
    assert all(step["dur"] > 0 for step in steps)


def test_the_doctor_names_the_nodes_left_to_the_cpu():
    (finding,) = pellucid.doctor(SPLIT, providers=[CUDA]).findings
    assert (finding["kind"], finding["nodes"]) == ("left_to_cpu", ["CumSum_1"])
    assert "in 4 steps" in finding["evidence"][-1]
    assert pellucid.doctor(WHOLE, providers=[CUDA]).findings == []


@pytest.mark.parametrize(
    ("command", "parts"),
    [
        ("run", ["in float32"]),
        ("run --tf32", ["in TF32"]),
        ("show --plan", ["cpu   CumSum", "cuda  MemcpyToHost", "device arena", "1 step"]),
        ("profile --runs 2", ["CumSum (running_sum) in float32 on the CPU", "MemcpyFromHost"]),
        ("doctor", ["A node runs on the CPU"]),
        ("verify", ["agree"]),
    ],
)
def test_the_program(pellucid_program, tmp_path, command, parts):
    onnx.save(SPLIT, tmp_path / "model.onnx")
    words = [pellucid_program, *command.split(), tmp_path / "model.onnx", "--device", "cuda"]
    text = subprocess.check_output(words, text=True)
    for part in parts:
        assert part in text
    if not command.startswith("show"):
        assert json.loads(subprocess.check_output([*words, "--json"]))["device"]


def fail_each_call_in_turn():
    module = ctypes.CDLL(os.environ["PELLUCID_CUDA_MODULE"])
    fail_after = module.pellucid_fail_after
    fail_after.argtypes, fail_after.restype = [ctypes.c_int64], ctypes.c_bool
    assert pellucid.get_device() == "GPU"
    for calls in range(10_000):
        # A new width has the algorithms searched for again.
        x = normal(1, 4, 3, 3 + calls)
        nodes = "c = Conv(x, w, b)  r = Relu(c)  s = Softmax(r)  y = MatMul(m, s)"
        model = make_model(nodes, {"x": x}, WEIGHTS | {"m": normal(2, 1)})
        session, message = on_gpu(model), None
        fail_after(calls)
        try:
            for _ in range(2):
                session.run(None, {"x": x})
        except errors.RuntimeException as error:
            message = str(error)
        if not fail_after(-1):
            print(calls)
            return
        assert is_right(session.run(None, {"x": x}), model, x)
        print(message or "unheard")


def test_every_failed_call_is_reported_and_the_session_goes_on(stand_in):
    if not hasattr(stand_in, "pellucid_fail_after"):
        pytest.skip("it needs the module's own code")
    program = f"import {__name__} as tests; tests.fail_each_call_in_turn()"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    *messages, calls = result.stdout.splitlines()
    assert int(calls) > 100
    # A destructor can only print.
    assert messages.count("unheard") == result.stderr.count("a mock's failure")
    assert all("a mock's failure" in each for each in messages if each != "unheard")
