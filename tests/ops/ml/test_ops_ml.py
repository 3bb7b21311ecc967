"""The operators of ai.onnx.ml, one at a time. test_scikit_learn.py runs whole models."""

import statistics

import numpy as np
import onnx
import onnxruntime.datasets
import pytest
from onnx import TensorProto, helper, numpy_helper

import pellucid
from ml_checks import (
    ML,
    check_like_onnxruntime,
    check_refused,
    check_values,
    node_model,
    strings,
)
from model_checks import floats, ints, normal, run_onnxruntime

NAMES = """ArrayFeatureExtractor Binarizer CastMap CategoryMapper DictVectorizer FeatureVectorizer
    Imputer LabelEncoder LinearClassifier LinearRegressor Normalizer OneHotEncoder SVMClassifier
    SVMRegressor Scaler TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor ZipMap"""
COVERED = {f"{ML}.{name}" for name in NAMES.split()}

X = np.array([[1, -2, 3], [0, 0, 0], [4, 2, -1], [2, 1, 1]], np.float32)
WORDS = strings([["b", "a"], ["é", "z"]])
NAN = float("nan")
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
tensor = numpy_helper.from_array


def weights(count):
    return normal(count).tolist()


def stump(prefix="target", **changes):
    """One tree: feature 0 <= 1 ? 0.25 : 0.75."""
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [1.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [0, 0],
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": [0, 0],
        f"{prefix}_weights": [0.25, 0.75],
    } | changes


def svc(**changes):
    return {
        "classlabels_strings": ["a", "b", "c"],
        "vectors_per_class": [1, 2, 1],
        "support_vectors": weights(12),
        "coefficients": weights(8),
        "rho": weights(3),
        "kernel_params": [0.25, 0.5, 2.0],
    } | changes


LINEAR = {"coefficients": weights(9), "intercepts": [0.0, 1.0, -1.0]}
ON_NUMBERS = [
    ("Scaler", 1, {"offset": [1.0, 2.0, 3.0], "scale": [0.5, 2.0, -1.0]}),
    ("Scaler", 1, {"offset": [1.0], "scale": [0.5]}),
    *(("Normalizer", 1, {"norm": norm}) for norm in ("MAX", "L1", "L2")),
    ("Binarizer", 1, {"threshold": 1.0}),
    ("OneHotEncoder", 1, {"cats_int64s": [4, -2, 0]}),
    ("FeatureVectorizer", 1, {"inputdimensions": [5]}),
    ("FeatureVectorizer", 1, {"inputdimensions": [2]}),
    *(("LinearRegressor", 1, {"targets": 3, "post_transform": t, **LINEAR}) for t in TRANSFORMS),
    *(
        ("LinearClassifier", 2, {"classlabels_ints": [7, 8, 5], "post_transform": t, **LINEAR})
        for t in TRANSFORMS
    ),
    *(("SVMClassifier", 2, svc(kernel_type=k)) for k in ("LINEAR", "POLY", "RBF", "SIGMOID")),
    ("SVMClassifier", 2, svc(prob_a=[-1.0, -2.0, -0.5], prob_b=weights(3))),
    ("SVMClassifier", 2, svc(vectors_per_class=None, coefficients=weights(9), rho=[0.5])),
    ("SVMRegressor", 1, {"coefficients": weights(3), "rho": [0.5], "kernel_params": [0.0] * 3}),
    ("TreeEnsembleRegressor", 1, stump(n_targets=1, base_values=[3.0])),
    ("TreeEnsembleClassifier", 2, stump("class", classlabels_strings=[*"abc"], class_ids=[2, 1])),
]


@pytest.mark.parametrize(("operator", "outputs", "attributes"), ON_NUMBERS)
def test_every_type_gives_what_float_gives_in_onnxruntime(operator, outputs, attributes):
    expected = run_onnxruntime(*node_model(operator, [X], outputs, **attributes))
    for dtype in np.float32, np.float64, np.int32, np.int64:
        typed = [y.astype(dtype) for y in expected] if operator == "Binarizer" else expected
        check_values(node_model(operator, [X.astype(dtype)], outputs, **attributes), *typed)
    empty = node_model(operator, [X[:0]], outputs, **attributes)
    check_values(empty, *(y[:0] for y in expected))


def test_the_one_score_of_a_binary_classifier_is_the_second_class():
    x, labels = floats(0, 2).reshape(2, 1), [3, 9]
    case = node_model("TreeEnsembleClassifier", [x], 2, **stump("class", classlabels_int64s=labels))
    check_values(case, ints(3, 9), np.float32([[0.75, 0.25], [0.25, 0.75]]))
    margins = np.float32([[0.25, -0.25], [-0.25, 0.25]])
    for operator, attributes in {
        "TreeEnsembleClassifier": stump("class", classlabels_int64s=labels, base_values=[-0.5]),
        "LinearClassifier": {
            "classlabels_ints": labels,
            "coefficients": [0.25],
            "intercepts": [-0.25],
        },
    }.items():
        case = node_model(operator, [x], 2, post_transform="LOGISTIC", **attributes)
        check_values(case, ints(3, 9), 1 / (1 + np.exp(-margins)))


def test_probit_is_the_normal_quantile():
    p = floats(1e-30, 1e-5, 0.1, 0.4999, 0.5, 0.7, 0.999999)
    expected = [*map(statistics.NormalDist().inv_cdf, p.tolist()), -np.inf, np.inf, NAN]
    x = floats(*p, 0, 1, 2)[:, None]
    case = node_model("LinearRegressor", [x], coefficients=[1.0], post_transform="PROBIT")
    check_values(case, floats(*expected)[:, None], rtol=1e-6, atol=0)


def random_forest(rng, trees=11, branches=7):
    """Full trees with every kind of test, and two targets."""
    ids = np.tile(np.arange(2 * branches + 1), trees)
    tree_ids = np.repeat(np.arange(trees), 2 * branches + 1)
    is_leaf = ids >= branches
    tests = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
    modes = np.where(is_leaf, "LEAF", rng.choice(tests, len(ids)))
    columns = {
        "nodes_treeids": tree_ids,
        "nodes_nodeids": ids,
        "nodes_featureids": rng.integers(0, 3, len(ids)),
        "nodes_modes": modes,
        "nodes_values": rng.integers(-1, 2, len(ids)).astype(float),
        "nodes_truenodeids": np.where(is_leaf, 0, 2 * ids + 1),
        "nodes_falsenodeids": np.where(is_leaf, 0, 2 * ids + 2),
        # onnxruntime finds a missing value unequal, whatever this says.
        "nodes_missing_value_tracks_true": rng.integers(0, 2, len(ids)) | (modes == tests[-1]),
        "target_treeids": tree_ids[is_leaf],
        "target_nodeids": ids[is_leaf],
        "target_ids": rng.integers(0, 2, is_leaf.sum()),
        "target_weights": rng.normal(size=is_leaf.sum()),
    }
    return {name: column.tolist() for name, column in columns.items()}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_a_forest_with_every_test_and_missing_values(aggregate):
    rng = np.random.default_rng(0)
    x = rng.choice(floats(-np.inf, -1, 0, 0.5, 1, NAN), (300, 3))
    options = {"aggregate_function": aggregate, "n_targets": 2, "base_values": [1.0, 2.0]}
    check_like_onnxruntime(
        node_model("TreeEnsembleRegressor", [x], **options, **random_forest(rng))
    )


def binary_forest(seed, voted, are_margins=True, **attributes):
    """A classifier whose votes are all for one class, and the sum of each row's votes."""
    rng = np.random.default_rng(seed)
    x = rng.choice(floats(-1, 0, 0.5, 1), (60, 3))
    forest = random_forest(rng, trees=3)
    votes = len(forest["target_ids"])
    forest["target_ids"] = [0] * votes
    if not are_margins:
        forest["target_weights"] = rng.uniform(0, 1 / 3, votes).tolist()
    (sums,) = run_onnxruntime(*node_model("TreeEnsembleRegressor", [x], n_targets=1, **forest))
    forest = {name.replace("target_", "class_"): column for name, column in forest.items()}
    attributes |= forest | {"class_ids": [voted] * votes, "classlabels_int64s": [3, 9]}
    return node_model("TreeEnsembleClassifier", [x], 2, **attributes), sums


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("voted", "transform", "base_values", "base"),
    [
        (0, "LOGISTIC", None, 0),
        (0, "LOGISTIC", [-0.75], -0.75),
        (0, "LOGISTIC", [-0.75, -0.75], -0.75),
        (0, "LOGISTIC", [-0.75, 2.0], -0.75),
        (1, "SOFTMAX", None, 0),
        (1, "SOFTMAX", [-0.75], -0.75),
        (1, "SOFTMAX", [0.5, -0.25], -0.75),
    ],
)
def test_boosted_trees_give_the_logistic_of_their_margin(seed, voted, transform, base_values, base):
    case, sums = binary_forest(seed, voted, post_transform=transform, base_values=base_values)
    p = 1 / (1 + np.exp(-sums - base))
    labels = np.where(p[:, 0] > 0.5, 9, 3)
    check_values(case, labels, np.hstack([1 - p, p]))
    if voted == 0 or base_values is None:
        assert run_onnxruntime(*case)[0].tolist() == labels.tolist()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("voted", "transform", "are_margins"),
    [
        *((voted, "NONE", are_margins) for voted in (0, 1) for are_margins in (False, True)),
        (0, "LOGISTIC", True),
        *((1, transform, True) for transform in TRANSFORMS[1:]),
    ],
)
def test_votes_for_one_class_are_like_onnxruntimes(seed, voted, transform, are_margins):
    check_like_onnxruntime(binary_forest(seed, voted, are_margins, post_transform=transform)[0])


def test_a_target_without_votes_has_its_base_value():
    attributes = stump(n_targets=2, base_values=[1.0, 2.0], aggregate_function="MAX")
    check_values(node_model("TreeEnsembleRegressor", [X[0]], **attributes), floats(1.25, 2)[None])


def test_a_threshold_keeps_its_double_precision():
    attributes = stump(nodes_values=None, nodes_values_as_tensor=tensor(np.array([0.1, 0, 0])))
    x = np.array([[0.1], [0.1 + 1e-12]])
    check_values(
        node_model("TreeEnsembleRegressor", [x], **attributes), np.float32([[0.25], [0.75]])
    )


def ensemble(x, **changes):
    """Two trees that share node 1, which tests for membership."""
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 2],
        "nodes_featureids": [0, 1, 2],
        "nodes_modes": tensor(np.uint8([1, 6, 6])),
        "nodes_splits": tensor(np.array([2, 0, 0], x.dtype)),
        "membership_values": tensor(np.array([2, -2, NAN, 3, 1, NAN], x.dtype)),
        "nodes_truenodeids": [1, 1, 1],
        "nodes_trueleafs": [0, 1, 0],
        "nodes_falsenodeids": [0, 2, 3],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1],
        "leaf_weights": tensor(np.array([1, 2, 4, 8], x.dtype)),
    }
    return node_model("TreeEnsemble", [x], version=5, **attributes | changes)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_ensemble_with_sets_and_shared_nodes(dtype):
    x = X.astype(dtype)
    sums = np.array([[0, 4], [4, 8], [1, 8], [5, 0]], dtype)
    check_values(ensemble(x), sums)
    check_values(ensemble(x, aggregate_function=0), sums / 2)
    check_values(
        ensemble(x, aggregate_function=2), np.array([[0, 2], [4, 8], [1, 8], [1, 0]], dtype)
    )
    powers = np.exp(sums.astype(float))
    softmax = powers / powers.sum(1, keepdims=True)
    check_values(ensemble(x, post_transform=1), softmax.astype(dtype))


def test_missing_values_are_imputed():
    x = np.array([[NAN, 1], [2, NAN]])
    options = {"imputed_value_floats": [5.0, 6.0], "replaced_value_float": NAN}
    for dtype in np.float32, np.float64:
        case = node_model("Imputer", [x.astype(dtype)], **options)
        check_values(case, np.array([[5, 1], [2, 6]], dtype))
    case = node_model("Imputer", [ints(0, 2**62 + 1)], imputed_value_int64s=[2**60 + 1])
    check_values(case, ints(2**60 + 1, 2**62 + 1))


CATEGORIES = {"cats_strings": ["a", "b", "é"], "cats_int64s": [5, 2**60 + 1, 7]}
FLOAT_KEYS = {"keys_floats": [NAN, 0.0, 1.5], "values_strings": ["none", "zero", "some"]}


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "b", "é"]}),
        ("CategoryMapper", [WORDS], CATEGORIES | {"default_int64": 9}),
        ("CategoryMapper", [ints(7, 2**60, 2**60 + 1)], CATEGORIES | {"default_string": "?"}),
        ("LabelEncoder", [WORDS], {"version": 1, "classes_strings": ["a", "b"]}),
        ("LabelEncoder", [ints(1, 2, -1)], {"version": 1, "classes_strings": ["a", "b"]}),
        ("LabelEncoder", [WORDS], {"keys_strings": ["a"], "values_floats": [0.5]}),
        ("LabelEncoder", [floats(1.5, -NAN, -0.0, 2)], FLOAT_KEYS | {"version": 4}),
        ("ArrayFeatureExtractor", [WORDS, ints(1, 1, 0)], {}),
        ("ArrayFeatureExtractor", [X[0], ints(2, 0).reshape(2, 1)], {}),
        ("ArrayFeatureExtractor", [normal(2, 3, 4).astype(float), ints(3)], {}),
        ("FeatureVectorizer", [X, X[:, :1]], {"inputdimensions": [3, 2]}),
        ("ZipMap", [X], {"classlabels_strings": ["a", "b", "é"]}),
        ("ZipMap", [X[0]], {"classlabels_int64s": [1, 2, 30]}),
    ],
)
def test_encoders_are_like_onnxruntimes(operator, inputs, attributes):
    check_like_onnxruntime(node_model(operator, inputs, **attributes))


def test_nan_is_no_category():
    case = node_model("OneHotEncoder", [floats(NAN, 0.5)], cats_int64s=[0])
    check_values(case, floats(0, 1)[:, None])


def map_model(operator, entries, **attributes):
    kinds = {int: TensorProto.INT64, float: TensorProto.FLOAT, str: TensorProto.STRING}
    key, value = (kinds[type(part)] for part in next(iter(entries.items())))
    model, _ = node_model(operator, [X], **attributes)
    kind = helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, None))
    model.graph.input[0].type.CopyFrom(kind)
    return model, {"x0": entries}


def test_maps_become_rows():
    case = map_model("DictVectorizer", {"c": 8.0, "x": 1.0, "a": 4.0}, string_vocabulary=[*"abc"])
    check_values(case, floats(4, 0, 8)[None])
    case = map_model("DictVectorizer", {7: "x"}, int64_vocabulary=[1, 7])
    check_values(case, strings([["", "x"]]))
    entries = {3: 2.5, 1: -1.0}
    check_values(map_model("CastMap", entries), floats(-1, 2.5)[None])
    case = map_model("CastMap", entries, cast_to="TO_INT64", map_form="SPARSE", max_map=4)
    check_values(case, ints(0, -1, 0, 2)[None])
    check_values(map_model("CastMap", {3: "2.5", 1: "-1"}), floats(-1, 2.5)[None])
    check_values(map_model("CastMap", {0: 2.5}, cast_to="TO_STRING"), strings([["2.5"]]))


def regressor(**changes):
    return node_model("TreeEnsembleRegressor", [X], **stump(**changes))


BAD = {
    "a tree has a cycle": regressor(nodes_falsenodeids=[0, 0, 0]),
    "tree 0 has no node 5": regressor(nodes_truenodeids=[5, 0, 0]),
    "tree 1 has no node 2": regressor(target_treeids=[0, 1]),
    "tree 0 has node 1 twice": regressor(nodes_nodeids=[0, 1, 1]),
    "target 1, which does not exist": regressor(target_ids=[0, 1]),
    "feature -1, which does not exist": regressor(nodes_featureids=[-1, 0, 0]),
    "need 4 features, but the input has 3": regressor(nodes_featureids=[3, 0, 0]),
    "'nodes_values' must have 3 elements": regressor(nodes_values=[1.0]),
    "'base_values' must have 1 elements": regressor(base_values=[1.0, 2.0]),
    "unknown value 'BRANCH'": regressor(nodes_modes=["BRANCH", "LEAF", "LEAF"]),
    "'n_targets' must be positive": regressor(n_targets=0),
    "has a cycle": ensemble(X, nodes_trueleafs=[0, 0, 0]),
    "leaf 4, which does not exist": ensemble(X, nodes_falsenodeids=[4, 2, 3]),
    "node 3, which does not exist": ensemble(X, tree_roots=[3]),
    "no set for node 2": ensemble(X, membership_values=tensor(floats(1, NAN))),
    "'post_transform' has the unknown value 5": ensemble(X, post_transform=5),
    "TreeEnsemble before opset 5": node_model("TreeEnsemble", [X], version=4),
    "opset 6 of ai.onnx.ml is newer than 5": node_model("Binarizer", [X], version=6),
    "model differ: 3 and 9": node_model("LinearRegressor", [X], coefficients=weights(9)),
    "do not make 2 rows": node_model("LinearRegressor", [X], targets=2, **LINEAR),
    "'classlabels_strings' or": node_model("LinearClassifier", [X], 2, **LINEAR),
    "'rho' must have 3": node_model("SVMClassifier", [X], 2, **svc(rho=[1.0])),
    "'prob_b' must have 3": node_model("SVMClassifier", [X], 2, **svc(prob_a=weights(3))),
    "does not fit": node_model("SVMClassifier", [X], 2, **svc(vectors_per_class=[5, -1, 0])),
    "'scale' differ: 3 and 2": node_model("Scaler", [X], scale=[1.0, 2.0]),
    "'imputed_value_floats' is missing": node_model("Imputer", [X], imputed_value_int64s=[1]),
    "'é' is not a known": node_model("OneHotEncoder", [WORDS], cats_strings=[*"ab"], zeros=0),
    "keys are of type float32": node_model("LabelEncoder", [WORDS], **FLOAT_KEYS),
    "index 3 is out of range": node_model("ArrayFeatureExtractor", [X, ints(3)]),
    "labels differ: 3 and 1": node_model("ZipMap", [X], classlabels_int64s=[1]),
    "key 3 is out of range": map_model("CastMap", {3: 1.0}, map_form="SPARSE", max_map=3),
    "keys must be of type": map_model("DictVectorizer", {3: 1.0}, string_vocabulary=["a"]),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_node_is_refused(message):
    check_refused(BAD[message], message)


def test_the_iris_example_is_onnxruntimes_and_survives_saving(tmp_path):
    feeds = {"float_input": normal(3, 2)}
    theirs = onnx.load(onnxruntime.datasets.get_example("logreg_iris.onnx"))
    ours = onnx.load(pellucid.datasets.get_example("logreg_iris.onnx"))
    onnx.checker.check_model(ours, full_check=True)
    assert (ours.graph.input, ours.graph.output) == (theirs.graph.input, theirs.graph.output)
    expected = run_onnxruntime(theirs, feeds)
    check_values((ours, feeds), *expected)
    check_values((theirs, feeds), *expected)

    options = pellucid.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "saved.onnx")
    pellucid.InferenceSession(ours.SerializeToString(), options)
    saved = onnx.load(options.optimized_model_filepath)
    assert helper.make_opsetid(ML, 1) in saved.opset_import
    check_values((saved, feeds), *expected)
    assert run_onnxruntime(saved, feeds)[1] == expected[1]
