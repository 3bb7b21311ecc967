"""What the tests of each family of operators share."""

import numpy as np
import onnx.defs
from onnx import TensorProto, helper

from model_checks import check, make_model

OPSETS = range(6, onnx.defs.onnx_opset_version() + 1)
TYPE_NAMES = "bool float double float16 bfloat16 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
DTYPES = {
    f"tensor({name})": helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
    for name in TYPE_NAMES.split()
}

# Small whole numbers, which every type holds.
A = np.array([[3, 1, 4, 1], [5, 2, 2, 3], [1, 4, 3, 2]], float)
B = np.array([[2, 1, 1, 3], [2, 2, 3, 1], [3, 1, 2, 2]], float)
SIGNED = A - 3
IMAGE = A.reshape(1, 1, 3, 4)
ONE, THREE = np.array(1.0), np.array(3.0)


def as_tuple(value):
    return value if isinstance(value, tuple) else (value,)


def split_arguments(schema, arguments):
    """The inputs and the attributes."""
    if isinstance(arguments, list):
        return arguments, {}
    inputs = [x for formal in schema.inputs for x in as_tuple(arguments.get(formal.name, ()))]
    named = {name: np.asarray(v).tolist() for name, v in arguments.items()}
    return inputs, {name: value for name, value in named.items() if name in schema.attributes}


def allowed_dtypes(schema, inputs):
    varied = [index for index, value in enumerate(inputs) if value.dtype == float]
    if not varied:
        return [inputs[0].dtype]
    return [DTYPES[name] for name in sorted(schema.inputs[varied[0]].types) if name in DTYPES]


def check_every_version_and_type(operator, arguments, results):
    """Arguments go by the specification's names, or in order. See test_operators.EXAMPLES."""
    versions = {
        onnx.defs.get_schema(operator, opset).since_version: opset
        for opset in OPSETS
        if onnx.defs.has(operator, opset)
    }
    assert versions
    for first, last in versions.items():
        schema = onnx.defs.get_schema(operator, last)
        inputs, attributes = split_arguments(schema, arguments)
        for dtype in allowed_dtypes(schema, inputs):

            def typed(x, dtype=dtype):
                return x.astype(dtype) if x.dtype == float else x

            feeds = {f"x{i}": typed(x) for i, x in enumerate(inputs)}
            expected = [typed(result) for result in as_tuple(results)]
            outputs = [f"y{i}" for i in range(len(expected))]
            node = helper.make_node(operator, feeds, outputs, **attributes)
            # One unit in the last place of a half type.
            rtol = {"float16": 2**-10, "bfloat16": 2**-7}.get(dtype.name, 1e-5)
            for opset in {max(first, OPSETS[0]), last}:
                print("opset", opset, dtype)  # pytest shows it beside a failure.
                model = make_model([node], feeds, outputs=outputs, opset=opset)
                check(model, feeds, expected, rtol=rtol, atol=1e-6)


def expect(nodes, expected, opset=17, **feeds):
    """Checks with `feeds` as inputs, and again as constants, which the optimizer folds."""
    outputs = "yzuvw"[: len(as_tuple(expected))]
    check(make_model(nodes, feeds, None, outputs, opset), feeds, as_tuple(expected))
    check(make_model(nodes, {}, feeds, outputs, opset), {}, as_tuple(expected))
