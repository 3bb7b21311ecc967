"""CTest runs the conformance program on Pellucid. Here onnxruntime confirms what it expects."""

import re
import subprocess

from c_clients import BUILT, needs_headers, reference_library, with_library


@needs_headers
def test_the_real_library_passes_the_same_tests(tmp_path):
    environment, program = with_library(reference_library(), tmp_path), BUILT / "conformance_tests"
    found = subprocess.check_output(["ldd", program], env=environment, text=True)
    assert f"libonnxruntime.so.1 => {tmp_path}" in found
    result = subprocess.run(
        [program, "--gtest_brief=1"], cwd=BUILT, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"PASSED +\] \d\d+ tests", result.stdout)
