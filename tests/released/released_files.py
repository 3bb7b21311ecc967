"""The models behind the stored files. As a script, writes those files into the current folder."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import onnx

import pellucid
from model_checks import ints, make_model


def wave(*shape):
    """Unlike random numbers, these are the same in every release of NumPy."""
    return np.sin(np.arange(np.prod(shape)) * 1.7 + sum(shape)).astype(np.float32).reshape(shape)


def case(nodes, x, **constants):
    return make_model(nodes, {"x": x}, constants), {"x": x}


# A model and its feeds, by the name of the file.
CASES = {
    "conv": case(
        """c = Conv<pads = [1, 1, 1, 1]>(x, w)  n = BatchNormalization(c, s, b, b, v)
           a = Add(n, x)  y = Relu(a)""",
        wave(1, 4, 5, 5),
        w=wave(4, 4, 3, 3),
        s=wave(4) + 2,
        b=wave(4),
        v=wave(4) + 3,
    ),
    "attention": case(
        """q = MatMul(x, w)  k = Transpose<perm = [0, 1, 3, 2]>(x)  s = MatMul(q, k)
           d = Div(s, root)  p = Softmax<axis = -1>(d)  y = MatMul(p, x)""",
        wave(1, 2, 5, 4),
        w=wave(4, 4),
        root=np.float32(2),
    ),
    "norm": case(
        """m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  q = Pow(d, two)
           v = ReduceMean<axes = [-1]>(q)  e = Add(v, epsilon)  r = Sqrt(e)  n = Div(d, r)
           s = Mul(n, scale)  y = Add(s, bias)""",
        wave(3, 8),
        two=np.float32(2),
        epsilon=np.float32(1e-5),
        scale=wave(8) + 2,
        bias=wave(8),
    ),
    "quantized": case(
        """q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, z, zero)
           f = Cast<to = 1>(p)  m = Mul(s, scale)  t = Mul(f, m)  y = Add(t, bias)""",
        wave(3, 16),
        w=(wave(16, 8) * 60).astype(np.int8),
        zero=np.int8(0),
        scale=np.float32(0.01),
        bias=wave(8),
    ),
}


def with_free_rows():
    model, feeds = CASES["norm"]
    free = onnx.ModelProto.FromString(model.SerializeToString())
    free.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    return free, feeds


def unusual_options():
    options = pellucid.SessionOptions()
    options.graph_optimization_level = pellucid.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.execution_mode = pellucid.ExecutionMode.ORT_PARALLEL
    options.intra_op_num_threads = 2
    options.disabled_passes = ["fuse_norms"]
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    options.add_free_dimension_override_by_name("rows", 3)
    return options


def write_files():
    for name, (model, _) in CASES.items():
        pellucid.optimize_model(model, f"{name}.onnx")

    model, feeds = CASES["attention"]
    traced = pellucid.InferenceSession(model, pellucid.SessionOptions(enable_profiling=True))
    for _ in range(3):
        traced.run(None, feeds)
    Path(traced.end_profiling()).rename("trace.json")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        model = onnx.ModelProto.FromString(CASES["conv"][0].SerializeToString())
        onnx.save(model, path, save_as_external_data=True, size_threshold=100)
        from_path = pellucid.InferenceSession(path)
    split = pellucid.InferenceSession(make_model("y = SplitToSequence(x)", {"x": ints(1, 2)}))
    numbers = pellucid.OrtValue.ortvalue_from_numpy(ints(1, 2))
    pickled = {
        "session_from_path": from_path,
        "session_from_bytes": pellucid.InferenceSession(
            with_free_rows()[0].SerializeToString(), unusual_options()
        ),
        "options": unusual_options(),
        "values": [numbers, *split.run_with_ort_values(None, {"x": numbers})],
    }
    for name, content in pickled.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(content))


if __name__ == "__main__":
    write_files()
