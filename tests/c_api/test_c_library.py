"""What the shared library promises of its table, its symbols and its versions."""

import ctypes
import platform
import re
import subprocess
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_uint32, c_void_p

import numpy as np
import pytest

from c_clients import (
    HEADERS,
    OURS,
    RELEASE,
    link_run_model,
    needs_headers,
    reference_library,
    with_library,
)
from model_checks import make_model

NOT_IMPLEMENTED = 9
# Bindings copy their own release's table. The newest has fewer slots than this.
SPARE_END = 512
MOST_ARGUMENTS = 16


def table(version):
    library = ctypes.CDLL(str(OURS))
    library.OrtGetApiBase.restype = POINTER(c_void_p)
    return CFUNCTYPE(POINTER(c_void_p), c_uint32)(library.OrtGetApiBase()[0])(version)


def declared_slots():
    """The name of each function of OrtApi in the real header, and whether it returns a status."""
    header = HEADERS / "onnxruntime_c_api.h"
    text = subprocess.check_output(["cc", "-w", "-E", "-P", header], text=True)
    members = re.search(r"struct OrtApi \{(.*?)\};", text, re.DOTALL)[1].split(";")[:-1]
    found = (re.match(r"\s*(.*?)\s*\(\s*\*\s*(\w+)\)", member, re.DOTALL) for member in members)
    return [(match[2], match[1] == "OrtStatusPtr") for match in found]


def call_with_nulls(function):
    """The code and the message of the status that it returns."""
    status = CFUNCTYPE(c_void_p, *[c_void_p] * MOST_ARGUMENTS)(function)(*[None] * MOST_ARGUMENTS)
    if status is None:
        return 0, ""
    get_code, get_message = table(1)[1:3]
    message = CFUNCTYPE(c_char_p, c_void_p)(get_message)(status).decode()
    return CFUNCTYPE(c_int, c_void_p)(get_code)(status), message


@pytest.mark.parametrize("version", range(1, 33))
def test_no_slot_is_null(version):
    assert all(table(version)[:SPARE_END])


def test_a_newer_version_is_refused_with_a_message(capfd):
    assert not table(33)
    assert "33" in capfd.readouterr().err


def test_a_spare_slot_says_that_it_is_not_implemented():
    assert call_with_nulls(table(32)[SPARE_END - 1])[0] == NOT_IMPLEMENTED


@needs_headers
def test_slots_are_in_the_headers_order_and_survive_null_arguments():
    slots = declared_slots()
    assert len(slots) == 415
    named = set()
    for index, (name, returns_status) in enumerate(slots):
        code, message = call_with_nulls(table(24)[index]) if returns_status else (0, "")
        # Both a refusal and a complaint about a null argument name their function.
        if code == NOT_IMPLEMENTED or message.startswith("argument"):
            assert name in message.split()
            named.add(name)
    assert {"Run", "CreateOpaqueValue", "GetTensorElementTypeAndShapeDataReference"} <= named
    assert len(named) > 300


@needs_headers
def test_the_tables_that_bindings_copy_at_their_start_exist():
    names = [name for name, _ in declared_slots()]
    for name in ("GetCompileApi", "GetModelEditorApi"):
        functions = CFUNCTYPE(POINTER(c_void_p))(table(24)[names.index(name)])()[:64]
        assert {call_with_nulls(function)[0] for function in functions} == {NOT_IMPLEMENTED}
    assert CFUNCTYPE(c_void_p, c_uint32)(table(24)[names.index("GetTrainingApi")])(24) is None


def test_it_exports_two_functions_and_nothing_else():
    listed = subprocess.check_output(["nm", "--dynamic", "--defined-only", OURS], text=True)
    names = {line.split()[-1] for line in listed.splitlines()}
    assert {name for name in names if not name.startswith("VERS_")} == {
        "OrtGetApiBase",
        "OrtSessionOptionsAppendExecutionProvider_CPU",
    }


@needs_headers
@pytest.mark.parametrize("release", ["1.24.2", "1.32.0"])
def test_a_program_linked_to_a_release_loads_it_without_a_warning(release, tmp_path):
    if release == "1.24.2" and platform.machine() != "x86_64":
        pytest.skip("that release is fetched for x86-64")
    real = RELEASE / "lib/libonnxruntime.so" if release == "1.24.2" else reference_library()
    program = link_run_model(real, tmp_path)
    assert f"OrtGetApiBase@VERS_{release}" in subprocess.check_output(["nm", program], text=True)
    model = make_model("y = Add(x, x)", {"x": np.ones((64, 512), np.float32)})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    result = subprocess.run(
        [program, tmp_path / "model.onnx"],
        env=with_library(OURS, tmp_path),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "2\n", "")
