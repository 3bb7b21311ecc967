"""Whole models on many rows, where the fast kernels take over."""

import json
import subprocess

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, pipeline, preprocessing, svm

import pellucid
from ml_checks import assert_same_values, check_like_onnxruntime, run
from model_checks import LEVELS, normal, run_onnxruntime, run_traced

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

X = normal(603, 6)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * normal(603, seed=1)
CLASSES = np.digitize(SIGNAL, [-0.5, 0.5])
TRAIN = slice(200)
OPSETS = {"": 18, "ai.onnx.ml": 3}


def exported(estimator, x, y):
    return to_onnx(estimator.fit(x[TRAIN], y[TRAIN]), x[:1], target_opset=OPSETS)


@pytest.mark.parametrize("missing_is_true", [False, True])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GT", "GTE", "EQ"])
def test_trees_of_each_test_with_missing_values_in_some_blocks(mode, missing_is_true):
    x = np.round(2 * X)
    model = exported(ensemble.RandomForestRegressor(11, max_depth=5, random_state=0), x, SIGNAL)
    columns = {attribute.name: attribute for attribute in model.graph.node[0].attribute}
    modes = columns["nodes_modes"].strings
    modes[:] = [each.replace(b"LEQ", mode.encode()) for each in modes]
    # Whole thresholds, which the samples meet.
    columns["nodes_values"].floats[:] = np.floor(columns["nodes_values"].floats).tolist()
    columns["nodes_missing_value_tracks_true"].ints[:] = [
        int(missing_is_true and i % 3 == 0) for i in range(len(modes))
    ]
    x[300::7, :2] = np.nan
    check_like_onnxruntime((model, {"X": x}))


@pytest.mark.parametrize(
    ("classifier", "kernel"),
    [
        (linear_model.LogisticRegression(), "linear_model"),
        (svm.SVC(), "support_vectors"),
        (ensemble.RandomForestClassifier(5, random_state=0), "forest"),
    ],
)
def test_words_as_labels_keep_the_fast_kernel(classifier, kernel, tmp_path):
    # Of one length, and alike at both ends.
    model = exported(classifier, X, np.array(["bat", "bet", "bit"])[CLASSES])
    expected = run_onnxruntime(model, {"X": X})
    outputs, steps = run_traced(model, {"X": X}, LEVELS[-1], tmp_path)
    assert kernel in {step["kernel"] for step in steps}
    assert_same_values(outputs, expected)

    onnx.save(model, tmp_path / "model.onnx")
    pellucid.optimize_model(tmp_path / "model.onnx", tmp_path / "saved.onnx")
    saved = onnx.load(tmp_path / "saved.onnx")
    onnx.checker.check_model(saved)
    assert_same_values(run_onnxruntime(saved, {"X": X}), expected)


def test_each_row_has_a_map_of_its_own():
    _, maps = run((exported(linear_model.LogisticRegression(), X, CLASSES), {"X": X}))
    maps[0].clear()
    assert [list(each) for each in maps[1:]] == [[0, 1, 2]] * (len(X) - 1)


@pytest.mark.parametrize("shift", [0, 1000])
@pytest.mark.parametrize(
    "estimator",
    [
        svm.SVC(probability=True, random_state=0),
        svm.SVC(C=30),
        svm.SVC(C=1e4, gamma=0.003),
        svm.SVC(kernel="poly", max_iter=1000),
        svm.SVR(C=100),
        pipeline.make_pipeline(preprocessing.Normalizer(), linear_model.LogisticRegression()),
        pipeline.make_pipeline(
            preprocessing.PolynomialFeatures(3), linear_model.LinearRegression()
        ),
    ],
    ids=lambda estimator: " ".join(str(estimator).split())[:50],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_verify_accepts_the_kernels(estimator, shift, pellucid_program, tmp_path):
    x = X + np.float32(shift)
    onnx.save(exported(estimator, x, CLASSES), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x)
    command = [pellucid_program, "verify", "model.onnx", "--input", "X=x.npy", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["agrees"]
