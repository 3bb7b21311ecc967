"""onnxruntime's quantization, tools and transformers, when Pellucid stands in for the rest."""

import numpy as np
import onnx
import pytest

from model_checks import assert_same, declare, make_model, normal, run_onnxruntime

FEEDS = {"x": normal(4, 64)}
MAPPED = """
    def is_onnxruntime_mapped():
        return "onnxruntime_pybind11_state" in open("/proc/self/maps").read()"""
# Each type is its own name.
TORCH = """
    def __getattr__(name):
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {}) if name in ("Tensor", "device", "dtype") else name"""


@pytest.fixture(autouse=True)
def _model(tmp_path):
    weights = {"w": normal(64, 32), "b": normal(32)}
    model = make_model("t = MatMul(x, w)  u = Add(t, b)  y = Relu(u)", FEEDS, weights)
    model.graph.output[0].CopyFrom(declare("y", normal(4, 32)))
    model.graph.node[0].name = "product"
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", FEEDS["x"])


def written_by_both(python, tmp_path, script):
    """The models that `script` writes with onnxruntime and with Pellucid, and its last output."""
    for arguments in (["main.py", "theirs.onnx"], ["-m", "pellucid", "main.py", "ours.onnx"]):
        ended = python(*arguments, main=script, mapped=MAPPED)
        assert ended.returncode == 0, ended.stderr
    return onnx.load(tmp_path / "theirs.onnx"), onnx.load(tmp_path / "ours.onnx"), ended.stdout


def test_calibration_runs_on_pellucid(python, tmp_path):
    script = """
        import sys, numpy, mapped
        from onnxruntime import quantization

        class Reader(quantization.CalibrationDataReader):
            batches = iter([{"x": numpy.load("x.npy")}])
            def get_next(self):
                return next(self.batches, None)

        quantization.quantize_static("model.onnx", sys.argv[1], Reader())
        print(mapped.is_onnxruntime_mapped())"""
    theirs, ours, said = written_by_both(python, tmp_path, script)
    assert said == "False\n"
    assert "QuantizeLinear" in {node.op_type for node in ours.graph.node}
    assert_same(run_onnxruntime(ours, FEEDS), run_onnxruntime(theirs, FEEDS))


def test_a_model_is_prepared_by_pellucids_optimizer(python, tmp_path):
    script = """
        import sys
        from onnxruntime.quantization import quant_pre_process
        quant_pre_process("model.onnx", sys.argv[1])"""
    theirs, ours, _ = written_by_both(python, tmp_path, script)
    assert_same(run_onnxruntime(ours, FEEDS), run_onnxruntime(theirs, FEEDS))


@pytest.mark.parametrize(
    ("module", "quantizer", "operator"),
    [
        ("matmul_nbits_quantizer", "MatMulNBitsQuantizer(model, block_size=32)", "MatMulNBits"),
        ("matmul_bnb4_quantizer", "MatMulBnb4Quantizer(model, 1, 32)", "MatMulBnb4"),
    ],
)
def test_a_quantizer_of_four_bits_loads_its_native_part_when_it_needs_it(
    python, tmp_path, module, quantizer, operator
):
    script = f"""
        import sys, mapped, onnx, onnxruntime
        from onnxruntime.quantization import {module}

        print(mapped.is_onnxruntime_mapped())
        model = onnx.load("model.onnx")
        quantizer = {module}.{quantizer}
        quantizer.process()
        quantizer.model.save_model_to_file(sys.argv[1])
        from onnxruntime.capi.onnxruntime_pybind11_state import SessionOptions
        session = onnxruntime.InferenceSession(sys.argv[1], SessionOptions())
        print(type(session).__module__)"""
    theirs, ours, said = written_by_both(python, tmp_path, script)
    assert said == "False\npellucid._session\n"
    assert operator in {node.op_type for node in ours.graph.node}
    assert ours == theirs


def test_the_native_part_is_not_loaded_twice(python):
    script = """
        import onnx, onnxruntime, pellucid
        pellucid.replace_onnxruntime()
        from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
        MatMulBnb4Quantizer(onnx.load("model.onnx"), 1, 32).process()"""
    ended = python("main.py", main=script)
    assert ended.returncode == 0, ended.stderr


def test_a_tool_runs_as_a_module(python, tmp_path):
    tool = ["onnxruntime.tools.symbolic_shape_infer", "--input", "model.onnx", "--output", "out"]
    ended = python("-m", "pellucid", "-m", *tool)
    assert ended.returncode == 0, ended.stderr
    assert {"t", "u"} <= {value.name for value in onnx.load(tmp_path / "out").graph.value_info}


def test_a_model_is_converted_to_float16(python, tmp_path):
    script = """
        import sys, onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16
        onnx.save(convert_float_to_float16(onnx.load("model.onnx")), sys.argv[1])"""
    theirs, ours, _ = written_by_both(python, tmp_path, script)
    assert ours == theirs


@pytest.mark.parametrize(
    "statement",
    [
        "import onnxruntime.quantization.matmul_nbits_quantizer",
        "from onnxruntime import tools",
        "from onnxruntime.transformers import optimizer",
        "from onnxruntime.transformers.io_binding_helper import CudaSession",
        "from onnxruntime.capi._pybind_state import *; quantize_matmul_4bits()",
    ],
)
def test_without_onnxruntime_its_tools_say_what_to_install(python, statement):
    ended = python("-m", "pellucid", "main.py", packages=[np], main=statement)
    last = ended.stderr.splitlines()[-1]
    assert last.startswith("ModuleNotFoundError: ")
    assert "pip install onnxruntime" in last


def test_the_type_helper_answers_alike_with_and_without_onnxruntime(python):
    types = [f"tensor({name.lower()})" for name in onnx.TensorProto.DataType.keys()]  # noqa: SIM118
    script = f"""
        import numpy, onnxruntime
        from onnxruntime.transformers.io_binding_helper import TypeHelper

        session = onnxruntime.InferenceSession("model.onnx")
        named = [(name,) for name in {types}]
        scalars = [bool, str, numpy.int8, numpy.uint64, numpy.float16, numpy.complex64]
        questions = {{
            "ort_type_to_numpy_type": named,
            "ort_type_to_torch_type": named,
            "ort_type_to_onnx_type": named,
            "numpy_type_to_torch_type": [(each,) for each in scalars],
            "torch_type_to_numpy_type": [("bool",), ("float32",), ("bfloat16",), ("int16",)],
            "get_input_type": [(session, "x"), (session, "y")],
            "get_output_type": [(session, "x"), (session, "y")],
        }}
        for method in sorted(name for name in vars(TypeHelper) if name[0] != "_"):
            for arguments in questions.get(method, [(session,)]):
                try:
                    print(method, getattr(TypeHelper, method)(*arguments))
                except ValueError:
                    print(method, "refuses")"""
    expected = python("main.py", main=script, torch=TORCH)
    assert "ort_type_to_torch_type bfloat16" in expected.stdout, expected.stderr
    for packages in (None, [np]):
        ended = python("-m", "pellucid", "main.py", packages=packages)
        assert (ended.stdout, ended.stderr) == (expected.stdout, "")
