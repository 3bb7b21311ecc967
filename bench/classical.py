"""Times scikit-learn's pipelines beside onnxruntime, with and without ZipMap."""

import argparse
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import skl2onnx
from sklearn import (
    cluster,
    compose,
    datasets,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

from bench import machine, report
from bench.accuracy import Outputs
from bench.catalog import Feeds
from bench.rounds import check, time_in_turns
from bench.sweep import add_timing_options, load_both, table

_TRAINING_ROWS = 1000
_CATEGORICAL = [0, 1, 2, 3]


def pipelines() -> dict[str, Any]:
    scaler, logistic = preprocessing.StandardScaler, linear_model.LogisticRegression
    encoder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), _CATEGORICAL), remainder=scaler()
    )
    numbering = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    ordinal = compose.make_column_transformer((numbering, _CATEGORICAL), remainder="passthrough")
    return {
        "scaler, logistic regression": make_pipeline(scaler(), logistic()),
        "imputer, normalizer, linear regression": make_pipeline(
            impute.SimpleImputer(), preprocessing.Normalizer(), linear_model.LinearRegression()
        ),
        "one-hot encoder, logistic regression": make_pipeline(encoder, logistic()),
        "PCA, naive Bayes": make_pipeline(decomposition.PCA(10), naive_bayes.GaussianNB()),
        "perceptron": make_pipeline(
            scaler(), neural_network.MLPClassifier((64, 32), early_stopping=True, random_state=0)
        ),
        "SVC": make_pipeline(scaler(), svm.SVC()),
        "SVR": make_pipeline(scaler(), svm.SVR()),
        "polynomial ridge": make_pipeline(
            preprocessing.PolynomialFeatures(2), linear_model.Ridge()
        ),
        "random forest": ensemble.RandomForestClassifier(50, max_depth=8, random_state=0),
        "gradient boosting": ensemble.GradientBoostingRegressor(random_state=0),
        "min-max scaler, binarizer, logistic regression": make_pipeline(
            preprocessing.MinMaxScaler(), preprocessing.Binarizer(threshold=0.5), logistic()
        ),
        "robust scaler, ridge of several targets": make_pipeline(
            preprocessing.RobustScaler(), linear_model.Ridge()
        ),
        "ordinal encoder, decision tree": make_pipeline(ordinal, tree.DecisionTreeClassifier()),
        "logistic regression of words": logistic(),
        "SVC of words": svm.SVC(),
        "SVC, probabilities": make_pipeline(scaler(), svm.SVC(probability=True, random_state=0)),
        **{
            f"SVC, {kernel} kernel": make_pipeline(scaler(), svm.SVC(kernel=kernel))
            for kernel in ("linear", "poly", "sigmoid")
        },
        "k-means": cluster.KMeans(8, n_init=1, random_state=0),
        "k-neighbours": neighbors.KNeighborsRegressor(),
    }


def targets_for(name: str, y: Any) -> Any:
    if "several targets" in name:
        return np.eye(y.max() + 1)[y]
    return np.char.add("class ", y.astype(str)) if "of words" in name else y


def models(only: str, rows: int) -> Iterator[tuple[str, bytes, Feeds]]:
    x, y = datasets.make_classification(
        _TRAINING_ROWS + rows, 20, n_informative=10, n_classes=4, random_state=0
    )
    x[:, _CATEGORICAL] = np.round(x[:, _CATEGORICAL])
    x = x.astype(np.float32)
    for name, pipeline in pipelines().items():
        if not re.search(only, name):
            continue
        pipeline.fit(x[:_TRAINING_ROWS], targets_for(name, y[:_TRAINING_ROWS]))
        has_maps = is_classifier(pipeline)
        for zips in (False, True) if has_maps else (None,):
            options = None if zips is None else {"zipmap": zips}
            model = skl2onnx.to_onnx(pipeline, x[:1], options=options).SerializeToString()
            yield name + (", with ZipMap" if zips else ""), model, {"X": x[_TRAINING_ROWS:]}


def scores_of(outputs: Any) -> Outputs:
    """Labels may differ where two scores are level, so the scores are what is compared."""
    scores = outputs[-1]
    return [
        np.array([list(row.values()) for row in scores]) if isinstance(scores, list) else scores
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.classical", description=__doc__)
    add_timing_options(parser, seconds=0.2)
    parser.add_argument("--rows", type=int, default=10_000)
    arguments = parser.parse_args()
    if not any(re.search(arguments.only, name) for name in pipelines()):
        parser.error(f"no pipeline matches {arguments.only!r}")

    print(f"{machine.describe()}; {report.threads_title(arguments.threads)}.", flush=True)
    results = []
    for name, model, feeds in models(arguments.only, arguments.rows):
        runs = load_both(model, feeds, arguments.threads)
        check(name, scores_of(runs["Pellucid"]()), scores_of(runs["onnxruntime"]()))
        results.append((name, time_in_turns(runs, arguments.rounds, arguments.seconds)))
    print(table(f"Pipeline, {arguments.rows:,} rows", results))


if __name__ == "__main__":
    main()
