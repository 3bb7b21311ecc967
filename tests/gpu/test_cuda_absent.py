"""What a user without a usable GPU is told. conftest.py hides any that there is."""

import os
import subprocess
import sys

import onnx
import pytest

import pellucid
from cuda_checks import CPU, CUDA
from model_checks import assert_same, make_model, normal

X = {"x": normal(3)}
MODEL = make_model("y = Neg(x)", X)
UNSUPPORTED = 6


def test_python_warns_with_the_reason_and_runs_on_the_cpu():
    assert (pellucid.get_available_providers(), pellucid.get_device()) == ([CPU], "CPU")
    assert pellucid.get_all_providers() == [CUDA, CPU]
    with pytest.warns(UserWarning, match=rf"\(cuda:0 cannot be used: .+\); falling back to {CPU}"):
        session = pellucid.InferenceSession(MODEL, providers=[CUDA])
    assert_same(session.run(None, X), [-X["x"]])
    with pytest.raises(RuntimeError, match="cuda:0 cannot be used"):
        session.io_binding().bind_output("y", "cuda")


@pytest.mark.parametrize("options", [{"device_id": -1}, {"device_id": "a"}, {"use_tf32": 2}])
def test_a_bad_provider_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pellucid.InferenceSession(MODEL, providers=[CUDA], provider_options=[options])


@pytest.mark.parametrize(
    ("device", "module", "status", "reason"),
    [
        ("cuda", "", UNSUPPORTED, "cuda:0 cannot be used: "),
        ("cuda:1", "/no/such.so", UNSUPPORTED, "cuda:1 cannot be used: /no/such.so"),
        ("cuda", "libm.so.6", UNSUPPORTED, "undefined symbol: pellucid_module"),
        ("gpu", "", 2, "a device is cpu, cuda or cuda:N, not 'gpu'"),
        ("cuda:-1", "", 2, "not 'cuda:-1'"),
    ],
)
def test_the_program_fails_with_the_reason(
    pellucid_program, tmp_path, device, module, status, reason
):
    onnx.save(MODEL, tmp_path / "model.onnx")
    words = [pellucid_program, "run", tmp_path / "model.onnx", "--device", device]
    environment = os.environ | {"PELLUCID_CUDA_MODULE": module}
    result = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (status, "")
    assert reason in result.stderr


def test_nothing_of_cuda_is_loaded_until_it_is_asked_for(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    program = f"""if True:
        import pellucid, sys
        session = pellucid.InferenceSession(sys.argv[1], providers=["{CPU}"])
        session.run(None, {{"x": [1, 2, 3]}})
        print(open("/proc/self/maps").read())"""
    maps = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path / "model.onnx"], text=True
    )
    files = {line.rpartition("/")[2] for line in maps.splitlines()}
    assert any(name.startswith("_native") for name in files)
    assert [name for name in files if name.startswith(("libcu", "libpellucid_cuda"))] == []
