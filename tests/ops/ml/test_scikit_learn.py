"""Models that skl2onnx exports give what scikit-learn and onnxruntime give."""

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing, svm, tree
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from ml_checks import assert_same_values, run, strings
from model_checks import normal, run_onnxruntime

pytestmark = pytest.mark.filterwarnings("ignore:Attribute `prob[AB]_` was deprecated")

X = normal(160, 4)
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * normal(160)
TRAIN, TEST = slice(100), slice(100, None)
TARGETS = {
    "two numbers": np.where(SIGNAL > 0, 7, 3),
    "two words": np.where(SIGNAL > 0, "yes", "no"),
    "three numbers": np.digitize(SIGNAL, [-0.5, 0.5]) * 2,
    "three words": np.array(["low", "middle", "high"])[np.digitize(SIGNAL, [-0.5, 0.5])],
}
SMALL = {"n_estimators": 10, "random_state": 0}
OPSETS = {"": 18, "ai.onnx.ml": 3}
CLASSIFIERS = [
    linear_model.LogisticRegression(),
    tree.DecisionTreeClassifier(random_state=0),
    ensemble.RandomForestClassifier(**SMALL),
    ensemble.ExtraTreesClassifier(**SMALL),
    ensemble.GradientBoostingClassifier(**SMALL),
    ensemble.HistGradientBoostingClassifier(max_iter=5),
    svm.SVC(),
]
REGRESSORS = [
    linear_model.Ridge(),
    ensemble.RandomForestRegressor(**SMALL),
    ensemble.GradientBoostingRegressor(**SMALL),
    ensemble.HistGradientBoostingRegressor(max_iter=5),
    svm.SVR(),
]


def name_of(estimator):
    return type(estimator).__name__


@pytest.fixture(autouse=True)
def accept_booleans_as_integers(monkeypatch):
    """skl2onnx gives protobuf such a list for histogram boosting, and protobuf refuses it."""
    make_attribute = helper.make_attribute

    def mended(name, value, *more):
        is_mixed = name == "nodes_missing_value_tracks_true"
        return make_attribute(name, list(map(int, value)) if is_mixed else value, *more)

    monkeypatch.setattr(helper, "make_attribute", mended)


def onnxruntime_can_run(model):
    """It refuses most models of doubles."""
    return all(x.type.tensor_type.elem_type != TensorProto.DOUBLE for x in model.graph.input)


def predict(estimator, x):
    """Pellucid's outputs, which are checked against onnxruntime's."""
    model = to_onnx(estimator, x[:1], target_opset=OPSETS)
    is_table = isinstance(x, pd.DataFrame)
    feeds = {name: x[[name]].to_numpy() for name in x} if is_table else {"X": x}
    outputs = run((model, feeds))
    if onnxruntime_can_run(model):
        assert_same_values(outputs, run_onnxruntime(model, feeds))
    return outputs


def check_classifier(classifier, x):
    labels, scores = predict(classifier, x)
    assert labels.tolist() == classifier.predict(x).tolist()
    if hasattr(classifier, "predict_proba"):
        chances = [[row[label] for label in classifier.classes_] for row in scores]
        np.testing.assert_allclose(chances, classifier.predict_proba(x), atol=1e-5)


@pytest.mark.parametrize(
    ("target", "dtype"),
    [*((t, np.float32) for t in TARGETS), ("two words", np.float64), ("three numbers", np.float64)],
)
@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=name_of)
def test_a_classifier(classifier, target, dtype):
    x = X.astype(dtype)
    check_classifier(clone(classifier).fit(x[TRAIN], TARGETS[target][TRAIN]), x[TEST])


@pytest.mark.parametrize("target", TARGETS)
def test_a_classifier_of_margins(target):
    check_classifier(svm.LinearSVC().fit(X[TRAIN], TARGETS[target][TRAIN]), X[TEST])


def test_boosted_trees_send_missing_values_their_own_way():
    x = np.where(normal(160, 4, seed=1) > 0.8, np.nan, X)
    classifier = ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5)
    check_classifier(classifier.fit(x[TRAIN], TARGETS["two numbers"][TRAIN]), x[TEST])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("regressor", REGRESSORS, ids=name_of)
def test_a_regressor(regressor, dtype):
    x = X.astype(dtype)
    regressor = clone(regressor).fit(x[TRAIN], SIGNAL[TRAIN])
    (y,) = predict(regressor, x[TEST])
    np.testing.assert_allclose(y[:, 0], regressor.predict(x[TEST]), atol=1e-5)


@pytest.mark.parametrize(
    "detector", [ensemble.IsolationForest(n_estimators=3, random_state=0), svm.OneClassSVM()]
)
def test_an_outlier_detector(detector):
    labels, scores = predict(detector.fit(X[TRAIN]), X[TEST])
    assert labels[:, 0].tolist() == detector.predict(X[TEST]).tolist()
    np.testing.assert_allclose(scores[:, 0], detector.decision_function(X[TEST]), atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classifier", [CLASSIFIERS[0], CLASSIFIERS[2]], ids=name_of)
def test_a_pipeline_over_a_table(classifier, dtype):
    table = pd.DataFrame(X.astype(dtype), columns=list("abcd"))
    table["word"] = TARGETS["three words"][::-1].astype(object)
    table["answer"] = TARGETS["two words"][::-1].astype(object)
    table["code"] = TARGETS["three numbers"]
    table.loc[130, "word"] = "unheard of"
    filled = [preprocessing.StandardScaler()]
    if dtype == np.float32:  # skl2onnx cannot impute doubles.
        table.loc[::7, "a"] = np.nan
        filled.insert(0, impute.SimpleImputer())
    columns = compose.make_column_transformer(
        (pipeline.make_pipeline(*filled), ["a", "b"]),
        (preprocessing.MinMaxScaler(), ["c"]),
        (preprocessing.RobustScaler(), ["d"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["word"]),
        (preprocessing.OneHotEncoder(drop="first"), ["code"]),
        (preprocessing.OrdinalEncoder(), ["answer"]),
    )
    whole = pipeline.make_pipeline(columns, clone(classifier))
    check_classifier(whole.fit(table[TRAIN], TARGETS["two words"][TRAIN]), table[TEST])


DOCUMENTS = strings(
    [
        "The cat sat on the mat, and the dog sat on the cat.",
        "Stocks fell by 12 percent; bonds rose.",
        "My dog barks at every cat in town!",
        "The bank raised its rates, and stocks fell again.",
        "Is the dog on the mat or at the bank?",
        "BONDS ROSE as the rates fell",
        "nothing known here",
    ]
)


def predict_from_text(estimator, texts, **options):
    model = to_onnx(
        estimator,
        initial_types=[("X", StringTensorType([None, 1]))],
        target_opset=OPSETS,
        # onnxruntime fails without the locale that is named, and every system has this one.
        options={kind: {"locale": "C", **options} for kind in (CountVectorizer, TfidfVectorizer)},
    )
    assert "Tokenizer" in {node.op_type for node in model.graph.node}
    feeds = {"X": texts[:, None]}
    outputs = run((model, feeds))
    assert_same_values(outputs, run_onnxruntime(model, feeds))
    return outputs


@pytest.mark.parametrize(
    "vectorizer",
    [
        CountVectorizer(),
        CountVectorizer(binary=True, lowercase=False),
        CountVectorizer(token_pattern="[a-z]{3,}", ngram_range=(1, 3)),
        TfidfVectorizer(),
        TfidfVectorizer(ngram_range=(1, 2), norm="l1"),
        TfidfVectorizer(stop_words=["the", "and"]),
    ],
    ids=str,
)
@pytest.mark.parametrize("rows", [slice(None), slice(4, 5)])
def test_a_vectorizer(vectorizer, rows):
    vectorizer = clone(vectorizer).fit(DOCUMENTS[:4])
    (features,) = predict_from_text(vectorizer, DOCUMENTS[rows])
    np.testing.assert_allclose(features, vectorizer.transform(DOCUMENTS[rows]).toarray(), atol=1e-6)


def test_a_vectorizer_that_is_exported_with_separators():
    vectorizer = CountVectorizer().fit(DOCUMENTS[:4])
    (counts,) = predict_from_text(vectorizer, DOCUMENTS, separators=[" ", "[.,;!?]"])
    assert counts.tolist() == vectorizer.transform(DOCUMENTS).toarray().tolist()


def test_documents_without_a_token():
    vectorizer = TfidfVectorizer().fit(DOCUMENTS)
    (features,) = predict_from_text(vectorizer, strings(["?", "..."]))
    assert features.tolist() == [[0] * len(vectorizer.vocabulary_)] * 2


def test_a_pipeline_that_classifies_text():
    whole = pipeline.make_pipeline(TfidfVectorizer(), linear_model.LogisticRegression())
    whole.fit(DOCUMENTS[:4], ["pets", "money"] * 2)
    labels, scores = predict_from_text(whole, DOCUMENTS[:6])
    assert labels.tolist() == whole.predict(DOCUMENTS[:6]).tolist()
    chances = [[row[label] for label in whole.classes_] for row in scores]
    np.testing.assert_allclose(chances, whole.predict_proba(DOCUMENTS[:6]), atol=1e-5)
