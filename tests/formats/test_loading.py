"""Reading models: what the format allows, and what is said of a file that breaks it."""

import pickle
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import pellucid
from model_checks import assert_same, check, floats, ints, make_model, normal, run_onnxruntime
from pellucid import errors

X = {"x": floats(1, -2, 3)}
W = {"w": floats(10, 20, 30)}
SUM = [floats(11, 18, 33)]


def adder():
    return make_model("y = Add(x, w)", X, W)


def parse(text):
    header = '<ir_version: 10, opset_import: ["": 17, "local": 1]>'
    function = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    return onnx.parser.parse_model(header + text.replace("def ", function))


def refused(error, cause, source, options=None):
    with pytest.raises(error, match=re.escape(cause)):
        pellucid.InferenceSession(source, options)


@pytest.mark.parametrize("ir_version", range(3, onnx.IR_VERSION + 2))
def test_an_initializer_listed_as_input_is_a_default_from_ir_4(ir_version):
    model = make_model("y = Add(x, w)", X | W, W, opset=7)
    model.ir_version = ir_version
    session = pellucid.InferenceSession(model)
    assert [value.name for value in session.get_inputs()] == ["x"]
    assert_same(session.run(None, X), SUM)
    overridden = X | {"w": floats(1, 1, 1)}
    if ir_version == 3:
        with pytest.raises(errors.InvalidArgument, match="no input 'w'"):
            session.run(None, overridden)
    else:
        assert_same(session.run(None, overridden), [floats(2, -1, 4)])
        assert_same(session.run(None, X), SUM)


def test_ir_2_is_refused():
    model = adder()
    model.ir_version = 2
    refused(errors.NotImplemented, "IR version 2 is too old", model)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", [*"?bBhHiIqQefd", ml_dtypes.bfloat16])
def test_tensors_of_each_type_in_each_encoding(dtype, raw):
    dtype = np.dtype(dtype)
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype.kind in "iu" else [-1.5, np.inf]
    values = np.array([0, 1, *ends], dtype)
    stored = values.tobytes() if raw else values
    model = make_model("y = Cast<to = 11>(w)", {})
    model.graph.initializer.append(
        helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(dtype), [2, 2], stored, raw)
    )
    check(model, {}, [values.astype(np.float64).reshape(2, 2)], rtol=0, atol=0)


@pytest.mark.parametrize("indices", [ints(1, 5), ints([0, 1], [1, 2])])
def test_sparse_tensors(indices):
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(floats(5, 7), "w"), numpy_helper.from_array(indices), [2, 3]
    )
    constant = helper.make_node("Constant", [], ["c"], sparse_value=sparse)
    model = make_model([constant, helper.make_node("Add", ["w", "c"], ["y"])], {})
    model.graph.sparse_initializer.append(sparse)
    check(model, {}, [floats([0, 10, 0], [0, 0, 14])])
    model.graph.sparse_initializer[0].dims[1] = 2
    refused(errors.InvalidProtobuf, "lies outside shape [2, 2]", model)


def test_free_dimensions_take_any_size():
    model = parse("g (float[batch, ?, 2] x) => (float[batch, ?, 2] y) { y = Neg(x) }")
    session = pellucid.InferenceSession(model)
    assert session.get_inputs()[0].shape == ["batch", None, 2]
    for shape in [(1, 3, 2), (4, 1, 2), (0, 5, 2)]:
        assert_same(session.run(None, {"x": normal(*shape)}), [-normal(*shape)])


def test_a_size_of_minus_one_is_free_and_a_missing_shape_is_any():
    model = make_model("y = Neg(x)", X)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    check(model, {"x": normal(5)}, [-normal(5)])
    model.graph.input[0].type.tensor_type.ClearField("shape")
    check(model, {"x": normal(2, 5)}, [-normal(2, 5)])


def test_nodes_may_come_in_any_order():
    check(make_model("y = Add(t, w)  t = Neg(u)  u = Neg(x)", X, W), X, SUM)


@pytest.mark.parametrize("outer", [True, False])
@pytest.mark.parametrize("inner", [True, False])
def test_subgraphs_read_every_graph_around_them(outer, inner):
    model = parse("""
        g (float[3] x, bool outer, bool inner) => (float[3] y) <float[3] w = {10, 20, 30}> {
            n = Neg(x)
            y = If(outer) <
                then_branch = a () => (float[3] r) {
                    t = Mul(n, w)
                    r = If(inner) <then_branch = b () => (float[3] s) { s = Add(t, x) },
                                   else_branch = c () => (float[3] s) { s = Sub(w, n) }>
                },
                else_branch = d () => (float[3] r) <float[1] t = {2}> { r = Mul(x, t) }>
        }""")
    feeds = X | {"outer": np.array(outer), "inner": np.array(inner)}
    check(model, feeds, run_onnxruntime(model, feeds))


def test_functions_nest_and_pass_attributes_on():
    model = parse("""
        g (float[3] x) => (float[3] y) {
            t = local.Twice<slope = 0.5>(x)
            y = local.Leak(t)
        }
        def Twice <slope> (x) => (y) {
            t = local.Leak<rate: float = @slope>(x)
            y = local.Leak<rate: float = @slope>(t)
        }
        def Leak <rate: float = 3.0> (x) => (y) { y = LeakyRelu<alpha: float = @rate>(x) }""")
    check(model, X, [floats(1, -1.5, 3)])


def test_a_function_in_a_branch_and_a_branch_in_a_function():
    model = parse("""
        g (float[3] x, bool c) => (float[3] y) {
            y = If(c) <then_branch = a () => (float[3] r) { r = local.Pick(c, x) },
                       else_branch = b () => (float[3] r) { n = Not(c)  r = local.Pick(n, x) }>
        }
        def Pick (flag, value) => (out) {
            out = If(flag) <then_branch = a () => (float[3] x) { x = Abs(value) },
                            else_branch = b () => (float[3] x) { x = Neg(value) }>
        }""")
    for c in (True, False):
        check(model, X | {"c": np.array(c)}, [floats(1, 2, 3)])


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add(x, ghost)", "node 'Add_0' (Add) reads 'ghost'"),
        ("y = Neg(t)  t = Neg(y)", "cycle"),
        ("y = Neg(x)  y = Abs(x)", "'y' is defined twice"),
        ("t = Neg(x)", "graph output 'y'"),
        ("y = elsewhere.Neg(x)", "no opset for its domain 'elsewhere'"),
    ],
)
def test_invalid_graphs(nodes, cause):
    refused(errors.InvalidGraph, cause, make_model(nodes, X))


def test_unsupported_operators_are_listed_at_once():
    model = parse("""
        g (float[3] x, bool c) => (float[3] y) {
            t = local.First(x)
            u = local.First(t)
            y = If(c) <then_branch = a () => (float[3] r) { r = local.Second(u) },
                       else_branch = b () => (float[3] r) { r = local.Wrapper(u) }>
        }
        def Wrapper (x) => (y) { y = local.Third(x) }""")
    listed = "local.First (2 nodes), local.Second (1 node), local.Third (1 node)"
    refused(errors.NotImplemented, listed, model)


def fill_with_ones(file):
    with file.open("r+b") as in_place:
        in_place.write(b"\xff" * file.stat().st_size)


@pytest.mark.parametrize("spoil", [Path.unlink, lambda file: file.write_bytes(b""), fill_with_ones])
@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_is_read_once_and_for_all(tmp_path, one_file, spoil):
    constant = helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(W["w"], "c"))
    nodes = [constant, helper.make_node("Sum", ["x", "v", "w", "c"], ["y"])]
    onnx.save(
        make_model(nodes, X, W | {"v": -W["w"]}),
        tmp_path / "model.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        size_threshold=0,
        convert_attribute=True,
    )
    session = pellucid.InferenceSession(tmp_path / "model.onnx")
    files = list(tmp_path.iterdir())
    assert len(files) == (2 if one_file else 4)
    for file in files:
        spoil(file)
    assert_same(session.run(None, X), SUM)


@pytest.mark.parametrize("external", [True, False])
def test_large_weights_do_not_stay_in_their_file(tmp_path, external):
    x, w = normal(2, 256), normal(256, 256)
    path = tmp_path / "model.onnx"
    onnx.save(
        make_model("y = MatMul(x, w)", {"x": x}, {"w": w}), path, save_as_external_data=external
    )
    session = pellucid.InferenceSession(path)
    for file in tmp_path.iterdir():
        fill_with_ones(file)
    assert_same(session.run(None, {"x": x}), [x @ w], atol=1e-4)


def save_with_external_weight(folder, **entries):
    model = adder()
    weight = model.graph.initializer[0]
    folder.mkdir(exist_ok=True)
    (folder / "w.bin").write_bytes(weight.raw_data)
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "w.bin"} | entries).items():
        weight.external_data.add(key=key, value=value)
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_of_a_model_given_as_bytes(tmp_path):
    data = save_with_external_weight(tmp_path).read_bytes()
    refused(errors.InvalidArgument, "no folder was given", data)
    options = pellucid.SessionOptions()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(tmp_path)
    )
    assert_same(pellucid.InferenceSession(data, options).run(None, X), SUM)


def test_external_data_in_a_download_cache(tmp_path):
    blobs, seen = tmp_path / "blobs", tmp_path / "snapshots/revision/onnx"
    save_with_external_weight(blobs)
    seen.mkdir(parents=True)
    for name, digest in [("model.onnx", "0a1b"), ("w.bin", "2c3d")]:
        (blobs / name).rename(blobs / digest)
        (seen / name).symlink_to(f"../../../blobs/{digest}")
    assert_same(pellucid.InferenceSession(seen / "model.onnx").run(None, X), SUM)

    (blobs / "2c3d").rename(tmp_path / "outside.bin")
    (blobs / "2c3d").symlink_to("../outside.bin")
    refused(errors.InvalidProtobuf, "outside the model's folder", seen / "model.onnx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "a Git LFS pointer"),
        ("\n<!doctype html><html></html>", "an HTML or XML page"),
    ],
)
def test_external_data_that_was_never_fetched(tmp_path, content, cause):
    path = save_with_external_weight(tmp_path)
    (tmp_path / "w.bin").write_text(content)
    refused(errors.InvalidProtobuf, f"the external data 'w.bin': this is {cause}", path)


def with_spare_weight(**fields):
    model = adder()
    model.graph.initializer.add(data_type=TensorProto.FLOAT, dims=[3], **fields)
    return model


def in_one_segment():
    model = adder()
    model.graph.initializer[0].segment.end = 3
    return model


BROKEN_FUNCTION = "def F (a) => (b) { b = Neg(ghost) }"
SLOPPY = {
    "unused weight without data": with_spare_weight(name="spare"),
    "unused weight cut short": with_spare_weight(name="spare", raw_data=b"1"),
    "unused weight in a lost file": with_spare_weight(
        name="spare",
        data_location=TensorProto.EXTERNAL,
        external_data=[{"key": "location", "value": "lost.bin"}],
    ),
    "weight without a name": with_spare_weight(float_data=[1, 2, 3]),
    "one segment": in_one_segment(),
    "axis squeezed twice": make_model(
        "t = Add(x, w)  y = Squeeze(t, axes)", X, {"w": W["w"][None], "axes": ints(0, -2)}
    ),
    "function that is never called": parse(
        "g (float[3] x) => (float[3] y) <float[3] w = {10, 20, 30}> { y = Add(x, w) }"
        + BROKEN_FUNCTION
    ),
}


@pytest.mark.parametrize("kind", SLOPPY)
def test_what_does_no_harm_is_let_through(tmp_path, kind):
    (tmp_path / "model.onnx").write_bytes(SLOPPY[kind].SerializeToString())
    assert_same(pellucid.InferenceSession(tmp_path / "model.onnx").run(None, X), SUM)


@pytest.mark.parametrize(
    "caller", ["{ y = local.F(x) }", "{ y = local.G(x) } def G (a) => (b) { b = local.F(a) }"]
)
def test_a_broken_function_that_is_called_is_named(caller):
    model = parse(f"g (float[3] x) => (float[3] y) {caller} {BROKEN_FUNCTION}")
    refused(errors.InvalidGraph, "function 'F': node 'Neg_0' (Neg) reads 'ghost'", model)


@pytest.mark.parametrize(
    ("entries", "error", "cause"),
    [
        ({"location": "absent.bin"}, errors.NoSuchFile, "absent.bin"),
        ({"location": "."}, errors.InvalidProtobuf, "not a regular file"),
        ({"offset": "4"}, errors.InvalidProtobuf, "which has only 12"),
        ({"offset": str(2**64 - 4)}, errors.InvalidProtobuf, "which has only 12"),
        ({"offset": "-4"}, errors.InvalidProtobuf, "is not a size"),
        ({"length": "8"}, errors.InvalidProtobuf, "has length 8"),
    ],
)
def test_bad_external_data(tmp_path, entries, error, cause):
    refused(error, cause, save_with_external_weight(tmp_path, **entries))


def test_external_data_stays_inside_the_models_folder(tmp_path):
    outside = tmp_path / "outside.bin"
    outside.write_bytes(bytes(12))
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    ways_out = ["../outside.bin", "a/../../outside.bin", "link.bin", "up/outside.bin"]
    for location in [*ways_out, str(outside), str(folder / "w.bin")]:
        path = save_with_external_weight(folder, location=location)
        refused(errors.InvalidProtobuf, "outside the model's folder", path)


def test_a_missing_file_and_a_folder(tmp_path):
    refused(errors.NoSuchFile, "absent.onnx: no such file", tmp_path / "absent.onnx")
    refused(errors.InvalidProtobuf, "this is a folder", tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 12\n", "this is a Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "this is an HTML or XML page"),
        (b"PK\x03\x04\x00\x00\x08\x08", "this is a zip archive"),
        (pickle.dumps({}, protocol=2), "this is a Python pickle, such as a PyTorch checkpoint"),
        (pickle.dumps({}, protocol=5), "this is a Python pickle, such as a PyTorch checkpoint"),
        (b"\x14\0\0\0ORTM\0\0", "this is a model in onnxruntime's own .ort format"),
        (b'\x08\0\0\0\0\0\0\0{"w":{}}', "this is a safetensors file"),
        (b"\x89HDF\r\n\x1a\n", "this is an HDF5 file"),
        (b"just some words", "the file is damaged or not an ONNX model"),
    ],
)
def test_other_files_are_named_for_what_they_are(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    refused(errors.InvalidProtobuf, f"model.onnx: {cause}", tmp_path / "model.onnx")


def test_every_truncation_is_called_damage():
    data = adder().SerializeToString()
    for size in range(1, len(data)):
        refused(errors.InvalidProtobuf, "damaged", data[:size])


def test_a_damaged_model_runs_or_raises():
    feeds = {"x": normal(1, 2, 4, 4)}
    nodes = """c = Conv<pads = [1, 1, 1, 1], strides = [1, 1], group = 1>(x, w)  r = Relu(c)
               p = MaxPool<kernel_shape = [2, 2]>(r)  t = Transpose<perm = [0, 2, 3, 1]>(p)
               f = Reshape(t, shape)  y = Softmax<axis = 1>(f)"""
    constants = {"w": normal(1, 2, 2, 2), "shape": ints(1, -1)}
    data = make_model(nodes, feeds, constants).SerializeToString()
    expected = (ValueError, *(getattr(errors, name) for name in errors.__all__))
    outcomes = set()
    random = np.random.default_rng(0)
    for place in np.repeat(range(len(data)), 3):
        damaged = bytearray(data)
        damaged[place] ^= 1 << int(random.integers(8))
        try:
            pellucid.InferenceSession(bytes(damaged)).run(None, feeds)
            outcomes.add(None)
        except expected as error:
            outcomes.add(type(error))
    assert outcomes >= {None, errors.InvalidProtobuf, errors.InvalidGraph, errors.Unsupported}
