"""The message for each kind of fault names the file, the place in it and the cause."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import pellucid
from model_checks import assert_same, floats, ints, make_model, normal
from pellucid import errors

X = {"x": normal(2, 3)}


def with_nodes(nodes, **constants):
    return make_model(nodes, X, constants)


def with_weight(**fields):
    model = with_nodes("y = Add(x, w)")
    model.graph.initializer.add(name="w", **({"data_type": TensorProto.FLOAT} | fields))
    return model


def with_constant(**fields):
    value = TensorProto(data_type=TensorProto.FLOAT, **fields)
    return with_nodes([onnx.helper.make_node("Constant", [], ["y"], value=value)])


def with_functions(*functions):
    imports = 'opset_import: ["": 17, "local": 1]'
    text = f"<ir_version: 10, {imports}> g (float[2, 3] x) => (float[2, 3] y) {{ y = local.F(x) }}"
    return onnx.parser.parse_model(f'<domain: "local", {imports}>'.join([text, *functions]))


def in_branch(nodes):
    branches = f"then_branch = a () => (float r) {{{nodes}}}, else_branch = b () => (float x) {{}}"
    return with_nodes(f"y = If(c)<{branches}>", c=np.array(True))


FAULTS = {
    "short raw data": (with_weight(dims=[3], raw_data=bytes(8)), "tensor 'w'", "holds 8"),
    "long raw data": (with_weight(dims=[3], raw_data=bytes(16)), "tensor 'w'", "holds 16"),
    "short list": (with_weight(dims=[3], float_data=[1]), "tensor 'w'", "takes 3 values"),
    "negative size": (with_weight(dims=[-3]), "tensor 'w'", "negative size"),
    "overflow to zero": (with_weight(dims=[2**32, 2**32]), "tensor 'w'", "too many elements"),
    "overflow in bytes": (with_weight(dims=[2**62]), "tensor 'w'", "too many elements"),
    "unknown type": (with_weight(data_type=999), "tensor 'w'", "number 999"),
    "short attribute": (with_constant(dims=[3], raw_data=b"1"), "node 'Constant_0'", "holds 1"),
    "overflowing result": (
        with_nodes("y = Tile(x, n)", n=ints(2**40, 2**40)),
        "node 'Tile_0'",
        "too many elements",
    ),
    "cycle": (with_nodes("y = Neg(t)  t = Abs(y)"), "node 'Abs_1'", "cycle"),
    "own input": (with_nodes("y = Add(x, y)"), "node 'Add_0'", "cycle"),
    "cycle through a branch": (in_branch("r = Neg(y)"), "node 'If_0'", "cycle"),
    "duplicate": (with_nodes("y = Neg(x)  y = Abs(x)"), "node 'Abs_1'", "'y' is defined twice"),
    "overwritten input": (with_nodes("x = Neg(x)  y = Abs(x)"), "node 'Neg_0'", "defined twice"),
    "dangling": (with_nodes("y = Neg(ghost)"), "node 'Neg_0'", "'ghost'"),
    "dangling in a branch": (in_branch("r = Neg(ghost)"), "(If): node 'Neg_0'", "'ghost'"),
    "float for int": (with_nodes("y = Softmax<axis = 1.0>(x)"), "node 'Softmax_0'", "'axis'"),
    "text for list": (with_nodes('y = Transpose<perm = "a">(x)'), "node 'Transpose_0'", "'perm'"),
    "int for graph": (
        with_nodes("y = If<then_branch = 1, else_branch = 1>(c)", c=np.array(True)),
        "node 'If_0'",
        "'then_branch'",
    ),
    "axis": (with_nodes("y = Softmax<axis = 2>(x)"), "node 'Softmax_0'", "out of range"),
    "huge axis": (with_nodes(f"y = Concat<axis = {2**32}>(x)"), "node 'Concat_0'", "out of range"),
    "perm": (with_nodes("y = Transpose<perm = [1, 1]>(x)"), "node 'Transpose_0'", "perm"),
    "cast": (with_nodes("y = Cast<to = 999>(x)"), "node 'Cast_0'", "999"),
    "stride": (
        with_nodes("y = Conv<strides = [0]>(w, w)", w=normal(1, 1, 1)),
        "node 'Conv_0'",
        "strides",
    ),
    "recursion": (
        with_functions("F (x) => (y) { y = local.F(x) }"),
        "node 'F_0'",
        "'F' is recursive",
    ),
    "mutual recursion": (
        with_functions("F (x) => (y) { y = local.G(x) }", "G (x) => (y) { y = local.F(x) }"),
        "node 'F_0/G_0/F_0'",
        "'F' is recursive",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_found_on_loading(tmp_path, fault):
    model, place, cause = FAULTS[fault]
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    with pytest.raises((errors.InvalidProtobuf, errors.InvalidGraph, errors.Unsupported)) as raised:
        pellucid.InferenceSession(path)
    for part in (f"{path}: ", place, cause):
        assert part in str(raised.value)


def test_a_file_that_is_cut_short(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(with_nodes("y = Add(x, w)", w=normal(2, 3)).SerializeToString()[:-30])
    with pytest.raises(errors.InvalidProtobuf, match=r"model\.onnx: .*cut short"):
        pellucid.InferenceSession(path)


@pytest.mark.parametrize(
    ("nodes", "shape", "operator"),
    [
        ("y = Gather(x, at)", [1], "Gather"),
        ("y = GatherElements(x, at)", [1], "GatherElements"),
        ("y = GatherND(x, at)", [1, 1], "GatherND"),
        ("y = ScatterElements(x, at, one)", [1], "ScatterElements"),
        ("y = ScatterND(x, at, one)", [1, 1], "ScatterND"),
        ("s = SplitToSequence(x)  y = SequenceAt(s, at)", [], "SequenceAt"),
        (
            'y = Loop(two, "")<body = b (int64 i, bool c) => (bool c, float r)'
            " { r = Gather(x, at) }>",
            [1],
            "Gather",
        ),
    ],
)
def test_an_index_out_of_range_fails_only_that_run(tmp_path, nodes, shape, operator):
    def feeds(index):
        return {"x": floats(1, 2, 3), "at": np.full(shape, index, np.int64)}

    path = tmp_path / "model.onnx"
    onnx.save(make_model(nodes, feeds(0), {"one": floats(9), "two": np.int64(2)}), path)
    expected = pellucid.InferenceSession(path).run(None, feeds(2))
    session = pellucid.InferenceSession(path)
    for index in (3, -4, 2**32, 2**63 - 1, -(2**63)):
        with pytest.raises((errors.InvalidArgument, errors.RuntimeException)) as raised:
            session.run(None, feeds(index))
        for part in (f"{path}: node '", f"({operator}): ", f" {index} "):
            assert part in str(raised.value)
        assert_same(session.run(None, feeds(2)), expected)
