"""Nodes of MoE, QMoE and MatMulBnb4 with random weights, and what they compute in float64."""

from dataclasses import dataclass

import numpy as np
from onnx import helper

from dialect_checks import MICROSOFT, foreign_model

SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def pack(codes, bits):
    """Along the last axis, with the low bits first."""
    count = 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % count)])
    return sum(padded[..., i::count] << (i * bits) for i in range(count)).astype(np.uint8)


@dataclass
class Case:
    """A node's inputs are named as in `order`, and those in neither dictionary are left out."""

    op_type: str
    order: list
    feeds: dict
    constants: dict
    attributes: dict
    expected: np.ndarray

    def node(self):
        names = [name if name in self.feeds | self.constants else "" for name in self.order]
        return helper.make_node(self.op_type, names, ["y"], domain=MICROSOFT, **self.attributes)

    def model(self):
        return foreign_model([self.node()], self.feeds, self.constants, opset=21)


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


def route(logits, mixing, k=1, normalize_routing_weights=0, use_sparse_mixer=0, **_):
    ranking = np.argsort(logits, kind="stable")[::-1]
    chosen = ranking[:k]
    if use_sparse_mixer:
        rivals = [logits[ranking[i:]] for i in range(k)]
        close = [x[x[0] - x <= 0.02 * np.maximum(abs(x), x[0])] for x in rivals]
        return chosen, [softmax(x)[0] for x in close]
    weights = (softmax(logits) if mixing is None else mixing)[chosen]
    return chosen, weights / weights.sum() if normalize_routing_weights else weights


def activate(gate, linear, attributes):
    kind = attributes.get("activation_type", "relu")
    if kind == "swiglu":
        limit, alpha = attributes.get("swiglu_limit", np.inf), attributes.get("activation_alpha", 1)
        if not attributes.get("swiglu_limit_after_activation"):
            gate = np.minimum(gate, limit)
        gate = np.minimum(gate / (1 + np.exp(-alpha * gate)), limit)
        return gate * (linear.clip(-limit, limit) + attributes.get("activation_beta", 0))
    gelu = gate * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3))) / 2
    results = {"relu": gate.clip(0), "relu2": gate.clip(0) ** 2, "silu": gate / (1 + np.exp(-gate))}
    return (results | {"gelu": gelu, "geglu": gelu, "identity": gate})[kind] * linear


def random_layer(random, shape, dtype, bits, block, zero_points):
    """The node's inputs by their initials, and the weights that they stand for."""
    if not bits:
        weights = (random.normal(size=shape) / shape[2] ** 0.5).astype(dtype)
        return {"w": weights}, weights.astype(float)
    blocks = (*shape[:2], -(-shape[2] // (block or shape[2])))
    codes = random.integers(0, 2**bits, shape)
    scales = (random.uniform(1, 3, blocks) / 2**bits / shape[2] ** 0.5).astype(dtype)
    zeros = random.integers(0, 2**bits, blocks) if zero_points else np.full(blocks, 2 ** (bits - 1))
    inputs = {"w": pack(codes, bits), "s": scales if block else scales[..., 0]}
    if zero_points:
        inputs["z"] = pack(zeros if block else zeros[..., 0], bits)
    at = np.arange(shape[2]) // (block or shape[2])
    return inputs, (codes - zeros[..., at]) * scales[..., at].astype(float)


def experts(
    tokens=(2, 3),
    hidden=32,
    inner=48,
    count=5,
    dtype=np.float32,
    fc3=False,
    bias=True,
    zero_points=False,
    mixing=False,
    logits=None,
    **attributes,
):
    """A QMoE if there is an `expert_weight_bits`."""
    random = np.random.default_rng(0)
    x = random.normal(size=(*tokens, hidden)).astype(dtype)
    rows = x.reshape(-1, hidden).astype(float)
    feeds = {"x": x, "p": random.normal(size=(len(rows), count)) if logits is None else logits}
    if mixing:
        feeds["m"] = random.uniform(0.1, 1, feeds["p"].shape)
    feeds = {name: np.asarray(value, dtype) for name, value in feeds.items()}

    fusion, bits = attributes.get("swiglu_fusion", 0), attributes.get("expert_weight_bits")
    shapes = {1: (2 * inner if fusion else inner, hidden), 2: (hidden, inner)}
    constants, weights = {}, {}
    for i, shape in (shapes | ({3: (inner, hidden)} if fc3 else {})).items():
        form = attributes.get(f"fc{i}_expert_weight_bits", bits), attributes.get("block_size")
        inputs, weights[i] = random_layer(random, (count, *shape), dtype, *form, zero_points)
        if bias:
            inputs["b"] = random.normal(size=(count, shape[0])).astype(dtype)
        constants |= {f"{initial}{i}": value for initial, value in inputs.items()}

    def project(i, expert, row):
        return weights[i][expert] @ row + (constants[f"b{i}"][expert] if bias else 0)

    y = np.zeros_like(rows)
    for t, row in enumerate(rows):
        scores = feeds["p"][t].astype(float), feeds["m"][t].astype(float) if mixing else None
        for expert, weight in zip(*route(*scores, **attributes), strict=True):
            up = project(1, expert, row)
            pair = up, project(3, expert, row) if fc3 else 1
            if fusion:
                pair = (up[::2], up[1::2]) if fusion == 1 else np.split(up, 2)
            y[t] += weight * project(2, expert, activate(*pair, attributes))

    order = "x p w1 s1 b1 w2 s2 b2 w3 s3 b3 z1 z2 z3 m" if bits else "x p w1 b1 w2 b2 w3 b3"
    expected = y.reshape(x.shape).astype(dtype)
    return Case("QMoE" if bits else "MoE", order.split(), feeds, constants, attributes, expected)


def bnb4(rows=(2, 3), depth=40, columns=19, dtype=np.float32, block_size=16, **attributes):
    """Only onnxruntime knows the result."""
    random = np.random.default_rng(0)
    size = depth * columns
    width = depth if attributes.get("transB", 1) else columns
    constants = {
        "w": random.integers(0, 256, (size + 1) // 2, np.uint8),
        "s": (random.uniform(1, 2, -(-size // block_size)) / width**0.5).astype(dtype),
    }
    attributes = {"K": depth, "N": columns, "block_size": block_size, "quant_type": 1} | attributes
    feeds = {"x": random.normal(size=(*rows, width)).astype(dtype)}
    return Case("MatMulBnb4", ["x", "w", "s"], feeds, constants, attributes, None)
