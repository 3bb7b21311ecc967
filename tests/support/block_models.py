"""Models whose weights are quantized by blocks."""

import numpy as np
from onnx import TensorProto, helper

from dialect_checks import MICROSOFT, foreign_model
from model_checks import normal

INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(t) for t in (TensorProto.INT4, TensorProto.UINT4))


def levels(*shape, dtype=np.uint8, seed=0):
    least, end = {INT4: (-8, 8), UINT4: (0, 16), np.int8: (-128, 128)}.get(dtype, (0, 256))
    return np.random.default_rng([seed, *shape]).integers(least, end, shape).astype(dtype)


def block_weights(depth, columns, bits=4, block=32, zero_points=None, dtype=np.float32):
    """MatMulNBits' constants by name, and its attributes. `zero_points` is "packed" or "float"."""
    blocks = -(-depth // block)
    constants = {
        "w": levels(columns, blocks, block * bits // 8),
        "s": (normal(columns, blocks) / 2**bits / depth**0.5).astype(dtype),
    }
    if zero_points == "packed":
        constants["z"] = levels(columns, -(-blocks * bits // 8))
    elif zero_points == "float":
        constants["z"] = (normal(columns, blocks, seed=1) + 2 ** (bits - 1)).astype(dtype)
    return constants, {"K": depth, "N": columns, "bits": bits, "block_size": block}


def n_bits_model(x, constants, attributes, fed=""):
    """The model of one MatMulNBits and its feeds, among which are the constants named in `fed`."""
    names = ["x", "w", "s", *(name if name in constants else "" for name in "zgb")]
    node = helper.make_node("MatMulNBits", names, ["y"], "mine", domain=MICROSOFT, **attributes)
    feeds = {"x": x} | {name: constants[name] for name in fed}
    rest = {name: value for name, value in constants.items() if name not in feeds}
    return foreign_model([node], feeds, rest, opset=21), feeds


def tied_blocks_model(tokens, width, zero_points=None):
    """An embedding and a head with one table, as onnxruntime-genai writes them."""
    constants, _ = block_weights(width, tokens, zero_points=zero_points)
    tables = "s, z" if zero_points else "s"
    nodes = f"""t = Reshape(w, shape)
        e = com.microsoft.GatherBlockQuantized<block_size = 32>(t, x, {tables})
        y = com.microsoft.MatMulNBits<K = {width}, N = {tokens}, block_size = 32>(e, w, {tables})"""
    feeds = {"x": np.array([[3, tokens - 1, 0]])}
    constants["shape"] = np.array([tokens, width // 2])
    return foreign_model(nodes, feeds, constants, opset=21), feeds, constants


def dequantized_model(depth, columns, dtype, zero_points=True, block=32, rest=""):
    """DequantizeLinear and MatMul, then the nodes in `rest`, which read p and write y."""
    table = -(-depth // block), columns
    constants = {"w": levels(depth, columns, dtype=dtype), "s": normal(*table) / 2**10}
    if zero_points:
        constants["z"] = levels(*table, dtype=dtype, seed=1)
    nodes = f"""v = DequantizeLinear<axis = 0, block_size = {block}>({", ".join(constants)})
        {"p" if rest else "y"} = MatMul(x, v)  {rest}"""
    feeds = {"x": normal(2, 3, depth)}
    return foreign_model(nodes, feeds, constants, opset=21), feeds, constants
