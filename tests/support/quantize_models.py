"""Small networks with seeded weights and samples, for the tests of `quantize`."""

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

import pellucid


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def weights(*shape, seed=0):
    """Filters, or a matrix with a column for each channel, that keep a value's size."""
    depth = np.prod(shape[1:]) if len(shape) > 2 else shape[0]
    return normal(*shape, seed=seed) / np.float32(np.sqrt(depth))


def build(signature, nodes, constants, opset=17, ir_version=10):
    """Each node of the text is named after its first output."""
    heading = f'<ir_version: {ir_version}, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{heading} g {signature} {{ {nodes} }}")
    for node in model.graph.node:
        node.name = node.output[0]
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def convolutional():
    """A stem, pooling, a residual block with a depthwise convolution, a Concat and a classifier."""
    shapes = {"stem": (16, 3, 3, 3), "a": (16, 16, 3, 3), "d": (16, 1, 3, 3), "b": (16, 16, 1, 1)}
    shapes |= {"side": (8, 16, 1, 1), "last": (24, 24, 1, 1)}
    constants = {f"{name}_w": weights(*shape) for name, shape in shapes.items()}
    constants |= {f"{name}_b": 0.1 * normal(shape[0]) for name, shape in shapes.items()}
    return build(
        "(float[n, 3, h, w] x) => (float[n, 10] y)",
        """stem = Conv<pads = [1, 1, 1, 1]>(x, stem_w, stem_b)  s = Relu(stem)
           p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(s)
           a = Conv<pads = [1, 1, 1, 1]>(p, a_w, a_b)  g = Sigmoid(a)  silu = Mul(a, g)
           d = Conv<pads = [1, 1, 1, 1], group = 16>(silu, d_w, d_b)  e = Relu(d)
           b = Conv(e, b_w, b_b)  sum = Add(b, p)  r = Relu(sum)
           side = Conv(p, side_w)  both = Concat<axis = 1>(r, side)
           last = Conv(both, last_w, last_b)  mean = GlobalAveragePool(last)  flat = Flatten(mean)
           y = Gemm<transB = 1>(flat, head_w, head_b)""",
        constants | {"head_w": weights(24, 10).T, "head_b": 0.1 * normal(10)},
    )


def transformer():
    """One block. Its width is no multiple of the blocks of weights."""
    constants = {f"{name}_w": weights(40, 40, seed=i) for i, name in enumerate("qkv")}
    constants |= {"up_w": weights(40, 96), "up_b": normal(96), "down_w": weights(96, 40)}
    return build(
        "(float[n, t, 40] x) => (float[n, t, 40] y)",
        """n1 = LayerNormalization(x, gain)  q = MatMul(n1, q_w)  k = MatMul(n1, k_w)
           v = MatMul(n1, v_w)  kt = Transpose<perm = [0, 2, 1]>(k)  scores = MatMul(q, kt)
           scaled = Mul(scores, factor)  p = Softmax(scaled)  mixed = MatMul(p, v)
           r = Add(mixed, x)  n2 = LayerNormalization(r, gain)
           up = MatMul(n2, up_w)  biased = Add(up, up_b)  hidden = Relu(biased)
           down = MatMul(hidden, down_w)  y = Add(down, r)""",
        constants | {"gain": np.ones(40, np.float32), "factor": np.float32(0.15)},
    )


def images(count, seed=0):
    return [{"x": normal(2, 3, 12 + 2 * (i % 3), 12, seed=seed + i)} for i in range(count)]


def sentences(count, seed=0):
    return [{"x": normal(1, 5 + i % 4, 40, seed=seed + i)} for i in range(count)]


def rows(count, width, seed=0):
    return [{"x": normal(16, width, seed=seed + i)} for i in range(count)]


def outputs_of(model, samples, engine=pellucid):
    """Each output, over all samples as one vector."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    options = engine.SessionOptions()
    options.intra_op_num_threads = 1
    session = engine.InferenceSession(source, options)
    results = [session.run(None, feeds) for feeds in samples]
    return [np.concatenate([np.ravel(x) for x in output]) for output in zip(*results, strict=True)]


def error_between(original, quantized, samples, engine=pellucid):
    pairs = zip(outputs_of(original, samples), outputs_of(quantized, samples, engine), strict=True)
    return max(np.linalg.norm(b - a.astype(float)) / np.linalg.norm(a) for a, b in pairs)


def one_thread():
    options = pellucid.SessionOptions()
    options.intra_op_num_threads = 1
    return options
