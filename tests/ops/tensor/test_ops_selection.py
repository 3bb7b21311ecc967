"""Operators that select, scatter or move elements."""

import itertools

import numpy as np
import pytest

from math_checks import gives, kernels_of, matches_onnxruntime, one_node, refuses
from model_checks import LEVELS, check, floats, ints, load, make_model, normal, run_onnxruntime
from operator_checks import IMAGE, A, B, check_every_version_and_type

NAN, INF = np.nan, np.inf
ROW = ints(1, 0, 1, 0)[None]
SCATTERED = np.array([[3, 1, 4, 3], [2, 2, 1, 3], A[2]])
TOP = np.argsort(-A, kind="stable")[:, :2]
BLOCKS = A.T.reshape(1, 4, 1, 3).copy()
SPACE = np.array([[[[3, 1, 5, 2, 1, 4], [4, 1, 2, 3, 3, 2]]]], float)

MOVERS = {
    "Compress": ({"input": A, "condition": np.array([True, False]), "axis": 1}, A[:, :1]),
    "ReverseSequence": ([A[:2], ints(2, 0, 1, 2)], np.array([[5.0, 1, 4, 3], [3, 2, 2, 1]])),
    "GatherND": ([A, ints(2, -3)[:, None]], A[[2, 0]]),
    "Scatter": ([A, ROW, B[:1]], SCATTERED),
    "ScatterElements": ([A, ROW, B[:1]], SCATTERED),
    "ScatterND": ([A, ints(-1)[None], B[:1]], np.vstack([A[:2], B[0]])),
    "TensorScatter": ([A[None], B[None, :1], ints(2)], np.vstack([A[:2], B[0]])[None]),
    "DepthToSpace": ({"input": BLOCKS, "blocksize": 2}, SPACE),
    "SpaceToDepth": ({"input": SPACE, "blocksize": 2}, BLOCKS),
    "CenterCropPad": ([A, ints(2, 7)], np.pad(A[:2], [(0, 0), (1, 2)])),
}
EXAMPLES = MOVERS | {
    "TopK": ({"X": A, "K": ints(2), "k": 2}, (np.take_along_axis(A, TOP, 1), TOP)),
    "Unique": ([A % 2], np.unique(A.ravel() % 2, True, True, True)),
    "OneHot": ([A, ints(5), ints(7, 9)], 7 + 2 * (A[..., None] == range(5))),
}
COVERED = set(EXAMPLES)


@pytest.mark.parametrize("operator", EXAMPLES)
def test_every_version_and_type(operator):
    check_every_version_and_type(operator, *EXAMPLES[operator])


def as_text(x):
    """Long enough to own memory. Zero, which pads, becomes the empty string."""
    if not isinstance(x, np.ndarray) or x.dtype != float:
        return x
    return np.vectorize(lambda value: f"{value:40}" if value else "", [object])(x)


@pytest.mark.parametrize("operator", [*MOVERS, "Unique", "OneHot"])
def test_strings(operator):
    arguments, expected = EXAMPLES[operator]
    if operator == "OneHot":
        arguments, expected = [ints(2, 0), ints(3), A[1, :2]], np.array([[5.0, 5, 2], [2, 5, 5]])
    named = arguments if isinstance(arguments, dict) else dict(enumerate(arguments))
    inputs = [as_text(x) for x in named.values() if isinstance(x, np.ndarray)]
    attributes = {name: x for name, x in named.items() if not isinstance(x, np.ndarray)}
    model, feeds = one_node(operator, inputs, opset=24, **attributes)
    for level in LEVELS:
        (result,) = load(model, level).run(None, feeds)
        assert (
            result.tolist() == as_text(expected[0] if operator == "Unique" else expected).tolist()
        )


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_top_k_breaks_ties_by_position(axis, largest):
    noise = (normal(3, 200, 40) * 3).round()
    for x in (noise, np.sort(noise, axis), -np.sort(noise, axis)):
        order = np.argsort(-x if largest else x, axis, kind="stable")
        for k in {0, 1, 2, min(17, x.shape[axis]), x.shape[axis] // 3, x.shape[axis]}:
            top = order.take(range(k), axis)
            gives(
                (np.take_along_axis(x, top, axis), top),
                "TopK",
                x,
                ints(k),
                axis=axis,
                largest=largest,
            )


def test_order_of_extreme_values():
    x = floats(-0.0, NAN, -INF, 0, INF, -NAN, -1e-45)
    gives((x[[1, 5, 4, 0, 3]], ints(1, 5, 4, 0, 3)), "TopK", x, ints(5))
    gives((x[[2, 6, 0, 3, 4]], ints(2, 6, 0, 3, 4)), "TopK", x, ints(5), largest=0)
    gives((x[[2, 6, 0, 4, 1]], ints(2, 6, 0, 4, 1)), "Unique", x)
    for dtype in (np.int64, np.uint64):
        limits = np.iinfo(dtype)
        x = np.array([limits.max - 1, limits.min, limits.max], dtype)
        gives((x[[2, 0, 1]], ints(2, 0, 1)), "TopK", x, ints(3))


@pytest.mark.parametrize("axis", [{}, {"axis": 0}, {"axis": 1}, {"axis": -1}])
def test_unique_and_compress(axis):
    x = np.random.default_rng(0).integers(-1, 1, (2, 30, 2))
    x = np.moveaxis(x, 1, axis.get("axis", 1)).copy()
    for is_sorted in (0, 1):
        matches_onnxruntime("Unique", x, results=4, sorted=is_sorted, **axis)
    for condition in (normal(30) > 0, normal(7) > 0, np.zeros(40, bool)):
        gives(np.compress(condition, x, **axis), "Compress", x, condition, **axis)


def test_unique_of_nothing():
    gives((floats(), ints(), ints(), ints()), "Unique", normal(2, 0))
    gives((normal(1, 0), ints(0), ints(0, 0), ints(2)), "Unique", normal(2, 0), axis=0)


def test_one_hot():
    indices, values = ints(-4, -3, -1, 0, 2, 3).reshape(2, 3), floats(-1, 2)
    for axis in range(-3, 3):
        matches_onnxruntime("OneHot", indices, ints(3), values, axis=axis)
    gives(values[np.array([[0, 0], [0, 1]])], "OneHot", ints(-1, 1), 2.9, values, opset=9)
    gives(floats(-1, -1), "OneHot", np.uint64(2**64 - 1), 2, values)


def test_reverse_sequence():
    x = normal(4, 4, 2, 3)
    for batch in (0, 1):
        matches_onnxruntime(
            "ReverseSequence", x, ints(4, 1, 3, 2), batch_axis=batch, time_axis=1 - batch
        )


def test_gather_nd():
    x, rng = normal(2, 3, 4, 5), np.random.default_rng(0)
    for batch in range(3):
        for length, lists in itertools.product(range(1, 5 - batch), [(), (3, 2)]):
            sizes = ints(*x.shape[batch : batch + length])
            indices = rng.integers(-sizes, sizes, (*x.shape[:batch], *lists, length))
            matches_onnxruntime("GatherND", x, indices, batch_dims=batch)
    gives(np.stack([x, x]), "GatherND", x, np.zeros((2, 0), int))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, bool])
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
def test_scatters_apply_duplicates_in_order(reduction, dtype):
    functions = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
    combine, rng = functions.get(reduction, lambda _, new: new), np.random.default_rng(0)
    x = rng.integers(-2, 3, (3, 4, 5)).astype(dtype)
    for axis in range(3):
        indices = rng.integers(-3, 3, (2, 4, 3))
        updates, expected = rng.integers(-2, 3, indices.shape).astype(dtype), x.copy()
        for index in np.ndindex(indices.shape):
            place = (*index[:axis], indices[index], *index[axis + 1 :])
            expected[place] = combine(expected[place], updates[index])
        gives(expected, "ScatterElements", x, indices, updates, axis=axis, reduction=reduction)

        indices = rng.integers(-3, 3, (2, 4, axis + 1))
        updates, expected = (
            rng.integers(-2, 3, (2, 4, *x.shape[axis + 1 :])).astype(dtype),
            x.copy(),
        )
        for index in np.ndindex(2, 4):
            place = tuple(indices[index])
            expected[place] = combine(expected[place], updates[index])
        gives(expected, "ScatterND", x, indices, updates, reduction=reduction)


def test_scatter_of_nothing_copies():
    gives(A, "ScatterElements", A, ROW[:, :0], B[:1, :0])
    gives(A, "ScatterND", A, np.zeros((0, 1), int), B[:0])


def test_a_circular_cache_wraps_only_the_sequence():
    cache, updates, starts = normal(4, 5, 3, 2), normal(4, 5, 2, 2), [0, 2, -1, 2**63 - 1]
    expected = cache.copy()
    for batch, start in enumerate(starts):
        expected[batch][:, [start % 3, (start + 1) % 3]] = updates[batch]
    gives(expected, "TensorScatter", cache, updates, ints(*starts), mode="circular", opset=24)


@pytest.mark.parametrize("permutation", [[0, 1, 2, 3], [0, 3, 1, 2], [3, 2, 1, 0]])
@pytest.mark.parametrize("block", [1, 2, 3])
def test_blocks_move_in_any_layout(block, permutation, tmp_path):
    feeds = {"x": normal(2, 36, 6, 18).transpose(np.argsort(permutation)).copy()}
    nodes = f"""t = Transpose<perm = {permutation}>(x)
        y = DepthToSpace<blocksize = {block}>(t)
        z = DepthToSpace<blocksize = {block}, mode = "CRD">(t)
        u = SpaceToDepth<blocksize = {block}>(t)"""
    model = make_model(nodes, feeds, outputs="yzu")
    check(model, feeds, run_onnxruntime(model, feeds))
    for operator in ("DepthToSpace", "SpaceToDepth"):
        assert "reference" not in kernels_of(operator, model, feeds, tmp_path)


def test_center_crop_pad():
    for sizes in itertools.product([1, 2, 7, 8], repeat=2):
        matches_onnxruntime("CenterCropPad", normal(4, 3, 5), ints(*sizes), axes=[-1, 0])
    gives(np.zeros((2, 1)), "CenterCropPad", A[:0], ints(2, 1))


@pytest.mark.parametrize(
    ("message", "operator", "inputs", "attributes"),
    [
        ("k of 5 exceeds an axis of size 4", "TopK", [A, ints(5)], {"results": 2}),
        ("k cannot be negative", "TopK", [A, ints(-1)], {"results": 2}),
        ("k must be one element", "TopK", [A, ints()], {"results": 2}),
        ("k is an attribute before opset 10", "TopK", [A], {"results": 2}),
        ("axis 2", "Unique", [A], {"axis": 2}),
        ("index 3 is out of range", "Compress", [A, np.ones(4, bool)], {"axis": 0}),
        ("depth cannot be negative", "OneHot", [ROW, -1, ints(0, 1)], {}),
        ("values must be two", "OneHot", [ROW, 2, ints(0)], {}),
        ("length 4 is out of range", "ReverseSequence", [A, ints(1, 1, 4, 1)], {}),
        ("differ: 4 and 1", "ReverseSequence", [A, ints(1)], {}),
        ("they are 1 and 1", "ReverseSequence", [A, ROW[0]], {"time_axis": 1}),
        ("index -5 is out of range", "GatherND", [A, ints(0, -5)], {}),
        ("too long", "GatherND", [A, ROW], {}),
        ("'batch_dims' of 1 does not fit", "GatherND", [A, ints(0)], {"batch_dims": 1}),
        ("batch sizes of data and indices differ", "GatherND", [A, ROW[:, :1]], {"batch_dims": 1}),
        ("index 3 is out of range", "ScatterElements", [A, ROW * 3, B[:1]], {}),
        ("exceed data", "ScatterElements", [A[:, :2], ROW, B[:1]], {}),
        (r"updates must have shape \[1, 4\]", "ScatterElements", [A, ROW, B], {}),
        (r"updates must have shape \[4\]", "ScatterND", [A, ints(0), B], {}),
        ("updates cannot be of type int64", "ScatterND", [A, ints(0), ROW[0]], {}),
        ("index 3 is out of range", "ScatterND", [A, ints(3), B[0]], {}),
        ("do not fit a cache of 3", "TensorScatter", [A[None], B[None], ints(1)], {"opset": 24}),
        ("exceed a cache of 2", "TensorScatter", [A[None, :2], B[None]], {"opset": 24}),
        ("cannot be the batch axis", "TensorScatter", [A, B], {"opset": 24}),
        ("depth of 1 is no multiple of 4", "DepthToSpace", [IMAGE], {"blocksize": 2}),
        ("out of range", "DepthToSpace", [IMAGE], {"blocksize": 2**32}),
        ("height of 3 is no multiple of 2", "SpaceToDepth", [IMAGE], {"blocksize": 2}),
        ("must be positive", "SpaceToDepth", [IMAGE], {"blocksize": 0}),
        ("1 sizes for 2 axes", "CenterCropPad", [A, ints(2)], {}),
        ("negative", "CenterCropPad", [A, ints(2, -1)], {}),
    ],
)
def test_bad_input_is_refused(message, operator, inputs, attributes):
    refuses(message, operator, inputs, attributes)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_a_scattered_mean_of_integers_is_exact_and_rounds_down(dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x, updates = np.array([most, least, 7], dtype), np.array([most, least + 1, most - 1], dtype)
    expected, how = np.array([most - 1, least, 7], dtype), {"reduction": "mean", "opset": 29}
    gives(expected, "ScatterElements", x, ints(0, 1, 0), updates, **how)
    gives(expected, "ScatterND", x, np.int32([[0], [-2], [0]]), updates, **how)
